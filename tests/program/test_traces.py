"""Program traces: --trace-out, and replay.py."""

import gzip
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archsim
from archsim.core.errors import ArchsimError
from archsim.objects import ProgramTrace
from archsim.program import Array, barrier, kernel, lock, remote_add, spawn_at, sync, unlock
from archsim.program.trace import container
from archsim.stats import read_stats
from tests.helpers import PROJECT, Program, build, command, run, simulated
from tests.nodelet.test_against_simpy import crowd
from tests.runtime.test_checkpoint import assert_restores

SVM = "se.py", "--samples", 120, "--features", 300, "--epochs", 2
OLD = PROJECT / "tests" / "versions" / "1" / "program.trace"


def of_the_machine(values):
    return {name: value for name, value in simulated(values).items() if not name.startswith("system.workload.")}


@pytest.mark.parametrize(
    ("machine", "workload"),
    [
        ("", ""),
        ("--nodelets 10 --machine emu-design", "--algorithm hogwild++ --token sparse --clusters 3 --tau1 20"),
        ("--caches --cache-size 2KiB --prefetcher stride --cache-partitions 2", "--algorithm minibatch --batch 50"),
        ("--mem-type DDR4_1600_1x8 -P system.nodelet.threads_per_core=2", "--algorithm locked --track-objective"),
        ("--machine pathfinder --nodelets 2 -P system.nodelet.float_atomics=false", "--threads 30"),
    ],
)
def test_a_replay_on_the_recording_machine_is_the_same_run(cli, machine, workload):
    flags = *SVM, *machine.split(), *workload.split()
    assert cli("-d", "plain", *flags).status == cli("-d", "live", *flags, "--trace-out", "t").status == 0
    assert cli("diff", "plain", "live").status == cli("replay.py", "t", *machine.split()).status == 0
    (live,), (again,) = read_stats("live/stats.json"), read_stats("m5out/stats.json")
    assert of_the_machine(again) == of_the_machine(live)
    assert all(live[name] == value for name, value in again.items() if ".phase" in name)
    assert Path("t").stat().st_size < 4 * live["system.memOps"]
    assert "program trace, version 1" in cli("trace", "info", "t").out


@kernel
def worker(words: Array[int], sums: Array[int], guard: Array[int], number: int, threads: int) -> None:
    for k in range(number, len(words), threads):
        remote_add(sums, k % len(sums), words[k * 7 % len(words)])
    barrier(guard, 1, threads)
    lock(guard, 0)
    words[0] += sums[number % len(sums)]
    unlock(guard, 0)


@kernel
def race_free(words: Array[int], sums: Array[int], guard: Array[int], threads: int) -> None:
    for number in range(threads):
        spawn_at(words, number, worker, words, sums, guard, number, threads)
    sync()


def program(trace_out=None):
    made = Program(race_free, lambda m: (m.striped(range(500)), m.blocked([0] * 9), m.striped([0, 0]), 11))
    made.trace_out = trace_out and str(trace_out)
    return made


@settings(max_examples=20)
@given(st.integers(1, 900), st.integers(1, 900), st.integers(1, 9), st.integers(1, 5))
def test_a_race_free_kernel_replays_under_other_timing_as_it_would_run(tmp_path_factory, memory, port, cost, slots):
    trace = tmp_path_factory.getbasetemp() / "race-free"
    if not trace.exists():
        run(program(trace), 4)
    other = {
        "nodelet.memory.latency": f"{memory}ns",
        "network.topology.port_latency": f"{port}ns",
        "nodelet.costs.memory": cost,
        "nodelet.threads_per_core": slots,
    }
    assert of_the_machine(run(ProgramTrace(trace=trace), 4, other)) == of_the_machine(run(program(), 4, other))


@pytest.mark.parametrize("nodelets", [1, 2, 7])
def test_a_trace_is_laid_out_again_on_other_nodelets(tmp_path, nodelets):
    recorded = Program(crowd, lambda m: (m.striped([0] * 40), m.replicated([0] * 5), m.striped([0] * 4), 20))
    recorded.trace_out = str(tmp_path / "t")
    live, again = run(recorded, 3), run(ProgramTrace(trace=tmp_path / "t"), nodelets)
    assert (again["system.memOps"], again["system.transfers"]) == (live["system.memOps"], live["system.transfers"])
    assert (again["system.migrations"] == 0) == (nodelets == 1)


