"""Skipping the steps of a collective: against the full run, its premises, windows of statistics, and checkpoints."""

import itertools
import json
import random

import networkx as nx
import numpy as np
import pytest

import archsim
from archsim.cluster.graph.tasks import TaskRole
from archsim.cluster.run import skip_plan, skipping
from archsim.cluster.run.isolation import is_isolated
from archsim.machines.catalog import MACHINES
from archsim.objects import Cluster, Collective, GraphTopology, Host, Root
from archsim.runtime.tracing import Timeline
from archsim.stats import read_stats
from tests.cluster.rig import US, B, Graph, L, short, simulation, stats, used
from tests.helpers import released_preset, simulated

TOLERANCE = Cluster.step_tolerance.default
RING = {"nodes": 256, "op": "allreduce", "algorithm": "ring"}
PLAIN_A100 = released_preset("ndv4")  # Without NCCL's channels, which steady a tree's pace.
RANKS = np.arange(64)
TOTALS = ("tasksRun", "network.flows", "network.bytesSent", "network.bytesReceived")


@pytest.fixture
def early_looks(monkeypatch):
    """Lets small collectives skip steps too."""
    monkeypatch.setattr(skipping, "FIRST_LOOK", 256)
    monkeypatch.setattr(skipping, "SHORTEST_WINDOW", 128)


def skipped_share(workload, machine="star", **flags):
    """Compares a run with the full one, and returns the share of its firings that it skipped."""
    quick, full = (stats(workload, machine, skip_steps=each, **flags) for each in (True, False))
    assert full["skippedFirings"] == 0
    if quick["skippedFirings"] == 0:
        assert simulated(quick) == simulated(full)
    assert quick["iterationTime"] == pytest.approx(full["iterationTime"], rel=TOLERANCE)
    assert [quick[name] for name in TOTALS] == [full[name] for name in TOTALS]
    assert used(quick) == used(full)
    return quick["skippedFirings"] / quick["tasksRun"]


def random_collective(seed):
    draw = random.Random(seed)
    machine, flags = draw.choice(
        [
            ("star", {"nodes": draw.randint(20, 70)}),
            ("fat-tree", {"nodes": draw.randint(20, 70), "leaf_size": 4, "taper": draw.choice([1, 2, 4])}),
            ("torus", {"nodes": draw.choice([27, 36, 64])}),
            ("ndv4", {"nodes": draw.randint(3, 6), "gpus_per_node": draw.choice([4, 8])}),
            ("dgx-h100", {"nodes": draw.randint(10, 30), "gpus_per_node": draw.choice([1, 2])}),
        ]
    )
    rings = [("allreduce", "ring"), ("allgather", "ring"), ("reduce-scatter", "ring"), ("allreduce", "hierarchical")]
    pipelines = [(op, algorithm) for op in ("broadcast", "reduce") for algorithm in ("ring", "tree")]
    pipelines += [("allreduce", "tree"), ("allreduce", "switch" if machine == "star" else "tree")]
    op, algorithm = draw.choice(rings + pipelines)
    size = int(10 ** draw.uniform(3, 9)) if (op, algorithm) in rings else draw.randint(3 * 10**7, 10**8)
    return machine, {**flags, "op": op, "algorithm": algorithm, "size": size, "seed": seed}


def test_random_collectives_take_the_full_runs_time_and_move_its_bytes(early_looks):
    shares = [skipped_share("collective", machine, **flags) for machine, flags in map(random_collective, range(50))]
    assert np.count_nonzero(shares) > 20


@pytest.mark.parametrize(
    ("workload", "flags"),
    [
        ("data-parallel", {"nodes": 48, "model": "mlp", "algorithm": "ring", "stragglers": [3]}),
        ("data-parallel", {"nodes": 40, "model_size": "100MB", "algorithm": "ring"}),
        ("megatron", {"nodes": 48, "tensor_parallel": 1, "pipeline_parallel": 2, "parameters": 1e9}),
    ],
)
def test_training_takes_the_full_runs_time(early_looks, workload, flags):
    assert skipped_share(workload, **flags) > 0


def test_a_ring_that_repeats_exactly_keeps_its_closed_form():
    values = stats("collective", **RING, size="256MB")
    assert values["skippedFirings"] > values["tasksRun"] / 3
    assert values["iterationTime"] == pytest.approx(2 * 255 * (10**6 / B + 2 * L), rel=1e-12)


