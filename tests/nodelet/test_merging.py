"""Merged events against the separate ones, which are tested against SimPy. tools/validate has the larger cases."""

import random
from pathlib import Path

import pytest

import archsim
from archsim.objects import Stream, Svm
from archsim.program import (
    Array,
    barrier,
    compare_and_swap,
    fence,
    fetch_add,
    kernel,
    parallel_range,
    places,
    randrange,
    spawn_at,
    sync,
)
from tests.helpers import Program, build, run, simulated
from tests.nodelet.test_against_simpy import crowded_machine

UNMERGED = {"nodelet.merge_events": False}
SVM = {"workload": "svm", "dataset": "rcv1", "samples": 300, "epochs": 1}
# Its messages queue at several links. If their routes were always merged, the SVM would take 9% longer.
SLOW_RING = {
    "system.network.topology.group_size": 1,
    "system.network.topology.switch_links": 2,
    "system.network.topology.link_bandwidth": "200MB/s",
}
SHORT_STREAM = {"workload": "stream", "nodelets": 1, "elements": 30_000}


def events_per_operation(workload, nodelets, settings=(), machine="emu-chick"):
    instance = build(workload, nodelets, settings, machine)
    instance.simulate()
    return instance.queue.executed / instance.stats()["system.memOps"]


@pytest.mark.parametrize(
    ("make", "nodelets", "separate"),
    [
        (lambda: Stream(threads=64, elements=20_000), 1, 2),
        (lambda: Svm(dataset="rcv1", samples=1024, epochs=1, threads=512), 8, 3),
        (lambda: Svm(dataset="rcv1", samples=1024, epochs=1, threads=1024), 16, 3),
        # Messages queue at their port, and again between the nodes, but behind other messages.
        (lambda: Svm(dataset="rcv1", samples=8000, epochs=1, threads=4096), 64, 3),
    ],
)
def test_an_operation_takes_one_event(make, nodelets, separate):
    assert events_per_operation(make(), nodelets) < 1.15
    assert events_per_operation(make(), nodelets, UNMERGED) >= separate


@pytest.mark.parametrize(
    "flags",
    [
        *({**SHORT_STREAM, "threads": threads} for threads in (4, 16, 24, 32, 64)),
        *({"workload": "pingpong", "threads": threads, "trips": 500} for threads in (3, 5, 8)),
        *({**SVM, "threads": threads} for threads in (16, 32, 64)),
        {**SVM, "threads": 64, "params": {"system.nodelet.threads_per_core": 2}},
        {**SVM, "threads": 64, "params": {"system.nodelet.threads_per_core": 4}},
        {**SVM, "threads": 32, "nodelets": 16, "params": {"system.network.topology.link_bandwidth": "100MB/s"}},
        {**SVM, "threads": 64, "nodelets": 16, "params": SLOW_RING},
        {**SVM, "threads": 32, "caches": True},
        {**SVM, "threads": 32, "mem_type": "DDR4_1600_1x8"},
        {**SVM, "threads": 32, "machine": "pathfinder"},
        {"workload": "histogram", "size": 20_000},
    ],
    ids=str,
)
def test_a_lightly_loaded_machine_takes_the_same_time_to_one_percent(flags):
    merged, separate = archsim.run(**flags), archsim.run(**flags, merge_events=False)
    assert merged["simSeconds"] == pytest.approx(separate["simSeconds"], rel=0.01)
    assert merged["system.memOps"] == pytest.approx(separate["system.memOps"], rel=0.01)


@kernel
def waves(words: Array[int], rounds: int, threads: int, loads: int) -> None:
    """Its threads leave their nodelets in waves, long after their last operations."""
    for _ in range(rounds):
        for thread in parallel_range(threads, grain=1, at=words):
            total = 0
            for _ in range(loads):
                total += words[randrange(64) * places() + randrange(min(8, places()))]
            words[thread] = total


