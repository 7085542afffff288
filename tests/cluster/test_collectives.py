"""Closed forms, counts of bytes, and whether every rank's data can have reached whoever needs it."""

import functools
import math
import re

import numpy as np
import pytest

from archsim.cluster.collectives.choice import ALGORITHMS, Choice, plan_for
from archsim.cluster.collectives.communicator import communicator_of
from archsim.cluster.collectives.plan import Request
from archsim.cluster.graph.devices import DEVICES_PER_KIND, DeviceKind
from archsim.cluster.graph.tasks import TaskKind
from archsim.cluster.hardware.layout import Layout
from archsim.machines.catalog import MACHINES
from tests.cluster.rig import B, L, seconds, stats, used

M = 2**10 * 3 * 5 * 7 * 11  # Bytes, which every number of ranks below divides.
EVERY_ALGORITHM_AND_OP = [(name, op) for name, algorithm in ALGORITHMS.items() for op in algorithm.ops]


@pytest.mark.parametrize("n", [2, 3, 8, 33, 256])
@pytest.mark.parametrize("size", [4096, 10**6, 10**9])
def test_the_rings_closed_form(n, size):
    values = stats("collective", nodes=n, size=size, algorithm="ring")
    assert values["iterationTime"] == pytest.approx(2 * (n - 1) * (size / (n * B) + 2 * L), rel=1e-4)
    assert values["busBandwidth"] == pytest.approx(size / values["iterationTime"] * 2 * (n - 1) / n)
    assert values["network.bytesSent"] == values["network.bytesReceived"] == 2 * (n - 1) * size
    assert values["commTime"] == values["iterationTime"]


@pytest.mark.parametrize("n", [2, 7, 8, 12])
def test_the_other_closed_forms(n):
    part = (n - 1) / n * M / B  # The time to send all blocks but one's own.
    log = math.ceil(math.log2(n))
    chunks = math.ceil(M / 2**19)
    for (algorithm, op), expected in {
        ("ring", "allgather"): part + (n - 1) * 2 * L,
        ("ring", "reduce-scatter"): part + (n - 1) * 2 * L,
        ("ring", "alltoall"): part + (n - 1) * 2 * L,
        ("ring", "broadcast"): (chunks + n - 2) * M / chunks / B + (n - 1) * 2 * L,
        ("ring", "reduce"): (chunks + n - 2) * M / chunks / B + (n - 1) * 2 * L,
        ("halving-doubling", "allreduce"): 2 * (part + log * 2 * L),
        ("halving-doubling", "allgather"): part + log * 2 * L,
        ("direct", "allreduce"): 2 * (part + 2 * L),
        ("direct", "alltoall"): part + 2 * L,
        ("direct", "gather"): part + 2 * L,
        ("direct", "scatter"): part + 2 * L,
        ("direct", "broadcast"): n * part + 2 * L,
        ("direct", "sendrecv"): M / B + 2 * L,
        ("switch", "allreduce"): (1 + 1 / chunks) * M / B + 2 * L,
    }.items():
        assert seconds("collective", nodes=n, size=M, op=op, algorithm=algorithm) == pytest.approx(
            expected, rel=1e-5
        ), op


def test_a_tree_has_a_logarithmic_latency_and_a_rings_bandwidth():
    assert seconds("collective", nodes=64, size=0, algorithm="tree") == pytest.approx(2 * 6 * 2 * L)
    assert 1 < seconds("collective", nodes=16, size="256MB", algorithm="tree") / (2 * 256e6 / B) < 1.1


def test_a_hierarchical_allreduce_is_its_three_stages():
    flags = {"nodes": 4, "gpus_per_node": 4, "nics": 4, "nvlink_bandwidth": "100GB/s", "size": M}
    inside = 3 / 4 * M / 100e9
    across = 2 * 3 * (M / 16 / B + 2 * L)
    assert seconds("collective", algorithm="hierarchical", **flags) == pytest.approx(2 * inside + across, rel=1e-5)