def test_a_replay_can_be_checkpointed(tmp_path):
    run(program(tmp_path / "t"), 4)
    assert_restores(lambda: build(ProgramTrace(trace=tmp_path / "t"), 4).root, [0.2, 0.7], tmp_path / "checkpoint")


def test_a_recording_that_stopped_early_or_went_on_replays_that_far(cli):
    cli(*SVM, "--max-tick", "300us", "--trace-out", "early")
    assert "the recording stopped early" in cli("replay.py", "early").out
    assert read_stats("m5out/stats.txt")[0]["simTicks"] == pytest.approx(3e8, rel=0.001)
    instance = build(program("resumed"), 4)
    instance.simulate(10**6)
    instance.save("middle")
    instance.simulate()
    assert of_the_machine(run(ProgramTrace(trace="resumed"), 4)) == of_the_machine(instance.stats())


def test_ten_times_the_epochs_need_no_more_memory(tmp_path):
    peaks = []
    for epochs in (3, 30):
        flags = "--samples", 500, "--epochs", epochs, "--algorithm", "hogwild++", "--token", "sparse", "--clusters", 2
        for arguments in (("se.py", *flags, "--trace-out", "t"), ("replay.py", "t")):
            assert command("-q", *arguments, cwd=tmp_path).returncode == 0
            peaks.append(read_stats(tmp_path / "m5out" / "stats.txt")[0]["hostMemory"])
    assert (tmp_path / "t").stat().st_size > 15 * 2**20
    assert max(peaks[2] - peaks[0], peaks[3] - peaks[1]) < 2 * 2**20


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda t: t[:-5], "", "the file is cut off"),
        (lambda t: t[:30], "", "offset 30: the file is cut off"),
        (lambda t: t.replace(b"\n", b"\r\n"), "", "copied as text"),
        (gzip.compress, "", "decompress it first"),
        (lambda t: t.replace(b"trace 1", b"trace 2"), "", "reads version 1"),
        (lambda t: t[:42] + bytes([t[42] ^ 1]) + t[43:], "", "offset 24: the trace is damaged"),
        (lambda t: t[:-40] + b"x" + t[-39:], "", "description is damaged"),
        (lambda t: container.FIRST_LINE + container.ending({}), "", "not as this version writes it"),
        (bytes, "-P system.nodelet.float_atomics=false", "this machine has none"),
        (bytes, "--outstanding 4", "has no flag --outstanding"),
        (bytes, "--trace-out u", "trace_out does not apply"),
    ],
)
def test_a_bad_trace_gets_one_message(cli, change, flags, message):
    Path("t").write_bytes(change(OLD.read_bytes()))
    status, _, err = cli("replay.py", "t", *flags.split())
    assert (status, message in err, err.count("\n")) == (2, True, 1), err


@settings(max_examples=60)
@given(st.integers(24, len(OLD.read_bytes()) - 1), st.integers(1, 255))
def test_damage_anywhere_is_noticed_or_harmless(tmp_path_factory, at, flip):
    content, path = bytearray(OLD.read_bytes()), tmp_path_factory.getbasetemp() / "damaged.trace"
    content[at] ^= flip
    path.write_bytes(content)
    try:
        values = archsim.run("emu-chick", ProgramTrace(trace=path), nodelets=2)
    except ArchsimError as error:
        values = str(error)
    assert str(path) in values or simulated(values) == simulated(
        archsim.run("emu-chick", ProgramTrace(trace=OLD), nodelets=2)
    )


def test_a_recording_that_fails_leaves_the_old_file_and_no_other(cli):
    Path("t").write_text("1 1:1\n-1 2:1\n")
    Path("k.py").write_text("from archsim import kernel\n@kernel\ndef main(n: int = 0) -> int:\n    return 1 // n\n")
    assert command("se.py", "--workload", "k.py", "--trace-out", "t").returncode == 1
    assert "one of the run's inputs" in cli("se.py", "--dataset", "t", "--trace-out", "t").err
    assert "not a regular file" in cli(*SVM, "--trace-out", ".").err
    assert (Path("t").read_text(), sorted(path.name for path in Path().iterdir())) == ("1 1:1\n-1 2:1\n", ["k.py", "t"])
    assert "one of the run's results" in cli(*SVM, "--trace-out", "m5out/stats.txt").err
    cli(*SVM, "--checkpoint-at", "1us")
    assert "cannot follow a restore" in cli(*SVM, "--restore", "m5out/checkpoint", "--trace-out", "u").err