@pytest.mark.parametrize(
    ("rounds", "threads", "loads", "bound"),
    [
        (60, 192, 2, 0.01),
        (60, 400, 3, 0.01),
        (1, 160, 1000, 0.01),  # If routes were always booked early, this would take 1.4% longer.
        (1, 192, 1000, 0.02),
    ],
)
def test_waves_of_migrations_take_nearly_the_same_time(rounds, threads, loads, bound):
    def seconds(merge_events):
        program = Program(waves, lambda memory: (memory.striped([0] * 512), rounds, threads, loads))
        return archsim.run("emu-chick", program, merge_events=merge_events)["simSeconds"]

    assert seconds(True) == pytest.approx(seconds(False), rel=bound)


@pytest.mark.parametrize("threads", [4096, 8192])
def test_a_burst_of_posted_updates_drains_in_the_same_time_to_one_percent(threads):
    flags = {"machine": "emu-design", "workload": "gups", "nodelets": 64, "scale": 16, "threads": threads}
    merged, separate = archsim.run(**flags), archsim.run(**flags, merge_events=False)
    assert merged["simSeconds"] == pytest.approx(separate["simSeconds"], rel=0.01)


def test_the_objective_moves_by_less_than_it_does_with_the_seed():
    flags = {**SVM, "threads": 256}
    separate = [archsim.run(**flags, seed=seed, merge_events=False)["system.workload.objective"] for seed in range(3)]
    merged = [archsim.run(**flags, seed=seed)["system.workload.objective"] for seed in range(3)]
    changes = [abs(ours - theirs) for ours, theirs in zip(merged, separate, strict=True)]
    assert 0 < max(changes) < (max(separate) - min(separate)) / 4


@kernel
def roam(words: Array[int]) -> None:
    total = 0
    for step in range(300):
        total += words[randrange(len(words))] + fetch_add(words, randrange(len(words)), step)
        words[randrange(len(words))] = total % 100
        fence()


@pytest.mark.parametrize("machine", ["nodelets", "emu-chick", "emu-design", "pathfinder"])
def test_a_lone_thread_takes_exactly_the_same_time_and_spends_it_in_the_same_way(machine):
    def outcome(settings):
        program = Program(roam, lambda memory: (memory.striped([0] * 50),))
        return run(program, 10, settings, machine), program.array(0).tolist()

    (merged, merged_words), (separate, separate_words) = outcome({}), outcome(UNMERGED)
    assert (merged["simTicks"], merged_words) == (separate["simTicks"], separate_words)
    names = list(simulated(separate))
    assert [merged[name] for name in names] == pytest.approx([separate[name] for name in names], nan_ok=True)


@kernel
def write_twice(words: Array[int], first: int, step: int, pause: int) -> None:
    """Posts two values to each of its words. The queues on the route may shrink or grow between the two."""
    for index in range(first, len(words), step):
        words[index] = -1
        for _ in range(randrange(1 << randrange(pause))):
            pass
        words[index] = 1


@kernel
def writers(words: Array[int], threads: int, pause: int) -> None:
    for thread in range(threads):
        spawn_at(words, randrange(len(words)), write_twice, words, thread, threads, pause)
    sync()


@pytest.mark.parametrize("pause", [4, 8, 11])
@pytest.mark.parametrize("bandwidth", ["200MB/s", "600MB/s", "2GB/s", "6GB/s"])
def test_a_threads_posted_writes_keep_their_order(bandwidth, pause):
    program = Program(writers, lambda memory: (memory.striped([0] * 20_000), 121, pause))
    run(program, 8, {"network.topology.group_size": 2, "network.topology.link_bandwidth": bandwidth})
    assert program.array(0).tolist() == [1] * 20_000


