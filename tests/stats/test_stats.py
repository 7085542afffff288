import importlib.util
import json
import logging
import math
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archsim
from archsim.objects import Svm
from archsim.stats import read_stats
from archsim.stats.kinds import Scalar, Vector
from archsim.stats.writer import format_value
from tests.helpers import build, simulated


def training():
    return build(Svm(samples=200, epochs=2, threads=150), 10, {"nodelet.threads_per_core": 8}, "emu-chick")


@pytest.fixture(scope="module")
def whole():
    instance = training()
    instance.simulate()
    return instance.stats()


@settings(max_examples=15)
@given(st.floats(0, 1))
def test_two_windows_sum_to_the_whole(whole, share):
    instance = training()
    archsim.simulate(int(share * whole["simTicks"]))
    first = archsim.stats.dump()
    archsim.stats.reset()
    archsim.simulate()
    second = archsim.stats.dump()
    counters = {
        f"{member.path()}.{statistic.name}"
        for member in instance.root.descendants()
        for statistic in member.declared_statistics()
        if isinstance(statistic, (Scalar, Vector))
    }
    totals = r"simTicks|simInsts|system\.\w+|.*latency::(samples|\d+-\d+)"
    names = [name for name in whole if name.partition("::")[0] in counters or re.fullmatch(totals, name)]
    assert len(names) > 250
    summed = {name: first.get(name, 0) + second.get(name, 0) for name in names}
    assert summed.pop("system.energy") == pytest.approx(whole["system.energy"], rel=1e-12)  # It is no whole number.
    assert summed == {name: whole[name] for name in summed}
    assert second["finalTick"] == whole["finalTick"]
    for window in (first, second):
        assert not any(value > 1 for name, value in window.items() if "tilization" in name)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 2 * 10**8), max_size=12))
def test_splitting_a_run_and_dumping_in_between_changes_nothing(whole, pieces):
    instance = training()
    for ticks in pieces:
        instance.simulate(ticks)
        instance.dump_stats()
    assert instance.simulate().getCause() == "exiting with last active thread context"
    assert simulated(instance.stats()) == simulated(whole)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="devlib does not install on Python 3.12 or later")
def test_devlib_reads_every_statistic(tmp_path, caplog, monkeypatch):
    # devlib's __init__ imports its device drivers, which need deprecated modules. Skip just that file.
    monkeypatch.setitem(sys.modules, "devlib", importlib.util.module_from_spec(importlib.util.find_spec("devlib")))
    from devlib.utils.gem5 import iter_statistics_dump

    instance = training()
    instance.dump_stats()  # At tick 0, where ratios are nan.
    instance.simulate()
    instance.save(tmp_path)
    with (tmp_path / "stats.txt").open() as file, caplog.at_level(logging.WARNING):
        theirs = list(iter_statistics_dump(file))
    assert not caplog.records
    exact = json.loads((tmp_path / "stats.json").read_text())["dumps"]
    assert [list(dump) for dump in theirs] == [list(dump) for dump in exact]
    assert list(theirs[0])[:4] == ["simSeconds", "simTicks", "finalTick", "simFreq"]
    for read, ours, written in zip(theirs, read_stats(tmp_path / "stats.txt"), exact, strict=True):
        for name, value in written.items():
            expected = pytest.approx(math.nan if value is None else value, rel=1e-5, nan_ok=True)
            assert ours[name] == expected
            assert value in read[name] if isinstance(read[name], set) else read[name] == expected


def test_a_distribution_adds_up(whole):
    latency = {name.partition("::")[2]: value for name, value in whole.items() if "network.latency" in name}
    buckets = {tuple(map(int, name.split("-"))): count for name, count in latency.items() if "-" in name}
    assert sum(buckets.values()) == latency["samples"] == whole["system.network.messagesSent"]
    assert min(buckets)[0] <= latency["min_value"] <= min(buckets)[1]
    assert max(buckets)[0] <= latency["max_value"] <= max(buckets)[1]
    low, high = (sum(ends[end] * count for ends, count in buckets.items()) / latency["samples"] for end in (0, 1))
    assert low < latency["mean"] < high


@given(st.floats(allow_nan=False))
def test_a_value_keeps_six_significant_digits(value):
    assert float(format_value(value)) == pytest.approx(value, rel=5.1e-6, abs=0)


def test_whole_numbers_are_exact_and_have_no_decimals():
    assert [format_value(value) for value in (2**63 + 1, 3.0, 0.0, 0.5)] == [str(2**63 + 1), "3", "0", "0.500000"]
