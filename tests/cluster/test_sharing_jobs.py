"""The workload `jobs`: placement, each job's statistics, and its slowdown."""

import math
import random
from pathlib import Path

import numpy as np
import pytest

import archsim
from archsim.cluster.run import contention
from archsim.core.errors import ConfigError
from archsim.machines.catalog import MACHINES
from archsim.objects import Allocation, Jobs, Root
from archsim.stats import read_stats
from archsim.workloads.catalog import WORKLOADS
from tests.cluster.rig import B, Graph, L, seconds, short, stats, used
from tests.helpers import simulated

RING = {"base": "collective", "size": "100MB", "algorithm": "ring"}
GPT = {"base": "megatron", "layers": 4, "hidden": 2048, "heads": 16, "batch": 32, "pipeline_parallel": 2}
TWO_LEAVES = {"machine": "fat-tree", "nodes": 4, "leaf_size": 2, "taper": 2}  # One link leads up from each leaf.
TAPERED = {"machine": "hgx-h100", "nodes": 8, "leaf_size": 2, "taper": 8}
KINDS = [
    RING | {"iterations": 2},
    {"base": "collective", "op": "alltoall", "size": "10MB"},
    {"base": "data-parallel", "model": "mlp", "stragglers": [1]},
    {"base": "data-parallel", "model": "mlp", "sync": "ps-colocated", "consistency": "async", "partitions": 2},
    {"base": "pipeline", "model": "mlp"},
    GPT | {"tensor_parallel": 2},
    GPT | {"tensor_parallel": 2, "base": "llm-checkpoint", "campaigns": 2},
]


def workload_of(description):
    workload = WORKLOADS.load(description["base"])
    for name in description.keys() - {"base"} - Allocation._parameters.keys():
        setattr(workload, name, description[name])
    return workload


def jobs(**descriptions):
    workloads = {name: workload_of(description) for name, description in descriptions.items()}
    for name, description in descriptions.items():
        workloads[name].allocation = Allocation(
            **{key: description[key] for key in description.keys() & Allocation._parameters}
        )
    return Jobs(**workloads)


def together(descriptions, machine="star", **flags):
    return short(archsim.run(machine, jobs(**descriptions), **flags))


@pytest.mark.parametrize("kind", KINDS, ids=range(len(KINDS)))
def test_a_job_on_disjoint_links_has_exactly_the_statistics_that_it_has_alone(kind):
    machine = {"machine": "hgx-h100", "gpus_per_node": 4}
    alone = short(archsim.run(workload=workload_of(kind), nodes=2, **machine))
    both = together(
        {"other": RING | {"hosts": [0, 2]}, "job": kind | {"hosts": [3, 1], "start": "1ms"}}, nodes=4, **machine
    )
    own = {name.removeprefix("job."): value for name, value in both.items() if name.startswith("job.")}
    compared = [name for name in own if name in alone and "Utilization" not in name and "::" not in name]
    if kind["base"] == "llm-checkpoint":  # Its failures are drawn from a stream of its own name.
        compared = ["iterationTime", "commTime", "throughput", "phaseTime::stall", "phaseTime::restore"]
    assert {"iterationTime", "commTime"} <= set(compared)
    assert [own[name] for name in compared] == pytest.approx([alone[name] for name in compared], rel=1e-12)
    assert (own["iterationTime"], own["slowdown"], own["startTime"]) == (alone["iterationTime"], 1, 1e-3)
    assert own["endTime"] == pytest.approx(1e-3 + alone["simSeconds"], rel=0.2 if "consistency" in kind else 1e-12)


def test_a_job_draws_its_random_numbers_by_its_own_name():
    values = together({"recsys": {"base": "recsys", "batch": 256, "hosts": [3, 1]}}, nodes=4)
    assert values["recsys.iterationTime"] == pytest.approx(seconds("recsys", nodes=2, batch=256), rel=0.05)