def test_a_small_collective_is_simulated_in_full():
    assert skipped_share("collective", **{**RING, "nodes": 128}) == 0


def test_a_tree_whose_pace_wavers_is_skipped_only_within_the_tolerance():
    flags = {"nodes": 100, "gpus_per_node": 1, "algorithm": "tree", "size": "2.5GB"}
    assert skipped_share("collective", PLAIN_A100, **flags) > 0.5
    strict = stats("collective", PLAIN_A100, step_tolerance=1e-4, max_tick="100ms", **flags)
    assert strict["skippedFirings"] == 0 < stats("collective", PLAIN_A100, max_tick="100ms", **flags)["skippedFirings"]


def ring(graph, ranks=RANKS, size=64_000_001, **options):
    return graph.collective("allreduce", ranks, size, algorithm="ring", **options)


def test_collectives_with_different_paces_are_skipped_together(early_looks):
    def fill(graph):
        ring(graph, size="64MB")
        ring(graph, RANKS + 64, size="30.4MB")  # Its steps take 40 us, and the other's 82 us.
        graph.collective("broadcast", RANKS[:4] + 128, "200MB", algorithm="ring")

    assert skipped_share(fill, nodes=132, step_tolerance=0.01) > 0.5


@pytest.mark.parametrize("parts", [1, 500])
def test_a_skip_goes_on_beside_computations_until_they_start_a_flow(early_looks, parts):
    """The computation's end starts a transfer that slows the ring, and must find the ring half-way."""

    def fill(graph):
        ring(graph)
        graph.transfer(0, 1, "30MB", after=graph.compute(0, "5ms", parts=parts))

    assert 0.3 < skipped_share(fill, nodes=64) < 0.7


@pytest.mark.parametrize(
    "disturb",
    [
        lambda graph: graph.transfer(0, 65, "1GB"),
        lambda graph: graph.transfer(0, 65, 1, latency="1s"),
        lambda graph: graph.wait(graph.transfer(64, 65, 1, repeat=100), graph.compute(64, "0.2ms", repeat=100)),
    ],
    ids=["a flow that drains on its links", "a flow that has yet to arrive over its links", "frequent flows elsewhere"],
)
def test_nothing_is_skipped_beside_these_flows(early_looks, disturb):
    assert skipped_share(ring, nodes=66) > 0.8
    assert skipped_share(lambda graph: (ring(graph), disturb(graph)), nodes=66) == 0


def test_a_skip_does_not_outlast_the_run(early_looks):
    def fill(graph):
        ring(graph, role=TaskRole.OPTIONAL)
        graph.measure(graph.compute(0, "2.5ms", repeat=2))

    assert skipped_share(fill, nodes=64) > 0.5


def test_a_reused_collective_must_not_use_the_links_of_skipped_steps(early_looks, capsys):
    def fill(graph):
        graph.collective("broadcast", [0, 1], "500MB", algorithm="ring")
        graph.collective("allgather", [1, 2], 1000, alone=True, after=graph.delay("30ms"))

    stats(fill, nodes=3, message_overhead="20us")
    assert "is marked as alone, but" in capsys.readouterr().err


def test_nothing_is_skipped_beside_background_traffic(early_looks):
    assert skipped_share(ring, nodes=64, background=0.3) == 0


def test_blocks_that_lose_one_of_a_few_bytes_change_the_pace(early_looks):
    assert skipped_share(lambda graph: ring(graph, size=64 * 3 + 32), nodes=64, latency="0s") > 0.3


@pytest.mark.parametrize(
    ("bandwidth", "latency"),
    [("99.9Gb/s", "1us"), ("97Gb/s", "1us"), ("50Gb/s", "1us"), ("100Gb/s", "30us"), ("100Gb/s", "3ms")],
)
@pytest.mark.parametrize("op", ["allgather", "allreduce", "broadcast"])
def test_one_slow_link_is_not_averaged_away(early_looks, op, bandwidth, latency):
    def seconds(skip_steps):
        graph = nx.Graph((host, "switch") for host in range(80))
        graph.edges[7, "switch"].update(bandwidth=bandwidth, latency=latency)
        workload = Collective(op=op, algorithm="ring", size="80MB")
        system = Cluster(hosts=[Host(nodes=80)], workload=workload, skip_steps=skip_steps)
        system.network.topology = GraphTopology(graph=graph, bandwidth="100Gb/s", latency="1us")
        instance = archsim.instantiate(root=Root(system=system))
        instance.simulate()
        return instance.now

    assert seconds(True) == pytest.approx(seconds(False), rel=TOLERANCE)


