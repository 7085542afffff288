"""The microbenchmarks, the statistics that explain a run, and the fit."""

from pathlib import Path

import pytest
import yaml

import archsim
from archsim.core.errors import InputError, SimulationError
from archsim.formats.measurements import read_measurements
from archsim.machines.catalog import MACHINES
from archsim.objects import Chase, PingPong, Spmv, Stream, Svm
from archsim.program.profile import DOINGS
from tests.cluster.rig import short
from tests.helpers import build, run

SMALL = [Stream(threads=5, elements=101), PingPong(threads=3, trips=9), Chase(threads=5, elements=99), Spmv(grid=5)]


def stats(workload, machine="emu-chick", **flags):
    return short(archsim.run(machine, workload, **flags))


@pytest.mark.parametrize("spawn", ["serial", "recursive", "serial-remote", "recursive-remote"])
@pytest.mark.parametrize(("nodelets", "threads"), [(1, 1), (3, 2), (3, 7), (8, 100)])
def test_stream_touches_each_element_once(spawn, nodelets, threads):
    found = stats("stream", spawn=spawn, nodelets=nodelets, threads=threads, elements=240)
    count = 160 if spawn.endswith("remote") and threads < nodelets else 240
    assert (found["memOps"], found["bandwidth"] * found["kernelTime"]) == (3 * count, pytest.approx(24 * count))
    assert (found["migrations"] == 0) == (spawn.endswith("remote") or nodelets == 1)


@pytest.mark.parametrize("spawn", ["serial", "recursive"])
@pytest.mark.parametrize(("nodelets", "threads", "elements"), [(1, 1, 5), (4, 8, 256), (3, 7, 241)])
def test_stream_in_rows_looks_each_row_up_and_hardly_migrates(spawn, nodelets, threads, elements):
    found = stats("stream", layout="rows", spawn=spawn, nodelets=nodelets, threads=threads, elements=elements)
    assert (found["memOps"], found["bandwidth"] * found["kernelTime"]) == (9 * elements, pytest.approx(24 * elements))
    assert found["migrations"] < threads + nodelets


@pytest.mark.parametrize(
    ("flags", "is_another_program"),
    [
        ("--spawn serial", True),
        ("--spawn recursive", True),
        ("--spawn serial --layout rows", False),
        ("--spawn serial --nodelets 1", False),
        ("--spawn serial-remote", False),
        ("--spawn serial --machine xeon", False),
    ],
)
def test_stream_says_when_the_chicks_benchmark_has_another_layout(cli, flags, is_another_program):
    outcome = cli("se.py", "--workload", "stream", "--threads", 8, "--elements", 64, *flags.split())
    assert (outcome.status, "add --layout rows" in outcome.out) == (0, is_another_program)


def test_stream_in_rows_has_no_remote_way(cli):
    assert (
        "rows is for the serial"
        in cli("se.py", "--workload", "stream", "--layout", "rows", "--spawn", "serial-remote").err
    )


def test_pingpong_and_chase_migrate_as_defined():
    found = stats("pingpong", threads=3, trips=10)
    assert found["nodelet0.migrationsTo::1"] == found["nodelet1.migrationsTo::0"] == found["migrations"] / 2 == 30
    assert [count for name, count in found.items() if name.startswith("lineMigrations::pingpong:")] == [30, 30]
    for block in (1, 16):
        found = stats("chase", threads=8, block=block, elements=2**15)
        assert found["migrations"] == pytest.approx(2**15 / block * 7 / 8, rel=0.03)


@pytest.mark.parametrize("layout", ["local", "1d", "2d"])
@pytest.mark.parametrize("side", [1, 7])
def test_spmv_reads_each_non_zero(layout, side):
    assert stats("spmv", layout=layout, grid=side, nodelets=3)["memOps"] == 3 * (5 * side**2 - 4 * side) + 3 * side**2


def test_grain_and_threads_set_the_spawns():
    assert [stats("spmv", grid=16, **f)["spawns"] for f in ({}, {"grain": 64}, {"threads": 2})] == [15, 3, 1]


@pytest.mark.parametrize("workload", SMALL, ids=lambda each: type(each).__name__)
def test_a_wrong_result_is_noticed(workload):
    instance = build(workload.clone(), 2)
    instance.simulate(1)
    array = instance.workloads[0].process.interpreter.arrays[
        {Stream: 0, PingPong: 0, Chase: 1, Spmv: -1}[type(workload)]
    ]
    if isinstance(workload, Stream):
        instance.workloads[0]._is_added[1] = False
    else:
        array.values[..., :: 2 if isinstance(workload, Chase) else 1] += 1
    with pytest.raises(SimulationError, match="result is wrong"):
        instance.simulate()


