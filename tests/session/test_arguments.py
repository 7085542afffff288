"""A script's arguments and classes: the common flags always apply, and a preset always means the same."""

import gc
import sys
from pathlib import Path

import pytest

import archsim.objects
from archsim.stats import read_stats

RUN = """
import archsim
from archsim.objects import Cluster, Collective, Host, Root
system = Cluster(hosts=[Host(nodes=4)], workload=Collective(size="100MB"))
archsim.instantiate(root=Root(system=system)).simulate()
"""
SLOW = ("-P", "system.network.topology.bandwidth=10Gb/s")
OWN_PARSER = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--label')\n"
OWN_PARSER += "print(p.parse_known_args()[0].label)\n"
SHADOWING = """
import archsim, archsim.objects
from archsim.objects import Cluster, Collective, Host, Root
class FatTree(archsim.objects.FatTree):
    def build(self, endpoints):
        return archsim.objects.Star(bandwidth="1Gb/s").build(endpoints)
"""


def seconds(folder="m5out"):
    return read_stats(f"{folder}/stats.txt")[0]["system.workload.iterationTime"]


@pytest.fixture(autouse=True)
def forget_the_scripts_module():
    yield
    sys.modules.pop("options", None)


@pytest.mark.parametrize(
    ("start", "own", "printed"),
    [
        ("import sys; print(*sys.argv[1:])", ["--label", "x"], f"--label x {' '.join(SLOW)}\n"),
        ("from sys import argv; print(argv[1])", ["input"], "input\n"),
        (OWN_PARSER, ["--label", "x"], "x\n"),
        ("import options", ["--label", "x"], "x\n"),
        ("import archsim; archsim.ScriptParser().parse_args(['--seed', '3'])", [], ""),
        ("import archsim; print(archsim.ScriptParser().parse_known_args()[1])", ["x"], "['x']\n"),
    ],
)
def test_the_common_flags_apply_to_a_script_that_reads_its_arguments(cli, start, own, printed):
    Path("options.py").write_text(OWN_PARSER)
    Path("s.py").write_text(start + RUN)
    assert cli("-q", "s.py", *own, *SLOW) == (0, printed, "")
    assert seconds() == pytest.approx(2 * 3 / 4 * 100e6 / 1.25e9, rel=1e-3)  # A ring's bytes, over the bandwidth.


def test_a_common_flag_that_the_script_defines_is_its_own(cli):
    Path("s.py").write_text(OWN_PARSER.replace("label", "restore") + RUN)
    assert cli("-q", "s.py", "--restore", "mine", "--seed", 7) == (0, "mine\n", "")
    assert "seed=7" in Path("m5out/config.ini").read_text().split()


@pytest.mark.parametrize(
    "start",
    [
        "import argparse\np = argparse.ArgumentParser()\nfor k in dict(seed=0, restore=0): p.add_argument('--' + k)\n"
        "print(p.parse_args().seed)",
        "import getopt, sys\nprint(getopt.getopt(sys.argv[1:], '', ['seed=', 'restore='])[0][0][1])",
    ],
)
def test_a_common_flag_whose_name_the_script_computes_is_its_own_too(cli, start):
    Path("s.py").write_text(start + RUN)
    status, out, err = cli("-q", "s.py", "--seed", 7, "--restore", 1)
    assert (status, out, "s.py seems to define --seed itself" in err) == (0, "7\n", True)
    assert "seed=0" in Path("m5out/config.ini").read_text().split()


def test_a_scripts_short_flag_may_have_its_value_attached(cli):
    Path("s.py").write_text(OWN_PARSER.replace("'--label'", "'-P', '--label'") + RUN)
    assert cli("-q", "s.py", "-P4") == (0, "4\n", "")


def test_a_script_that_only_mentions_its_arguments_refuses_an_unknown_flag(cli):
    Path("s.py").write_text('"""It needs neither sys.argv nor argparse."""' + RUN)
    assert cli("s.py", "--max-tik", 5) == (2, "", "archsim: s.py has no flag --max-tik; did you mean '--max-tick'?\n")


def test_a_flag_of_another_workload_is_refused_with_the_choices_that_bring_the_flags(cli):
    assert cli("se.py", "--workload", "bfs", "--dataset", "x").err == (
        "archsim: se.py has no flag --dataset; --help lists them "
        "(the flags are those of --machine emu-chick and --workload bfs)\n"
    )


@pytest.mark.parametrize(
    ("start", "flag", "ending"),
    [
        (OWN_PARSER, "--colour", "no effect"),
        (OWN_PARSER, "--max-tik", "did you mean '--max-tick'?"),
        ("import sys; sys.argv[1:]", "--max-tik", "did you mean '--max-tick'?"),
    ],
)
def test_a_flag_that_neither_the_script_nor_archsim_defines_is_reported(cli, start, flag, ending):
    Path("s.py").write_text(start + RUN)
    status, _, err = cli("-q", "s.py", flag, 5)
    assert (status, f"neither archsim nor s.py defines {flag}" in err, err.endswith(f"{ending}\n")) == (0, True, True)


@pytest.mark.parametrize("start", [OWN_PARSER, OWN_PARSER.replace("'--label'", "'--' + 'label'")])
def test_a_flag_that_the_script_abbreviates_or_computes_is_not_reported(cli, start):
    Path("s.py").write_text(start + RUN)
    assert cli("-q", "s.py", "--lab", "x") == (0, "x\n", "")


def test_a_script_with_a_strict_parser_of_its_own_refuses_other_flags_itself(cli):
    Path("s.py").write_text(OWN_PARSER.replace("parse_known_args()[0]", "parse_args()") + RUN)
    assert cli("-q", "s.py", "--label", "x") == (0, "x\n", "")
    status, _, err = cli("-q", "s.py", "--colour", "red")
    assert (status, "--colour" in err) == (2, True)


def test_a_script_gets_a_plain_list_as_its_arguments(cli):
    Path("s.py").write_text("import sys; print(type(sys.argv) is list)" + RUN)
    assert cli("-q", "s.py").out == "True\n"


def test_a_scripts_class_does_not_change_a_preset_of_the_same_name():
    def alltoall():
        values = archsim.run("fat-tree", "collective", nodes=32, op="alltoall", size="64MB")
        return values["system.workload.iterationTime"]

    before = alltoall()

    class FatTree(archsim.objects.FatTree):
        taper = 8

    assert alltoall() == before
    del FatTree
    gc.collect()


@pytest.mark.parametrize("topology", ["FatTree", "archsim.objects.FatTree"])
def test_a_record_repeats_with_the_class_that_the_run_had(cli, topology):
    wiring = f"""
class Mine(Collective): pass
system = Cluster(hosts=[Host(nodes=4)], workload=Mine())
system.network.topology = {topology}()
archsim.instantiate(root=Root(system=system)).simulate()
"""
    Path("s.py").write_text(SHADOWING + wiring)
    assert cli("s.py").status == cli("-d", "again", "m5out/config.json").status == 0
    assert seconds("again") == seconds()
    assert "'FatTree' is archsim's own class" in cli("s.py", "-P", "system.network.topology=FatTree").err
    gc.collect()


def test_a_parameter_named_by_class_takes_the_class_of_its_own_module():
    from archsim.objects import SimObject
    from archsim.params import Param

    class Torus(SimObject):
        pass

    class Bakery(SimObject):
        doughnut = Param.Torus(None, "Not archsim's topology")

    assert type(Bakery(doughnut=Torus()).doughnut) is Torus
