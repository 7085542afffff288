"""Folding flows and putting off the sharing: against the full run, their premises, and checkpoints."""

import random

import numpy as np
import pytest

import archsim
from archsim.net.flow import flows
from archsim.objects import Cluster, Collective, Host, Root
from tests.cluster.rig import US, B, Graph, L, short, simulation, stats, used
from tests.helpers import simulated

TOLERANCE = Cluster.sharing_tolerance.default
TOTALS = ("tasksRun", "network.flows", "network.bytesSent", "network.bytesReceived")


def assert_same_traffic(quick, full):
    assert [quick[name] for name in TOTALS] == [full[name] for name in TOTALS]
    assert used(quick) == used(full)


def assert_restores(make_root, shares, folder):
    """Reads the statistics, saves and restores at some shares of a run, and compares its end with the whole run's."""
    whole = archsim.instantiate(root=make_root())
    whole.simulate()
    expected = simulated(whole.stats())
    instance = archsim.instantiate(root=make_root())
    for share in shares:
        instance.simulate(int(share * whole.now) - instance.now)
        instance.stats()
        instance.checkpoint(folder)
        instance = archsim.instantiate(folder, root=make_root())
    instance.simulate()
    assert simulated(instance.stats()) == expected


# Folding.


def most_copies(fill):
    """Returns the most flows that one flow stands for, 10 us into a run."""
    instance = simulation(fill)
    instance.simulate(10 * US)
    return instance.workloads[0].cluster.network.flows.state["seats"].array["copies"].max()


def twins_at_random(seed):
    """Returns a function that fills a graph with transfers of few kinds, which fold and part again and again."""

    def fill(graph):
        draw = random.Random(seed)
        for _ in range(30):
            source, target = draw.sample(range(3), 2)
            parts = draw.randint(1, 4)
            options = {"weight": draw.choice([1, 1, 1, 2]), "latency": draw.choice([0, 1e-5]), "parts": parts}
            start = graph.delay(draw.choice([0, 0, 1e-4]))
            graph.watch(graph.transfer(source, target, parts * draw.choice([0, 10**5, 10**6]), after=start, **options))

    return fill


@pytest.mark.parametrize("seed", range(20))
def test_folded_flows_end_when_the_unfolded_ones_do(seed):
    logs = []
    for fold_flows in (True, False):
        system = Cluster(hosts=[Host(nodes=3)], workload=Graph(twins_at_random(seed)), fold_flows=fold_flows)
        instance = archsim.instantiate(root=Root(system=system))
        instance.simulate(500 * US)
        so_far = used(instance.stats())
        instance.simulate()
        logs.append((so_far, np.sort(system.workload.task_log(), order=["task", "end"])["end"]))
    (folded_bytes, folded_ends), (full_bytes, full_ends) = logs
    assert folded_ends == pytest.approx(full_ends, abs=20)  # Each end is rounded to a tick.
    assert folded_bytes == pytest.approx(full_bytes, abs=30)


@pytest.mark.parametrize(
    ("workload", "machine", "flags"),
    [
        *(("collective", "ndv4", {"algorithm": name, "size": "20MB"}) for name in ("ring", "tree", "hierarchical")),
        ("collective", "dgx-h100", {"op": "broadcast", "nodes": 3, "size": "100MB", "background": 0.2}),
        ("data-parallel", "ndv4", {"model": "resnet50"}),
        ("data-parallel", "star", {"nodes": 4, "cpu_nodes": 2, "sync": "byteps", "model": "mlp"}),
        ("pipeline", "ndv4", {"model": "vgg16"}),
    ],
)
def test_folding_changes_no_workloads_result(workload, machine, flags):
    folded, full = (stats(workload, machine, fold_flows=each, **flags) for each in (True, False))
    assert folded["iterationTime"] == pytest.approx(full["iterationTime"], rel=1e-6)
    assert_same_traffic(folded, full)


@pytest.mark.parametrize(
    ("second", "copies"),
    [
        (lambda graph: graph.transfer(0, 1, 10**6), 2),
        (lambda graph: graph.transfer(0, 1, 10**6 + 1), 1),
        (lambda graph: graph.transfer(0, 1, 10**6, weight=2), 1),
        (lambda graph: graph.transfer(0, 1, 10**6, efficiency=0.5), 1),
        (lambda graph: graph.transfer(0, 1, 10**6, after=graph.delay("1ps")), 1),
        (lambda graph: graph.transfer(0, 2, 10**6), 1),
    ],
    ids=["equal", "size", "weight", "efficiency", "start", "path"],
)
def test_only_equal_flows_are_folded(second, copies):
    assert most_copies(lambda graph: (graph.transfer(0, 1, 10**6), second(graph))) == copies


def test_paths_with_the_same_hash_are_not_folded(monkeypatch):
    monkeypatch.setattr(flows, "number_twins", lambda offsets, *_: np.ones(len(offsets) - 1, np.uint32))
    assert most_copies(lambda graph: graph.transfer(0, [1, 2], 10**6)) == 1


