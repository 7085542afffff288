"""The task-graph engine, its mistakes, and saved graphs."""

import gzip
import json
import random
import zlib
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import archsim
from archsim.cluster.graph.file import FIRST_LINE
from archsim.cluster.graph.tasks import TaskRole
from archsim.core.errors import ConfigError, Deadlock
from archsim.stats import read_stats
from tests.cluster.rig import US, B, Graph, L, ends, seconds, stats


@pytest.mark.parametrize("seed", range(40))
def test_delays_end_when_the_unrolled_graph_says(seed):
    draw, iterations = random.Random(seed), 5
    count = draw.randint(2, 12)
    parts, times = [draw.randint(1, 3) for _ in range(count)], [draw.choice([0, 6, 12, 30]) for _ in range(count)]
    waits = []
    for _ in range(2 * count):
        task, on = draw.sample(range(count), 2)
        waits.append((task, on, draw.randint(int(on > task), 2), parts[task] == parts[on] and draw.random() < 0.5))

    def fill(graph):
        graph.watch(graph.delay(np.array(times) / 1e6, parts=np.array(parts)))
        for task, on, lag, by_piece in waits:
            (graph.follow if by_piece else graph.wait)(task, on, lag * (parts[on] if by_piece else 1))

    expected = {task: [] for task in range(count)}
    for iteration in range(iterations):
        for task in range(count):
            for piece in range(parts[task]):
                ready = expected[task][-1:]
                for on, lag, by_piece in (wait[1:] for wait in waits if wait[0] == task and wait[2] <= iteration):
                    ready.append(expected[on][(iteration - lag) * parts[on] + (piece if by_piece else parts[on] - 1)])
                expected[task].append(max(ready, default=0) + times[task] * US // parts[task])
    assert ends(fill, iterations=iterations) == expected


def test_a_device_and_a_lane_serve_by_priority_then_in_order():
    def fill(graph):
        priority = np.array([2, 0, 2, 1])
        graph.watch(graph.compute(0, "1us", priority=priority))
        graph.watch(graph.transfer(0, np.array([1, 2, 3, 1]), 12_500, priority=priority, lane=graph.lanes()))

    assert [each[0] // US for _, each in sorted(ends(fill).items())] == [3, 1, 4, 2, 5, 3, 6, 4]


def test_collectives_on_a_lane_take_turns_and_others_run_at_once():
    def two(lane):
        def fill(graph):
            options = {"lane": graph.lanes()} if lane else {}
            (
                graph.collective("sendrecv", [0, 1], 10**6, **options),
                graph.collective("sendrecv", [2, 3], 10**6, **options),
            )

        return seconds(fill)

    assert (two(False), two(True)) == pytest.approx((10**6 / B + 2 * L, 2 * (10**6 / B + 2 * L)))


def test_sends_and_receives_match_by_tag_and_order():
    def fill(graph):
        late = graph.receive(1, 0, tag="late")
        first = graph.send(0, 1, 12_500)
        graph.send(0, 1, 12_500, tag="late", after=graph.delay("50us"))
        graph.send(0, 1, 25_000, after=first)
        graph.watch([late, graph.receive(1, 0), graph.receive(1, 0)])

    assert [each[0] // US for _, each in sorted(ends(fill).items())] == [53, 3, 7]


def test_the_steady_state_leaves_out_the_warm_up():
    def fill(graph):
        step = graph.compute(0, "2us", repeat=10, after=graph.delay("1ms"))
        sent = graph.transfer(0, 1, 12_500, repeat=10, after=step)
        graph.wait(step, sent, lag=1)
        graph.measure(sent, warmup=1, samples=10)

    values = stats(fill)
    names = "iterationTime", "commTime", "throughput", "measuredIterations"
    assert [values[name] for name in names] == pytest.approx([5e-6, 3e-6, 2e6, 9])


def test_an_empty_graph_ends():
    assert seconds(lambda graph: None) == 0


def cycle(graph):
    graph.delay(name="bystander", after=(first := graph.compute(0, 1, name="hen")))
    graph.wait(first, graph.transfer(0, 1, 8, name="egg", after=first))


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        (cycle, r"cycle:\n  'hen' on gpu\(0\) \(.*graphs.py:\d+\) waits for 'egg' .*\n  'egg' [^\n]* 'hen' [^\n]*$"),
        (lambda g: g.send(0, 1, 8, tag=7), r"from gpu\(0\) to gpu\(1\) \(.*py:\d+\) has no receive with the tag 7"),
        (lambda g: (g.send(0, 1, 8), g.receive(1, 0), g.receive(1, 0)), r"has no send from gpu\(0\)"),
        (lambda g: (g.send(0, 1, 8, repeat=2), g.receive(1, 0)), "repeat alike"),
        (lambda g: g.transfer(0, 1, -1), "size must be from 0"),
        (lambda g: g.transfer(0, 1, 1.5), "whole numbers"),
        (lambda g: g.transfer(0, 1, "4Mb"), "capital B"),
        (lambda g: g.transfer(0, 1, 1, weight=0), "weight must be"),
        (lambda g: g.compute(0, float("nan")), "seconds must be"),
        (lambda g: g.compute(0, 1, afer=3), "did you mean 'after'"),
        (lambda g: g.delay(after=5), "5 is not a task"),
        (lambda g: g.delay(lane=1), "lanes()"),
        (lambda g: g.sum(0, 1), "only a CPU"),
        (lambda g: g.transfer(np.arange(2), np.arange(3), 1), "do not pair up"),
        (lambda g: g.collective("alreduce", [0, 1], 1), "did you mean 'allreduce'"),
        (lambda g: g.collective("allreduce", [0, 0], 1), "once"),
        (lambda g: g.collective("gather", [0, 1], 1, algorithm="ring"), "ring has no gather; choose from auto, tree"),
        (lambda g: g.collective("alltoall", [0, 1], np.ones((3, 3))), "a row and a column for each"),
        (lambda g: g.measure(g.delay(), warmup=1), "iterations to measure"),
        (lambda g: g.delay(np.broadcast_to(0.0, 2**26)), "a graph has at most"),
    ],
)  # fmt: skip
def test_a_mistake_is_refused_before_tick_0(fill, cause):
    with pytest.raises(ConfigError, match=cause):
        stats(fill)


@pytest.mark.parametrize("background", [0, 0.5])
def test_a_cycle_in_a_later_iteration_is_a_deadlock_that_names_it(background):
    def fill(graph):
        hen, egg = graph.compute(0, "1ms", name="hen"), graph.compute(1, "1ms", name="egg")
        graph.wait(hen, egg, lag=1)
        graph.wait(egg, hen, lag=-2)

    with pytest.raises(Deadlock, match=r"'hen' on gpu\(0\).* waits for 'egg'.*\n.*'egg'.* waits for 'hen'"):
        archsim.run("star", Graph(fill, 5), background=background)


JOBS = [
    ("--op", "alltoall", "--skew", 0.5, "--iterations", 2),
    ("--workload", "data-parallel", "--model", "resnet50", "--sync", "ps", "--consistency", "async", "--iterations", 4),
    ("--workload", "pipeline", "--replicas", "3-1", "--sync", "byteps", "--iterations", 3),
]


@pytest.mark.parametrize("job", JOBS)
def test_a_replay_equals_the_run_on_the_same_cluster_and_on_another(cli, job):
    small, other = ("--nodes", 4, "--cpu-nodes", 2), ("--machine", "torus", "--latency", "50us")
    assert cli("cluster.py", *small, *job, "--trace-out", "job.graph").status == 0
    for machine in ((), other):
        assert cli("-d", "live", "cluster.py", *small, *job, *machine).status == 0
        assert cli("-d", "again", "replay.py", "job.graph", *small, *machine).status == 0
        (live,), (again,) = read_stats("live/stats.json"), read_stats("again/stats.json")
        if not (machine and "byteps" in job):  # A live run would give the servers other shares.
            assert {n: v for n, v in again.items() if not n.startswith("host")}.items() <= live.items()
    assert "4 GPUs" in cli("trace", "info", "job.graph").out
    assert "cannot run: the cluster has no" in cli("replay.py", "job.graph", "--nodes", 3).err


def test_a_graphs_size_does_not_grow_with_its_iterations(cli):
    for count in (2, 200):
        cli("cluster.py", "--workload", "data-parallel", "--iterations", count, "--trace-out", count)
    assert Path("200").stat().st_size < 1.05 * Path("2").stat().st_size


def test_a_damaged_graph_gets_a_message_and_never_crashes(cli):
    cli("cluster.py", "--nodes", 2, "--workload", "pipeline", "--model", "mlp", "--trace-out", "whole")
    whole, draw = Path("whole").read_bytes(), random.Random(0)

    def replay(content):
        Path("job").write_bytes(content)
        return cli("replay.py", "job", "--nodes", 2, "--max-tick", "1ms")

    assert replay(gzip.compress(whole)).status == 0
    assert "job: offset 100: the task graph is cut off" in replay(whole[:100]).err
    assert "reads version 1" in replay(whole.replace(b"graph 1", b"graph 2")).err
    assert "copied as text" in replay(whole.replace(b"\n", b"\r\n")).err
    assert "damaged" in replay(whole[:-2] + b"xx").err
    assert "something follows" in replay(whole + whole).err
    text, _, tables = zlib.decompress(whole[len(FIRST_LINE) :]).partition(b"\n")
    for key in json.loads(text):
        changed = json.dumps(json.loads(text) | {key: -1}).encode()
        assert replay(FIRST_LINE + zlib.compress(changed + b"\n" + tables)).status == (key != "workload") * 2
    for _ in range(60):
        changed = bytearray(tables)
        changed[draw.randrange(len(changed))] = draw.choice([1, 5, 127, 255])
        assert replay(FIRST_LINE + zlib.compress(text + b"\n" + changed)).status in (0, 1, 2)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("[[0, a], [1, b]]", "system.network.topology: the graph has no path from node 0 (node0) to node 1 (node1)"),
        ("[[0, a]]", "the graph has no node 1 (node1)"),
        ("\n  - [0, a]\n  - [1, a, fast]", "mine.yaml:6: the edge 1-a has the bandwidth 'fast'"),
        ("\n  - [0, a]\n  - 1 a", "mine.yaml:6: an edge is [node, node]"),
        ("[[0, 1], [1, 0]]", "given twice"),
    ],
)
def test_a_bad_topology_file_is_refused(cli, graph, cause):
    Path("mine.yaml").write_text(f"base: star\ntopology:\n  type: GraphTopology\n  graph: {graph}\nlatency: 1us")
    status, _, err = cli("cluster.py", "--machine", "mine.yaml", "--nodes", 2, "--bandwidth", "1Gb/s")
    assert (status, cause in err) == (2, True), err