def test_two_rings_on_one_shared_link_each_get_half_of_it():
    values = together({"a": RING | {"hosts": [0, 2]}, "b": RING | {"hosts": [1, 3]}}, **TWO_LEAVES)
    for name in "ab":
        assert values[f"{name}.iterationTime"] == pytest.approx(2 * (2 * 5e7 / B + 4 * L))
        assert values[f"{name}.aloneTime"] == pytest.approx(2 * (5e7 / B + 4 * L))
        assert values[f"{name}.slowdown"] == pytest.approx(2, rel=1e-3)


def test_a_job_that_starts_later_shares_the_link_only_from_then():
    def sender():
        return Graph(lambda graph: graph.transfer(0, 1, "125MB"))

    workload = Jobs(first=sender(), second=sender())
    workload.first.allocation.hosts = [0, 2]
    workload.second.allocation = Allocation(hosts=[1, 3], start="6ms")
    values = short(archsim.run(workload=workload, **TWO_LEAVES))
    assert [values[f"{name}.endTime"] for name in ("first", "second")] == pytest.approx([14e-3 + 4 * L, 20e-3 + 4 * L])
    assert values["first.slowdown"] == values["second.slowdown"] == pytest.approx(1.4, rel=1e-3)


def test_an_asynchronous_job_stops_sending_when_it_has_ended():
    early = KINDS[3] | {"hosts": [0, 2]}
    values = together({"early": early, "late": RING | {"hosts": [1, 3], "start": "10s"}}, **TWO_LEAVES)
    assert values["early.endTime"] < 10
    assert values["late.slowdown"] == 1


@pytest.mark.parametrize("seed", range(8))
def test_the_time_alone_is_that_of_a_run_without_the_others_and_shortcuts_change_nothing(seed):
    draw = random.Random(seed)
    hosts = draw.sample(range(8), 8)
    tensor_groups = GPT | {"tensor_parallel": draw.choice([2, 8])}
    other = draw.choice([tensor_groups, KINDS[1] | {"iterations": 300}, KINDS[2]])
    descriptions = {"a": tensor_groups | {"hosts": hosts[:4]}, "b": other | {"hosts": hosts[4:], "start": "1ms"}}
    machine = TAPERED | {"routing": draw.choice(["ecmp", "spray"]), "taper": draw.choice([1, 8])}
    values = together(descriptions, **machine)
    in_full = {"symmetry": False, "fold_replicas": False}
    full = together(
        {n: each | in_full if each["base"] == "megatron" else each for n, each in descriptions.items()}, **machine
    )
    assert used(values) == used(full)
    for name, description in descriptions.items():
        alone = together({name: description}, **machine)[f"{name}.iterationTime"]
        assert values[f"{name}.aloneTime"] == pytest.approx(alone, rel=1e-9)
        assert values[f"{name}.iterationTime"] == pytest.approx(full[f"{name}.iterationTime"], rel=5e-3)
        assert values[f"{name}.bubbleFraction" if name == "a" else "b.commTime"] > 0


def test_only_jobs_that_meet_are_simulated_alone_and_alike_ones_only_once(monkeypatch):
    runs = []
    simulate = contention._iteration_of
    monkeypatch.setattr(contention, "_iteration_of", lambda *arguments: runs.append(1) or simulate(*arguments))
    four = dict.fromkeys("abcd", RING)
    machine = {"machine": "fat-tree", "nodes": 8, "leaf_size": 4, "routing": "spray", "placement": "spread"}
    assert together(four, **machine)["d.slowdown"] == 1
    assert runs == []
    assert together(four, **machine, taper=4)["d.slowdown"] == pytest.approx(4, rel=1e-2)
    assert runs == [1]
    together(dict.fromkeys("abcd", KINDS[2]), **machine, taper=4)
    assert runs == [1, 1]


def test_jobs_that_share_a_server_meet_on_its_cpu():
    served = {"base": "data-parallel", "sync": "ps", "model_size": "10MB"}
    flags = {"nodes": 2, "cpu_nodes": 1, "cpu_bandwidth": "1TB/s", "sum_rate": "100MB/s"}
    values = together({"a": served | {"hosts": [0, 2]}, "b": served | {"hosts": [1, 2]}}, **flags)
    assert values["b.slowdown"] == pytest.approx(2, rel=0.02)


