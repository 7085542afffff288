"""Cases, ties, baselines and `--sensitivity`: each speed-up is the ratio of the two runs that it stands for."""

import json
import os
import signal
from pathlib import Path

import pytest
from scipy import stats

import archsim
from archsim.core.errors import UserError
from archsim.report.sweep import sweep_page
from tests.sweep.rig import TINY, gated, process, runs, table, until

pytestmark = pytest.mark.usefixtures("cli")  # It moves each test to a folder of its own.

TINY_FLAGS = {"samples": 8, "epochs": 1, "features": 64}
CASES = "--case", "emu=--machine emu-chick --nodelets 2", "--case", "xeon=--machine xeon --cores 2"
STREAM = "se.py", "--workload", "stream", "--elements", 256, "--nodelets", 1


def seconds(**flags):
    return archsim.run(**TINY_FLAGS, **flags)["simSeconds"]


def test_cases_cross_with_an_axis_and_each_point_is_compared_with_the_baseline_of_its_own_values(cli):
    outcome = cli("sweep", "se.py", *TINY, *CASES, "--vary", "threads=1,2", "--baseline", "xeon")
    rows = table()
    assert [(row["case"], row["threads"]) for row in rows] == [("emu", "1"), ("emu", "2"), ("xeon", "1"), ("xeon", "2")]
    for row, threads in zip(rows[:2], (1, 2), strict=True):
        emu = seconds(machine="emu-chick", nodelets=2, threads=threads)
        xeon = seconds(machine="xeon", cores=2, threads=threads)
        assert float(row["speedup"]) == pytest.approx(xeon / emu)
        assert f"{xeon / emu:.3g}" in outcome.out
    assert [row["speedup"] for row in rows[2:]] == ["1.0", "1.0"]
    assert "over xeon, by simSeconds" in outcome.out


def test_a_row_has_the_utilisations_and_the_bottleneck_of_its_run(cli):
    cli("sweep", *STREAM, "--vary", "threads=1,64")
    row = table()[1]
    summary = json.loads(Path("m5out/points", row["point"], "summary.json").read_text())
    assert {load["resource"]: load["peak"] for load in summary["loads"]} == {
        name.removeprefix("utilization::"): float(cell) for name, cell in row.items() if name.startswith("utiliz")
    }
    assert (row["bottleneck"], row["bottleneck parameter"]) == (
        summary["bottleneck"]["resource"],
        summary["bottleneck"]["parameter"] or "",
    )


@pytest.mark.parametrize(("rule", "threads"), [("3*nodelets", [3, 6]), ("nodelets", [1, 2]), ("nodelets:5,4", [5, 4])])
def test_a_tied_flag_follows_its_axis(rule, threads):
    rows = archsim.run_sweep("se.py", TINY, vary={"nodelets": [1, 2]}, tie={"threads": rule})
    assert [(row["nodelets"], row["threads"]) for row in rows] == [(1, threads[0]), (2, threads[1])]
    assert rows[1]["simSeconds"] == seconds(nodelets=2, threads=threads[1])
    assert not list(Path().iterdir())


def test_the_interval_over_seeds_is_students_of_the_seeds_own_speedups(cli):
    outcome = cli("sweep", "se.py", *TINY, "--vary", "nodelets=1,2", "--repeats", 3)
    times = [float(row["simSeconds"]) for row in table()]
    ratios = [one / two for one, two in zip(times[:3], times[3:], strict=True)]
    low, high = stats.ttest_1samp(ratios, 0).confidence_interval(0.95)
    assert f"{sum(ratios) / 3:.3f} ({low:.3f} to {high:.3f})" in outcome.out


def test_the_baseline_the_metric_and_the_columns_change_the_table_and_run_nothing_again(cli):
    words = "sweep", "se.py", *TINY, "--vary", "nodelets=1,2"
    cli(*words)
    energies = [float(row["system.energy"]) for row in table()]
    outcome = cli(*words, "--baseline", "nodelets=2", "--minimize", "system.energy", "--columns", "speedup,memOps")
    assert "0 ran, 2 were up to date" in outcome.out
    first, _ = table()
    assert list(first) == ["point", "status", "nodelets", "seed", "speedup", "system.memOps"]
    assert float(first["speedup"]) == pytest.approx(energies[1] / energies[0])
    cli(*words, "--maximize", "system.energy")
    assert float(table()[1]["speedup"]) == pytest.approx(energies[1] / energies[0])


def test_training_runs_of_different_lengths_are_compared_by_their_throughput():
    cases = {"short": "--iterations 3", "long": "--iterations 9"}
    short, long = archsim.run_sweep("se.py", "--workload data-parallel --machine star", cases=cases)
    assert long["simSeconds"] > 2 * short["simSeconds"]
    assert long["speedup"] == pytest.approx(1, abs=0.01)


