import colorsys
from pathlib import Path

import pytest

from archsim.stats import read_stats
from tests.helpers import fitting_pairs

SUM = """\
import numpy as np
from archsim import Array, kernel

@kernel
def main(values: Array[int], scale: float = 1.0, negate: bool = False) -> float:
    total = 0.0
    for k in range(len(values)):
        total += scale * values[k]
    return -total if negate else total

def setup(memory, length=10):
    return {"values": memory.striped(np.arange(length))}

def check(values, result, scale):
    assert abs(result) == scale * values.sum(), "wrong sum"
"""
SUBCLASS = """\
from archsim.params import Param
from archsim.program import Launch, ProgramWorkload, kernel

@kernel
def square(n: int) -> int:
    return n * n

class Square(ProgramWorkload):
    side = Param.Int("Length of a side")

    def load(self, memory):
        return Launch(square, self.side)
"""


def result(cli, source, *flags):
    Path("mine.py").write_bytes(source if isinstance(source, bytes) else source.encode())
    outcome = cli("se.py", "--workload", "mine.py", *flags)
    return read_stats("m5out/stats.txt")[0]["system.workload.result"] if outcome.status == 0 else outcome


def test_arguments_with_defaults_are_flags(cli):
    assert result(cli, SUM) == 45
    assert result(cli, SUM, "--length", 5, "--scale", 0.5, "--negate") == -5
    assert result(cli, SUM, "-P", "system.workload.length=3") == 3


def test_a_file_saved_on_windows_runs_the_same(cli):
    assert result(cli, SUM.replace("\n", "\r\n").encode("utf-16")) == 45


def test_an_imported_check_runs_too(cli):
    Path("strict_check.py").write_text("def check(result):\n    assert result == 0\n")
    assert "strict_check.py:2: check() failed" in result(cli, SUM + "from strict_check import check\n").err


@pytest.mark.parametrize(
    "neighbours",
    [("small_sizes", "large_sizes"), ("sizes", "sizes"), ("settings.sizes", "settings.sizes")],
    ids=["other names", "one name", "one name in a package"],
)
def test_files_in_two_folders_each_import_their_own_neighbour(cli, monkeypatch, tmp_path, neighbours):
    for length, neighbour in zip((3, 5), neighbours, strict=True):
        folder = tmp_path / f"length{length}"
        file = folder / (neighbour.replace(".", "/") + ".py")
        file.parent.mkdir(parents=True)
        file.write_text(f"LENGTH = {length}\n")
        monkeypatch.chdir(folder)
        source = f"from {neighbour} import LENGTH\n" + SUM.replace("length=10", "length=LENGTH")
        assert result(cli, source) == sum(range(length))


def test_an_edited_neighbour_is_imported_anew_with_those_that_import_it(cli):
    Path("edited_outer.py").write_text("from edited_inner import LENGTH\n")
    source = "from edited_outer import LENGTH\n" + SUM.replace("length=10", "length=LENGTH")
    for length in (3, 30):
        Path("edited_inner.py").write_text(f"LENGTH = {length}\n")
        assert result(cli, source) == sum(range(length))


def test_a_neighbour_that_an_imported_module_hides_gets_a_warning(cli):
    Path("colorsys.py").write_text("")
    Path("mine.py").write_text("import colorsys\n" + SUM)
    assert f"'colorsys' is {colorsys.__file__}, which was imported before" in cli("se.py", "--workload", "mine.py").err


def test_the_numbers_that_check_returns_are_statistics(cli):
    source = (
        SUM + '    return {"largest": values.max(), "mean": result / len(values), "sorted": values[0] < values[1]}\n'
    )
    Path("mine.py").write_text(source)
    assert "largest 9, mean 4.5, sorted 1" in cli("se.py", "--workload", "mine.py").out
    (values,) = read_stats("m5out/stats.txt")
    assert [values[f"system.workload.{name}"] for name in ("largest", "mean", "sorted")] == [9, 4.5, 1]