def test_watched_firings_are_not_skipped(early_looks):
    instance = archsim.instantiate(root=Root(system=Cluster(hosts=[Host(nodes=64)], workload=Graph(ring))))
    execution = instance.workloads[0].cluster.execution
    execution.watch(np.array([5]))
    instance.simulate()
    assert (len(execution.log()), short(instance.stats())["skippedFirings"]) == (126, 0)


# Borrowing the time of computations.

WAVERING = {"nodes": 100, "gpus_per_node": 1}


def wavering_tree(graph, after):
    """Adds an allreduce of about 30 ms on PLAIN_A100, whose pace is not steady enough for the tolerance on its own."""
    return graph.collective("allreduce", np.arange(100), "300MB", algorithm="tree", after=after)


def test_a_skip_borrows_the_time_of_computations():
    assert skipped_share(lambda graph: wavering_tree(graph, graph.compute(0, "1us")), PLAIN_A100, **WAVERING) == 0
    assert skipped_share(lambda graph: wavering_tree(graph, graph.compute(0, "1s")), PLAIN_A100, **WAVERING) > 0.5


def test_a_skip_borrows_the_time_of_reused_collectives():
    def fill(graph):
        wavering_tree(graph, graph.collective("allgather", [100, 101], "50GB", alone=True))

    flags = {**WAVERING, "nodes": 102}
    assert skipped_share(fill, PLAIN_A100, **flags) > 0.5


def test_a_skip_overruns_the_tasks_that_run_ahead(monkeypatch):
    def fill(graph):
        wavering_tree(graph, graph.compute(0, "1s"))

    with_overrun = skipped_share(fill, PLAIN_A100, **WAVERING)
    monkeypatch.setattr(skip_plan, "OVERRUNNING", 0)
    assert 0 < skipped_share(fill, PLAIN_A100, **WAVERING) < with_overrun


def test_no_time_is_borrowed_from_before_a_watched_task():
    def fill(graph):
        graph.watch(computed := graph.compute(0, "1s"))
        wavering_tree(graph, computed)

    assert skipped_share(fill, PLAIN_A100, **WAVERING) == 0


def test_time_is_borrowed_only_once():
    def fill(graph, count):
        last = graph.compute(0, "0.3s")
        for _ in range(count):
            last = wavering_tree(graph, last)

    first = stats(lambda graph: fill(graph, 1), PLAIN_A100, **WAVERING)["skippedFirings"]
    assert 0 < stats(lambda graph: fill(graph, 8), PLAIN_A100, **WAVERING)["skippedFirings"] < 6 * first


def test_a_restored_run_borrows_what_the_whole_run_does(tmp_path):
    def root():
        machine = MACHINES.load(PLAIN_A100)
        machine.host.nodes = 100
        system = machine.build()
        system.workload = Graph(fill)
        return Root(system=system)

    def fill(graph):
        last = graph.compute(0, "0.2s")
        for _ in range(3):
            last = graph.collective("allreduce", 8 * np.arange(100), "300MB", algorithm="tree", after=last)

    whole = finish(root())
    assert whole["skippedFirings"] > 0
    instance = archsim.instantiate(root=root())
    for share in (0.5, 0.75, 0.8, 0.9):
        instance.simulate(int(share * whole["simTicks"]) - instance.now)
        instance.checkpoint(tmp_path)
        instance = archsim.instantiate(tmp_path, root=root())
    instance.simulate()
    assert simulated(short(instance.stats())) == simulated(whole)


@pytest.mark.parametrize("seed", range(100, 130))
def test_a_random_collective_after_a_computation_takes_the_full_runs_time(early_looks, seed):
    machine, flags = random_collective(seed)
    seconds = stats("collective", machine, **flags)["iterationTime"]
    op, algorithm, size = (flags.pop(name) for name in ("op", "algorithm", "size"))

    def fill(graph):
        ranks = np.arange(flags["nodes"] * flags.get("gpus_per_node", 1))
        graph.collective(op, ranks, size, algorithm=algorithm, after=graph.compute(0, 4 * seconds))

    skipped_share(fill, machine, **flags)


