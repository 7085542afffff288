"""No command loses a file: not an input, not another output, and not the results from before."""

import csv
import errno
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

import archsim.objects
from archsim.core.errors import UserError
from archsim.io.locks import folder_lock
from archsim.io.outdir import Outdir
from archsim.machines.catalog import MACHINES

SVM = ("se.py", "--nodelets", 1, "--samples", 4, "--features", 64, "--epochs", 1)
GRAPH = ("cluster.py", "--nodes", 2)
DATA = "1 1:1\n-1 2:1\n"
MONITORED = ("replay.py", "--requests", 20, "--monitor", "mem-side")
MONITORS_TRACE = "m5out/system.monitor.trc.gz"
TWO_SIMULATIONS = """
import archsim
from archsim.objects import *
for nodes in (2, 3):
    system = Cluster(hosts=[Host(nodes=nodes)], workload=Collective(trace_out=TRACE_OUT))
    archsim.instantiate(root=Root(system=system)).simulate()
"""
# It writes a result that it has not declared.
UNDECLARED = """
from archsim.objects import Collective
from archsim.params import Param
class Notes(Collective):
    source = Param.Path("m5out/notes.txt", "An input")
    def write_results(self, folder):
        (folder / "notes.txt").write_text("new")
"""


def tree(folder="."):
    """Every file with its content, and every folder."""
    return {str(path): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def refused(cli, *arguments):
    """Returns the one message of a command that must fail and change nothing."""
    before = tree()
    status, _, err = cli(*arguments)
    assert (status, err.count("\n")) == (2, 1), err
    assert tree() == before
    return err


@contextmanager
def files_limited_to(size):
    """A write beyond the size fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # Python would cache an import's bytecode cut off.
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "arguments",
    [
        "se.py --dataset data --timeline data",
        "se.py --dataset data --trace-out ./data",
        "se.py --dataset data --timeline symbolic",
        "se.py --dataset symbolic --trace-out data",
        "--debug-flags Exec --debug-file ../hard se.py --dataset data",
        "-d . se.py --dataset traffic.txt",
        "se.py --dataset saved/checkpoint.zip --checkpoint-dir saved",
        "se.py --machine top.yaml --timeline base.yaml",
        "cluster.py --workload job.yaml --trace-out job.yaml",
        "se.py --workload kernel.py --timeline kernel.py",
        "script.py --timeline script.py",
        "script.py --timeline neighbour.py",
    ],
)
def test_no_output_replaces_an_input(cli, monkeypatch, arguments):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("saved").mkdir()
    files = dict.fromkeys(("data", "traffic.txt", "saved/checkpoint.zip"), DATA) | {
        "top.yaml": "base: base.yaml",
        "base.yaml": "base: nodelets",
        "job.yaml": "base: collective",
        "kernel.py": "from archsim import kernel\n@kernel\ndef main() -> int:\n    return 1\n",
        "script.py": "import neighbour\nTRACE_OUT = None" + TWO_SIMULATIONS,
        "neighbour.py": "",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    Path("symbolic").symlink_to("data")
    Path("hard").hardlink_to("data")
    assert "is one of the run's inputs" in refused(cli, *arguments.split())


@pytest.mark.parametrize(
    "arguments",
    [
        (*SVM, "--timeline", "a", "--trace-out", "a"),
        (*GRAPH, "--timeline", "a", "--trace-out", "./a"),
        (*GRAPH, "--trace-out", "m5out/stats.txt"),
        (*SVM, "--timeline", "m5out/model.npy"),
        (*GRAPH, "--trace-out", "m5out/gantt.json"),
        (*GRAPH, "--workload", "megatron", "--timeline", "m5out/ranking.csv"),
        (*SVM, "--timeline", "m5out/.archsim-results"),
        (*SVM, "--timeline", "a", "--checkpoint-dir", "a"),
        (*SVM, "--checkpoint-dir", "m5out/stats.json"),
        (*SVM, "--checkpoint-at", "1us", "--trace-out", "m5out/checkpoint/checkpoint.zip"),
        (*MONITORED, "--timeline", MONITORS_TRACE),
        ("--debug-flags", "Exec", "--debug-file", "a", *SVM, "--timeline", "m5out/a"),
    ],
    ids=str,
)
def test_no_output_replaces_another(cli, arguments):
    assert "would be both" in refused(cli, *arguments)


def test_an_earlier_result_that_is_now_an_input_stays(cli):
    cli(*MONITORED)
    recorded = Path(MONITORS_TRACE).read_bytes()
    assert "one of the run's inputs" in refused(cli, "replay.py", MONITORS_TRACE, "--monitor", "mem-side")
    assert cli("replay.py", MONITORS_TRACE).status == cli("replay.py", MONITORS_TRACE).status == 0
    assert Path(MONITORS_TRACE).read_bytes() == recorded


def test_results_that_clash_only_at_the_end_are_kept_apart(cli):
    Path("m5out").mkdir()
    Path("m5out/notes.txt").write_text("old")
    Path("notes.py").write_text(UNDECLARED)
    status, _, err = cli(*GRAPH, "--workload", "notes.py")
    rescued = Path(err.split()[-1])
    assert (status, Path("m5out/notes.txt").read_text(), (rescued / "notes.txt").read_text()) == (2, "old", "new")
    assert archsim.stats.read_stats(rescued / "stats.txt")[0]["simTicks"] > 0


def test_the_same_command_runs_twice_and_a_checkpoint_rolls_on(cli):
    outputs = "--timeline", "t.json", "--trace-out", "t", "--checkpoint-dir", "saved", "--max-tick", "9us"
    for script in (SVM, SVM, GRAPH, GRAPH):
        assert cli("--debug-flags", "All", "--debug-file", "debug.txt", *script, *outputs).status == 0
    assert cli("m5out/config.json").status == cli("m5out/config.json").status == 0
    assert (
        "at tick 20000000" in cli(*GRAPH, "--restore", "saved", "--checkpoint-dir", "saved", "--max-tick", "20us").out
    )


@pytest.mark.parametrize("script", [SVM, GRAPH], ids=str)
def test_a_repeated_run_leaves_the_first_ones_trace(cli, script):
    cli(*script, "--trace-out", "t")
    first = Path("t").read_bytes()
    Path("t").write_bytes(first + b"first")
    for _ in range(2):
        status, _, err = cli("-q", "-d", "again", "m5out/config.json")
        assert (status, "t belongs to an earlier run" in err) == (0, True)
    assert (Path("t").read_bytes(), Path("again/t").read_bytes()) == (first + b"first", first)
    assert cli("-d", "typed", "m5out/config.json", "-P", "system.workload.trace_out=t").status == 0
    assert Path("t").read_bytes() == first


def test_a_path_from_a_data_file_replaces_only_a_trace(cli):
    Path("w.yaml").write_text("base: pingpong\nthreads: 1\ntrips: 1\ntrace_out: precious")
    Path("rows.csv").write_text("workload,unit,hardware,trips,trace_out\npingpong,s,1,1,precious\n")
    Path("precious").write_text("mine")
    for arguments in (("se.py", "--workload", "w.yaml"), ("fit", "rows.csv")):
        assert "not a trace that archsim wrote" in refused(cli, *arguments)
    with pytest.raises(UserError, match="not a trace that archsim wrote"):
        archsim.run(workload="w.yaml")
    archsim.run(workload="w.yaml", trace_out="precious")
    assert Path("precious").read_bytes().startswith(b"archsim program trace")
    assert cli("se.py", "--workload", "w.yaml").status == 0


def test_each_simulation_of_a_script_keeps_its_trace_unless_the_script_names_it(cli):
    Path("s.py").write_text("TRACE_OUT = 'own'" + TWO_SIMULATIONS)
    assert cli("s.py").status == cli("s.py", "-P", "system.workload.trace_out=t.graph").status == 0
    for name, gpus in (("own", 3), ("t.graph", 2), ("t-sim2.graph", 3)):
        assert f"{gpus} GPUs" in cli("trace", "info", name).out


def test_a_run_waits_for_the_folders_lock_before_it_changes_anything(cli):
    cli(*GRAPH)
    before = Path("m5out/stats.txt").read_bytes()
    with folder_lock(Path("m5out")):
        words = [sys.executable, "-m", "archsim", "-q", *map(str, SVM)]
        second = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        assert "waiting for another process" in second.stderr.readline()
        assert (Path("m5out/stats.txt").read_bytes(), Path("m5out/model.npy").exists()) == (before, False)
    second.communicate()
    assert (second.returncode, Path("m5out/model.npy").exists()) == (0, True)


@pytest.mark.parametrize("failing", range(7))
@pytest.mark.parametrize("error", [OSError(errno.EIO, "broken"), KeyboardInterrupt()], ids=repr)
def test_a_commit_that_fails_at_any_rename_leaves_the_old_results(tmp_path, monkeypatch, failing, error):
    def commit(files):
        with Outdir(tmp_path) as outdir:
            with outdir.folder() as folder:
                for name, text in files.items():
                    (folder / name).write_text(text)
            outdir.commit_results()

    def replace(source, target):
        if next(calls) == failing:
            raise error
        os.replace(source, target)  # noqa: PTH105

    commit({"both": "old", "stale": "old"})
    before, calls = tree(tmp_path), iter(range(100))
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises((UserError, KeyboardInterrupt)):
        commit({"both": "new", "added": "new", "more": "new"})
    assert tree(tmp_path) == before


def test_a_list_of_stale_files_cannot_reach_outside_its_folder(cli):
    cli(*GRAPH)
    Path("mine").write_text("")
    Path("m5out/link").symlink_to("..")
    for manifest in (".archsim-results", ".archsim-report"):
        Path("m5out", manifest).write_text(f"../mine\n{Path('mine').absolute()}\nlink/mine\n\0\n")
    assert (cli(*GRAPH).status, Path("mine").exists()) == (0, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("-q", *SVM),
        ("-q", *SVM, "--features", 100_000),
        ("-q", *SVM, "--timeline", "old"),
        ("-q", *SVM, "--trace-out", "old"),
        ("-q", *SVM, "--checkpoint-dir", "."),
        ("-q", *GRAPH, "--trace-out", "old"),
        ("-q", "replay.py", "--requests", 9000, "--monitor", "mem-side"),
        ("trace", "convert", MONITORS_TRACE, "old"),
    ],
    ids=str,
)
def test_a_full_disk_gives_its_cause_and_leaves_the_old_files(cli, arguments):
    cli(*MONITORED)
    for name in ("old", "checkpoint.zip"):
        Path(name).write_text("old")
    with files_limited_to(100):
        message = refused(cli, *arguments)
    assert "cannot write" in message
    assert "File too large" in message or "No space left" in message


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no /dev/full")
@pytest.mark.parametrize(
    "arguments",
    [("diff", "m5out", "m5out"), ("--help",), ("list",), GRAPH, ("--debug-flags", "All", *GRAPH)],
    ids=str,
)
def test_output_that_cannot_be_written_exits_2_with_the_cause(cli, monkeypatch, arguments):
    cli(*GRAPH)
    with Path("/dev/full").open("w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        status, _, err = cli(*arguments)
    assert (status, err) == (2, "archsim: cannot write the output: No space left on device\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no /dev/full")
def test_a_debug_file_may_be_a_device_and_reports_a_failed_write(cli):
    assert cli("--debug-flags", "All", "--debug-file", os.devnull, *SVM).status == 0
    for script in (SVM, GRAPH):
        message = refused(cli, "-q", "--debug-flags", "All", "--debug-file", "/dev/full", *script)
        assert "debug output to /dev/full: No space left" in message


class TestSweep:
    WORDS = ("sweep", "-q", "-d", "sw", "se.py", "--dataset", "data", "--epochs", 1, "--vary", "nodelets=1,2")

    @pytest.fixture(autouse=True)
    def finished(self, cli):
        Path("data").write_text(DATA)
        assert cli(*self.WORDS).status == 0

    def test_a_mistake_that_a_workload_finds_leaves_the_folder_as_it_was(self, cli):
        assert "bits applies to the algorithm buckwild" in refused(cli, *self.WORDS, "--bits", 8)

    def test_points_that_all_fail_as_they_run_leave_the_folder_as_it_was(self, cli):
        before = tree("sw")
        with files_limited_to(1000):
            status, _, err = cli(*self.WORDS, "--threads", 1)
        assert (status, "sw is as it was" in err, "File too large" in err) == (2, True, True)
        Path("data").write_text("not data")
        assert cli(*self.WORDS).status == 2
        assert tree("sw") == before

    def test_a_point_that_fails_keeps_its_last_results_apart(self, cli):
        (point,) = Path("sw/points").glob("nodelets-1_*")
        (point / "notes").write_text("mine")
        before = (point / "stats.txt").read_bytes()
        for _ in range(2):
            assert cli(*self.WORDS, "-P", "system.nodelet[1].cores=2").status == 1
            assert ((point / "previous/stats.txt").read_bytes(), (point / "stats.txt").exists()) == (before, False)
        assert cli(*self.WORDS).status == 0
        assert ((point / "previous").exists(), (point / "notes").exists()) == (False, True)

    def test_a_trace_that_a_yaml_file_names_goes_into_each_points_folder(self, cli):
        Path("w.yaml").write_text("base: svm\ntrace_out: data")
        assert cli(*self.WORDS, "--workload", "w.yaml").status == 0
        with Path("sw/results.csv").open() as table:
            points = [Path("sw/points", row["point"]).absolute() for row in csv.DictReader(table)]
        assert [f"trace_out={point}/data" in (point / "config.ini").read_text() for point in points] == [True, True]
        assert [(point / "data").is_file() for point in points] == [True, True]
        assert Path("data").read_text() == DATA


def test_a_report_on_results_that_have_been_replaced_meanwhile_is_dropped(cli, monkeypatch):
    pytest.importorskip("matplotlib")

    def draw_slowly(page, folder, save):
        (folder / "report.html").write_text("of the first run")
        cli(*SVM)

    cli(*GRAPH)
    monkeypatch.setattr("archsim.report.folder.write_page", draw_slowly)
    status, _, err = cli("report")
    assert (status, "another run has replaced" in err, Path("m5out/report.html").exists()) == (2, True, False)


def test_results_that_python_saves_replace_no_input(cli):
    Path("traffic.txt").write_text(DATA)
    system = MACHINES.load("nodelets").build()
    system.workload = archsim.objects.Svm(dataset="traffic.txt", epochs=1)
    instance = archsim.instantiate(root=archsim.objects.Root(system=system))
    instance.simulate()
    with pytest.raises(UserError, match="one of the run's inputs"):
        instance.save(".")
    instance.save("saved")
    assert (Path("traffic.txt").read_text(), Path("stats.txt").exists()) == (DATA, False)
    assert archsim.stats.read_stats("saved/stats.txt")[0]["simTicks"] == instance.now
