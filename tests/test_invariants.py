"""No invariant breaks on random runs, and each kind of invariant stops a run that breaks it."""

import os
from pathlib import Path

import pytest

import archsim
from archsim import objects
from archsim.cluster.run.reuse import Reuse
from archsim.config.simobject import SimObject
from archsim.core.errors import InternalError
from archsim.stats import read_stats
from archsim.stats.invariants import Share
from archsim.stats.kinds import Utilization
from tests.random_runs import random_run

MORE = int(os.environ.get("ARCHSIM_RANDOM_RUNS", "1"))  # Multiplies the number of seeds, for a longer search.
SEEDS = {"nodelets": 14, "multicore": 6, "channel": 14, "cluster": 30, "nodelet_hosts": 2}


@pytest.mark.parametrize(("kind", "seed"), [(kind, n) for kind, count in SEEDS.items() for n in range(count * MORE)])
def test_no_invariant_breaks_in_any_window_or_after_a_restore(cli, kind, seed):
    (words, retimings), draw = random_run(kind, seed)
    whole = cli("-q", "-d", "whole", *words)
    assert whole.status == 0, (words, whole.err)
    ticks = int(read_stats("whole/stats.json")[-1]["finalTick"])

    # A few long windows, and then very short ones from the checkpoint on.
    stop, period = draw.randrange(1, ticks), max(1, ticks // draw.choice([1, 3, 7]))
    assert cli("-q", "-d", "first", *words, "--stats-period", period, "--checkpoint-at", stop).err == whole.err
    assert cli("-q", "-d", "rest", *words, "--restore", "first/checkpoint").status == 0
    assert cli("diff", "first", "rest").status == 0
    short = max(1, ticks // draw.choice([100, 10**4, 10**6]))
    for retiming, windows in (
        ([], ["--stats-period", short, "--max-tick", stop + 4 * short]),
        (draw.choice(retimings), ["--stats-period", short, "--max-tick", stop + 4 * short]),
        (draw.choice(retimings), []),
    ):
        outcome = cli("-q", "-d", "rest", *words, "--restore", "first/checkpoint", *retiming, *windows)
        changes_the_plan = outcome.status == 2 and "has another task graph" in outcome.err
        assert outcome.status == 0 or (retiming and changes_the_plan), (words, stop, retiming, windows, outcome.err)


def test_every_utilisation_of_ours_is_guarded():
    classes = [each for each in vars(objects).values() if isinstance(each, type) and issubclass(each, SimObject)]
    for cls in classes:
        declared = [each for base in cls.__mro__ for each in vars(base).get("statistics", ())]
        rules = [each for base in cls.__mro__ for each in vars(base).get("invariants", ())]
        shares = {rule.name for rule in rules if isinstance(rule, Share)}
        assert {each.name for each in declared if isinstance(each, Utilization)} <= shares, cls
        assert {rule.name.partition("::")[0] for rule in rules} <= {each.name for each in declared}, cls


def test_a_share_above_one_stops_the_run_and_leaves_the_old_results(cli, monkeypatch):
    job = "cluster.py", "--machine", "ndv4", "--nodes", 1, "--workload", "megatron", "--parameters", 1e9, "--batch", 8
    assert cli(*job, "--tensor-parallel", 8).status == 0
    before, credit = Path("m5out/stats.txt").read_text(), Reuse.credit

    def credit_too_much(self, progress, now, links, totals):
        credit(self, progress, now, links, totals)
        links["linkWork"] *= 50

    monkeypatch.setattr(Reuse, "credit", credit_too_much)
    status, out, err = cli(*job, "--tensor-parallel", 8)
    assert (status, out, Path("m5out/stats.txt").read_text()) == (1, "", before)
    assert "internal error" in err
    assert "system.network.insideUtilization::" in err
    assert "Traceback" not in err


def test_a_rate_above_its_peak_stops_the_run(monkeypatch):
    true_time = objects.Collective.iteration_time.fget
    monkeypatch.setattr(objects.Collective, "iteration_time", property(lambda self: true_time(self) / 1.1))
    with pytest.raises(InternalError, match=r"algorithmBandwidth is .*, which is above what a rank's links allow"):
        archsim.run("star", "collective", op="allgather")


def test_parts_that_do_not_sum_stop_the_run(monkeypatch):
    read = objects.Nodelet.read_counters
    monkeypatch.setattr(objects.Nodelet, "read_counters", lambda self: {**read(self), "loads": read(self)["loads"] + 1})
    with pytest.raises(InternalError, match=r"phaseMemOps::total is \d+, but the machine's operations sum to"):
        archsim.run(samples=20, epochs=1)