def hosts_of(descriptions, seed=0, nodes=8, **parameters):
    machine = MACHINES.load("star")
    machine.host.nodes = nodes
    machine.host.gpus_per_node = 2
    machine.cpu_nodes = 2
    system = machine.build()
    system.workload = jobs(**{name: RING | each for name, each in descriptions.items()})
    for name, value in parameters.items():
        setattr(system.workload, name, value)
    archsim.instantiate(root=Root(system=system, seed=seed))
    return [job.layout for job in system.workload.children()]


def names(layouts):
    return [" ".join(name.removeprefix("node") for name in layout.names) for layout in layouts]


def test_placements():
    two = {"a": {}, "b": {}}
    assert names(hosts_of(two)) == ["0 1 2 3", "4 5 6 7"]
    assert names(hosts_of(two, placement="spread")) == ["0 2 4 6", "1 3 5 7"]
    mixed = {
        "a": {"nodes": 2, "cpu_nodes": 1},
        "b": {"hosts": [1, 8]},
        "c": {"placement": "spread", "nodes": 2},
        "d": {},
    }
    assert names(hosts_of(mixed)) == ["0 2 cpu1", "1 cpu0", "3 5", "4 6 7"]
    drawn = [names(hosts_of(two, seed, placement="random")) for seed in (0, 0, 1)]
    assert drawn[0] == drawn[1] != drawn[2]
    assert sorted(" ".join(drawn[0]).split()) == list("01234567")


@pytest.mark.parametrize(
    ("description", "gpus"),
    [
        ({"hosts": [3, 1]}, [6, 7, 2, 3]),
        ({"hosts": [3, 1], "rank_order": "cyclic"}, [6, 2, 7, 3]),
        ({"gpus": [5, 0, 4]}, [5, 0, 4]),
    ],
)
def test_the_order_of_ranks(description, gpus):
    (layout,) = hosts_of({"a": description})
    assert layout.in_whole(np.arange(layout.gpus)).tolist() == gpus


def test_a_random_order_of_ranks_sends_a_ring_through_the_spine_more_often():
    machine = {"machine": "fat-tree", "nodes": 16, "leaf_size": 8, "taper": 8}
    block, shuffled = (together({"a": RING | {"rank_order": order}}, **machine) for order in ("block", "random"))
    assert shuffled["a.iterationTime"] > 1.9 * block["a.iterationTime"]


def test_two_jobs_may_share_a_host_and_then_share_its_nic():
    values = together({"a": RING | {"gpus": [0, 2]}, "b": RING | {"gpus": [1, 3]}}, nodes=2, gpus_per_node=2)
    assert values["a.slowdown"] == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("when", ["", "@3ms"])