def test_a_point_whose_baseline_failed_has_no_speedup(cli):
    assert cli("sweep", "se.py", *TINY, "--vary", "nodelets=0,1").status == 1
    assert [(row["status"] == "ok", row["speedup"]) for row in table()] == [(False, ""), (True, "")]


def test_the_rows_of_the_python_call_are_those_of_the_table():
    pandas = pytest.importorskip("pandas")
    rows = archsim.run_sweep("se.py", TINY, vary={"nodelets": [1, 2]}, repeats=2, outdir="out")
    from_file = pandas.read_csv("out/results.csv").dropna(axis="columns", how="all")
    pandas.testing.assert_frame_equal(pandas.DataFrame(rows)[from_file.columns], from_file, check_dtype=False)


def test_a_yaml_file_gives_the_same_table_as_the_flags(cli):
    Path("sweep.yaml").write_text(
        "script: se.py\nflags: {samples: 8, epochs: 1, features: 64}\n"
        "cases:\n  plain: --no-caches\n  cached: --caches\n"
        "vary: {nodelets: [1, 2]}\ntie: {threads: 2*nodelets}\n"
        "baseline: cached\nminimize: system.energy\ncolumns: [speedup, simTicks]\n"
    )
    cases = "--case", "plain=--no-caches", "--case", "cached=--caches"
    axes = "--vary", "nodelets=1,2", "--tie", "threads=2*nodelets"
    comparison = "--baseline", "cached", "--minimize", "system.energy", "--columns", "speedup,simTicks"
    assert cli("-d", "file", "sweep", "sweep.yaml").status == 0
    assert cli("-d", "flags", "sweep", "se.py", *TINY, *cases, *axes, *comparison).status == 0
    assert table("file") == table("flags")


def test_a_key_without_a_value_does_not_leave_the_choice_to_the_default(cli):
    Path("sweep.yaml").write_text("script: se.py\nrepeats: 2\nminimize:\n")
    assert "sweep.yaml:3: 'minimize' needs a value" in cli("sweep", "sweep.yaml").err


def test_the_baseline_is_found_however_its_accent_is_encoded():
    cases = {"plain": "--no-caches", "caf\u00e9": "--caches"}
    assert archsim.run_sweep("se.py", TINY, cases=cases, baseline="cafe\u0301")[1]["speedup"] == 1


def test_names_of_cases_stay_text(cli):
    names = ["=1+1", '<b>a, "b"</b>', "../é"]
    cli("sweep", "se.py", *TINY, *(f"--case={name}=--nodelets 1" for name in names[1:]))
    assert [row["case"] for row in table()] == names[1:]
    assert len(list(Path("m5out/points").iterdir())) == 2
    rows = archsim.run_sweep("se.py", TINY, cases=dict.fromkeys(names[:1], ""), outdir="out")
    assert (rows[0]["case"], table("out")[0]["case"]) == ("=1+1", "'=1+1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--case a", "--case takes NAME='FLAGS'"),
        ("--case a=--caches --case a=--no-caches", "two cases are named 'a'"),
        ("--case a=--nodelets=2 --vary nodelets=1,2", "given by the case 'a'"),
        ("--case a=' --case b=", "cannot be split"),
        ("--case large=--caches --baseline larg", "did you mean 'large'"),
        ("--vary nodelets=1,2 --baseline nodelets=4", "not swept"),
        ("--vary nodelets=1,2 --baseline 1 --baseline 2", "two values of nodelets"),
        ("--vary nodelets=1,2 --tie threads=2*nodelet", "did you mean 'nodelets'"),
        ("--vary nodelets=1,2 --tie threads=nodelets:4", "needs 2 values"),
        ("--vary caches=true,false --tie threads=2*caches", "cannot be worked out"),
        ("--vary nodelets=1,2 --minimize a --maximize b", "one figure of merit"),
        ("--vary nodelets=1,2 --sensitivity", "takes no cases and no --vary"),
        ("--sensitivity --factor 1", "above 1"),
        ("--sensitivity --epoch 1", "did you mean '--epochs'"),
        ("--repeats 2 --factor 3", "does not apply"),
    ],
)
def test_a_mistake_is_reported_once_before_anything_runs(cli, arguments, message):
    outcome = cli("sweep", "se.py", *arguments.split())
    assert (outcome.status, outcome.err.count("\n"), Path("m5out").exists()) == (2, 1, False)
    assert message in outcome.err


def test_a_misspelt_column_is_reported_and_the_points_are_kept(cli):
    words = "sweep", "se.py", *TINY, "--vary", "nodelets=1,2", "--columns"
    outcome = cli(*words, "simSecond")
    assert (outcome.status, "did you mean 'simSeconds'" in outcome.err) == (2, True)
    assert "0 ran, 2 were up to date" in cli(*words, "simSeconds").out


def test_the_python_call_refuses_a_text_for_a_list_of_values():
    with pytest.raises(UserError, match="a list of values for nodelets"):
        archsim.run_sweep("se.py", vary={"nodelets": "4,8"})


