"""An export's standard fields take the original's time, or the export says why they do not."""

import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from archsim.cluster import STORAGE, cpu_node, gpu, host_of
from archsim.config.units import brief_seconds
from archsim.core import host
from archsim.formats.chakra.messages import NodeType
from archsim.formats.chakra.ranks import read_trace
from archsim.net.topology.data_centre import Star
from tests.cluster.rig import B, stats
from tests.helpers import PROJECT
from tests.workloads.chakra_rig import MB, replay

pytestmark = pytest.mark.usefixtures("cli")  # For its empty folder.
OFF = "more than 5% off"
MACHINES = {
    "star": {"nodes": 4},
    "ndv4": {"nodes": 2, "gpus_per_node": 2, "nics": 2, "pcie_switches": 2, "rails": 2},
    "dgx-h100": {"nodes": 1},
}
SHARED_WITH_REPLAY = "cpu_nodes", "stragglers", "slowdown", "bandwidth", "gpu"
VGG = {"model": "vgg16", "iterations": 1}
SERVERS = VGG | {"partitions": 2, "partition_size": "1GB"}
GPT = {"layers": 2, "hidden": 2048, "heads": 16, "batch": 4, "tensor_parallel": 2, "pipeline_parallel": 2}
CAMPAIGN = GPT | {"campaigns": 1, "tokens": 1e9}


def round_trip(cli, workload, machine="star", shape=None, **flags):
    """Returns the ratio of the replay's time to the original's, less 1, and what the export wrote to stderr."""
    shape = shape or MACHINES[machine]
    original = stats(workload, machine, trace_out="job.graph", **shape, **flags)
    outcome = cli("trace", "convert", "job.graph", "t", "--to", "chakra")
    assert outcome.status == 0
    shared = {name: flags[name] for name in SHARED_WITH_REPLAY if name in flags}
    again = replay(extras=False, machine=machine, **shape, **shared)
    return again["simTicks"] / original["simTicks"] - 1, outcome.err


def nodes_of(node_type):
    """Returns all nodes of one type in the trace `t`."""
    return [node for rank in read_trace("t") for node in rank.nodes if node.type == node_type]


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(
    ("workload", "flags"),
    [
        ("collective", {"op": "allgather", "groups": 2, "iterations": 3}),
        ("data-parallel", VGG | {"sync": "ring"}),
        ("data-parallel", SERVERS | {"sync": "ps", "cpu_nodes": 2}),
        ("data-parallel", SERVERS | {"sync": "ps-colocated"}),
        ("data-parallel", SERVERS | {"sync": "byteps", "cpu_nodes": 1}),
        ("pipeline", VGG | {"schedule": "1f1b"}),
        ("pipeline", VGG | {"schedule": "gpipe"}),
        ("pipeline", VGG | {"schedule": "naive"}),
        ("megatron", GPT),
        ("recsys", {}),
        ("llm-checkpoint", CAMPAIGN | {"mode": "async"}),
    ],
)
def test_each_training_workload_replays_within_5_percent(cli, workload, flags, machine):
    error, said = round_trip(cli, workload, machine, **flags)
    assert abs(error) < 0.05
    assert OFF not in said


@pytest.mark.parametrize(
    ("workload", "flags"),
    [
        ("data-parallel", {"model_size": "1GB", "sync": "byteps", "cpu_nodes": 1, "partition_size": "1GB"}),
        (
            "data-parallel",
            {"model_size": "99MB", "sync": "ps", "cpu_nodes": 1, "consistency": "async", "partitions": 2},
        ),
        ("data-parallel", VGG | {"priority": True, "bandwidth": "5Gb/s"}),
        ("data-parallel", VGG | {"stragglers": [1], "slowdown": 3}),
        ("data-parallel", {"model": "mlp"}),
        ("recsys", {"consistency": "async", "iterations": 4}),
        ("collective", {"op": "alltoall", "skew": 0.5}),
    ],
)
def test_weights_priorities_and_asynchronous_workers_replay_within_1_percent(cli, workload, flags):
    error, _ = round_trip(cli, workload, **flags)
    assert abs(error) < 0.01


@pytest.mark.parametrize(
    ("workload", "machine", "flags", "cause"),
    [
        ("collective", "star", {"op": "broadcast", "algorithm": "direct"}, "With --algorithm direct as well"),
        ("collective", "star", {"size": 8, "groups": 2, "iterations": 9}, "a message of one byte"),
        (
            "data-parallel",
            "star",
            {"model_size": "100kB", "sync": "ps-colocated", "partitions": 8},
            "not when it has left",
        ),
        (lambda graph: graph.transfer(0, 1, MB, efficiency=0.5), "star", {}, "latency or efficiency"),
    ],
)
def test_an_export_that_is_off_says_why_and_so_does_its_replay(cli, workload, machine, flags, cause):
    error, said = round_trip(cli, workload, machine, **flags)
    assert abs(error) > 0.05
    assert OFF in said
    assert cause in said
    assert cause in cli("cluster.py", "--workload", "chakra", "--trace", "t", "--no-extras").err


