"""Task graphs on hosts of nodelets."""

from pathlib import Path

import pytest

import archsim
from archsim.cluster import host_of
from archsim.cluster.nodelet_host import forecast, values
from archsim.core.errors import ConfigError, KernelFault
from archsim.machines.catalog import MACHINES
from archsim.objects import Cluster, DataParallel, Host, NodeletHost, Root
from archsim.stats import read_stats
from tests.cluster.rig import seconds, short, stats
from tests.helpers import simulated

NODES = {"machine": "emu-design", "nodelets": 32}
SMALL = {"model_size": 160_008, "partitions": 4}
FAST = {f"system.nodelet[:].{k}": v for k, v in {"memory.bandwidth": "1TB/s", "memory.latency": "1ns"}.items()}


def total(found, ending):
    return sum(value for name, value in found.items() if name.endswith(ending))


@pytest.mark.parametrize(
    ("flags", "workers"),
    [
        ({"sync": "byteps"}, 4),
        ({"sync": "byteps", "cpu_nodes": 1, "caches": True, "cache_size": "4KiB", "prefetcher": "stride"}, 3),
        ({"sync": "ps", "cpu_nodes": 2, "replicate": True, "channels": 2}, 2),
        ({"sync": "ps-colocated", "mem_type": "DDR4_1600_1x8"}, 4),
        ({"sync": "byteps", "params": {"system.nodelet[:].float_atomics": False}}, 4),
        *(({"algorithm": name, "nodelets": 24, "partitions": 64}, 3) for name in ("ring", "tree", "direct")),
    ],
)
def test_every_worker_gets_the_exact_sum_in_every_iteration(flags, workers):
    found = stats("data-parallel", **{**NODES, **SMALL, **flags}, iterations=3)
    assert found["wordsChecked"] == (3 + ("caches" in flags)) * workers * 20_001


def test_the_sums_are_those_of_the_gradients_whatever_the_run_checks():
    system = MACHINES.load("emu-design").running(job := DataParallel(sync="byteps", **SMALL))
    system.parts.nodelets = 24
    root = Root(system=system.build())
    root.system.workload = job
    archsim.instantiate(root=root).simulate()
    wanted = [sum(word + values.gradient_offset(host, 0) for host in range(3)) for word in range(20_001)]
    assert all(host.program.values[:20_001].tolist() == wanted for host in root.system.hosts)


def test_a_lost_word_stops_the_run(monkeypatch):
    move = values.Values.move
    monkeypatch.setattr(values.Values, "move", lambda self, a, given, *rest: move(self, a, given[:-1], *rest))
    with pytest.raises(KernelFault, match=r"'update' on gpu\(\d\) finds \d+ in word \d+ .* sum to"):
        stats("data-parallel", **NODES, **SMALL, sync="byteps")


@pytest.mark.parametrize("flags", [{"algorithm": "halving-doubling"}, {"sync": "ps-colocated", "consistency": "async"}])
def test_what_cannot_be_checked_still_sums(flags):
    found = stats("data-parallel", "emu-design", nodelets=16, model_size=8000, iterations=4, **flags)
    assert (found["wordsChecked"], total(found, ".updates") >= 4000) == (0, True)


@pytest.mark.parametrize("algorithm", ["ring", "hierarchical"])
def test_an_allreduce_within_one_host_adds_each_word_once(algorithm):
    gpu_and_cpu = [0, host_of(0)]
    found = stats(
        lambda graph: graph.collective("allreduce", gpu_and_cpu, 8000, algorithm=algorithm), "emu-design", nodelets=16
    )
    assert total(found, ".updates") == 1000


@pytest.mark.parametrize(("workers", "checked"), [({"nics": 2}, 2 * 20_001), ({"gpus_per_node": 2}, 0)])
def test_gpu_workers_push_to_a_server_of_nodelets(workers, checked):
    server = NodeletHost(worker=False, nodelet=MACHINES.load("emu-design").make_nodelets())
    server.plug_in(server.nodelet)
    job = DataParallel(sync="ps", **SMALL)
    instance = archsim.instantiate(root=Root(system=Cluster(hosts=[Host(nodes=2, **workers), server], workload=job)))
    instance.simulate()
    found = short(instance.stats())
    assert (found["wordsChecked"], total(found, ".updates")) == (checked, 2 * 20_001)
    assert found["dmaBytesRead"] == found["dmaBytesWritten"] == 2 * 160_008


