"""A checkpoint outlives changes to archsim: it carries its program or its graph, or else is simulated again."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import archsim
from archsim.cluster import TaskGraph
from archsim.core.errors import InputError
from archsim.objects import Pipeline, Root, SimObject, Svm, System
from archsim.params import Param
from archsim.runtime.checkpoint import archive, restore, save
from archsim.stats import read_stats
from tests.helpers import PROJECT, build, simulated

RUNS = PROJECT / "tests" / "versions" / "1" / "runs"
CASES = {name: shlex.split(text) for name, text in yaml.safe_load((RUNS / "cases.yaml").read_text()).items()}
GRAPHS = [name for name, job in CASES.items() if job[0] == "cluster.py" and name != "chakra"] + ["nodelet-hosts"]


def results(folder):
    return simulated(read_stats(Path(folder) / "stats.json")[-1])


def half_way(name):
    return read_stats(RUNS / name / "stats.txt")[0]["simTicks"] // 2


@pytest.fixture(scope="module")
def edited_release(tmp_path_factory):
    """Runs a copy of archsim in whose sgd.py a sum has its operands the other way round."""
    folder = tmp_path_factory.mktemp("release")
    shutil.copytree(PROJECT / "archsim", folder / "archsim")
    kernels = folder / "archsim/workloads/svm/sgd.py"
    lines = kernels.read_text().splitlines()
    number = next(n for n, line in enumerate(lines) if line.lstrip().startswith("total += "))
    indent, _, term = lines[number].partition("#")[0].rstrip().partition("total += ")
    lines[number] = f"{indent}total = {term} + total"
    kernels.write_text("\n".join(lines) + "\n")

    def run(*arguments):
        command = [sys.executable, "-m", "archsim", *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run


def test_after_a_shipped_kernel_is_edited_a_checkpoint_goes_on_with_its_own_program(cli, edited_release):
    job = CASES["hogwild"]
    assert cli("-d", "whole", *job, "--checkpoint-at", "300us").status == 0
    said = edited_release("-d", "middle", *job, "--restore", "whole/checkpoint", "--checkpoint-at", "700us")
    assert "system.workload goes on with the checkpoint's program" in said
    # The edited release's own checkpoint still holds the old program, and must not take that for the user's edit.
    assert "goes on with the checkpoint's program" in edited_release(
        "-d", "end", *job, "--restore", "middle/checkpoint"
    )
    assert results("whole") == results("middle") == results("end")
    assert Path("whole/model.npy").read_bytes() == Path("end/model.npy").read_bytes()


def test_after_a_shipped_kernel_is_edited_a_version_1_checkpoint_is_simulated_again(cli, edited_release):
    said = edited_release("-d", "restored", *CASES["hogwild"], "--restore", RUNS / "hogwild")
    assert "system.workload has another program now; so the run was simulated again up to tick 499094397" in said
    assert cli("-d", "whole", *CASES["hogwild"]).status == 0
    assert results("restored") == results("whole")


@pytest.fixture
def later_release(monkeypatch):
    """Calling it makes archsim count as other software than that which wrote the checkpoints so far."""

    def begin():
        for module in (save, restore):
            monkeypatch.setattr(module, "software_digest", lambda: "later")

    return begin


def renumber_all_tasks(monkeypatch):
    """Starts every graph, and every collective, with a further task."""
    original = TaskGraph.__init__

    def with_a_first_task(graph, *args, **kwargs):
        original(graph, *args, **kwargs)
        graph.delay(repeat=1)

    monkeypatch.setattr(TaskGraph, "__init__", with_a_first_task)


@pytest.mark.parametrize("name", GRAPHS)
def test_after_a_graph_is_built_otherwise_a_checkpoint_goes_on_with_its_own(cli, monkeypatch, later_release, name):
    assert cli("-d", "whole", *CASES[name], "--checkpoint-at", half_way(name)).status == 0
    renumber_all_tasks(monkeypatch)
    assert "system has another task graph" in cli(*CASES[name], "--restore", "whole/checkpoint").err

    later_release()
    status, _, err = cli(*CASES[name], "--restore", "whole/checkpoint")
    assert (status, "system goes on with the checkpoint's task graph" in err) == (0, True), err
    assert results("m5out") == results("whole")
    charts = [[path.read_text() for path in Path(folder).glob("gantt.json")] for folder in ("m5out", "whole")]
    assert charts[0] == charts[1]


@pytest.mark.parametrize("change", ["timing", "decisions", "watched tasks"])
def test_a_carried_graph_that_could_give_wrong_statistics_is_not_used(cli, monkeypatch, later_release, change):
    job = CASES["pipeline"]
    assert cli("-d", "old", *job, "--checkpoint-at", half_way("pipeline")).status == 0
    renumber_all_tasks(monkeypatch)
    later_release()
    if change == "timing":
        job = [*job, "--gpu-efficiency", 0.45]
    elif change == "decisions":
        monkeypatch.setattr(Pipeline, "decisions", lambda self: "another plan")
    else:
        finish = TaskGraph.finish
        monkeypatch.setattr(TaskGraph, "finish", lambda graph, *args: graph.watch(0) or finish(graph, *args))
    assert "simulated again" in cli(*job, "--restore", "old/checkpoint").err
    assert cli("-d", "whole", *job).status == 0
    assert results("m5out") == results("whole")


def test_a_run_that_is_simulated_again_takes_nothing_that_was_carried(cli, monkeypatch, later_release):
    job = CASES["pipeline"]
    assert cli("-d", "old", *job, "--checkpoint-at", half_way("pipeline")).status == 0
    checkpoint = archive.read("old/checkpoint")
    checkpoint.manifest["objects"]["system.network"]["arrays"]["gone"] = "events"
    archive.write("old/checkpoint", checkpoint)
    renumber_all_tasks(monkeypatch)
    later_release()
    assert "system.network has no 'gone'" in cli(*job, "--restore", "old/checkpoint").err
    assert cli("-d", "whole", *job).status == 0
    assert results("m5out") == results("whole") != results("old")


def training():
    return build(Svm(samples=40, epochs=2), 2, machine="emu-chick").root


def save_and_finish(folder):
    instance = archsim.instantiate(root=training())
    instance.simulate(10**8)
    instance.checkpoint(folder)
    instance.simulate()
    return simulated(instance.stats())


def finish_from(folder):
    instance = archsim.instantiate(folder, root=training())
    instance.simulate()
    return simulated(instance.stats()), instance.notes


def test_fields_counters_arrays_and_handlers_are_found_by_name_in_any_order(tmp_path):
    whole = save_and_finish(tmp_path)
    manifest, arrays = checkpoint = archive.read(tmp_path)
    for key, array in arrays.items():
        if array.dtype.names and key != "events":
            names = array.dtype.names[::-1]
            arrays[key] = np.zeros(array.shape, [(name, array.dtype[name]) for name in names])
            for name in names:
                arrays[key][name] = array[name]
    for saved in manifest["objects"].values():
        saved["arrays"] = dict(reversed(saved["arrays"].items()))
        saved["counters"].reverse()
    arrays["events"]["handler"] += 1000
    manifest["handlers"] = {str(int(number) + 1000): name for number, name in manifest["handlers"].items()}
    archive.write(tmp_path, checkpoint)
    assert finish_from(tmp_path) == (whole, [])


def test_state_that_has_no_place_is_refused_unless_a_later_release_is_the_cause(tmp_path, later_release):
    whole = save_and_finish(tmp_path)
    checkpoint = archive.read(tmp_path)
    checkpoint.arrays["system.workload/census"] = np.zeros(1, [("gone", int)])
    archive.write(tmp_path, checkpoint)
    with pytest.raises(
        InputError, match=r"does not fit these models: system\.workload has no field 'gone' in 'census'"
    ):
        finish_from(tmp_path)
    later_release()
    values, (note,) = finish_from(tmp_path)
    assert (values, "simulated again up to tick 100000000" in note) == (whole, True)


def test_a_later_release_may_add_parameters_and_parts(tmp_path, later_release):
    class Knob(SimObject):
        setting = Param.Int(1, "A setting")

    def machine(**declared):
        return type("Machine", (System,), declared)

    archsim.instantiate(root=Root(system=machine()())).checkpoint(tmp_path)
    later_release()
    later = machine(knob=Param.Object(Knob)(Knob(), "A part"), count=Param.Int(3, "A count"))
    assert archsim.instantiate(tmp_path, root=Root(system=later())).notes == []
    with pytest.raises(InputError, match=r"system\.count was None and is 4"):
        archsim.instantiate(tmp_path, root=Root(system=later(count=4)))
    with pytest.raises(InputError, match=r"system\.knob was None"):
        archsim.instantiate(tmp_path, root=Root(system=later(knob=Knob(setting=2))))
    with pytest.raises(InputError, match=r"system\.extra was added"):
        archsim.instantiate(tmp_path, root=Root(system=later(extra=Knob())))

    changed = machine(count=Param.Int(3, "A count"), values_before_added={"count": 1})
    assert archsim.instantiate(tmp_path, root=Root(system=changed(count=1))).notes == []
    with pytest.raises(InputError, match=r"system\.count was None and is 3"):
        archsim.instantiate(tmp_path, root=Root(system=changed()))
