import math

import pytest

import archsim
from archsim.core.errors import ConfigError

PENALTY = 2 * 2e12 / 150e6 + 63_200 + 176_000 - 2e12 / 150e6  # Tag and response, a read and its latency, less a hit.


def run(machine="emu-chick", **flags):
    values = archsim.run(machine, "covert-channel", **{"nodelets": 1, "bits": 64, "caches": True} | flags)
    return {name.removeprefix("system.workload."): n for name, n in values.items()}


@pytest.mark.parametrize("ways", [1, 2, 8, 16])
@pytest.mark.parametrize("order", ["forward", "reverse"])
def test_a_probe_misses_every_way_in_priming_order_and_one_in_reverse(ways, order):
    v = run(cache_assoc=ways, probe_order=order)
    assert (v["waysFound"], v["missesForZero"], v["missesForOne"]) == (ways, 0, ways if order == "forward" else 1)
    assert (v["bitErrorRate"], v["capacity"]) == (0, v["bitRate"])
    assert v["missTime"] - v["hitTime"] == pytest.approx(PENALTY, abs=3)


def test_a_reload_hits_if_and_only_if_the_sender_touched_the_line_whatever_the_partitions():
    for partitions in (1, 2):
        v = run(technique="flush-reload", cache_partitions=partitions)
        assert (v["missesForZero"], v["missesForOne"], v["bitErrorRate"]) == (1, 0, 0)


@pytest.mark.parametrize("lines", [1, 3, 8])
def test_the_sender_slows_by_a_miss_for_each_evicted_line_that_it_uses(lines):
    v = run(technique="evict-time", touched_lines=lines)
    assert (v["slowdown"], v["bitErrorRate"]) == (pytest.approx(lines * PENALTY, rel=1e-4), 0)


@pytest.mark.parametrize("policy", ["lru", "fifo", "tree-plru", "srrip", "random"])
@pytest.mark.parametrize("technique", ["prime-probe", "evict-time"])
def test_partitions_close_the_channel(technique, policy):
    flags = {"technique": technique, "replacement_policy": policy}
    v = run(cache_partitions=2, **flags)
    assert (v["waysFound"], v["bitErrorRate"], v["capacity"]) == (4, 0.5, 0)
    assert run(**flags)["bitErrorRate"] < 0.35


@pytest.mark.parametrize("technique", ["prime-probe", "flush-reload", "evict-time"])
def test_without_a_cache_there_is_no_channel(technique):
    assert run(technique=technique, caches=False)["capacity"] == 0


@pytest.mark.parametrize("technique", ["prime-probe", "flush-reload", "evict-time"])
@pytest.mark.parametrize(
    "flags",
    [
        {"cache_size": "4MiB"},
        {"cacheline_size": 8},
        {"mem_type": "DDR4_1600_1x8"},
        {"mem_type": "DDR4_2400_8x8"},
        {"prefetcher": "stride"},
        {"prefetcher": "tagged"},
        {"machine": "pathfinder"},
    ],
    ids=str,
)
def test_the_receiver_finds_its_way_on_other_machines(flags, technique):
    assert run(technique=technique, **flags)["bitErrorRate"] == 0


def test_background_traffic_lowers_the_capacity_by_the_formula():
    quiet, noisy = (run(noise_threads=threads, bits=256) for threads in (0, 4))
    p = noisy["bitErrorRate"]
    assert 0.05 < p < 0.4
    assert noisy["capacity"] == pytest.approx(quiet["bitRate"] * (1 + p * math.log2(p) + (1 - p) * math.log2(1 - p)))


def test_the_bit_rate_is_the_one_kept_and_not_the_one_asked_for():
    assert run(bit_period="300us")["bitRate"] == pytest.approx(1 / 300e-6)
    hurried = run(bit_period="3ns")
    assert hurried["bitRate"] < 1 / (16 * 50e-9)
    assert hurried["bitErrorRate"] > 0.3


@pytest.mark.parametrize("flags", [("--stride", "16KiB", "--cache-size", "2MiB"), ("--max-ways", 7)])
def test_a_search_that_fails_is_not_passed_off_as_a_defence(cli, flags):
    out = cli("se.py", "--workload", "covert-channel", "--bits", 2, "--caches", *flags).out
    assert "found no lines that evict each other" in out


@pytest.mark.parametrize(
    "flags", [{"bits": 3}, {"stride": 20_001}, {"technique": "evict-time", "probe_order": "reverse"}]
)
def test_an_impossible_channel_is_refused(flags):
    with pytest.raises(ConfigError, match=f"system.workload.{list(flags)[-1]}"):
        run(**flags)
