import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archsim
from archsim.core.errors import ConfigError
from archsim.mem.prefetch import PREFETCHERS
from archsim.objects import IndirectPrefetcher, MemSideCache, NextLinePrefetcher, StridePrefetcher
from archsim.plugin import Outcome, Prefetcher
from archsim.program import Array, kernel
from tests.helpers import NS, Program
from tests.mem.rig import APART, FLUSH, READ, drive, one_by_one, replay, rig, short, storm


def run(requests, prefetcher, **parameters):
    latencies, values = drive(requests, cache=MemSideCache(prefetcher=prefetcher, **parameters))
    return latencies, {name.removeprefix("cache.").removeprefix("prefetcher."): n for name, n in values.items()}


@pytest.mark.parametrize("gap", [APART, 0], ids=["timely", "back to back"])
@pytest.mark.parametrize(
    ("prefetcher", "step", "row"),
    [
        ("tagged", 1, (1, 1000, 999, 0.999, 1000 / 1001, 0.999, 999)),
        ("next-line", 1, (500, 500, 500, 1, 0.5, 0.5, 1)),
        ("next-line", 2, (1000, 1000, 0, 0, 0.5, 0, 0)),
    ],
)
def test_the_table_of_a_thousand_lines(tmp_path, gap, prefetcher, step, row):
    (tmp_path / "trace").write_text("".join(f"r,{64 * step * n},64,{gap * n}\n" for n in range(1000)))
    values = replay(tmp_path / "trace", outstanding=1, caches=True, prefetcher=prefetcher)
    names = "demandMisses", "pfIssued", "pfUseful", "accuracy", "fillShare", "coverage", "usefulPerMiss"
    assert tuple(values[f"cache.prefetcher.{name}"] for name in names) == row
    assert values["cache.demandMisses::total"] == row[0]
    assert not gap or values["cache.prefetcher.pfLate"] == 0


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from([name for name in PREFETCHERS if name != "Prefetcher"]),
    st.integers(1, 6),
    st.integers(1, 6),
    st.sampled_from([1, 2]),
    st.lists(st.tuples(st.integers(0, 900 * NS), st.booleans()), min_size=12, max_size=12),
)
def test_the_identities_hold_at_any_moment_and_across_resets(seed, name, degree, entries, partitions, steps):
    prefetcher = PREFETCHERS[name](degree=degree, queue_size=entries)
    cache = MemSideCache(size="1KiB", assoc=4, mshrs=entries, partitions=partitions, prefetcher=prefetcher)
    instance = rig(storm(seed, 300, gap=60 * NS), cache=cache)
    for ticks, reset in [*steps, (None, False)]:
        instance.simulate(ticks)
        if reset:
            instance.reset_stats()
        v = {name.removeprefix("cache.").removeprefix("prefetcher."): n for name, n in short(instance.stats()).items()}
        assert v["pfIdentified"] == v["pfIssued"] + v["pfDropped"]
        fates = v["pfUseful"] + v["pfUnused"] + v["pfResidentUnused"] + v["pfInFlight"]
        assert v["pfIssued"] + v["pfCarriedOver"] == fates
        assert v["demandAccesses::total"] == v["demandHits::total"] + v["demandMisses::total"] + v["pfLate"]
        assert v["pfLate"] == v["demandLate::total"] <= v["pfUseful"]
        assert v["fills"] == v["pfIssued"] + v["demandMisses::total"] - v["demandMshrHits::total"]
        states = (cache._component.state["tags"].array & 7).tolist()  # The tags are a second witness.
        assert (v["pfResidentUnused"], v["pfInFlight"]) == (states.count(3), states.count(7))
    assert v["pfInFlight"] == 0


def test_the_first_demand_to_join_a_prefetch_is_late_and_the_second_a_miss():
    latencies, v = run([(0, READ, 0), (50 * NS, READ, 64), (60 * NS, READ, 72)], "next-line")
    assert latencies == [104, 55, 45]
    assert (v["pfLate"], v["pfUseful"], v["demandMisses::total"], v["demandHits::total"]) == (1, 1, 2, 0)


def test_coverage_counts_a_line_that_misses_once_however_many_demands_wait_for_it(tmp_path):
    """Each run of four lines is read a word at a time. Its first line misses, and the other three are prefetched."""
    (tmp_path / "trace").write_text(
        "".join(f"r,{run * 8192 + 8 * word},8,0\n" for run in range(50) for word in range(32))
    )
    values = replay(tmp_path / "trace", caches=True, prefetcher="tagged")
    assert values["cache.demandMshrHits::total"] > 0
    assert [values[f"cache.prefetcher.{name}"] for name in ("demandMshrMisses", "coverage")] == [50, 0.75]


def test_accuracy_counts_the_prefetches_that_were_carried_over_a_reset():
    instance = rig(one_by_one([0, 64, 128, 192]), cache=MemSideCache(prefetcher=NextLinePrefetcher(degree=2)))
    instance.simulate(APART - 1)
    instance.reset_stats()
    instance.simulate()
    assert instance.stats()["system.cache.prefetcher.accuracy"] == 2 / 4