def test_layers_spend_their_flops_and_replicas_agree():
    found = stats(
        "pipeline",
        "emu-design",
        nodelets=24,
        model="mlp",
        batch=1,
        replicas="2-1",
        schedule="gpipe",
        microbatches=2,
        iterations=1,
    )
    assert found["wordsChecked"] > 0
    machine = MACHINES.load("emu-design").running(job := DataParallel(model="mlp", batch=1, iterations=1))
    root = Root(system=machine.build())
    root.system.workload = job
    archsim.instantiate(root=root).simulate()
    work = root.system.hosts[0].program.read_counters()
    assert work["phaseAdds"].sum() + work["phaseMultiplies"].sum() == 3 * 8 * (3 * 2 * 128**2 + 128**2)


@pytest.mark.parametrize(
    ("workload", "flags"),
    [
        ("data-parallel", {"sync": "byteps", "model_size": "400kB", "partitions": 16}),
        ("data-parallel", {"sync": "ps", "cpu_nodes": 1, "model_size": "400kB", "partitions": 16}),
        ("data-parallel", {"model_size": "400kB"}),
        *(("collective", {"op": op, "size": "400kB"}) for op in ("alltoall", "allgather", "broadcast")),
    ],
)
def test_with_fast_memory_times_are_those_of_the_cluster(workload, flags):
    flags = {**flags, "bandwidth": "500Mb/s"}
    plain = seconds(workload, nodes=4 - flags.get("cpu_nodes", 0), **flags)
    assert seconds(workload, **NODES, **flags, params=FAST) == pytest.approx(plain, rel=0.05)


def test_with_slow_memory_half_the_bandwidth_takes_twice_the_time(cli):
    times = []
    for rate in ("100MB/s", "50MB/s"):
        job = "--workload", "data-parallel", "--sync", "byteps", "--model-size", "400kB"
        out = cli("se.py", "--nodelets", 16, *job, "-P", f"system.nodelet[:].memory.bandwidth={rate}").out
        assert "memory channels" in out.partition("bottleneck")[2]
        times.append(read_stats("m5out/stats.txt")[0]["system.workload.iterationTime"])
    assert times[1] / times[0] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("slow", ["0:8", "8:16"])
def test_the_memory_at_either_end_holds_a_flow_back(slow):
    params = {f"system.nodelet[{slow}].memory.bandwidth": "10MB/s"}
    found = stats(lambda g: g.watch(g.transfer(0, 1, 10**6)), **NODES, params=params, max_tick="6250us")
    assert found["network.bytesSent"] == pytest.approx(10**6 / 2, rel=0.1)


def test_traffic_slows_a_kernel():
    def kernel_time(traffic):
        def fill(graph):
            graph.measure(graph.sum(host_of(0), 400_000))
            graph.transfer(1, 0, traffic)

        return seconds(fill, **NODES, params={"system.nodelet[:].memory.bandwidth": "100MB/s"})

    assert kernel_time(0) == pytest.approx(4 * 400_000 / 8e8, rel=0.05)
    assert kernel_time(400_000) > 1.1 * kernel_time(0)


@pytest.mark.parametrize("caches", [False, True])
@pytest.mark.parametrize(("flags", "own"), [({"sync": "byteps"}, 1 / 3), ({"algorithm": "ring"}, 0)])
def test_the_bytes_add_up(caches, flags, own):
    found = stats("data-parallel", **NODES, model_size=2**18, caches=caches, **flags)
    assert found["dmaBytesRead"] == found["dmaBytesWritten"] == pytest.approx(found["network.bytesSent"] * (1 + own))
    if caches:
        assert found["cacheAccesses"] == found["memOps"] + found["dmaBursts"]
        assert found["dramBytes"] == pytest.approx(64 * (total(found, ".fills") + total(found, "writebacks::total")))
    else:
        words = found["memOps"] + 2 * total(found, ".updates")
        assert found["dramBytes"] == 2 * found["dmaBytesRead"] + 8 * words


def test_the_measured_rate_predicts_a_larger_run():
    job = {"sync": "byteps", "bandwidth": "100Gb/s", "partitions": 32}
    rate = stats("data-parallel", "emu-design", nodelets=16, model_size="1MB", **job)["sumRate"]
    detailed = seconds("data-parallel", "emu-design", nodelets=16, model_size="3MB", **job)
    assert seconds("data-parallel", nodes=2, model_size="3MB", sum_rate=f"{rate}B/s", **job) == pytest.approx(
        detailed, rel=0.1
    )


