"""A command that cannot go on ends, with one message, and leaves no process behind."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.cli.test_sweep import gated, process, runs, table, until
from tests.helpers import PROJECT, command

# A row that says when it has started, and then never ends.
ENDLESS = """
import os
from archsim.objects import PingPong
class Endless(PingPong):
    trips = 10**12
    def init(self):
        os.write(1, b"started\\n")
"""
LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", "s.json")


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_signal_ends_a_fit_and_its_workers(tmp_path, ending, status):
    (tmp_path / "endless.py").write_text(ENDLESS)
    (tmp_path / "rows.csv").write_text("workload,unit,hardware\n" + "endless.py,s,1\n" * 5)
    with process(
        "archsim",
        "fit",
        "rows.csv",
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits SIG_IGN.
    ) as fit:
        assert fit.stdout.readline() == "started\n"
        fit.send_signal(ending)
        _, err = fit.communicate(timeout=60)  # The pipes close only once every worker has ended.
    assert (fit.returncode, "Traceback" in err) == (status, False)


@contextmanager
def scheduler(version=None):
    """Yields the process and the address of a Dask scheduler, which may claim another version."""
    pytest.importorskip("distributed")
    settings = dict(os.environ)
    if version:
        Path(f"other/dask-{version}.dist-info").mkdir(parents=True)
        Path(f"other/dask-{version}.dist-info/METADATA").write_text(f"Name: dask\nVersion: {version}\n")
        settings["PYTHONPATH"] = "other"
    words = "distributed.cli.dask_scheduler", "--port", 0, *LOCAL
    with process(*words, stderr=subprocess.DEVNULL, env=settings) as started:
        found = until(lambda: Path("s.json").exists() and Path("s.json").read_text())
        yield started, json.loads(found)["address"]


def test_a_sweep_whose_scheduler_dies_says_so_and_keeps_its_finished_points(cli):
    with scheduler() as (started, address), ExitStack() as stack:
        settings = {**os.environ, "PYTHONPATH": str(PROJECT), "TMPDIR": str(Path.cwd())}
        stack.enter_context(process("distributed.cli.dask_worker", "--no-nanny", *LOCAL, env=settings))
        words = "archsim", *gated(), "--vary", "cores=1,2", "--scheduler", address, "-q"
        sweep = stack.enter_context(process(*words, stderr=subprocess.PIPE, text=True))
        until(lambda: len(runs()) == 5)
        started.kill()
        _, err = sweep.communicate(timeout=60)
    lines = [line for line in err.splitlines() if "no workers yet" not in line]
    assert (sweep.returncode, len(lines), "lost the Dask scheduler" in err) == (2, 1, True), err
    assert [row["status"] for row in table()] == ["ok"] * 4 + ["not run yet"] * 2


def test_a_scheduler_with_another_dask_is_refused(cli):
    with scheduler("2001.1.0") as (_, address):
        sweep = command("sweep", "cluster.py", "--repeats", 1, "--scheduler", address, timeout=60)
    status, err = sweep.returncode, sweep.stderr
    assert (status, err.count("\n"), "the scheduler has dask 2001.1.0" in err) == (2, 1, True), err
