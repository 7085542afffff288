import subprocess
import sys
from pathlib import Path

import archsim
from archsim.testing import assert_matches_golden

HERE = Path(__file__).parent


def command(*arguments):
    subprocess.run([sys.executable, "-m", "archsim", "-q", *map(str, arguments)], check=True)


def test_nothing_has_moved():
    values = archsim.run("banked-chick", "random-reads", nodelets=2, threads=64)
    assert_matches_golden(values, HERE / "golden.stats.txt")


def test_one_bank_serves_a_request_an_access_time():
    slow = {"system.nodelet.memory.banks": 1, "system.nodelet.memory.access_time": "1ms"}
    values = archsim.run("banked-chick", "random-reads", nodelets=1, threads=10, params=slow)
    assert 1 < values["simSeconds"] < 1.001


def test_the_python_twin_and_a_restored_run_give_the_same_statistics(tmp_path):
    flags = ["--workload", "random-reads"]
    native = ["se.py", "--machine", "banked-chick", *flags]
    command("-d", tmp_path / "native", *native, "--checkpoint-at", "300us")
    command("-d", tmp_path / "restored", *native, "--restore", tmp_path / "native/checkpoint")
    command("-d", tmp_path / "twin", HERE.parent / "twin.py", *flags)
    assert archsim.stats.read_stats(tmp_path / "native/stats.txt")[0]["system.nodelet0.memory.conflicts"] > 0
    for other in ("restored", "twin"):
        assert_matches_golden(tmp_path / other, tmp_path / "native/stats.txt")