def test_a_prefetch_waits_for_an_mshr_and_is_not_counted_until_then():
    instance = rig([(0, READ, 0)], cache=MemSideCache(mshrs=1, prefetcher=NextLinePrefetcher(degree=4, queue_size=3)))
    for ticks, counts in ((50 * NS, (1, 0, 1)), (100 * NS, (2, 1, 1)), (None, (4, 3, 1))):
        instance.simulate(ticks)
        assert (
            tuple(instance.stats()[f"system.cache.prefetcher.pf{n}"] for n in ("Identified", "Issued", "Dropped"))
            == counts
        )
    assert instance.stats()["system.memory.bytesMoved"] == 4 * 64


def test_a_flushed_prefetch_is_unused_and_none_wraps_round_the_address_space():
    _, v = run(one_by_one([0, (FLUSH, 64), 2**64 - 8]), "next-line")
    assert (v["pfIdentified"], v["pfUnused"]) == (1, 1)


@pytest.mark.parametrize("stride", [8, 64, 200, -64, 8192])
@pytest.mark.parametrize("pc", [0, 7])
def test_a_stride_is_followed_from_its_third_access(stride, pc):
    _, v = run(one_by_one([(READ, 2**20 + n * stride, 8, 0, pc) for n in range(100)]), "stride", assoc=4096)
    assert v["demandMisses::total"] == (1 if stride == 8 else 3)


@pytest.mark.parametrize("pc", [0, 7])
def test_a_stride_is_followed_by_requests_of_several_lines(pc):
    _, v = run(one_by_one([(READ, 256 * n, 64, 0, pc) for n in range(100)]), "stride", line_size=32)
    assert v["demandMisses::total"] == 2 * 3


def interleaved(streams, pcs, apart=2**20):
    return one_by_one([(READ, s * apart + 64 * n, 8, 0, pcs * (s + 1)) for n in range(20) for s in range(streams)])


@pytest.mark.parametrize(
    ("requests", "settings", "misses"),
    [
        (interleaved(4, False), {}, 12),
        (interleaved(4, False), {"confidence": 3}, 20),
        (interleaved(4, False), {"streams": 3}, 80),
        (interleaved(4, False), {"window": 63}, 80),
        (interleaved(4, True, 4096), {}, 12),
        (interleaved(4, True, 4096), {"table_entries": 1}, 80),
    ],
)
def test_streams_are_told_apart_by_pc_or_by_distance(requests, settings, misses):
    assert run(requests, StridePrefetcher(**settings))[1]["demandMisses::total"] == misses


@kernel
def gather(index: Array[int], w: Array[float], v: Array[float]) -> float:
    total = 0.0
    for k in range(len(index)):
        i = index[k]
        total += w[i] * v[2 * i]
    return total


def gathered(prefetcher, nodelets=1):
    def arrays(memory):
        index = np.random.default_rng(0).permutation(200_000)[:2000] * nodelets
        return (
            memory.local(index),
            memory.striped(np.ones(index.max() + 1)),
            memory.striped(np.ones(2 * index.max() + 1)),
        )

    cache = MemSideCache(prefetcher=prefetcher)
    return archsim.run("emu-chick", Program(gather, arrays), nodelets=nodelets, caches=True, cache=cache)


@pytest.mark.parametrize("nodelets", [1, 3, 8])
def test_indirect_learns_two_arrays_behind_one_index_striped_or_not(nodelets):
    stride, indirect = gathered("stride", nodelets), gathered("indirect", nodelets)
    assert stride["system.cacheMisses"] > 3500
    assert indirect["system.cacheMisses"] < 30
    assert indirect["system.nodelet0.cache.prefetcher.accuracy"] > 0.99
    assert indirect["system.workload.result"] == stride["system.workload.result"] == 2000


def test_indirects_parameters_limit_it():
    assert gathered(IndirectPrefetcher(patterns=1))["system.cacheMisses"] > 1500
    assert gathered(IndirectPrefetcher(distance=200))["system.cacheMisses"] > 3500  # That index has not arrived.


def test_indirect_helps_hogwild_and_says_that_a_trace_has_no_values(cli):
    flags = {"dataset": "news20", "samples": 100, "epochs": 1, "nodelets": 1, "threads": 4, "caches": True}
    misses = [archsim.run(prefetcher=name, **flags)["system.cacheMisses"] for name in ("stride", "indirect")]
    assert misses[1] < misses[0] / 10
    assert "a trace has no values" in cli("replay.py", "--requests", 9, "--caches", "--prefetcher", "indirect").out


def test_a_prefetcher_in_python_equals_the_compiled_one_and_has_a_short_name():
    class MyTaggedPrefetcher(Prefetcher):
        def predict(self, access):
            if access.outcome in (Outcome.MISS, Outcome.FIRST_USE):
                yield access.address + self.cache.line_size

    class Broken(Prefetcher):
        def predict(self, access):
            return [0.5]

    assert run(storm(0), "my-tagged", size="1KiB")[0] == run(storm(0), "tagged", size="1KiB")[0]
    with pytest.raises(ConfigError, match="whole addresses"):
        run(storm(0), Broken())


def test_a_stream_is_followed_either_way_from_a_pages_second_miss():
    def issued(lines, **parameters):
        values = run(one_by_one((READ, 64 * n) for n in lines), PREFETCHERS["StreamPrefetcher"](**parameters))[1]
        return values["pfIssued"], values["demandMisses"]

    assert issued(range(10, 40)) == issued(range(39, 9, -1)) == (30, 2)
    assert issued(range(0, 6400, 64)) == (0, 100)
    assert issued([0, 64, 1, 65], pages=1)[0] == 0 < issued([0, 64, 1, 65], pages=2)[0]
