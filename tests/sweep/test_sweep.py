"""`archsim sweep`: each row is the run that it stands for, wherever it ran and whatever was killed."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

import archsim
from archsim.core.errors import ArchsimError
from archsim.sweep.processes import Failure, in_processes
from tests.helpers import PROJECT, simulated
from tests.sweep.rig import DATA, TINY, gated, process, runs, table, until
from tools.measuring import measure


def test_each_row_is_the_run_with_its_flags_paths_and_seed(cli):
    varied = "--vary", "caches=false,true", "--vary", "system.nodelet[0,1].cores=1,2"
    assert cli("-d", "out", "sweep", "se.py", *TINY, *varied, "--seed", 5, "--repeats", 2).status == 0
    rows, path = table("out"), "system.nodelet[0,1].cores"
    assert list(rows[0])[:5] == ["point", "status", "caches", path, "seed"]
    assert json.loads(Path("out/sweep.json").read_text())["vary"] == ["caches", path]
    assert [row["seed"] for row in rows] == ["5", "6"] * 4
    assert not [name for name in rows[0] if name.startswith("host")]
    for row in rows:
        flags = {"caches": row["caches"] == "true", "seed": int(row["seed"]), "params": {path: row[path]}}
        values = archsim.run(samples=8, epochs=1, features=64, **flags)
        for name in ("simTicks", "system.memOps", "system.workload.objective"):
            assert float(row[name]) == values[name]


def test_a_failing_point_is_reported_and_the_others_finish(cli):
    outcome = cli("sweep", "-q", "se.py", *TINY, "--vary", "workload=svm,stream,nothing")
    assert (outcome.status, outcome.out, outcome.err.count("failed")) == (1, "", 2)
    good, flagless, missing = table()
    assert (good["status"], good["seed"], flagless["simTicks"]) == ("ok", "0", "")
    assert "no flag --samples" in flagless["status"] and "no workload 'nothing'" in missing["status"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--vary nodelet=1,2", "did you mean '--nodelets'"),
        ("--vary system.nodelet.core=1,2", "did you mean 'cores'"),
        ("--vary nodelets=1,2 --epoch 1", "did you mean '--epochs'"),
        ("--vary nodelets=1,2 --nodelets 4", "both varied and given"),
        ("--vary nodelets=1,1", "twice"),
        ("--vary nodelets=1,", "empty"),
        ("--vary caches=maybe", "is a switch"),
        ("--vary seed=1,2 --repeats 2", "varied twice"),
        ("--repeats 2 --caches=true", "--caches is a switch, and takes no value; write --caches or --no-caches"),
        ("--repeats 1000000000000", "at most 10,000 points"),
        ("--repeats 2 --jobs 0", "at least 1"),
        ("", "nothing to vary"),
    ],
)
def test_a_mistake_is_reported_once_before_anything_runs(cli, arguments, message):
    outcome = cli("sweep", "se.py", *arguments.split())
    assert (outcome.status, outcome.err.count("\n"), Path("m5out").exists()) == (2, 1, False)
    assert message in outcome.err


def test_only_what_is_missing_or_changed_runs_again(cli, monkeypatch):
    def ran(*more, values="a,b"):
        words = "sweep", "se.py", "--machine", "top.yaml", "--epochs", 1, "--vary", f"dataset={values}", *more
        return int(cli(*words).out.split()[1])

    for name, text in {"a": DATA, "b": DATA, "c": DATA, "top.yaml": "base: b.yaml", "b.yaml": "base: nodelets"}.items():
        Path(name).write_text(text)
    assert [ran(), ran(), ran(values="c,b,a"), ran()] == [2, 0, 1, 0]
    Path("a").write_text(DATA * 2)
    assert (ran(), [row["system.workload.samples"] for row in table()]) == (1, ["4", "2"])
    Path("m5out/points", table()[0]["point"], "stats.txt").unlink()
    assert ran() == 1
    Path("b.yaml").write_text("base: nodelets\nnodelets: 2")
    assert [ran(), ran("--threads", 1)] == [2, 2]
    monkeypatch.setattr("archsim.io.own_files.VERSION", "99")
    assert ran("--threads", 1) == 2
    Path("a").write_text("not data")
    assert (ran("--threads", 1), table()[0]["simTicks"]) == (0, "")
    assert not Path("m5out/points", table()[0]["point"], "stats.txt").exists()


def test_names_stay_text_and_columns_stay_apart(cli):
    for name in ("<b>=1+1", "=1+1"):
        Path(name).write_text(DATA)
    varied = "--vary", "dataset=<b>=1+1,=1+1", "--vary", "system.workload.epochs=+1"
    assert cli("sweep", "se.py", *varied, "--timeline", "t.json").status == 0
    assert [row["dataset"] for row in table()] == ["<b>=1+1", "'=1+1"]
    assert (table()[0]["system.workload.epochs"], table()[0]["system.workload.epochs (statistic)"]) == ("+1", "1")
    assert len(list(Path("m5out/points").glob("*/t.json"))) == 2


def test_nothing_finished_is_redone_after_a_killed_process_or_sweep(cli):
    words = gated()
    with process("archsim", *words) as sweep:
        until(lambda: len(runs()) == 3)
        assert "another sweep is running" in cli(*words).err
        os.kill(int(runs()[2][1]), signal.SIGKILL)
        assert sweep.wait() == 1
    assert "signal 9" in table()[2]["status"]
    with process("archsim", *words):
        until(lambda: len(runs()) == 4)
    assert [row["status"] for row in table()] == ["ok", "ok", "not run yet"]
    Path("gate").touch()
    assert cli(*words).status == 0
    assert [run[0] for run in runs()] == ["1", "2", "3", "3", "3"]


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_sweep_that_is_ended_leaves_no_process_and_keeps_its_finished_points(cli, ending, status):
    def take_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job inherits SIG_IGN.

    with process("archsim", *gated(), stderr=subprocess.PIPE, text=True, preexec_fn=take_ctrl_c) as sweep:
        until(lambda: len(runs()) == 3 and len(list(Path("m5out").glob("points/*/point.json"))) == 2)
        sweep.send_signal(ending)
        _, err = sweep.communicate(timeout=60)  # The pipe closes only once every worker has ended.
    assert (sweep.returncode, "Traceback" in err) == (status, False)
    until(lambda: has_ended(int(runs()[2][1])))
    Path("gate").touch()
    assert "1 ran, 2 were up to date" in cli(*gated()).out


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False).stdout
    return state.strip()[:1] in ("", "Z")


def test_a_call_that_dies_fails_alone_and_no_call_sees_another():
    seen = []

    def note():
        seen.append(os.getpid())
        return len(seen)

    calls = {
        "first": note,
        "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "terminated": lambda: os.kill(os.getpid(), signal.SIGTERM),
        "exits": lambda: os._exit(7),
        "raises": lambda: 1 / 0,
        "large": lambda: bytes(2**22),
        "last": note,
    }
    outcomes = dict(in_processes(calls, jobs=2))
    assert (outcomes["first"], outcomes["last"], len(outcomes["large"])) == (1, 1, 2**22)
    assert "signal 9" in outcomes["killed"].message
    assert "signal 15" in outcomes["terminated"].message
    assert outcomes["exits"] == Failure("its process exited with 7")
    assert outcomes["raises"] == Failure("ZeroDivisionError: division by zero")


def test_a_switch_of_the_script_itself_can_be_varied(cli):
    script = (PROJECT / "configs/se.py").read_text()
    own = "parser.add_argument('--loud', action='store_true')\noptions = parser.parse_args()\nprint(options.loud)"
    Path("s.py").write_text(script.replace("options = parser.parse_args()", own))
    assert cli("sweep", "s.py", *TINY, "--vary", "loud=true,false", "--vary", "no-caches=false").status == 0
    points = [Path("m5out/points", row["point"]) for row in table()]
    assert [(point / "log.txt").read_text() for point in points] == ["True\n", "False\n"]
    assert "--caches" in json.loads((points[0] / "point.json").read_text())["command"]


def test_a_version_1_description_gives_the_same_points_and_columns(cli):
    first = PROJECT / "tests" / "versions" / "1"
    assert cli("sweep", first / "sweep.yaml").status == 0
    for old, new in zip(table(first / "sweep"), table(), strict=True):
        assert {name.partition("::")[0] for name in old} <= {name.partition("::")[0] for name in new}
        assert all(old[name] == new[name] for name in ("point", "status", "nodelets", "caches", "seed"))
    old, new = (json.loads(Path(folder, "sweep.json").read_text()) for folder in (first / "sweep", "m5out"))
    assert all(old[key] == new[key] for key in ("format", "version", "vary", "values"))


def test_a_study_gets_its_points_in_order_and_hears_of_failures(capsys):
    points = {n: {"nodelets": n, "samples": 8, "epochs": 1} for n in (2, 1)}
    found = measure(points)
    assert list(found) == [2, 1]
    assert simulated(found[2])["memOps"] == repr(archsim.run(**points[2])["system.memOps"])
    with pytest.raises(ArchsimError, match="1 of 3 points failed: bad"):
        measure(points | {"bad": {"nodelet": 1}})
    assert "bad: failed" in capsys.readouterr().err