def test_check_gets_the_rows_of_a_matrix_and_of_a_ragged_array(cli):
    source = """\
from archsim.program import Matrix, Ragged, kernel
@kernel
def main(m: Matrix[int], r: Ragged[int]) -> int:
    m[1, 0] = r[1][1]
    return len(m) * len(r)
def setup(memory):
    return {"m": memory.matrix([[0], [0]]), "r": memory.ragged([[], [5, 6], [7]])}
def check(m, r):
    assert (m.tolist(), [row.tolist() for row in r]) == ([[0], [6]], [[], [5, 6], [7]])
"""
    assert result(cli, source) == 6


def test_a_lone_kernel_needs_nothing_else(cli):
    assert result(cli, "from archsim import kernel\n@kernel\ndef answer() -> int:\n    return 6 * 7\n") == 42


def test_a_subclass_declares_its_own_flags(cli):
    assert result(cli, SUBCLASS, "--side", 9) == 81
    assert "system.workload.side has no default" in result(cli, SUBCLASS).err


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        (SUM.replace("+=", "="), 1, "mine.py:15: check() failed: wrong sum"),
        (SUM.replace("[k]", "[k + 1]"), 1, "mine.py:8: in kernel main: index 10 is out of range for 'values'"),
        (SUM.replace("0.0", "0"), 2, "mine.py:8: in kernel main: 'total' began as an int"),
        (SUM.replace('"values"', '"value"'), 2, "mine.py:11: setup() returns 'value', which nothing takes"),
        (SUM.replace("np.arange", "np.arang"), 2, "mine.py:12: AttributeError"),
        (SUM.replace("def setup", "def set_up"), 2, "missing a required argument: 'values'"),
        (SUM.replace("length", "nodelets"), 2, "a flag that is already taken: --nodelets"),
        (SUM.replace("):\n", ")\n", 1), 2, "mine.py:7: this is not valid Python"),
        (SUM.replace("assert abs(result) ==", "return result <").replace(', "wrong sum"', ""), 1, "returned"),
        (SUM.replace("@kernel", "@kernel\ndef other() -> None: pass"), 2, "needs a @kernel called main"),
        (SUM.replace('{"values": memory.striped(np.arange(length))}', "np.ones(3)"), 2, "must return a dict"),
        (SUM.replace('return {"v', 'memory.local([0])[4] = 1; return {"v'), 2, "mine.py:12: IndexError"),
        (SUM + '    return {"result": 1}', 2, "mine.py:14: check() returns 'result'; a statistic's name is"),
        (SUM + '    return {"a b": 1}', 2, "a statistic's name is one word"),
        (SUM + '    return {"all": values}', 2, "for 'all', which is no number"),
        (SUM.replace("@kernel", ""), 2, "needs a @kernel called main"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_one_message(cli, source, status, message):
    outcome = result(cli, source)
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err
    assert not Path("m5out").exists()


@pytest.mark.parametrize("name", [workload for machine, workload in fitting_pairs() if machine == "emu-chick"])
def test_every_shipped_workload_starts(cli, name):
    assert cli("se.py", "--workload", name, "--max-tick", "100us").status == 0
    assert read_stats("m5out/stats.txt")[0]["system.memOps"] > 0


@pytest.mark.parametrize("argument", ["seed", "seed=1"])
def test_setup_gets_the_runs_seed(cli, argument):
    Path("sum.py").write_text(SUM.replace("length=10", argument).replace("np.arange(length)", "[seed]"))
    assert cli("se.py", "--workload", "sum.py", "--seed", 7).status == 0
    assert read_stats("m5out/stats.txt")[0]["system.workload.result"] == 7


def test_a_seed_that_only_check_has_keeps_its_default(cli):
    Path("sum.py").write_text(SUM.replace("result, scale):", "result, scale, seed=42):\n    assert seed == 42"))
    assert cli("se.py", "--workload", "sum.py", "--seed", 7).status == 0
