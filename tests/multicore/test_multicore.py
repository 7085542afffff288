"""MESI's invariants, latencies by hand, and the same values as on nodelets."""

import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import archsim
from archsim.config.overrides import set_parameter
from archsim.core.errors import ConfigError, Deadlock
from archsim.machines.catalog import MACHINES
from archsim.objects import Multicore, Root
from archsim.program import Array, clock, fetch_add, kernel, lock, randrange, remote_add, spawn_at, sync
from archsim.stats import read_stats
from tests.cluster.rig import short
from tests.helpers import NS, Program, define, simulated
from tests.nodelet.test_against_simpy import crowd

# A cycle and an instruction take 1 ns, a line 8 ns on a channel, and a message 1 ns for each 16 bytes.
ROUND = {"clock": "1GHz", "cpu.issue_width": 1, "memory.latency": "50ns", "memory.bandwidth": "8GB/s"}
ROUND |= {"network.topology.link_latency": "100ns", "network.topology.link_bandwidth": "16GB/s"}
TINY = {"cpu.cores.l1.size": "128B", "cpu.cores.l1.assoc": 1, "cpu.cores.l2.size": "256B", "cpu.cores.l2.assoc": 2}
TINY |= {"cpu.last_levels.size": "384B", "cpu.last_levels.assoc": 3}


def build(workload, cores=4, settings=(), **flags):
    machine = MACHINES.load("multicore")
    for name, value in {
        "cores": cores,
        "cores_per_socket": 2,
        "channels": 1,
        "mem_type": "SimpleMemory",
        "cache_size": "80KiB",
        "prefetcher": "none",
        **flags,
    }.items():
        setattr(machine, name, value)
    root = Root(system=machine.build())
    root.system.workload = workload
    for path, value in {**ROUND, **dict(settings)}.items():
        set_parameter(root, f"system.{path}", value)
    return archsim.instantiate(root=root)


def run(*args, **kwargs):
    (instance := build(*args, **kwargs)).simulate()
    return short(instance.stats())


class Versions:
    """Follows each line's version and each copy's, from the fills, drops and accesses."""

    def __init__(self, instance):
        self.cpu, self.newest, self.copies = instance.root.system.cpu, defaultdict(int), defaultdict(dict)
        self.cpu.engine.set_tracer(0b111, self.hear)
        self.dropped, self.writes = None, 0

    def hear(self, point, core, line, flag, _):
        if point == 1:
            self.copies[line][core] = self.newest[line]
        elif point == 2:
            self.dropped = core, line, self.copies[line].pop(core)
        else:
            assert self.copies[line][core] == self.newest[line], "a stale copy"
            if flag:
                assert list(self.copies[line]) == [core], "a writer among readers"
                self.copies[line][core] = self.newest[line] = self.newest[line] + 1
                self.writes += 1

    def held(self, name):
        return {
            word >> 3: (slot, word & 3) for slot, word in enumerate(self.cpu.engine.state[name].array.tolist()) if word
        }

    def check_tables(self):
        state, cores, sockets = self.cpu.engine.state, self.cpu.cores, range(len(self.cpu.last_levels))
        private, shared = [self.held(f"l2_{n}") for n in range(len(cores))], [self.held(f"llc{n}") for n in sockets]
        assert {(n, line) for n, own in enumerate(private) for line in own} == {
            (n, line) for line, own in self.copies.items() for n in own
        }
        for n, own in enumerate(private):
            assert self.held(f"l1_{n}").keys() <= own.keys() <= shared[cores[n].socket].keys()
            assert all(
                len(self.copies[line]) == 1 and shared[cores[n].socket][line][1] > 1 for line in own if own[line][1] > 1
            )
        directory = state["directory"].array.reshape(-1, len(sockets))
        for n, own in enumerate(shared):
            members = [number for number, core in enumerate(cores) if core.socket == n]
            assert set(np.flatnonzero(directory[:, n])) == set(own)
            for line, (slot, kind) in own.items():
                assert state[f"entries{n}"].array["cores"][slot] == sum(
                    1 << k for k, c in enumerate(members) if line in private[c]
                )
                assert kind == 1 or np.count_nonzero(directory[line]) == 1


