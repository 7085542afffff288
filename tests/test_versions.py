"""Files of every released version of each format. They are never regenerated."""

import configparser
import json
from pathlib import Path

import pytest

from archsim.stats import read_stats
from tests.helpers import PROJECT, simulated

FIRST = PROJECT / "tests" / "versions" / "1"


def within(old, new):
    """Whether everything in the old JSON is still in the new."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_version_1_descriptions_still_give_the_same_configuration_and_names(cli):
    assert cli("se.py", "--machine", FIRST / "machine.yaml", "--workload", FIRST / "workload.yaml").status == 0
    trees = [
        json.loads(path.read_text()) | {"run": None} for path in (FIRST / "config.json", Path("m5out/config.json"))
    ]
    assert within(*trees)
    old, new = configparser.ConfigParser(), configparser.ConfigParser()
    old.read(FIRST / "config.ini")
    new.read("m5out/config.ini")
    assert all(new[section][key] == value for section in old.sections() for key, value in old[section].items())
    names = [{n.partition("::")[0] for n in read_stats(f)[0]} for f in (FIRST / "stats.txt", "m5out/stats.txt")]
    assert names[0] <= names[1]


def test_version_1_statistics_are_read_whole(cli):
    (text,), (exact,) = read_stats(FIRST / "stats.txt"), read_stats(FIRST / "stats.json")
    assert list(text) == list(exact)
    assert text["system.workload.samples"] == exact["system.workload.samples"] == 20
    assert cli("diff", FIRST / "stats.txt", FIRST / "stats.json").status == 0


@pytest.mark.parametrize("restore", [(), ("--restore", FIRST)])
def test_a_version_1_record_is_repeated_and_a_version_1_checkpoint_goes_on(cli, restore):
    assert cli(FIRST / "config.json", *restore).status == 0
    (old,), (new,) = read_stats(FIRST / "stats.txt"), read_stats("m5out/stats.txt")
    for name in ("system.memOps", "system.workload.epochs"):
        assert new[name] == old[name]


def test_a_timeline_is_still_version_1(cli):
    cli(FIRST / "config.json", "--timeline", "timeline.json", "--timeline-spans", 3)
    old, new = (json.loads(path.read_text()) for path in (FIRST / "timeline.json", Path("timeline.json")))
    assert (old.keys(), old["otherData"]["version"]) == (new.keys(), new["otherData"]["version"])


def test_a_version_1_program_trace_replays_whole(cli):
    assert cli("replay.py", FIRST / "program.trace", "--nodelets", 2).status == 0
    (values,) = read_stats("m5out/stats.txt")
    assert [values[f"system.{name}"] for name in ("memOps", "migrations", "spawns")] == [624, 16, 33]


def test_a_version_1_task_graph_replays_whole(cli):
    assert cli("replay.py", FIRST / "task.graph", "--nodes", 2, "--cpu-nodes", 1).status == 0
    assert read_stats("m5out/stats.txt")[0]["system.network.bytesSent"] == 5 * 2 * 2 * 8 * 128 * 128 * 4


def test_a_version_1_checkpoint_of_a_graph_that_was_corrected_is_simulated_again(cli):
    """In it, each GPU stripes over eight NICs. It was taken at 1.5 ms, after one dump."""
    job = "cluster.py", "--machine", "dgx-h100", "--gpus-per-node", 1, "--size", "64MiB", "--iterations", 3
    status, out, _ = cli(*job, "--restore", FIRST / "striped")
    assert (status, "simulated again up to tick 1500000000" in out) == (0, True)
    assert cli("-d", "whole", *job, "--stats-period", "1ms").status == 0
    restored, whole = read_stats("m5out/stats.json"), read_stats("whole/stats.json")
    assert [dump["system.network.linkBytes::node0_nic7-leaf7"] for dump in restored] == [0] * len(whole)
    assert list(map(simulated, restored)) == list(map(simulated, whole))
    assert "was 3 and is 4" in cli(*job[:-1], 4, "--restore", FIRST / "striped").err


@pytest.mark.parametrize("bandwidth", ["100Gb/s", "3200Gb/s"])
def test_the_dumps_of_a_run_that_is_simulated_again_under_other_timing_are_of_one_history(cli, bandwidth):
    job = "cluster.py", "--machine", "dgx-h100", "--gpus-per-node", 1, "--size", "64MiB", "--iterations", 3
    job += "--bandwidth", bandwidth, "--pcie-bandwidth", "400GB/s"
    status, _, err = cli(*job, "--restore", FIRST / "striped")
    assert (status, "simulated again" in err, "had ended" in err) == (0, True, False)
    assert cli("-d", "whole", *job, "--stats-period", "1ms").status == cli("diff", "whole", "m5out").status == 0
