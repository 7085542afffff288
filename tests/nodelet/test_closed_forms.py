"""Unloaded latencies and saturated rates, against arithmetic done by hand on the machine of helpers.ROUND."""

import statistics
from fractions import Fraction

import pytest

import archsim
from archsim.core.errors import SimulationError
from archsim.machines.catalog import MACHINES
from archsim.objects import Root
from archsim.program import Array, clock, fence, fetch_add, flush, kernel, remote_add, spawn_at, sync
from tests.helpers import NS, Program, build, run

COMPUTE, LOAD, STORE, ATOMIC, FLUSH, UPDATE, HOP = range(7)


def looping(what):
    """A kernel in which each of `threads` threads does one thing `count` times. `what` is a constant."""

    @kernel
    def work(words: Array[int], count: int) -> None:
        if what == COMPUTE:
            for _ in range(count):
                pass
        elif what == LOAD:
            for _ in range(count):
                words[0]
        elif what == STORE:
            for _ in range(count):
                words[0] = 1
        elif what == ATOMIC:
            for _ in range(count):
                fetch_add(words, 0, 1)
        elif what == FLUSH:
            for _ in range(count):
                flush(words, 0)
        elif what == UPDATE:
            for _ in range(count):
                remote_add(words, len(words) - 1, 1)
        else:
            for _ in range(count):
                words[len(words) - 1]
                words[0]

    @kernel
    def main(words: Array[int], threads: int, count: int) -> None:
        for _ in range(threads):
            spawn_at(words, 0, work, words, count)

    return main


def program(what, threads, count):
    return Program(looping(what), lambda memory: (memory.striped([0] * memory.places), threads, count))


def added_ns(what, settings=(), nodelets=1):
    """The time that one more iteration adds for a thread alone."""
    short, long = (run(program(what, 1, count), nodelets, settings)["simTicks"] for count in (100, 400))
    return Fraction(long - short, 300 * NS)


def steady(what, threads, settings, nodelets=1):
    """The statistics of a millisecond in the middle of a run."""
    instance = build(program(what, threads, 10**9), nodelets, settings)
    instance.simulate(200_000 * NS)
    instance.reset_stats()
    instance.simulate(1_000_000 * NS)
    return instance.stats()


LOOP = 2  # Instructions that close an iteration: an add and a branch.


@pytest.mark.parametrize("depth", [1, 7])
@pytest.mark.parametrize(("what", "transfers"), [(LOAD, 1), (STORE, 1), (ATOMIC, 3), (FLUSH, 0)])
def test_a_local_access_takes_its_instructions_its_transfers_and_the_latency(what, transfers, depth):
    assert added_ns(what, {"nodelet.pipeline_depth": depth}) == (LOOP + 1) * depth + transfers + 50


def test_a_clock_that_is_no_whole_number_of_ticks_does_not_drift():
    assert added_ns(COMPUTE, {"clock": "150MHz"}) == LOOP * Fraction(20, 3)
    assert added_ns(LOAD, {"nodelet.memory.bandwidth": "3GB/s"}) == LOOP + 1 + Fraction(8, 3) + 50


@pytest.mark.parametrize(("merge_events", "per_access"), [(True, 1), (False, 2)])
def test_a_local_access_costs_one_event_or_two(merge_events, per_access):
    def events(count):
        instance = build(program(LOAD, 1, count), 1, {"nodelet.merge_events": merge_events})
        instance.simulate()
        return instance.queue.executed

    assert events(200) - events(100) == per_access * 100


CONTEXTS = 32 + 8 * 4, 32 + 8 * 3  # Bytes: the array, the counter and its end, and outbound the index too.


