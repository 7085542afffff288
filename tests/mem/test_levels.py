"""Caches in a hierarchy: their totals, what they send each other, and the lines that they share."""

import pytest

import archsim
from archsim.objects import MemSideCache, MemXBar, Root, SimpleMemory, System, TrafficGen
from tests.helpers import NS
from tests.mem.rig import APART, READ, WRITE, Driver, drive, one_by_one, short


def two_levels(*accesses, **settings):
    """Runs a list of requests per requester. Each has a cache of two lines, and they share one of 64."""
    system = System(driver=[Driver(requests) for requests in accesses], memory=SimpleMemory(bandwidth="1000PB/s"))
    system.l1 = [MemSideCache(size=128, assoc=2, cpu_side=driver.port, **settings) for driver in system.driver]
    system.l2 = MemSideCache(size=4096, **settings)
    system.l2bus = MemXBar(cpu_side_ports=[cache.mem_side for cache in system.l1], mem_side_ports=system.l2.cpu_side)
    system.membus = MemXBar(cpu_side_ports=system.l2.mem_side, mem_side_ports=system.memory.port)
    instance = archsim.instantiate(root=Root(system=system))
    instance.simulate()
    return instance, short(instance.stats())


def test_each_level_has_its_miss_rate_and_write_backs_are_no_demands():
    twice_over_four_lines = [(WRITE, 64 * (n % 4)) for n in range(8)] + [(READ, 192)] * 2
    _, v = two_levels(one_by_one(twice_over_four_lines), one_by_one([1024] * 10))
    assert [v[f"cacheAccessesByLevel::{level}"] for level in (1, 2)] == [20, 9]
    assert [v[f"cacheMissRateByLevel::{level}"] for level in (1, 2)] == [9 / 20, 5 / 9]
    assert (v["cacheAccesses"], v["cacheMisses"], v["cacheMissRate"], v["l2.writebacksTaken"]) == (20, 5, 0.25, 6)


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ([(READ, 0)], [(READ, 0)], 0),
        ([(WRITE, 0)], [(WRITE, 64)], 0),
        ([(WRITE, 0)], [(READ, 8)], 1),
        ([(READ, 0)], [(WRITE, 8)], 1),
        ([(READ, 0)], [(READ, 0), (WRITE, 0)], 1),
        ([(WRITE, 0), (READ, 64), (READ, 128)], [(READ, 0)], 0),  # The written line has gone to the shared cache.
    ],
)
def test_private_caches_that_share_a_written_line_are_reported(first, second, shared):
    later = [(tick + 10 * APART, *rest) for tick, *rest in one_by_one(second)]
    instance, v = two_levels(one_by_one(first), later)
    assert v["l10.sharedWrittenLines"] + v["l11.sharedWrittenLines"] == shared
    assert ["do not snoop" in warning for warning in instance.warnings] == [True] * shared
    assert "l2.sharedWrittenLines" not in v


def beside_a_cache(cached, direct, **settings):
    """Runs two requesters on a shared cache. The first has a cache of two lines, and the second has none."""
    system = System(driver=[Driver(cached), Driver(direct)], memory=SimpleMemory(bandwidth="1000PB/s"))
    system.l1 = MemSideCache(size=128, assoc=2, cpu_side=system.driver[0].port, **settings)
    system.l2 = MemSideCache(size=4096, mem_side=system.memory.port)
    system.bus = MemXBar(cpu_side_ports=[system.l1.mem_side, system.driver[1].port], mem_side_ports=system.l2.cpu_side)
    instance = archsim.instantiate(root=Root(system=system))
    instance.simulate()
    return short(instance.stats())


def test_a_cache_that_also_serves_a_requester_tells_its_writes_from_write_backs():
    v = beside_a_cache(one_by_one([(WRITE, 64 * line) for line in range(4)]), one_by_one([(WRITE, 1024)] * 3))
    assert (v["l2.demandAccesses::read"], v["l2.demandAccesses::write"], v["l2.writebacksTaken"]) == (4, 3, 2)
    assert (v["cacheAccesses"], v["cacheMisses"]) == (7, 5)


def test_the_prefetches_of_a_cache_in_front_are_no_demands():
    v = beside_a_cache(one_by_one([0, 1024]), [], prefetcher=archsim.objects.NextLinePrefetcher())
    assert (v["l2.demandAccesses::total"], v["l2.prefetchesTaken"], v["memory.readReqs"]) == (2, 2, 4)


