"""A fit that is ended leaves no process behind."""

import signal
import subprocess

import pytest

from tests.sweep.rig import process

# A row that says when it has started, and then never ends.
ENDLESS = """
import os
from archsim.objects import PingPong
class Endless(PingPong):
    trips = 10**12
    def init(self):
        os.write(1, b"started\\n")
"""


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
