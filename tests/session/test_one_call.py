import platform
import subprocess
import sys
from pathlib import Path

import pytest

import archsim
from archsim.core.errors import ConfigError
from archsim.objects import Svm
from archsim.stats import read_stats
from archsim.testing import UPDATE, assert_matches_golden
from tests.helpers import simulated

MANY = """
import ctypes, gc, archsim
from archsim.runtime.instance import Instance
def resident():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # The allocator otherwise keeps a few megabytes, now and then.
    return int(open("/proc/self/statm").read().split()[1]) * 4096
results, sizes = set(), []
for number in range(200):
    values = archsim.run(nodelets=2, samples=30, features=50_000, epochs=1, seed=number % 2)
    results.add((number % 2, repr([item for item in values.items() if not item[0].startswith("host")])))
    sizes.append(resident())
print(len(results), sum(isinstance(o, Instance) for o in gc.get_objects()), sizes[199] - sizes[19])
"""


def test_one_call_gives_the_commands_statistics_and_writes_nothing(cli):
    values = archsim.run("emu-design", "svm", nodelets=3, samples=50, seed=2, params={"system.nodelet[0].cores": 1})
    assert list(Path().iterdir()) == []
    cli(
        "se.py",
        "--machine",
        "emu-design",
        "--nodelets",
        3,
        "--samples",
        50,
        "--seed",
        2,
        "-P",
        "system.nodelet0.cores=1",
    )
    assert simulated(values) == simulated(read_stats("m5out/stats.json")[0])


def test_an_object_can_be_run_again_and_is_left_alone():
    workload = Svm(samples=30, epochs=2)
    assert archsim.run(workload=workload, epochs=1)["system.workload.epochs"] == 1
    assert archsim.run(workload=workload)["system.workload.epochs"] == 2
    assert archsim.run(workload=workload, max_tick="1us")["simTicks"] == 10**6
    with pytest.raises(ConfigError, match="did you mean 'nodelets'"):
        archsim.run(nodelts=2)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it reads /proc, and calls malloc_trim")
def test_200_simulations_leak_nothing_and_do_not_affect_each_other():
    out = subprocess.run([sys.executable, "-c", MANY], capture_output=True, text=True, check=True).stdout
    distinct, alive, growth = map(int, out.split())
    assert (distinct, alive) == (2, 0)
    assert growth < 3 * 2**20  # Each simulation holds over a megabyte.


def test_the_golden_helper_writes_only_when_told_and_names_what_moved(tmp_path, monkeypatch):
    golden, (first, second) = tmp_path / "golden.txt", (archsim.run(samples=30, epochs=1, seed=seed) for seed in (0, 1))
    monkeypatch.delenv(UPDATE, raising=False)
    with pytest.raises(AssertionError, match="it does not exist"):
        assert_matches_golden(first, golden)
    with monkeypatch.context() as updating:
        updating.setenv(UPDATE, "1")
        assert_matches_golden(first, golden)
    assert_matches_golden(first, golden)
    with pytest.raises(AssertionError, match=r"system\.workload\.objective"):
        assert_matches_golden(dict(second), golden, ignore="system.network.*")


def test_help_imports_no_heavy_library():
    probe = "import sys, archsim.cli.main; print({'numpy', 'networkx', 'yaml', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout == "set()\n"