@kernel
def hammer(words: Array[int], sums: Array[float], count: int) -> None:
    for _ in range(count):
        fetch_add(words, randrange(len(words)), 1)
        remote_add(sums, randrange(len(sums)), 1.0 + 0 * words[randrange(len(words))])


@kernel
def hammers(words: Array[int], sums: Array[float], threads: int, count: int) -> None:
    for thread in range(threads):
        spawn_at(words, thread % len(words), hammer, words, sums, count)


def random_machine(seed, program):
    choose = random.Random(seed).choice
    settings = choose([TINY, {}]) | {
        "cpu.mshrs": choose([1, 10]),
        "cpu.window": choose([1, 3, 64]),
        "cpu.time_slice": choose(["300ns", "1ms"]),
    }
    flags = {
        "cores_per_socket": choose([1, 2, 5]),
        "threads_per_core": choose([1, 3]),
        "channels": choose([1, 3]),
        "prefetcher": choose(["none", "stream", "tagged", "stride"]),
        "merge_events": seed % 8 < 6,
    }
    return build(program, choose([2, 5, 7]), settings, **flags)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_keep_the_invariants_and_lose_no_update(seed):
    mixed = Program(crowd, lambda m: (m.blocked([0] * 120, block=3), m.replicated([0] * 5), m.striped([0] * 4), 6))
    atomic = Program(hammers, lambda m: (m.striped([0] * 100), m.local([0.0] * 30), 9, 40))
    instance = random_machine(seed, atomic if seed % 2 else mixed)
    versions = Versions(instance)
    while not instance.finished:
        instance.simulate(3000 * NS + instance.now // 10)
        versions.check_tables()
    found = short(instance.stats())
    assert versions.writes == found["cpu.stores"] + found["cpu.atomics"] > 0
    assert found["threadTime::total"] == pytest.approx(found["threadLife"])
    assert found["phaseTransfers::total"] == found["transfers"]
    assert seed % 2 == 0 or (atomic.array(0).sum(), atomic.array(1).sum()) == (360, 360)


def test_one_lost_invalidation_is_noticed():
    instance = build(Program(hammers, lambda m: (m.striped([0] * 4), m.local([0.0]), 2, 1000)), 2)
    versions, tables = Versions(instance), instance.root.system.cpu.engine.state
    while not versions.dropped:
        before = {name: tables[name].array.copy() for n in (0, 1) for name in (f"l1_{n}", f"l2_{n}")}
        instance.simulate(NS)
    core, line, version = versions.dropped
    versions.copies[line][core] = version
    for name in (f"l1_{core}", f"l2_{core}"):
        tables[name].array[:] = before[name]
    with pytest.raises(AssertionError, match=r"stale copy|among readers"):
        instance.simulate()


@kernel
def touch(words: Array[int], writes: int) -> None:
    if writes:
        words[0] = 1
    else:
        words[0]


@kernel
def timed(words: Array[int], times: Array[int], writes: int) -> None:
    start = clock()
    touch(words, writes)
    times[0] = clock() - start


@kernel
def after(
    cores: Array[int], words: Array[int], times: Array[int], first: int, wrote: int, second: int, writes: int
) -> None:
    if first >= 0:
        spawn_at(cores, first, touch, words, wrote)
        sync()
    spawn_at(cores, second, timed, words, times, writes)


LOCAL, OWNER = 12 + 28, 28 + 50


@pytest.mark.parametrize(
    ("first", "wrote", "second", "writes", "ns"),
    [
        (-1, 0, 0, 0, LOCAL + 58),
        (-1, 0, 2, 0, LOCAL + 101 + 58 + 105),
        (1, 1, 0, 0, LOCAL + 50),
        (1, 0, 0, 1, LOCAL + 50),
        (2, 1, 0, 0, LOCAL + 101 + OWNER + 105),
        (2, 1, 4, 1, LOCAL + 101 + 101 + OWNER + 105),
    ],
)
def test_a_misss_latency_by_hand(first, wrote, second, writes, ns):
    def took(*plan):
        program = Program(after, lambda m: (m.striped([0] * 6), m.local([0]), m.local([0]), *plan))
        run(program, 6)
        return program.array(2)[0] / NS

    assert took(first, wrote, second, writes) == pytest.approx(ns + 3, abs=3)  # And a few instructions.


def test_independent_misses_overlap_and_dependent_ones_do_not():
    def ns_a_load(index, before="pass", **settings):
        main = define(
            "\n@kernel\ndef main(a: Array[int]) -> None:\n at = 0\n for k in range(1000):\n"
            f"  {before}\n  at = a[{index}]"
        )["main"]
        program = Program(main, lambda m: [m.local(np.arange(8008) + 8)])
        return (
            run(program, 1, {"memory.bandwidth": "1TB/s", **{f"cpu.{k}": v for k, v in settings.items()}})["simTicks"]
            / NS
            / 1000
        )

    assert ns_a_load("at") == pytest.approx(90, abs=1)
    assert ns_a_load("at", before="at = 8 * k") == pytest.approx(9, abs=1)  # The name is used again, not the value.
    assert ns_a_load("at", before="if k < 0: at = 8 * k") == pytest.approx(90, abs=2)
    assert [ns_a_load("8 * k", **s) for s in ({}, {"mshrs": 3}, {"window": 2})] == pytest.approx([9, 30, 45], abs=1)


@kernel
def count_up(words: Array[int], at: int) -> None:
    for _ in range(3000):
        words[at] += 1


@kernel
def neighbours(cores: Array[int], words: Array[int], gap: int) -> None:
    for core in range(2):
        spawn_at(cores, core, count_up, words, core * gap)


@pytest.mark.parametrize("per_socket", [1, 2])
def test_neighbouring_words_are_false_sharing_until_they_are_padded(per_socket):
    same, near, far = (
        run(
            Program(neighbours, lambda m, gap=gap: (m.striped([0, 0]), m.local([0] * 9), gap)),
            2,
            cores_per_socket=per_socket,
        )
        for gap in (0, 1, 8)
    )
    assert near["falseSharing"] > 50 > near["trueSharing"] == same["falseSharing"] == 0 < same["trueSharing"]
    assert (
        far["falseSharing"] == far["invalidations"] == far["coherenceBytesWithin"] == far["coherenceBytesBetween"] == 0
    )
    assert near["invalidations"] > 0 < near["cacheTransfers"]
    assert (near["coherenceBytesBetween"] > 0, near["simTicks"] > far["simTicks"]) == (per_socket == 1, True)


@pytest.mark.parametrize(
    "flags",
    [
        {"workload": "svm", "samples": 100, "epochs": 2, "threads": 1},
        {"workload": "cuckoo", "capacity": 512, "lookups": 200},
        {"workload": "cuckoo", "table": "chaining", "capacity": 512, "lookups": 200},
        {"workload": "spmv", "grid": 12},
        {"workload": "chase", "elements": 999, "threads": 5},
        {"workload": "stream", "elements": 999},
        {"workload": "pingpong", "trips": 9},
        {"workload": "histogram"},
    ],
    ids=lambda flags: flags["workload"],
)
def test_a_race_free_kernel_gives_the_same_values_on_both_machines(flags):
    """All but the first check their own results."""
    runs = archsim.run("xeon", cores=8, cache_size="80KiB", **flags), archsim.run("emu-chick", **flags)
    for name in ("objective", "loadFactor"):
        assert runs[0].get(f"system.workload.{name}") == runs[1].get(f"system.workload.{name}")


def test_traces_go_from_either_machine_to_the_other(cli):
    job, xeon = ("--samples", 100, "--epochs", 1), ("--machine", "xeon", "--cores", 12, "--cache-size", "80KiB")
    assert cli("-d", "a", "se.py", *job, "--trace-out", "a.trace").status == 0
    assert "one locked instruction" in cli("-d", "b", "replay.py", "a.trace", *xeon).out
    assert cli("-d", "c", "se.py", *xeon, *job, "--trace-out", "c.trace").status == 0
    assert cli("-d", "d", "replay.py", "c.trace", *xeon).status == cli("-d", "e", "replay.py", "c.trace").status == 0
    a, b, c, d, e = (read_stats(f"{name}/stats.txt")[0] for name in "abcde")
    assert (a["system.memOps"], c["system.memOps"], c["simTicks"]) == (
        b["system.memOps"],
        e["system.memOps"],
        d["simTicks"],
    )
    assert cli("replay.py", Path(__file__).parents[1] / "versions/1/program.trace", *xeon).status == 0
    assert (
        cli("-d", "f", "c/config.json", "-P", "system.workload.trace_out=None").status
        == cli("diff", "c", "f").status
        == 0
    )


def test_stream_measures_bandwidth_and_not_false_sharing():
    assert archsim.run("xeon", "stream", cores=10, elements=100_000)["system.workload.bandwidth"] > 25e9


def test_a_deadlock_is_named():
    @kernel
    def twice(words: Array[int]) -> None:
        lock(words, 0)
        lock(words, 0)

    with pytest.raises(Deadlock, match="the lock words"):
        archsim.run("xeon", Program(twice, lambda m: [m.local([0])]), cores=2)


def test_on_a_dense_shape_hogwild_stops_scaling_and_clusters_do_not():
    def seconds(**flags):
        return archsim.run("xeon", dataset="covtype", samples=16_000, epochs=1, **flags)["simSeconds"]

    assert seconds(cores=40) > seconds(cores=10)
    assert seconds(cores=1) > 15 * seconds(cores=40, algorithm="hogwild++")


def test_pointer_chasing_rises_and_falls_as_published():
    """On caches an eighth of the size, with the blocks beyond a page as much smaller."""
    small = {
        "cores": 10,
        "threads_per_core": 2,
        "cache_size": "1280KiB",
        "params": {"system.cpu.cores.l2.size": "32KiB"},
    }
    for block, share in {1: 0.09, 16: 0.27, 256: 0.6, 2048: 0.25}.items():
        rate = archsim.run("xeon", "chase", block=block, elements=320_000, **small)["system.workload.bandwidth"]
        assert 0.5 < rate / 51.2e9 / share < 2


CHANGES = {
    "clock": "2GHz",
    "issue_width": 3,
    "mshrs": 1,
    "window": 1,
    "l1_latency": 9,
    "l2_latency": 30,
    "llc_latency": 9,
}
CHANGES |= {"snoop_latency": 9, "atomic_latency": 9, "time_slice": "1us", "switch_time": "1us", "steal_time": "50us"}
CHANGES |= {
    "threads_per_core": 2,
    "costs.floating": 9,
    "cores.l1.size": "1KiB",
    "cores.l1.assoc": 1,
    "cores.l2.size": "4KiB",
}
CHANGES |= {"merge_events": False}
CHANGES |= {"last_levels.size": "5KiB", "last_levels.replacement_policy": "random", "cores.l2.prefetcher": "tagged"}


def test_every_parameter_changes_something():
    def outcome(settings=(), **flags):
        return simulated(
            run(
                archsim.objects.Svm(samples=150, epochs=1, threads=9),
                **{"cores": 4, "cache_size": "20KiB"} | flags,
                settings=settings,
            )
        )["simTicks"]

    plain = outcome()
    assert [path for path, value in CHANGES.items() if outcome({f"cpu.{path}": value}) == plain] == []
    flags = {
        "cores": 3,
        "cores_per_socket": 4,
        "threads_per_core": 2,
        "channels": 2,
        "cache_size": "40KiB",
        "prefetcher": "stream",
        "merge_events": False,
    }
    assert [name for name, value in flags.items() if outcome(**{name: value}) == plain] == []
    assert {path.partition(".")[0] for path in CHANGES} == set(Multicore._parameters) - {"instruction_energy"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"prefetcher": "indirect"}, "not values"),
        ({"cache_size": "1000B"}, "no multiple"),
        ({"cores": 999}, "at most 32"),
    ],
)
def test_mistakes_are_named(flags, cause):
    with pytest.raises(ConfigError, match=cause):
        archsim.run("xeon", **flags)