@pytest.mark.parametrize("slow_host", [7, 39, 70])
@pytest.mark.parametrize("bandwidth", ["97Gb/s", "50Gb/s"])
def test_overrunning_the_head_of_a_chain_does_not_starve_its_slow_link(early_looks, slow_host, bandwidth):
    def fill(graph):
        graph.collective("broadcast", np.arange(80), "80MB", algorithm="ring", after=graph.compute(0, "20ms"))

    def ticks(skip_steps):
        graph = nx.Graph((host, "switch") for host in range(80))
        graph.edges[slow_host, "switch"].update(bandwidth=bandwidth)
        system = Cluster(hosts=[Host(nodes=80)], workload=Graph(fill), skip_steps=skip_steps)
        system.network.topology = GraphTopology(graph=graph, bandwidth="100Gb/s", latency="1us")
        return finish(Root(system=system))["simTicks"]

    assert ticks(True) == pytest.approx(ticks(False), rel=TOLERANCE)


# Isolated collectives.


@pytest.mark.parametrize(
    "options", [{"size": "1GB"}, {"size": 1, "latency": "1s"}], ids=["drains", "has yet to arrive"]
)
def test_a_flow_on_other_links_goes_on_during_a_skip(early_looks, options):
    assert skipped_share(lambda graph: (ring(graph), graph.transfer(64, 65, **options)), nodes=66) > 0.8


def staggered_rings(graph):
    """Adds two rings of 10 ms, of which the second begins while the first is half-way, and a flow beside them."""
    first = ring(graph, size="64MB")
    second = ring(graph, RANKS + 64, size="64MB", after=graph.delay("5ms"))
    graph.transfer(128, 129, "150MB")
    graph.transfer(0, 64, "1MB", after=[first, second])


def test_isolated_collectives_are_skipped_each_on_its_own_and_exactly(early_looks):
    assert skipped_share(staggered_rings, nodes=130) > 0.85
    quick, full = (stats(staggered_rings, nodes=130, skip_steps=each)["simTicks"] for each in (True, False))
    assert quick == full


@pytest.mark.parametrize(
    "elsewhere",
    [lambda graph: ring(graph, RANKS + 64, size="30MB"), lambda graph: graph.transfer(64, 65, "50MB")],
    ids=["a collective", "a flow"],
)
def test_a_collective_is_not_isolated_from_a_flow_that_others_will_start(early_looks, elsewhere):
    def fill(graph):
        ring(graph)
        graph.transfer(0, 1, "30MB", after=elsewhere(graph))

    skipped_share(fill, nodes=128)


def test_a_collective_is_not_isolated_from_a_flow_that_has_just_ended_on_its_links():
    def fill(graph):
        graph.transfer(0, 1, "1MB")
        ring(graph)

    instance = simulation(fill, nodes=64)
    instance.simulate(2000 * US)
    execution = instance.workloads[0].cluster.execution
    moving = np.flatnonzero(execution.tables.rows["parts"] > 1)
    is_restless = np.zeros(len(execution.tables.rows), bool)
    arguments = (execution.engine, execution.tables, moving, np.full(len(moving), 50), is_restless)
    assert is_isolated(*arguments)
    is_restless[0] = True
    assert not is_isolated(*arguments)


def random_collectives(graph, seed):
    """Adds collectives that begin at random times, on hosts that they may share, and flows that follow some of them."""
    draw = random.Random(seed)
    for _ in range(4):
        first = draw.choice([0, 16, 32, 48, 56])
        op, algorithm = draw.choice([("allreduce", "ring"), ("allreduce", "tree"), ("broadcast", "ring")])
        start = graph.compute(first, draw.uniform(0, 0.01))
        size = draw.randint(3 * 10**7, 10**8)
        last = graph.collective(op, first + np.arange(16), size, algorithm=algorithm, after=start)
        if draw.random() < 0.3:
            last = graph.transfer(*draw.sample(range(72), 2), "10MB", after=last)


@pytest.mark.parametrize("seed", range(20))
def test_random_collectives_at_once_take_the_full_runs_time(early_looks, seed):
    machine, flags = [("star", {}), ("fat-tree", {"leaf_size": 6, "taper": 1 + seed % 3})][seed % 2]
    skipped_share(lambda graph: random_collectives(graph, seed), machine, nodes=72, **flags)


def test_skips_that_overlap_borrow_the_same_time():
    def fill(graph, count):
        computed = graph.compute(0, "0.3s")
        for number in range(count):
            start = graph.delay(0.008 * number, after=computed)
            graph.collective("allreduce", 100 * number + np.arange(100), "300MB", algorithm="tree", after=start)

    flags = {"nodes": 300, "gpus_per_node": 1}
    alone = skipped_share(lambda graph: fill(graph, 1), PLAIN_A100, **flags)
    assert skipped_share(lambda graph: fill(graph, 3), PLAIN_A100, **flags) > 0.9 * alone > 0