def test_the_algorithm_that_an_export_names_gives_the_original_time(cli):
    round_trip(cli, "collective", op="broadcast", algorithm="direct", size="100MB")
    again = replay(extras=False, nodes=4, algorithm="direct")
    assert again["iterationTime"] == pytest.approx(3 * 100 * MB / B, rel=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_an_export_of_any_graph_warns_exactly_when_it_is_off(cli, seed):
    def fill(graph):
        random = np.random.default_rng(seed)
        graph.iterations = 3
        devices = [*gpu(np.arange(4)), host_of(1), cpu_node(0)]
        lanes = [0, *graph.lanes(2)]
        tasks = [graph.compute(gpu(np.arange(4)), "1us")[0], graph.compute(cpu_node(0), "1us")]
        for kind in random.integers(4, size=12):
            after = list(random.choice(tasks, random.integers(3)))
            options = {"after": after, "parts": random.integers(1, 3), "priority": random.integers(3)}
            size = int(10 ** random.uniform(2, 7))
            if kind == 0:
                tasks.append(graph.compute(random.choice(devices), size / B, **options))
            elif kind == 1:
                tasks.append(graph.delay(random.choice([0, size / B]), lane=random.choice(lanes), **options))
            elif kind == 2:
                tasks.append(graph.transfer(*random.choice(devices, 2), size, lane=random.choice(lanes), **options))
            else:
                op = random.choice(["allreduce", "broadcast", "gather", "sendrecv"])
                group = random.permutation(4)[: random.integers(1, 5)]
                tasks.append(graph.collective(op, group, size, lane=random.choice(lanes), **options))
        graph.wait(random.choice(tasks), random.choice(tasks), lag=1)

    error, said = round_trip(cli, fill, cpu_nodes=1)
    assert (abs(error) > 0.05) == (OFF in said)


def test_a_barrier_between_ranks_that_exchange_nothing_holds_on_another_machine_too(cli):
    def fill(graph):
        slow = graph.transfer(gpu(0), gpu(1), 10 * MB)
        barrier = graph.delay(after=[slow, graph.compute(gpu(np.arange(2, 8)), "2ms")])
        graph.compute(gpu(np.arange(8)), np.arange(1, 9) * 1e-3, after=barrier)

    round_trip(cli, fill, shape={"nodes": 8})
    assert replay(extras=False)["iterationTime"] == pytest.approx(2e-3 + 8e-3, rel=1e-3)
    assert replay(extras=False, bandwidth="1GB/s")["iterationTime"] == pytest.approx(10e-3 + 8e-3, rel=1e-3)


@pytest.mark.parametrize("micros", [0.3, 1.4])
@pytest.mark.parametrize("device", [gpu(0), host_of(0)])
def test_short_durations_keep_their_sum(cli, device, micros):
    error, _ = round_trip(cli, lambda graph: graph.compute(device, micros * 1e-6, repeat=1000))
    assert abs(error) < 0.005
    assert sum(node.duration_micros for node in nodes_of(NodeType.COMPUTE)) == round(1000 * micros)


def test_either_the_duration_or_the_roofline_gives_megatrons_whole_time(cli):
    flags = {"layers": 24, "hidden": 2304, "heads": 24, "batch": 16}
    error, said = round_trip(cli, "megatron", "ndv4", {"nodes": 1}, **flags)
    by_duration, by_roofline = (
        replay(extras=False, machine="ndv4", nodes=1, roofline=roofline)["iterationTime"] for roofline in (False, True)
    )
    assert abs(error) < 1e-4
    assert by_roofline == pytest.approx(by_duration, rel=1e-4)
    assert said == ""


def test_durations_are_those_of_the_graphs_own_gpu(cli):
    round_trip(cli, lambda graph: graph.compute(gpu(0), "1ms", flops=989e9), gpu="H100")
    (node,) = nodes_of(NodeType.COMPUTE)
    assert node.duration_micros == 1000 + 2000  # An H100 at half of its 989 TFLOP/s.


@pytest.mark.parametrize(("workload", "flags"), [("megatron", GPT), ("recsys", {}), ("data-parallel", VGG)])
def test_an_export_keeps_astra_sims_rules(cli, workload, flags):
    """ASTRA-sim matches no collectives by size, and its roofline skips a kernel without a tensor_size."""
    round_trip(cli, workload, **flags)
    for rank in read_trace("t"):
        by_group = defaultdict(list)
        for node in rank.nodes:
            attributes = node.attributes
            if node.type == NodeType.COLLECTIVE:
                by_group[attributes.get("pg_name")].append(node)
            if node.type == NodeType.COMPUTE:
                assert attributes["is_cpu_op"] or min(attributes["num_ops"], attributes["tensor_size"]) > 0
            if node.type >= NodeType.SEND:
                assert not attributes["is_cpu_op"]
        assert by_group
        assert all(before.id in after.data_deps for nodes in by_group.values() for before, after in pairwise(nodes))


@pytest.mark.parametrize(
    ("machine", "flags"),
    [
        ("fat-tree", {"nodes": 32, "seed": 3}),
        ("torus", {"nodes": 8, "params": {"tick": "1ns"}}),
        ("ndv5", {"nodes": 1, "params": {"system.collectives.launch_time": "1ms"}}),
        ("star", {"nodes": 4, "background": 0.5}),
    ],
)
def test_the_export_runs_the_graph_on_the_machine_that_saved_it(cli, machine, flags):
    original = stats("collective", machine, op="alltoall", trace_out="job.graph", **flags)
    outcome = cli("trace", "convert", "job.graph", "t", "--to", "chakra")
    assert "on the graph's machine" in outcome.out
    assert f"the graph's whole run {brief_seconds(original['simSeconds'])}\n" in outcome.out


def test_a_copy_within_one_device_is_no_store(cli):
    round_trip(cli, lambda graph: graph.transfer(host_of(0), host_of(0), MB, after=graph.compute(0, "1ms")), "dgx-h100")
    assert nodes_of(NodeType.STORE) == []


def test_a_broadcast_has_its_duration(cli):
    round_trip(cli, "collective", shape={"nodes": 2}, op="broadcast", size="125MB", algorithm="direct")
    assert [node.duration_micros for node in nodes_of(NodeType.COLLECTIVE)] == [10_000 + 2] * 2


def test_what_astra_sim_cannot_run_is_named(cli):
    def fill(graph):
        for op in ("reduce", "scatter", "allreduce"):
            graph.collective(op, [0, 1], MB)
        graph.transfer(STORAGE, gpu(0), MB)

    _, said = round_trip(cli, fill, "ndv5", {"nodes": 1})
    assert said.rstrip().endswith(
        "ASTRA-sim cannot run these nodes of the trace as they are meant: reduce, scatter, loads"
    )


def test_stragglers_are_left_to_the_replay_and_named(cli):
    _, said = round_trip(cli, lambda graph: graph.compute(gpu(0), "1ms"), stragglers=[0], slowdown=3)
    assert [node.duration_micros for node in nodes_of(NodeType.COMPUTE)] == [1000]
    assert "--stragglers 0 --slowdown 3" in said


def test_a_graph_without_its_machine_exports_with_a_warning_until_it_is_saved_again(cli):
    first = PROJECT / "tests" / "versions" / "1" / "task.graph"
    outcome = cli("trace", "convert", first, "old/t", "--to", "chakra")
    assert outcome.status == 0
    assert "does not record a machine" in outcome.err
    assert cli("replay.py", first, "--machine", "ndv4", "--cpu-nodes", 2, "--trace-out", "again.graph").status == 0
    outcome = cli("trace", "convert", "again.graph", "new/t", "--to", "chakra")
    assert "does not record" not in outcome.err
    assert "on the graph's machine" in outcome.out


class OwnStar(Star):
    """A topology that only this file defines."""


def test_a_machine_with_parts_of_the_users_own_is_not_built_from_a_graph(cli):
    stats("collective", trace_out="job.graph", topology=OwnStar())
    assert "cannot be built again (OwnStar" in cli("trace", "convert", "job.graph", "t", "--to", "chakra").err


def test_the_standard_fields_of_a_released_export_are_replayed_with_a_warning(cli):
    trace = PROJECT / "tests" / "versions" / "1" / "chakra"
    assert cli("cluster.py", "--workload", "chakra", "--trace", trace).err == ""
    assert "export the graph again" in cli("cluster.py", "--workload", "chakra", "--trace", trace, "--no-extras").err
    assert "warning" in dict(json.loads(Path("m5out/summary.json").read_text())["rows"])


def test_an_export_that_the_host_cannot_hold_is_refused_before_it_starts(cli, monkeypatch):
    stats("collective", iterations=100_000, trace_out="job.graph", max_tick=1)
    monkeypatch.setattr(host, "memory_bytes", lambda: 2**28)
    outcome = cli("trace", "convert", "job.graph", "t", "--to", "chakra")
    assert outcome.status == 2
    assert "at least 800,000 nodes, and needs" in outcome.err