def test_rings_use_every_rail_alike():
    links = used(stats("collective", "ndv4", nodes=3, size=24 * M, algorithm="ring"))
    assert [size for name, size in links.items() if re.search(r"nic\d-leaf", name)] == [2 * 23 * M // 8] * 24
    assert not [name for name in links if "spine" in name or "memory" in name]


def plan_of(algorithm, op, nodes, gpus):
    """Returns the tables of one collective on a star, whose devices are ranks, and the collective's size."""
    system = MACHINES.load("star").build()
    host = system.hosts[0]
    host.nodes = nodes
    host.gpus_per_node = gpus
    host.nics = min(gpus, 2)
    communicator = communicator_of(Layout(system.hosts, system.network, system.transport), tuple(range(nodes * gpus)))
    request = Request(op, 2**10 * 3 * 5 * 7, None, communicator, system.collectives, system.transport)
    plan = plan_for(request, Choice(algorithm, "simple"))
    ALGORITHMS[algorithm].build(plan)
    return plan.graph.finish(DeviceKind.SWITCH), plan.size


def transfers_to_ranks(tasks):
    """Returns the transfers whose target is a rank, and not a switch."""
    return np.flatnonzero((tasks["kind"] == TaskKind.TRANSFER) & (tasks["target"] < DEVICES_PER_KIND))


def ranks_heard_from(graph, ranks):
    """Returns for each rank the set of ranks whose data can have reached it.

    A message can carry its sender's data, and that of all it waited for, which must have come to that sender.
    """
    tasks = graph.tasks

    @functools.cache
    def origins(task, piece):
        row = tasks[task]
        found = set(origins(task, piece - 1)) if piece else set()
        if row["kind"] == TaskKind.TRANSFER and row["source"] < DEVICES_PER_KIND:
            found.add(int(row["source"]))
        for wait in graph.waits[graph.waits["task"] == task]:
            before = tasks[wait["on"]]
            if row["kind"] == before["kind"] == TaskKind.TRANSFER:
                assert row["source"] in (before["target"], before["source"])
            needed = min((wait["scale"] * piece + wait["offset"]) // wait["divisor"] * wait["each"], before["parts"])
            if needed > 0:
                found |= origins(int(wait["on"]), int(needed) - 1)
        return found

    heard = [{rank} for rank in range(ranks)]
    for task in transfers_to_ranks(tasks):
        last_piece = int(tasks["parts"][task]) - 1
        heard[tasks["target"][task]] |= origins(int(task), last_piece)
    return heard


@pytest.mark.parametrize(
    ("algorithm", "op", "nodes", "gpus"),
    [
        (algorithm, op, nodes, gpus)
        for algorithm, op in EVERY_ALGORITHM_AND_OP
        for nodes, gpus in [(2, 1), (5, 1), (8, 1), (1, 4), (3, 4), (4, 3)]
        if algorithm not in (("nvls", "nvls-tree") if gpus == 1 else ("pat",))
    ],
)
def test_what_a_rank_needs_can_have_reached_it(algorithm, op, nodes, gpus):
    graph, size = plan_of(algorithm, op, nodes, gpus)
    n = nodes * gpus
    heard = ranks_heard_from(graph, n)
    arriving = graph.tasks[transfers_to_ranks(graph.tasks)]
    received = np.bincount(arriving["target"], weights=arriving["size"], minlength=n)
    if op in ("broadcast", "scatter"):
        assert all(0 in sources for sources in heard)
        assert received[1:].min() >= size // (1 if op == "broadcast" else n)
    elif op == "sendrecv":
        assert heard == [{rank, (rank - 1) % n} for rank in range(n)]
    else:
        wanting = 1 if op in ("reduce", "gather") else n
        assert heard[:wanting] == [set(range(n))] * wanting
        is_summed_on_the_way = (algorithm, op) == ("nvls", "reduce-scatter")
        assert received[:wanting].min() >= size * (1 if is_summed_on_the_way else n - 1) // n

    # An algorithm sends the least possible number of buffers, unless it passes blocks on through a third party.
    passes_blocks_on = [("tree", "gather"), ("tree", "scatter"), ("hierarchical", "alltoall"), ("switch", "allreduce")]
    least = {"allreduce": 2 * (n - 1), "gather": (n - 1) / n, "scatter": (n - 1) / n, "sendrecv": n}.get(op, n - 1)
    if (algorithm, op) not in passes_blocks_on and not algorithm.startswith("nvls"):
        assert graph.tasks["size"].sum() == pytest.approx(least * size)


def test_an_alltoall_of_unequal_sizes_sends_each_block():
    sizes = np.random.default_rng(0).integers(0, 10**6, (5, 5))
    for algorithm in ("direct", "ring"):
        links = used(stats(lambda graph: graph.collective("alltoall", range(5), sizes, algorithm=algorithm)))  # noqa: B023
        assert [links[f"node{n}-switch"] for n in range(5)] == (sizes.sum(axis=1) - sizes.diagonal()).tolist()
        assert [links[f"switch-node{n}"] for n in range(5)] == (sizes.sum(axis=0) - sizes.diagonal()).tolist()


def test_cpus_and_several_groups():
    on_cpus = seconds("collective", nodes=2, gpus_per_node=4, cpu_nodes=2, devices="cpus", size=M, algorithm="ring")
    assert on_cpus == pytest.approx(6 * (M / 4 / B + 2 * L))
    sharing = seconds("collective", nodes=4, gpus_per_node=2, groups=2, size=M, algorithm="ring")
    assert sharing == pytest.approx(6 * (2 * M / 4 / B + 2 * L))


@pytest.mark.parametrize(("machine", "nodes"), [("star", 16), ("ndv4", 3), ("dgx-h100", 3)])
@pytest.mark.parametrize("size", ["1KiB", "256KiB", "16MiB", "256MiB"])
def test_auto_is_near_the_best_that_it_could_choose(machine, nodes, size):
    names = ["auto", "ring", "tree"]
    if machine == "dgx-h100":
        names.append("switch")
    auto, *others = (seconds("collective", machine, nodes=nodes, size=size, algorithm=name) for name in names)
    assert min(others) <= auto <= 1.2 * min(others)


@pytest.mark.parametrize("seed", range(4))
def test_a_ring_on_a_torus_shares_no_link(seed):
    assert seconds("collective", "torus", nodes=16, size=10**9, algorithm="ring", seed=seed) == pytest.approx(
        30 / 16 * 1e9 / B, rel=1e-3
    )


def test_a_ring_uses_all_nics_and_what_background_traffic_leaves():
    ring = {"size": 10**9, "algorithm": "ring"}
    alone = seconds("collective", **ring)
    assert seconds("collective", **ring, nics=2) == pytest.approx(alone / 2, rel=1e-3)
    assert seconds("collective", **ring, background=0.25) == pytest.approx(alone / 0.75, rel=0.005)