@pytest.mark.parametrize(("nodelets", "links", "wire"), [(2, 2, 10 + 10), (9, 3, 10 + 200 + 10)])
def test_a_migration_crosses_each_link_and_issues_again(nodelets, links, wire):
    instructions = LOOP + 2 + 2 + 2  # len() and the subtraction; two loads; and each load once more.
    sending = sum(links * size // 8 + wire for size in CONTEXTS)
    assert added_ns(HOP, nodelets=nodelets) == instructions + sending + 2 * (1 + 50)


def test_a_context_holds_the_port_for_the_interval():
    longer = added_ns(HOP, {"nodelet.context_interval": 34}, 2) - added_ns(HOP, nodelets=2)
    assert longer == sum(34 - size // 8 for size in CONTEXTS)


@kernel
def post_and_wait(words: Array[int], wait: bool) -> int:
    start = clock()
    remote_add(words, 1, 1)
    if wait:
        fence()
    return clock() - start


def test_a_posted_update_costs_its_instruction_and_a_fence_the_round_trip():
    posted, fenced = (
        run(Program(post_and_wait, lambda m, wait=wait: (m.striped([0, 0]), wait)), 2)["system.workload.result"]
        for wait in (0, 1)
    )
    assert posted == (1 + 1 + 1) * NS  # The update, the branch and the clock.
    assert fenced == (1 + 2 * (24 // 8 + 10) + (3 + 50) + 2 * (8 // 8 + 10) + 1) * NS


@kernel
def nothing() -> None:
    pass


@kernel
def spawn_and_wait(words: Array[int], where: int) -> int:
    start = clock()
    spawn_at(words, where, nothing)
    sync()
    return clock() - start


def test_a_remote_spawn_sends_a_context_and_hears_of_its_end():
    values = run(Program(spawn_and_wait, lambda memory: (memory.striped([0, 0]), 1)), 2)
    assert values["system.workload.result"] == (1 + 2 * (32 // 8 + 10) + 1 + 2 * (8 // 8 + 10) + 1) * NS
    assert (values["system.spawns"], values["system.migrations"]) == (1, 0)


@pytest.mark.parametrize(("threads", "cores", "slots"), [(1, 1, 64), (5, 1, 64), (40, 1, 64), (40, 3, 64), (40, 2, 3)])
def test_a_core_issues_once_a_cycle_and_a_thread_once_a_pipeline(threads, cores, slots):
    settings = {"nodelet.pipeline_depth": 8, "nodelet.cores": cores, "nodelet.threads_per_core": slots}
    values = steady(COMPUTE, threads, settings)
    resident = min(threads, cores * slots)
    assert values["simInsts"] == pytest.approx(min(cores, resident / 8) * 1_000_000, rel=1e-3)
    assert values["system.nodelet0.coreUtilization"] == pytest.approx(min(1, resident / 8 / cores), rel=1e-3)
    assert values["system.nodelet0.slotUtilization"] == pytest.approx(resident / (cores * slots))


@pytest.mark.parametrize(("what", "transfers"), [(LOAD, 1), (ATOMIC, 3)])
def test_a_saturated_channel_moves_its_bandwidth(what, transfers):
    values = steady(what, 50, {"nodelet.memory.bandwidth": "300MB/s"})
    assert values["system.dramBytes"] == pytest.approx(300_000, rel=1e-3)
    assert values["system.memOps"] == pytest.approx(300_000 / 8 / transfers, rel=1e-3)
    assert values["system.nodelet0.memory.utilization"] == 1


def test_a_saturated_port_sends_a_context_an_interval():
    values = steady(HOP, 60, {"nodelet.context_interval": 34}, 2)
    assert values["system.migrations"] == pytest.approx(2 * 1_000_000 / 34, rel=1e-3)
    assert values["system.network.portUtilization::0-switch0"] == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(("nodelets", "slow"), [(2, "port"), (9, "link")])
def test_a_saturated_link_moves_its_bandwidth(nodelets, slow):
    values = steady(UPDATE, 20, {f"network.topology.{slow}_bandwidth": "240MB/s"}, nodelets)
    assert values["system.memOps"] == pytest.approx(240_000 / 24, rel=1e-3)


@pytest.mark.parametrize("window", [1, 4])
def test_the_posted_window_bounds_the_updates_a_round_trip(window):
    values = steady(UPDATE, 1, {"nodelet.max_posted": window}, 2)
    round_trip = 2 * (3 + 10) + (3 + 50) + 2 * (1 + 10)
    assert values["system.memOps"] == pytest.approx(window * 1_000_000 / round_trip, rel=1e-3)


@pytest.mark.parametrize(
    ("what", "operations", "requests", "transfers"),
    [
        (LOAD, "loads", "readReqs", 1),
        (STORE, "stores", "writeReqs", 1),
        (ATOMIC, "atomics", "atomicReqs", 3),
        (UPDATE, "updates", "atomicReqs", 3),
        (FLUSH, None, "flushReqs", 0),
    ],
)
def test_each_operation_is_counted_under_its_own_name(what, operations, requests, transfers):
    values = run(program(what, 3, 10))
    for name in ("loads", "stores", "atomics", "updates"):
        assert values[f"system.nodelet0.{name}"] == 30 * (name == operations)
    for name in ("readReqs", "writeReqs", "atomicReqs", "flushReqs"):
        assert values[f"system.nodelet0.memory.{name}"] == 30 * (name == requests)
    assert values["system.nodelet0.memory.bytesMoved"] == 30 * transfers * 8
    assert values["system.nodelet0.memory.throughput"] == pytest.approx(30 * transfers * 8 / values["simSeconds"])
    assert values["system.nodelet0.coreBusyTicks"] == values["simInsts"] * NS


def test_the_statistics_of_migrations_between_nodes():
    values = run(program(HOP, 1, 10), 9)
    for nodelet, size in zip((0, 8), CONTEXTS, strict=True):
        assert values[f"system.nodelet{nodelet}.migrationBytes"] == 10 * size
        assert values[f"system.nodelet{nodelet}.avgContextSize"] == size
    latencies = [(3 * size // 8 + 10 + 200 + 10) * NS for size in CONTEXTS] * 10
    assert values["system.network.latency::mean"] == statistics.mean(latencies)
    assert values["system.network.latency::stdev"] == pytest.approx(statistics.stdev(latencies))
    assert values["system.network.linkUtilization::switch0-switch1"] == 10 * CONTEXTS[0] // 8 * NS / values["simTicks"]


def test_threads_beyond_the_slots_are_counted_as_queued():
    # The parent and two children take the three slots, and the first child is still at work when the last is born.
    assert run(program(LOAD, 7, 10), 1, {"nodelet.threads_per_core": 3})["system.nodelet0.queued"] == 7 - 2


def test_time_that_overflows_stops_the_run_and_a_coarser_tick_cures_it():
    def simulate(tick):
        machine = MACHINES.load("nodelets")
        machine.memory.latency = "100d"
        Root(system=machine.build(), tick=tick).system.workload = program(LOAD, 1, 3)
        archsim.instantiate().simulate()
        return archsim.stats.values()["simSeconds"]

    assert simulate("1ns") == pytest.approx(300 * 86400)
    with pytest.raises(SimulationError, match="overflows 64 bits"):
        simulate("1ps")
