"""The cache's times, worked out by hand. A cycle is 1 ns, and the memory answers in 100 ns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import archsim
from archsim.core.errors import ConfigError
from archsim.objects import MemCtrl, MemSideCache
from archsim.program import Array, fetch_add, kernel
from archsim.stats import read_stats
from tests.helpers import NS, Program
from tests.mem.rig import APART, ATOMIC, FLUSH, READ, WRITE, drive, one_by_one, storm


def run(requests, **parameters):
    return drive(requests, cache=MemSideCache(**parameters))


def test_each_latency_has_its_place():
    accesses = one_by_one([0, 8, (WRITE, 16), (ATOMIC, 24), (FLUSH, 0)])
    assert run(accesses, tag_latency=3, data_latency=5, response_latency=7)[0] == [110, 5, 5, 10, 110]
    assert run(accesses, tag_latency=3, data_latency=5, response_latency=7, write_latency=4)[0][1:4] == [5, 9, 14]
    assert run(accesses, tag_latency=6, data_latency=5, clock="500MHz")[0] == [116, 12, 12, 22, 116]


@pytest.mark.parametrize(("interval", "latencies"), [(0, [2, 2, 2]), (1, [2, 3, 4]), (5, [2, 7, 12])])
def test_lookups_start_an_interval_apart(interval, latencies):
    found, values = run([(0, READ, 0), *[(APART, READ, 0)] * 3], lookup_interval=interval)
    assert found[1:] == latencies
    assert values["cache.lookupUtilization"] == pytest.approx(interval * NS / APART)


def test_a_request_that_joins_a_miss_is_a_miss_and_an_mshr_hit():
    latencies, values = run([(0, READ, 0), (50 * NS, WRITE, 8)])
    assert latencies == [104, 54]
    assert [values[f"cache.demand{name}::total"] for name in ("Hits", "Misses", "MshrHits")] == [0, 2, 1]
    assert (values["memory.readReqs"], values["cache.dirtyLines"]) == (1, 1)
    assert values["cache.demandAvgMissLatency::total"] == 79 * NS
    assert values["cache.mshrUtilization"] == pytest.approx(1 / 64)


def test_full_mshrs_refuse_a_miss_until_a_fill():
    latencies, values = run([(0, READ, 64 * n) for n in range(5)], mshrs=2, lookup_interval=0)
    assert latencies == [104, 104, 206, 206, 308]
    assert values["cache.numRetries"] > 0


def test_a_full_write_buffer_refuses_a_miss_until_the_memory_answers():
    requests = [(0, WRITE, 0), (0, WRITE, 64), (APART, READ, 128), (APART, READ, 192)]
    for buffers, last in ((1, 206), (2, 104)):
        assert run(requests, size=128, assoc=2, write_buffers=buffers, lookup_interval=0)[0][2:] == [104, last]


def test_a_set_whose_ways_are_all_on_their_way_refuses_a_miss():
    assert run([(0, READ, 0), (0, READ, 64)], size=64, assoc=1)[0] == [104, 206]


def test_a_request_over_many_lines_is_an_access_to_each_and_has_one_answer():
    latencies, values = run([(0, READ, 60, 200), (0, READ, 64)], mshrs=2, lookup_interval=0)
    assert latencies == [308, 206]
    assert (values["cache.demandAccesses::total"], values["memory.bytesMoved"]) == (6, 5 * 64)


def test_an_atomic_that_misses_costs_a_fill_and_later_a_write_back():
    _, values = run(one_by_one([(ATOMIC, 0), (ATOMIC, 0), 64]), size=64, assoc=1)
    assert [values[f"memory.{name}Reqs"] for name in ("read", "write", "atomic")] == [2, 1, 0]
    assert (values["cache.writebacks::eviction"], values["cache.replacements"]) == (1, 1)


@pytest.mark.parametrize(("fetch", "latencies"), [(True, [104, 104]), (False, [2, 104])])
def test_a_write_of_a_whole_line_need_not_fetch_it(fetch, latencies):
    found, values = run(one_by_one([(WRITE, 0, 64), (WRITE, 64, 56)]), size=64, assoc=1, fetch_on_full_write=fetch)
    assert (found, values["memory.readReqs"], values["memory.writeReqs"]) == (latencies, 1 + fetch, 1)


def test_a_flush_empties_every_level_and_writes_back():
    latencies, values = drive(one_by_one([(WRITE, 0), (FLUSH, 0), 0]), first=MemSideCache(), second=MemSideCache())
    assert latencies[0] == latencies[2] == 108
    assert [values[f"{level}.writebacks::flush"] for level in ("first", "second")] == [1, 1]
    assert [values[f"memory.{name}Reqs"] for name in ("read", "write", "flush")] == [2, 1, 1]


def test_caches_stack_with_different_lines():
    chain = {"first": MemSideCache(size=16, assoc=1, line_size=16), "second": MemSideCache(size="1KiB")}
    assert drive(one_by_one([0, 8, 16, 0, 64]), **chain)[0] == [108, 2, 6, 6, 108]


@pytest.mark.parametrize("policy", ["lru", "fifo", "random", "tree-plru", "srrip"])
@pytest.mark.parametrize(("partitions", "survives"), [(1, False), (2, True), (4, True)])
def test_a_thread_evicts_only_from_its_own_partition(policy, partitions, survives):
    accesses = [(READ, 0, 8, 1), *((READ, 64 * n, 8, 2) for n in range(1, 60)), (READ, 0, 8, 2)]
    latencies, _ = run(one_by_one(accesses), size=256, assoc=4, partitions=partitions, replacement_policy=policy)
    assert (latencies[-1] == 2) == survives


@given(
    st.integers(0, 10**6), st.sampled_from([8, 64, 256]), st.sampled_from([1, 2, 4]), st.integers(1, 4), st.booleans()
)
def test_every_request_is_answered_and_the_counts_add_up(seed, line, ways, entries, fetch):
    requests = storm(seed, 200)
    upper = MemSideCache(size=4 * ways * line, assoc=ways, line_size=line, mshrs=entries, write_buffers=entries)
    upper.fetch_on_full_write = fetch
    memory = MemCtrl(read_buffer_size=entries, write_buffer_size=entries)
    latencies, v = drive(requests, upper=upper, lower=MemSideCache(size=512, assoc=2, mshrs=2), memory=memory)
    assert min(latencies) > 0
    lines = sum((a + size - 1) // line - a // line + 1 for _, command, a, size, *_ in requests if command != FLUSH)
    assert v["upper.demandAccesses::total"] == lines == v["upper.demandHits::total"] + v["upper.demandMisses::total"]
    pieces = max(1, line // 64)
    assert v["lower.demandAccesses::read"] == pieces * v["upper.fills"]
    assert (v["lower.demandAccesses::write"], v["lower.writebacksTaken"]) == (0, pieces * v["upper.writebacks::total"])
    demanded = v["lower.demandMisses::total"] - v["lower.demandMshrHits::total"]
    assert v["memory.readReqs"] == v["lower.fills"] >= demanded
    assert v["lower.fills"] == demanded or line < 64  # Only the write-back of part of a line fetches the rest.
    assert v["memory.writeReqs"] == v["lower.writebacks::total"]
    assert v["upper.dirtyLines"] == sum(word & 3 == 2 for word in upper._component.state["tags"].array.tolist())


@kernel
def count_up(words: Array[int]) -> None:
    for k in range(len(words)):
        fetch_add(words, k, 1)


@pytest.mark.parametrize(("line", "transfers"), [(None, 3 * 1024), (8, 2 * 1024 - 64), (64, 2 * 128 - 8)])
def test_a_nodelets_atomics_cost_three_transfers_or_two_for_each_line(line, transfers):
    flags = {"caches": True, "cache_size": 512, "cacheline_size": line} if line else {}
    values = archsim.run("emu-chick", Program(count_up, lambda m: [m.local([0] * 1024)]), **flags)
    assert (values["system.transfers"], values["system.dramBytes"]) == (transfers, transfers * (line or 8))
    assert values.get("system.cacheMissRate") == (line and 8 / line)


def test_each_channel_has_a_cache_and_the_totals_are_their_sums(cli):
    flags = "--machine pathfinder --nodelets 2 --samples 200 --epochs 1 --caches --cache-size 2KiB"
    assert cli("se.py", *flags.split(), "-P", "system.nodelet[:].cache.assoc=4").status == 0
    (values,) = read_stats("m5out/stats.json")
    misses = [value for name, value in values.items() if name.endswith(".demandMisses::total")]
    assert len(misses) == 16
    assert sum(misses) == values["system.cacheMisses"] == values["system.workload.phaseCacheMisses::total"]
    assert values["system.cacheMissRate"] == sum(misses) / values["system.memOps"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cache-size 1MiB", "--cache-size does not apply without --caches"),
        ("--prefetcher stride", "--prefetcher does not apply without --caches"),
        ("--caches --prefetcher strid", "did you mean 'stride'"),
        ("--caches --replacement-policy stride", "there is no ReplacementPolicy called 'stride'"),
        ("--caches --cache-size 1000", "not a whole number of sets"),
        ("--caches --cache-size 512TiB", "GiB of host memory"),
        ("--caches --cacheline-size 4", "--cacheline-size 4: it must be at least 8B"),
        ("--caches --cacheline-size 48", "must be a power of two"),
        ("--caches --cache-assoc 0", "at least 1"),
        ("--caches --cache-partitions 3", "does not divide assoc"),
        ("--mem-type DDR4_2400", "did you mean 'DDR4_2400_8x8'"),
    ],
)
@pytest.mark.parametrize("script", ["se.py", "replay.py"])
def test_an_impossible_cache_is_refused(cli, script, flags, message):
    status, _, err = cli(script, *flags.split())
    assert (status, message in err, err.count("\n")) == (2, True, 1), err


def test_a_misspelt_or_shared_prefetcher_is_refused():
    first = MemSideCache(prefetcher="stride")
    with pytest.raises(ConfigError, match="did you mean 'prefetcher'"):
        first.prefecher = first.prefetcher.clone()
    with pytest.raises(ConfigError, match="each cache needs one of its own"):
        drive([], first=first, second=MemSideCache(prefetcher=first.prefetcher))