@pytest.mark.parametrize("seed", range(25))
def test_windows_of_a_random_program_sum_to_its_whole_run(seed):
    """Threads run ahead of the tick at which a window ends, and yet no time falls into the wrong window."""
    whole = crowded_machine(seed, merge_events=True)
    whole.simulate()
    expected = whole.stats()
    assert expected["system.network.bytesReceived"] == expected["system.network.bytesSent"]
    names = [name for name in expected if "threadTime::" in name or name.endswith(("slotTicks", "Ops", "insts"))]

    instance, draw = crowded_machine(seed, merge_events=True), random.Random(seed)
    sums = dict.fromkeys(names, 0)
    while not instance.finished:
        instance.simulate(draw.randrange(1, whole.now // draw.choice([3, 100])))
        window = instance.stats()
        assert min(window[name] for name in names) >= -1e-15
        assert window["system.workload.threadTime::total"] == pytest.approx(window["system.workload.threadLife"])
        sums = {name: sums[name] + window[name] for name in names}
        archsim.stats.reset()
    assert instance.now == whole.now
    assert sums == pytest.approx({name: expected[name] for name in names})


@kernel
def meet(words: Array[int], gate: Array[int], threads: int) -> None:
    total = 0
    for _ in range(200):
        for _ in range(4):
            total += words[randrange(len(words))]
        barrier(gate, 0, threads)


@kernel
def spin(words: Array[int], gate: Array[int], threads: int) -> None:
    for _ in range(1000 // threads):
        while compare_and_swap(gate, 0, 0, 1) != 0:
            pass
        words[1] += 1
        fence()
        gate[0] = 0


@pytest.mark.parametrize(("machine", "threads"), [("emu-chick", 2), ("emu-chick", 5), ("emu-design", 32)])
@pytest.mark.parametrize("work", [meet, spin], ids=["barrier", "spin lock"])
def test_threads_that_keep_each_other_in_step_take_the_same_time_to_one_percent(work, machine, threads):
    @kernel
    def main(words: Array[int], gate: Array[int]) -> None:
        for thread in range(threads):
            spawn_at(words, thread, work, words, gate, threads)
        sync()

    def ticks(settings):
        program = Program(main, lambda memory: (memory.striped([0] * 512), memory.local([0])))
        return run(program, 8, settings, machine)["simTicks"]

    assert ticks({}) == pytest.approx(ticks(UNMERGED), rel=0.01)


def test_the_flag_overrides_a_machines_file(cli):
    Path("mine.yaml").write_text("base: emu-chick\nnodelet: {merge_events: false}\n")
    for flags, merges in (((), "false"), (("--merge-events",), "true")):
        assert cli("-q", "se.py", "--machine", "mine.yaml", "--max-tick", "1us", *flags).status == 0
        assert f"merge_events={merges}" in Path("m5out/config.ini").read_text()


JOB = ("se.py", "--nodelets", 10, "--dataset", "rcv1", "--samples", 200, "--epochs", 1, "--threads", 64)
MULTICORE_JOB = ("se.py", "--machine", "xeon", "--cores", 4, "--cores-per-socket", 2, "--samples", 800, "--epochs", 1)


@pytest.mark.parametrize("job", [JOB, (*JOB, "--caches"), MULTICORE_JOB], ids=["plain", "cached", "multicore"])
@pytest.mark.parametrize(
    ("before", "after"), [("--merge-events", "--no-merge-events"), ("--no-merge-events", "--merge-events")]
)
def test_a_restore_may_turn_the_merging_on_or_off(cli, job, before, after):
    assert cli("-q", "-d", "whole", *job, before).status == 0
    whole = archsim.stats.read_stats("whole/stats.txt")[-1]
    for share in (0.2, 0.5, 0.7):
        assert cli("-q", "-d", "first", *job, before, "--checkpoint-at", int(share * whole["simTicks"])).status == 0
        assert cli("-q", "-d", "rest", *job, after, "--restore", "first/checkpoint").status == 0
        rest = archsim.stats.read_stats("rest/stats.txt")[-1]
        assert simulated(rest) != simulated(whole)
        assert rest["simTicks"] == pytest.approx(whole["simTicks"], rel=0.03)
        assert rest["system.network.bytesReceived"] == rest["system.network.bytesSent"]


@pytest.mark.parametrize("job", [JOB, (*JOB, "--caches"), MULTICORE_JOB], ids=["plain", "cached", "multicore"])
def test_watching_a_merged_run_changes_no_statistic(cli, job):
    small = (*job, "--samples", 40)
    assert cli("-q", "-d", "plain", *small).status == 0
    assert cli("-q", "-d", "timeline", *small, "--timeline", "timeline.json").status == 0
    assert cli("-q", "-d", "recorded", *small, "--trace-out", "run.trace").status == 0
    assert cli("diff", "plain", "timeline").status == cli("diff", "plain", "recorded").status == 0