def test_a_job_that_is_cut_off_is_reported_and_the_other_goes_on(cli, when):
    Path("jobs.yaml").write_text("base: jobs\njobs:\n  a: {base: collective}\n  b: {base: data-parallel, model: mlp}\n")
    status, out, err = cli("cluster.py", "--nodes", 4, "--workload", "jobs.yaml", "--faults", f"node1=cut{when}")
    assert (status, "system.workload.a was cut off" in err, "no way round the dead link" in out) == (0, True, True)
    values = short(read_stats("m5out/stats.json")[0])
    assert (values["a.cutOff"], values["b.cutOff"]) == (1, 0)
    assert values["a.endTime"] == (3e-3 if when else 0)
    assert math.isnan(values["a.iterationTime"] + values["a.slowdown"])
    assert math.isnan(values["a.slowdown"])
    assert values["b.iterationTime"] == stats("data-parallel", nodes=2, model="mlp")["iterationTime"]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_jobs_restore_exactly_and_repeat_from_their_record(cli, share):
    Path("jobs.yaml").write_text(
        "base: two-jobs\nplacement: spread\njobs:\n  vision: {model: mlp}\n  language: {model: resnet50}\n"
        "  gpt: {base: megatron, layers: 2, hidden: 1024, heads: 8, batch: 16, tensor_parallel: 8, nodes: 2}\n"
        "  lost: {base: collective, hosts: [7], iterations: 1000}\n"
    )
    job = "cluster.py", "--machine", "hgx-h100", "--nodes", 8, "--leaf-size", 2, "--taper", 8, "--workload", "jobs.yaml"
    job += "--faults", "node7_gpu0=cut@2ms,leaf0-spine0=50%@4ms"
    assert cli("-d", "whole", *job).status == 0
    tick = int(share * read_stats("whole/stats.txt")[0]["simTicks"])
    assert cli("-d", "saved", *job, "--checkpoint-at", tick).status == 0
    assert cli("-d", "restored", *job, "--restore", "saved/checkpoint").status == 0
    assert cli("-d", "repeated", "whole/config.json").status == 0
    whole, *others = (simulated(read_stats(f"{name}/stats.json")[0]) for name in ("whole", "restored", "repeated"))
    assert others == [whole, whole]
    assert Path("whole/system.workload.gpt/gantt.json").exists()


def test_a_jobs_parameters_and_its_start_have_paths(cli):
    job = "cluster.py", "--workload", "two-jobs", "-P", "system.workload.vision.start=7ms"
    assert cli(*job, "-P", "system.workload.vision.model=mlp").status == 0
    assert read_stats("m5out/stats.txt")[0]["system.workload.vision.startTime"] == 7e-3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a: {base: collective, hosts: [0, 1]}, b: {base: collective, hosts: [2, 1]}",
            "a and system.workload.b both claim GPU 1",
        ),
        (
            "a: {base: collective, gpus: [0, 3]}, b: {base: collective, hosts: [2, 3]}",
            "both claim GPU 3, which is in node3",
        ),
        ("a: {base: collective, hosts: [0, 0]}", "a.hosts lists 0 twice"),
        ("a: {base: collective, hosts: [0, 8]}", "a.hosts has 8, but the cluster's are 0 to 7"),
        (
            "a: {base: collective, nodes: 6}, b: {base: collective, nodes: 6}",
            "b needs 6 GPU machines, and the other jobs leave 2",
        ),
        ("a: {base: collective, cpu_nodes: 1}", "a needs 1 CPU machines"),
        ("a: {base: collective, nodes: 2, hosts: [0, 1]}", "has both hosts and nodes"),
        ("a: {base: collective, placement: spread, hosts: [0, 1]}", "placement does not apply"),
        (
            "a: {base: collective, host: [0, 1]}",
            "jobs.yaml:2: Collective has no parameter 'host'; did you mean 'hosts'?",
        ),
        ("a: {size: 1MB}", "jobs.yaml:2: 'a' needs 'base'"),
        ("a: {base: svm}", "jobs.yaml:2: a job is one workload of a cluster, and Svm is none"),
        ("a: {base: two-jobs}", "Jobs is none"),
        ("a: {base: jobs.yaml}", "in a circle"),
        ("a b: {base: collective}", "'a b' cannot name a job"),
        ("placement: {base: collective}", "'placement' cannot name a job"),
        ("a: {base: collective}, a: {base: pipeline}", "'a' was already given"),
        ("", "has no jobs"),
    ],
)
def test_a_mistake_in_the_jobs_is_refused(cli, text, message):
    Path("jobs.yaml").write_text(f"base: jobs\njobs: {{{text}}}\n")
    status, _, err = cli("cluster.py", "--workload", "jobs.yaml")
    assert (status, message in err) == (2, True), err


def test_an_allocation_needs_other_jobs_and_jobs_need_a_cluster(cli):
    with pytest.raises(ConfigError, match="is not one of several jobs"):
        archsim.run("star", "collective", allocation=Allocation(hosts=[0, 1]))
    assert "several jobs need a cluster" in cli("se.py", "--workload", "two-jobs").err
