"""`archsim sweep`: each row is the run that it stands for, wherever it ran and whatever was killed."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import archsim
from archsim.core.errors import ArchsimError
from tests.helpers import PROJECT, simulated
from tools.measuring import measure

TINY = ("--samples", 8, "--epochs", 1, "--features", 64)
DATA = "+1 1:1 2:0.5\n-1 2:1 3:2\n"
# It notes each run in the file `--gate`.log, and the one with three nodelets waits for the file `--gate`.
GATED = """
import os, time, archsim
from archsim.objects import Root
parser = archsim.ScriptParser(machine="emu-chick", workload="svm")
parser.add_argument("--gate")
options = parser.parse_args()
system = options.machine.build()
system.workload = options.workload
parser.run(Root(system=system), options)
with open(options.gate + ".log", "a") as log:
    print(options.machine.nodelets, os.getpid(), os.environ.get("WORKER"), file=log)
while options.machine.nodelets == 3 and not os.path.exists(options.gate):
    time.sleep(0.02)
"""


def table(outdir="m5out"):
    with Path(outdir, "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextmanager
def process(*words, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, words)], **options) as started:
        try:
            yield started
        finally:
            started.kill()


def gated():
    Path("gated.py").write_text(GATED)
    Path("gate.log").touch()
    return "sweep", "gated.py", *TINY, "--gate", Path("gate").absolute(), "--vary", "nodelets=1,2,3", "--jobs", 1


def runs():
    return [line.split() for line in Path("gate.log").read_text().splitlines()]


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
    monkeypatch.setattr("archsim.sweep.inputs.VERSION", "99")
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


def test_a_dask_cluster_gives_the_same_table_and_outlives_a_worker(cli, tmp_path):
    pytest.importorskip("distributed")
    Path("files").mkdir()
    Path("files/data").write_text(DATA)
    Path("files/base.yaml").write_text("base: svm\ndataset: data\nepochs: 1")
    Path("svm.yaml").write_text(f"base: {tmp_path}/files/base.yaml")
    Path("files/sizes.py").write_text("N = 3")
    Path("files/k.py").write_text(
        "from archsim import kernel\nfrom sizes import N\n@kernel\ndef main(n: int = N) -> int:\n    return n\n"
    )
    words = "sweep", "se.py", "--vary", f"workload=svm.yaml,{tmp_path}/files/k.py", "--vary", "nodelets=1,2,0"
    with ExitStack() as stack:

        def start(name, *arguments):
            Path(name).mkdir()
            settings = {**os.environ, "WORKER": name, "PYTHONPATH": str(PROJECT), "TMPDIR": str(tmp_path / name)}
            common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
            return stack.enter_context(process(*arguments, *common, "--scheduler-file", found, cwd=name, env=settings))

        found = tmp_path / "scheduler.json"
        start("scheduler", "distributed.cli.dask_scheduler", "--port", 0)
        workers = {name: start(name, "distributed.cli.dask_worker", "--nthreads", 1, "--no-nanny") for name in "ab"}
        assert cli("-d", "local", *words).status == 1
        cluster = "--scheduler", json.loads(until(lambda: found.exists() and found.read_text()))["address"]
        assert cli("-d", "dask", *words, *cluster).status == 1
        assert [row["status"] == "ok" for row in table("dask")] == [True, True, False] * 2
        assert Path("dask/results.csv").read_bytes() == Path("local/results.csv").read_bytes()
        point = table("dask")[0]["point"]
        assert cli("-d", "again", f"dask/points/{point}/config.json").status == 0
        assert cli("diff", "again", f"local/points/{point}").status == 0

        with process("archsim", *gated(), *cluster) as sweep:
            until(lambda: len(runs()) == 3)
            workers[runs()[2][2]].kill()
            Path("gate").touch()
            assert sweep.wait(60) == 0
        assert [run[0] for run in runs()] == ["1", "2", "3", "3"]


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