def staggered_root(bandwidth="100Gb/s"):
    system = Cluster(hosts=[Host(nodes=130)], workload=Graph(staggered_rings))
    system.network.topology.bandwidth = bandwidth
    return Root(system=system)


def test_skips_that_overlap_keep_windows_and_restores_exact(early_looks, tmp_path):
    whole = finish(staggered_root())
    instance = archsim.instantiate(root=staggered_root())
    for _ in range(12):
        instance.simulate(whole["simTicks"] // 13)
        instance.stats()  # This checks that no link is above its capacity.
        instance.checkpoint(tmp_path)
        instance = archsim.instantiate(tmp_path, root=staggered_root())
    instance.simulate()
    assert simulated(short(instance.stats())) == simulated(whole)


def test_a_restore_under_other_timing_ends_all_skips(early_looks, monkeypatch, tmp_path):
    def finish_slowly():
        instance = archsim.instantiate(root=staggered_root())
        instance.simulate(8000 * US)
        instance.checkpoint(tmp_path)
        return finish(staggered_root("20Gb/s"), tmp_path)

    quick = finish_slowly()
    monkeypatch.setattr(skipping, "FIRST_LOOK", 2**30)
    full = finish_slowly()
    assert quick["skippedFirings"] > full["skippedFirings"] == 0
    assert quick["simTicks"] == pytest.approx(full["simTicks"], rel=0.02)  # The steps under way end at once.
    assert [quick[name] for name in TOTALS] == [full[name] for name in TOTALS]
    assert used(quick) == used(full)


def test_spans_do_not_overlap_on_a_slack_link_that_two_skips_and_a_flow_cross(early_looks):
    def fill(graph):
        ring(graph, RANKS[::2], size="64MB")
        ring(graph, RANKS[1::2], size="64MB", after=graph.delay("3ms"))
        graph.transfer(64, 65, "150MB")

    graph = nx.Graph((host, "left" if host < 32 or host == 64 else "right") for host in range(66))
    graph.add_edge("left", "right", bandwidth="10Tb/s")
    system = Cluster(hosts=[Host(nodes=66)], workload=Graph(fill))
    system.network.topology = GraphTopology(graph=graph, bandwidth="100Gb/s", latency="1us")
    instance = archsim.instantiate(root=Root(system=system))
    instance.tracer.record(timeline := Timeline(10**6))
    instance.simulate()

    events = json.loads(timeline.text())["traceEvents"]
    (track,) = (event["tid"] for event in events if event.get("args") == {"name": "left-right"})
    spans = [event for event in events if event.get("tid") == track and event["ph"] == "X"]
    assert [span["name"] for span in spans].count("skipped steps") == 1
    assert all(one["ts"] + one["dur"] <= other["ts"] + 1e-6 for one, other in itertools.pairwise(spans))


# Windows and checkpoints.

CASES = [
    ("star", {"nodes": 64}, {"algorithm": "ring", "size": 10**8 + 1}),
    ("star", {"nodes": 20}, {"algorithm": "tree", "size": 10**8 + 1}),
    ("dgx-h100", {"nodes": 12}, {"algorithm": "ring", "size": 10**9 + 1}),  # Its channels hold its flows back.
]


def make_root(case, bandwidth=None, **settings):
    name, host, collective = case
    machine = MACHINES.load(name)
    machine.host.nodes = host["nodes"]
    machine.topology.bandwidth = bandwidth or machine.topology.bandwidth
    system = machine.build()
    system.workload = Collective(**collective)
    for parameter, value in settings.items():
        setattr(system, parameter, value)
    return Root(system=system)


def finish(root, folder=None):
    instance = archsim.instantiate(folder, root=root)
    instance.simulate()
    return short(instance.stats())


@pytest.mark.parametrize("case", CASES)
def test_windows_inside_a_skip_add_up_and_keep_the_invariants(early_looks, case):
    whole = finish(make_root(case))
    assert whole["skippedFirings"] > whole["tasksRun"] / 3
    instance = archsim.instantiate(root=make_root(case))
    windows = []
    for ticks in [whole["simTicks"] // 7, 1, 1000] * 6 + [None]:
        instance.simulate(ticks)
        windows.append(short(instance.stats()))  # This checks that no link is above its capacity.
        instance.reset_stats()
    assert instance.now == whole["simTicks"]
    for name in (*TOTALS, "skippedFirings", "network.linkBytes::total"):
        assert sum(window[name] for window in windows) == whole[name]
    middle = windows[9]
    assert middle["skippedFirings"] == middle["tasksRun"]
    assert middle["network.bytesSent"] == pytest.approx(whole["network.bytesSent"] / 7, rel=0.15)


@pytest.mark.parametrize("case", CASES)
def test_a_run_that_is_restored_again_and_again_equals_the_whole(early_looks, case, tmp_path):
    whole = finish(make_root(case))
    instance = archsim.instantiate(root=make_root(case))
    for share in (0.03, 0.08, 0.13, 0.5, 0.6, 0.99):
        instance.simulate(int(share * whole["simTicks"]) - instance.now)
        instance.stats()
        instance.checkpoint(tmp_path)
        instance = archsim.instantiate(tmp_path, root=make_root(case))
    instance.simulate()
    assert simulated(short(instance.stats())) == simulated(whole)


def test_a_run_is_restored_between_any_two_events(early_looks, tmp_path):
    """Ctrl-C stops a run in the middle of a tick. Here computations go on during the skips, and flows are folded."""

    def fill(graph):
        ring(graph, RANKS[:24])
        ring(graph, RANKS[:24])
        graph.transfer(0, 1, "1MB", after=graph.compute(0, "12ms", parts=30))

    def root():
        return Root(system=Cluster(hosts=[Host(nodes=24)], workload=Graph(fill)))

    whole = finish(root())
    assert whole["skippedFirings"] > 0
    instance = archsim.instantiate(root=root())
    instance.simulate(0)
    for _ in range(25):
        instance.queue.run(whole["simTicks"] - 1, 11)
        instance.stats()
        instance.checkpoint(tmp_path)
        instance = archsim.instantiate(tmp_path, root=root())
    assert short(instance.stats())["skippedFirings"] > 0
    instance.simulate()
    assert simulated(short(instance.stats())) == simulated(whole)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("change", [{"bandwidth": "20Gb/s"}, {"skip_steps": False}])
def test_a_restore_under_other_timing_ends_the_skip(early_looks, case, change, tmp_path):
    results = []
    middle = finish(make_root(case))["simTicks"] // 2
    for skip_steps in (True, False):
        instance = archsim.instantiate(root=make_root(case, skip_steps=skip_steps))
        instance.simulate(middle)
        skipped = short(instance.stats())["skippedFirings"]
        instance.checkpoint(tmp_path)
        results.append((skipped, finish(make_root(case, **{"skip_steps": skip_steps, **change}), tmp_path)))
    (skipped, quick), (_, full) = results
    assert skipped > 0
    assert quick["simTicks"] == pytest.approx(full["simTicks"], rel=0.02)  # The step under way ends at once.
    assert [quick[name] for name in TOTALS] == [full[name] for name in TOTALS]
    assert used(quick) == used(full)
    if "skip_steps" in change:
        assert quick["skippedFirings"] < 1.1 * skipped


def test_traces_and_the_summary_show_the_skip_and_change_no_statistic(early_looks, cli, tmp_path):
    run = ("cluster.py", "--nodes", 32, "--algorithm", "ring")
    summary = cli("-d", "plain", *run).out
    cli("-d", "traced", "--debug-flags", "Task", "--debug-file", "debug.txt", *run, "--timeline", "timeline.json")
    assert cli("diff", "plain", "traced").status == 0
    assert "--no-skip-steps" in summary
    assert "--no-skip-steps" not in cli(*run, "--no-skip-steps").out

    lines = (tmp_path / "traced/debug.txt").read_text().splitlines()
    (skip,) = (line for line in lines if "were skipped" in line)
    values = read_stats(tmp_path / "plain/stats.txt")[-1]
    assert f" {values['system.workload.skippedFirings']:.0f} pieces of 32 tasks" in skip
    assert len(lines) - 1 + values["system.workload.skippedFirings"] == values["system.workload.tasksRun"]

    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    (track,) = (event["tid"] for event in events if event.get("args") == {"name": "node0-switch"})
    spans = [event for event in events if event.get("tid") == track and event["ph"] == "X"]
    assert [span["name"] for span in spans].count("skipped steps") == 1
    assert all(one["ts"] + one["dur"] <= other["ts"] + 1e-6 for one, other in itertools.pairwise(spans))