def test_the_rate_counts_the_time_for_which_sums_wait_for_the_nic():
    job = {"sync": "byteps", "bandwidth": "100Gb/s", "model_size": "1MB"}
    detailed = stats("data-parallel", "emu-design", nodelets=32, caches=True, **job)
    predicted = seconds("data-parallel", nodes=4, sum_rate=f"{detailed['sumRate']}B/s", **job)
    assert predicted == pytest.approx(detailed["iterationTime"], rel=0.1)


def test_a_saved_graph_and_a_checkpoint_give_the_same_run(cli):
    job = "--workload", "data-parallel", "--sync", "byteps", "--model-size", "100kB", "--partitions", 4
    machine = "--machine", "emu-design", "--nodelets", 16, "--cpu-nodes", 0
    assert "gradients only" in cli("cluster.py", "--nodes", 2, *job, "--trace-out", "job.graph").out
    assert "exact" in cli("-d", "a", "se.py", *machine, *job, "--checkpoint-at", "30us").out
    assert cli("-d", "b", "se.py", *machine, *job, "--restore", "a/checkpoint").status == 0
    assert cli("-d", "c", "replay.py", "job.graph", *machine).status == cli("-d", "d", "a/config.json").status == 0
    assert [cli("diff", "a", other).status for other in "bcd"] == [0, 0, 0]


def test_the_example_runs_and_is_in_the_readme(cli):
    assert "were exact" in cli("examples/summation.py").out
    project = Path(__file__).parents[2]
    assert (project / "configs/examples/summation.py").read_text().split("\n", 2)[2] in (
        project / "README.md"
    ).read_text()


def test_a_long_run_says_so_first(cli, monkeypatch):
    job = "se.py", "--workload", "data-parallel", "--model", "mlp", "--max-tick", 1
    assert "word by word" not in cli(*job).err
    assert "hours" in cli(*job, "--iterations", 500_000).err
    monkeypatch.setattr(forecast, "LONG", 1e9)
    assert "hours" not in cli(*job, "--iterations", 500_000).err


BASE = {
    "machine": "emu-design",
    "nodelets": 24,
    "cpu_nodes": 1,
    "sync": "byteps",
    "model_size": "200kB",
    "partitions": 2,
}
CHANGES = {"cpu_nodes": 0, "bandwidth": "1Gb/s", "sum_rate": "1TB/s", "caches": True}
PATHS = {"chunk": "1KiB", "buffers": 1, "nic_bandwidth": "1Gb/s", "dma.burst": "8B", "dma.outstanding": 1}
PATHS |= {"program.grain": 1, "crossbar.topology.port_bandwidth": "1GB/s", "crossbar.topology.port_latency": "1us"}


def test_every_parameter_changes_something():
    variants = [{}, *({k: v} for k, v in CHANGES.items()), {"bandwidth": "1Gb/s", "latency": "1ms"}]
    variants += [{"params": {f"system.hosts[:].{k}": v}} for k, v in PATHS.items()]
    variants += [{"params": {"system.network.topology.link_latency": "1ms"}}]
    times = [seconds("data-parallel", **BASE | change) for change in variants]
    assert [change for change, time in zip(variants, times, strict=True) if times.count(time) > 1] == []
    assert simulated(stats("data-parallel", **BASE)) == simulated(stats("data-parallel", **BASE))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"nodelets": 12}, "whole nodes, of 8"),
        ({"cpu_nodes": 9}, "make only 4 nodes"),
        ({"latency": "1us"}, "does not apply"),
        ({"model": "mlp", "stragglers": [0]}, "lower its clock"),
    ],
)
def test_mistakes_are_named(flags, cause):
    with pytest.raises(ConfigError, match=cause):
        stats("data-parallel", **NODES | flags)


def test_a_host_without_nodelets_is_refused():
    with pytest.raises(ConfigError, match=r"hosts0\.(crossbar|dma)"):
        archsim.instantiate(root=Root(system=Cluster(hosts=[NodeletHost()], workload=DataParallel())))


def test_a_rate_is_offered_only_where_it_predicts(cli):
    job = "se.py", "--nodelets", 16, "--workload", "data-parallel", "--model-size", "50kB"
    assert "--sum-rate" not in cli(*job).out
    assert "too low" in cli(*job, "--sync", "byteps", "--partitions", 16, "--bandwidth", "10Mb/s").out


def test_a_replica_without_a_microbatch_is_no_wrong_sum():
    job = {"model": "mlp", "batch": 1, "iterations": 1, "replicas": "2", "schedule": "naive"}
    assert stats("pipeline", nodelets=16, machine="emu-design", **job)["wordsChecked"] == 0