@pytest.mark.parametrize(
    "workload", [*SMALL, *(Svm(samples=60, epochs=1, algorithm=a) for a in ("locked", "minibatch"))]
)
def test_threads_times_sum_to_their_lives_in_every_window(workload):
    instance = build(workload.clone(), 3, {"nodelet.threads_per_core": 2}, "emu-chick")
    while not instance.finished:
        instance.simulate(max(instance.now, 3_000_001))
        found = short(instance.stats())
        parts = [found[f"threadTime::{name}"] for name in DOINGS]
        assert (min(parts) >= 0, sum(parts)) == (True, pytest.approx(found["threadLife"], rel=1e-12))
        for prefix in (".migrationsTo::", "lineMigrations::"):
            assert sum(count for name, count in found.items() if prefix in name) == found["migrations"]
        instance.reset_stats()


def test_one_threads_time_by_hand():
    found = short(run(PingPong(threads=1, trips=100), 2))
    assert found["threadTime::running"] == pytest.approx(
        found["simInsts"] * 1e-9, rel=0.01
    )  # Two share the core at first.
    assert found["threadTime::memory"] == pytest.approx((200 * 51 + 53) * 1e-9)
    assert found["threadTime::migrating"] == pytest.approx(200 * 2 * (64 / 8 + 10) * 1e-9)
    assert found["threadTime::queueing"] == 0
    crowded = short(run(Stream(threads=4, elements=4000), 1, {"nodelet.threads_per_core": 1}))
    assert crowded["threadTime::queueing"] > crowded["threadTime::running"] + crowded["threadTime::memory"]


def test_a_large_machines_matrix_has_ranges():
    found = stats("pingpong", "emu-design", nodelets=130, threads=1, trips=1)
    assert [name for name in found if "migrationsTo" in name] == [f"nodelet{n}.migrationsTo::0-2" for n in (0, 1)]


def test_the_fit_finds_a_machine_from_its_measurements(cli):
    truth = {"system.nodelet.memory.latency": "900ns", "system.nodelet.context_interval": 25}
    rows = [
        f"pingpong,{n},50,M migrations/s,{stats('pingpong', threads=n, trips=50, params=truth)['migrationRate'] / 1e6}"
        for n in (1, 4, 64)
    ]
    Path("mine.csv").write_text("\n".join(["workload,threads,trips,unit,hardware", *rows]))
    assert "worst 0.0%" not in cli("fit", "mine.csv").out
    assert cli("fit", "mine.csv", "-o", "mine.yaml", "--free", "memory.latency,nodelet.context_interval").status == 0
    fitted = MACHINES.load("mine.yaml")
    assert (float(fitted.memory.latency), fitted.nodelet.context_interval) == (pytest.approx(9e-7, rel=0.02), 25)
    assert yaml.safe_load(Path("mine.yaml").read_text())["base"] == "emu-chick"
    assert "must be a new file" in cli("fit", "mine.csv", "-o", "mine.yaml").err
    assert "did you mean 'latency'" in cli("fit", "mine.csv", "-o", "x.yaml", "--free", "memory.latancy").err
    Path("mine.csv").write_text("workload,threds,unit,hardware\npingpong,1,s,1")
    assert "mine.csv:2: neither" in cli("fit", "mine.csv").err


CLEAN = "workload,threads,variant,unit,hardware\nchase,4,16,MB/s,8.5\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , ") + ",,\n\n",
        CLEAN.replace("workload", "Workload"),
    ],
)
def test_measurements_as_people_save_them(tmp_path, text):
    (tmp_path / "m.csv").write_text(text, newline="")
    expected = (2, "chase", {"threads": "4", "block": "16"}, "MB/s", 8.5, {}, str(tmp_path / "m.csv"))
    assert read_measurements(tmp_path / "m.csv") == [expected]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("8.5", "8,5", "2: a cell has no column"),
        ("8.5", "-1", "2: hardware is"),
        ("MB/s", "Mb/s", "2: there is no unit"),
        ("unit", "threads", "1: the header"),
    ],
)
def test_bad_measurements(tmp_path, old, new, cause):
    (tmp_path / "m.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_measurements(tmp_path / "m.csv")


@pytest.mark.parametrize("machine", [{"machine": "xeon", "cores": 1}, {"machine": "emu-chick", "nodelets": 1}])
def test_a_parent_that_only_waits_is_no_worker(machine):
    found = stats("svm", **machine, threads=1, samples=200, epochs=1)
    assert found["threadTime::synchronizing"] < 0.01 * found["simSeconds"]
    assert found["threadLife"] == pytest.approx(found["simSeconds"], rel=0.02)