def test_folding_can_be_turned_off():
    def effort(fold_flows):
        workload = Graph(lambda graph: graph.transfer(0, [1] * 10, 10**6))
        system = Cluster(hosts=[Host(nodes=2)], workload=workload, fold_flows=fold_flows)
        archsim.instantiate(root=Root(system=system)).simulate()
        return system.network.flows.state["ledger"].array["effort"][0]

    assert effort(True) < effort(False)


def test_folded_flows_are_restored(tmp_path):
    def make_root():
        return Root(system=Cluster(hosts=[Host(nodes=3)], workload=Graph(twins_at_random(1))))

    assert_restores(make_root, [0, 0.1, 0.4, 0.8], tmp_path)


# Putting off the sharing.

SKEWED = {"op": "alltoall", "skew": 0.5}


@pytest.mark.parametrize(
    ("machine", "flags"),
    [
        ("star", {"nodes": 48}),
        ("fat-tree", {"nodes": 64, "leaf_size": 8, "taper": 2}),
        ("torus", {"nodes": 64}),
        ("ndv4", {"nodes": 8}),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_putting_off_the_sharing_costs_a_few_times_its_tolerance_at_most(machine, flags, seed):
    quick, full = (
        stats("collective", machine, sharing_tolerance=each, seed=seed, **SKEWED, **flags) for each in (TOLERANCE, 0)
    )
    assert quick["iterationTime"] != full["iterationTime"]
    assert quick["iterationTime"] == pytest.approx(full["iterationTime"], rel=3 * TOLERANCE)
    assert_same_traffic(quick, full)


@pytest.mark.parametrize(
    ("workload", "flags"), [("recsys", {"nodes": 8}), ("collective", {"nodes": 8, "background": 0.2, **SKEWED})]
)
def test_putting_off_the_sharing_while_flows_also_start(workload, flags):
    """A flow that ends late here meets other flows than it would have, which can enlarge its delay."""
    quick, full = (stats(workload, "ndv4", sharing_tolerance=each, **flags) for each in (TOLERANCE, 0))
    assert quick["iterationTime"] == pytest.approx(full["iterationTime"], rel=0.005)


def test_cheap_solves_are_not_put_off():
    quick, full = (stats("collective", nodes=16, sharing_tolerance=each, **SKEWED) for each in (0.05, 0))
    assert simulated(quick) == simulated(full)


def ends_beside_an_alltoall(fill, tolerance):
    """Returns the seconds at which some transfers between hosts 48 and 49 end, beside costly solves for other hosts."""

    def fill_all(graph):
        graph.collective("alltoall", range(48), np.random.default_rng(0).integers(10**5, 10**6, (48, 48)))
        graph.watch(fill(graph))

    system = Cluster(hosts=[Host(nodes=50)], workload=Graph(fill_all), sharing_tolerance=tolerance)
    archsim.instantiate(root=Root(system=system)).simulate()
    return system.workload.task_log()["end"] / 1e12


def test_a_flow_that_is_left_alone_speeds_up_at_once():
    ends = ends_beside_an_alltoall(lambda graph: graph.transfer(48, 49, [20e6, 1e6], weight=[100, 1]), 0.05)
    assert ends[-1] == pytest.approx(21e6 / B + 2 * L, rel=1e-8)


def test_a_flow_that_starts_slows_the_others_at_once():
    def fill(graph):
        return [graph.transfer(48, 49, 30e6), graph.transfer(48, 49, 1e5, after=graph.delay("1.6ms"))]

    assert ends_beside_an_alltoall(fill, 0.05)[0] == pytest.approx(1.6e-3 + 2e5 / B + 2 * L, rel=1e-8)


def skewed_alltoall(bandwidth="100Gb/s", tolerance=0.02):
    system = Cluster(hosts=[Host(nodes=48)], workload=Collective(**SKEWED), sharing_tolerance=tolerance)
    system.network.topology.bandwidth = bandwidth
    return Root(system=system)


def test_no_link_is_overfilled_while_the_sharing_is_put_off():
    instance = archsim.instantiate(root=skewed_alltoall())
    while not instance.finished:
        instance.simulate(500 * US)
        values = short(instance.stats())
        assert max(use for name, use in values.items() if "linkUtilization::" in name) <= 1
        instance.reset_stats()


def test_a_solve_that_is_put_off_is_restored(tmp_path):
    assert_restores(skewed_alltoall, [0.6, 0.7, 0.8, 0.9], tmp_path)


def test_a_restore_under_other_bandwidths_solves_at_once(tmp_path):
    instance = archsim.instantiate(root=skewed_alltoall())
    instance.simulate(18_000 * US)
    assert instance.workloads[0].cluster.network.flows.state["timers"].array["solve_by"][0] > instance.now
    instance.checkpoint(tmp_path)
    instance = archsim.instantiate(tmp_path, root=skewed_alltoall("10Gb/s"))
    instance.reset_stats()
    instance.simulate(US)
    assert max(used(instance.stats()).values()) == pytest.approx(1e-6 * B / 10, rel=0.05)
