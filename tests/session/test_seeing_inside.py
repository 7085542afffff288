import json
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest

from archsim.stats import read_stats
from tests.helpers import PROJECT

QUICK = ("se.py", "--nodelets", 2, "--samples", 20, "--epochs", 1)


def lines(out):
    return [(int(m[1]), m[2], m[3]) for m in map(re.compile(r" *(\d+): (\S+): (.*)").fullmatch, out.splitlines())]


def test_each_flag_prints_a_line_for_what_the_statistics_count(cli):
    cli("-d", "plain", *QUICK)
    (values,) = read_stats("plain/stats.txt")
    printed = {f: lines(cli("-q", "--debug-flags", f, *QUICK).out) for f in ("Migration", "Memory", "Network", "Exec")}
    assert len(printed["Migration"]) == values["system.migrations"]
    assert len(printed["Memory"]) == values["system.memOps"]
    assert sum(int(text.split()[3]) for *_, text in printed["Network"]) == values["system.network.linkBytes::total"]
    assert re.fullmatch(r"thread 1 issues SPAWN_AT teams.first\[0\] at sgd.py:\d+", printed["Exec"][0][2])
    assert cli("-q", "--debug-flags", "All", *QUICK).status == cli("diff", "plain", "m5out").status == 0


def test_start_and_end_include_their_ticks_and_a_file_takes_the_lines(cli):
    everything = lines(cli("-q", "--debug-flags=Exec,Slot", *QUICK).out)
    start, end = everything[50][0], everything[90][0]
    window = ("--debug-start", start, "--debug-end", end, "--debug-file", "trace.txt")
    assert cli("-q", "--debug-flags=Exec,Slot", *window, *QUICK).out == ""
    assert lines(Path("m5out/trace.txt").read_text()) == [line for line in everything if start <= line[0] <= end]


def test_a_python_models_flag_is_its_class(cli):
    out = cli("-q", "--debug-flags", "PythonBanks", PROJECT / "docs/example-plugin/twin.py", *QUICK[1:]).out
    (values,) = read_stats("m5out/stats.txt")
    assert len(lines(out)) == sum(values[f"system.nodelet{n}.memory.conflicts"] for n in (0, 1)) > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--debug-flags", "Migrate", *QUICK], "did you mean 'Migration'"),
        (["--debug-flag", "Exec", *QUICK], "did you mean '--debug-flags'"),
        (["--debug-start", 5, *QUICK], "need --debug-flags"),
        ([*QUICK, "--debug-flags", "Exec"], "stands before the script's name"),
        ([*QUICK, "--timeline-spans", 5], "need --timeline"),
        ([*QUICK, "--timeline", "."], "is a folder"),
        (["--debug-flags", "All", "--debug-file", "stats.txt", *QUICK], "one of the run's results"),
        ([*QUICK, "--stats-period", 0], "at least a tick"),
        (["list", "Nodlet"], "did you mean 'Nodelet'"),
    ],
)
def test_a_mistake_is_refused(cli, arguments, message):
    status, _, err = cli(*arguments)
    assert (status, message in err, Path("m5out").exists()) == (2, True, False), err


def test_periodic_dumps_fall_on_multiples_and_sum_to_the_whole(cli):
    cli("-d", "whole", *QUICK)
    cli(*QUICK, "--stats-period", "100us")
    (whole,), dumps = read_stats("whole/stats.txt"), read_stats("m5out/stats.txt")
    assert [dump["finalTick"] for dump in dumps] == [*range(10**8, whole["finalTick"], 10**8), whole["finalTick"]]
    assert sum(dump["system.memOps"] for dump in dumps) == whole["system.memOps"]


def spans(path):
    events = json.loads(Path(path).read_text())["traceEvents"]
    processes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        found[processes[event["pid"]], tracks[event["tid"]]].append((event["ts"], event["dur"]))
    return found


def test_a_timelines_spans_do_not_overlap_and_sum_to_the_busy_time(cli):
    cli(*QUICK, "--timeline", "out/t.json")
    (values,), tracks = read_stats("m5out/stats.txt"), spans("out/t.json")
    assert all(a + length <= b + 1e-9 for track in tracks.values() for (a, length), (b, _) in pairwise(track))
    for process, track, statistic in (
        ("system.nodelet0.memory", "transfers", "busyTicks"),
        ("system.network", "0-switch0", "linkBusyTicks::0-switch0"),
        ("system.nodelet1", "thread", "slotTicks"),
    ):
        busy = sum(length for key, own in tracks.items() for _, length in own if key[0] == process and track in key[1])
        assert busy * 1e6 == pytest.approx(values[f"{process}.{statistic}"], rel=2e-3)


def test_a_timeline_is_bounded_and_says_so(cli):
    out = cli(*QUICK, "--timeline", "t.json", "--timeline-spans", 100, "--timeline-start", "50us").out
    kept = [span for track in spans("t.json").values() for span in track]
    assert len(kept) == 100
    assert min(start + length for start, length in kept) >= 50
    assert "cut off at tick" in out


def test_config_dot_has_an_arrow_for_each_wire(cli):
    cli(*QUICK)
    arrows = re.findall(r'"(\S+)" -> "(\S+)"', Path("m5out/config.dot").read_text())
    nodelets = ("system.nodelet0", "system.nodelet1")
    assert sorted(arrows) == [*(("system.network", n) for n in nodelets), *((n, f"{n}.memory") for n in nodelets)]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (None, ["Nodelet", "emu-chick", "svm", "Migration"]),
        ("Nodelet", ["threads_per_core", "mem_side", "coreUtilization", "Exec"]),
        ("emu-design", ["300MHz", "nodelet.cores", "memory.bandwidth"]),
        ("histogram", ["bins", "phaseMemOps"]),
        ("parameters", ["pipeline_depth", "decay"]),
        ("statistics", ["linkBytes", "objective"]),
    ],
)
def test_list_describes_from_the_declarations(cli, name, words):
    out = cli("list", *filter(None, [name])).out
    assert [word for word in words if word not in out] == []


def test_the_reference_page_is_fresh(cli):
    page = (PROJECT / "docs/reference.md").read_text()
    assert page == cli("list", "--markdown").out, "run: archsim list --markdown > docs/reference.md"