@pytest.mark.parametrize(("read_share", "warns"), [(1, False), (0.5, True)])
def test_a_requester_without_a_cache_that_shares_a_written_line_is_reported(read_share, warns):
    system = System(tgen=[TrafficGen(range="1KiB", read_share=share, requests=100) for share in (1, read_share)])
    system.cache = MemSideCache(cpu_side=system.tgen[0].port)
    system.bus = MemXBar(cpu_side_ports=[system.cache.mem_side, system.tgen[1].port])
    system.memory = SimpleMemory(port=system.bus.mem_side_ports)
    instance = archsim.instantiate(root=Root(system=system))
    instance.simulate()
    assert ["do not snoop" in warning for warning in instance.warnings] == [True] * warns
    assert (instance.stats()["system.tgen1.sharedWrittenLines"] > 0) == warns


def test_a_prefetcher_can_be_shown_only_misses_and_first_uses():
    def issued(**settings):
        cache = MemSideCache(prefetcher=archsim.objects.StridePrefetcher(degree=1, **settings))
        backwards_then_hits = [64 * line for line in (5, 0, 3, 1, 4, 2, 1, 2, 3, 4, 5)]
        return drive(one_by_one(backwards_then_hits), cache=cache)[1]["cache.prefetcher.pfIssued"]

    assert (issued(), issued(prefetch_on_access=False)) == (1, 0)


def test_the_classic_protocol_claims_whole_lines_and_announces_clean_evictions():
    accesses = [(READ, 0, 64), (READ, 64, 64), (READ, 128, 64), (WRITE, 0, 64), (WRITE, 1024, 64)]
    plain, unannounced = two_levels(one_by_one(accesses), fetch_on_full_write=False)
    assert (plain.root.system.driver[0].latencies()[3:], unannounced["l2bus.evictionNotices"]) == ([2, 2], 0)
    classic, v = two_levels(one_by_one(accesses), fetch_on_full_write=False, classic_protocol=True)
    # Each cache's lookup and answer take 2 ns, and each crossbar 4 ns. The shared cache grants the line that it has.
    assert classic.root.system.driver[0].latencies()[3:] == [10, 16]
    assert (v["l2bus.evictionNotices"], v["memory.readReqs"], v["l2.demandAccesses::total"]) == (3, 3, 3)


def test_a_fill_takes_only_so_many_targets():
    requests = [(0, READ, 8 * word) for word in range(3)]
    _, unlimited = drive(requests, cache=MemSideCache())
    _, limited = drive(requests, cache=MemSideCache(targets_per_mshr=2))
    assert [(v["cache.demandMshrHits::total"], v["cache.demandHits::total"]) for v in (unlimited, limited)] == [
        (2, 0),
        (1, 1),
    ]


def test_a_prefetcher_can_stop_at_a_page():
    def issued(**settings):
        cache = MemSideCache(prefetcher=archsim.objects.NextLinePrefetcher(degree=4, **settings))
        return drive(one_by_one([4096 - 192]), cache=cache)[1]["cache.prefetcher.pfIssued"]

    assert (issued(), issued(page_bytes="4KiB")) == (4, 2)


def test_without_hit_priority_a_hit_moves_a_line_one_step():
    def misses(hit_priority):
        cache = MemSideCache(size=128, assoc=2, replacement_policy=archsim.objects.SRRIPRP(hit_priority=hit_priority))
        return drive(one_by_one([0, 0, 64, 128, 192, 0]), cache=cache)[1]["cache.demandMisses::total"]

    assert (misses(True), misses(False)) == (4, 5)


def test_a_blocking_memory_overlaps_its_latency_with_its_transfer():
    requests = [(0, READ, 64 * line, 64) for line in range(3)]
    timing = {"latency": "30ns", "bandwidth": "6.4GB/s"}
    assert drive(requests, memory=SimpleMemory(**timing))[0] == [40, 50, 60]
    assert drive(requests, memory=SimpleMemory(**timing, blocking=True))[0] == [30, 40, 50]


def test_a_monitor_measures_latencies_if_asked():
    monitor = archsim.objects.CommMonitor(record=False, latencies=True)
    _, v = drive(one_by_one([0, 0, (WRITE, 0)]), monitor=monitor, cache=MemSideCache())
    assert (v["monitor.readLatencyHist::mean"], v["monitor.writeLatencyHist::mean"]) == (53 * NS, 2 * NS)
    assert monitor.result_files() == []