def test_sensitivity_ranks_the_runs_that_each_have_one_parameter_improved(cli):
    outcome = cli("sweep", *STREAM, "--sensitivity", "--factor", 4)
    rows = {row["case"]: row for row in table()}
    speedups = [float(row["speedup"]) for row in rows.values()]
    assert speedups == sorted(speedups, reverse=True)

    flags = {"workload": "stream", "elements": 256, "nodelets": 1}
    path = "system.nodelet.memory.latency"
    old, new = json.loads(Path("m5out/sweep.json").read_text())["sensitivity"]["changes"][path]
    assert float(old.removesuffix("ns")) == pytest.approx(4 * float(new.removesuffix("ns")))
    bandwidth = "system.workload.bandwidth"
    gain = archsim.run(**flags, params={path: new})[bandwidth] / archsim.run(**flags)[bandwidth]
    assert float(rows[path]["speedup"]) == pytest.approx(gain)
    assert f"{speedups[0]:.3f}  " in outcome.out and f"{next(iter(rows))}, from" in outcome.out


def test_cases_resume_after_a_kill(cli):
    *words, _, _, _, _ = gated()
    cases = [f"--case=n{count}=--nodelets {count}" for count in (1, 2, 3)]
    with process("archsim", *words, *cases, "--jobs", 1, "-q", start_new_session=True) as sweep:
        until(lambda: len(runs()) == 3)
        os.killpg(sweep.pid, signal.SIGKILL)
    Path("gate").touch()
    assert "1 ran, 2 were up to date" in cli(*words, *cases).out
    assert all(row["speedup"] for row in table())


def test_a_case_can_do_without_an_axis_and_set_what_is_tied_to_it():
    cases = {"emu": "", "xeon": "--machine xeon --cores 2 --threads 2 --without nodelets"}
    axes = {"vary": {"nodelets": [1, 2]}, "tie": {"threads": "3*nodelets"}}
    rows = archsim.run_sweep("se.py", TINY, cases=cases, baseline="xeon", **axes)
    xeon = seconds(machine="xeon", cores=2, threads=2)
    assert [row["threads"] for row in rows] == [3, 6, None, None]
    assert rows[1]["speedup"] == pytest.approx(xeon / seconds(nodelets=2, threads=6))
    with pytest.raises(UserError, match="--without has 'nodelet', which is not varied; did you mean 'nodelets'"):
        archsim.run_sweep("se.py", TINY, cases={"xeon": "--without nodelet"}, **axes)


def test_a_statistic_of_a_lists_member_gets_a_column_only_if_it_is_named():
    rows = archsim.run_sweep("se.py", TINY, vary={"nodelets": [2, 4]}, minimize="system.nodelet1.loads")
    assert [name for name in rows[0] if ".nodelet" in name] == ["system.nodelet1.loads"]
    assert rows[1]["speedup"] == pytest.approx(rows[0]["system.nodelet1.loads"] / rows[1]["system.nodelet1.loads"])


def test_the_summary_names_the_best_point_and_the_slowest_and_says_if_the_seeds_changed_nothing(cli):
    threads = ",".join(map(str, range(1, 14)))
    out = cli("sweep", *STREAM, "--vary", f"threads={threads}", "--repeats", 2).out
    best = max(table(), key=lambda row: float(row["system.workload.bandwidth"]))
    assert f"threads={best['threads']}, with bandwidth" in out
    assert "all 2 seeds gave the same results" in out
    assert "2 more, and then" in out and "threads=2: " in out.splitlines()[-1]


def test_a_point_that_was_stopped_has_no_speedup_by_its_time(cli):
    slow, fast = (seconds(clock=clock) for clock in ("100MHz", "400MHz"))
    limit = f"{(slow + fast) / 2 * 1e9:.0f}ns"
    out = cli("sweep", "se.py", *TINY, "--max-tick", limit, "--vary", "clock=400MHz,100MHz").out
    assert [(row["speedup"], bool(row["stopped"])) for row in table()] == [("1.0", False), ("", True)]
    assert "1 of 2 points were stopped" in out and "no speed-up for clock=100MHz" in out
    assert sweep_page(Path("m5out"), []).lead.startswith("Only clock=400MHz has a value of simSeconds")


def test_a_sweep_says_why_it_has_no_speedups_and_if_a_case_changed_nothing(cli):
    cases = "--case", "one=--nodelets 1", "--case", "two=--nodelets 2", "--case", "again=--nodelets=2"
    out = cli("sweep", "se.py", *TINY, *cases, "--minimize", "system.migrations").out
    assert "one, with migrations 0" in out and "no speed-up for one and 2 more" in out
    assert "the case again gave exactly the statistics of two" in out


def test_a_case_that_lacks_a_varied_flag_is_told_of_without(cli):
    outcome = cli("sweep", "se.py", *TINY, "--case", "a=", "--case", "b=--machine xeon", "--vary", "nodelets=1")
    assert "a case can do without it, by --without nodelets" in outcome.err