def test_a_timeline_has_each_worker_and_link(cli):
    flags = "--workload", "pipeline", "--nodes", 3, "--replicas", "2-1", "--iterations", 1
    assert "busiest links" in cli("cluster.py", *flags, "--timeline", "t.json").out
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert {"gpu0", "gpu1", "gpu2", "node0-switch", "switch-node2"} <= set(tracks.values())
    (values,) = read_stats("m5out/stats.json")
    for tid, name in tracks.items():
        spans = sorted((event["ts"], event["dur"]) for event in events if event["ph"] == "X" and event["tid"] == tid)
        assert all(start + time <= following + 1e-6 for (start, time), (following, _) in pairwise(spans))
        if name.startswith("gpu"):
            busy = values[f"system.workload.gpuUtilization::{name}"] * values["simSeconds"]
            assert sum(time for _, time in spans) / 1e6 == pytest.approx(busy, rel=1e-5)


def test_an_optional_transfer_counts_as_in_flight_only_until_the_iteration_ends():
    def fill(graph):
        graph.compute(0, "3ms")
        graph.transfer(1, 2, "1GB", after=graph.delay("1ms"), role=TaskRole.OPTIONAL)

    values = stats(fill, nodes=3)
    assert (values["iterationTime"], values["commTime"]) == pytest.approx((3e-3, 2e-3))
