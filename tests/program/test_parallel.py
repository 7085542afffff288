"""Parallel loops, the further atomics, `print` and `assert`, and the statistics of phases and threads."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archsim
from archsim import program as language
from archsim.core.errors import KernelFault
from archsim.program import (
    Array,
    Matrix,
    Ragged,
    barrier,
    here,
    kernel,
    parallel_range,
    phase,
    places,
    popcount,
    remote_add,
    slots,
    spawn,
    sync,
)
from archsim.stats import read_stats
from tests.helpers import PROJECT, Program, build, define, run

WORDS = st.integers(-(2**63), 2**63 - 1)


@kernel
def mark_range(seen: Array[int], start: int, stop: int, step: int, grain: int) -> int:
    for i in parallel_range(start, stop, step, grain=grain):
        if i % 7 == 0:
            continue
        remote_add(seen, i, 1)
    count = 0
    for i in range(len(seen)):
        count += seen[i]
    return count


@settings(max_examples=40)
@given(st.integers(0, 20), st.integers(0, 60), st.integers(1, 4), st.integers(1, 9))
def test_each_iteration_runs_once_and_before_the_loop_ends(start, stop, step, grain):
    program = Program(mark_range, lambda memory: (memory.striped([0] * 60), start, stop, step, grain))
    values = run(program, 3)
    iterations = range(start, stop, step)
    expected = [int(i in iterations and i % 7 > 0) for i in range(60)]
    assert (program.array(0).tolist(), values["system.workload.result"]) == (expected, sum(expected))
    assert values["system.spawns"] == math.ceil(len(iterations) / grain)


class Vectors(NamedTuple):
    unused: Array[int]
    source: Array[int]
    target: Array[int]


@kernel
def by_place(v: Vectors, offset: int) -> None:
    for place in parallel_range(places(), grain=1, at=v.source):
        for i in parallel_range(place, len(v.source), places(), grain=2):
            k = 0
            for k in range(9):
                if k == 2:
                    break
            v.target[i] = v.source[i] + offset * k + 100 * here()


@pytest.mark.parametrize("nodelets", [1, 3, 8])
def test_nested_loops_start_their_threads_at_the_data(nodelets):
    program = Program(by_place, lambda m: (Vectors(*(m.striped(np.arange(50)) for _ in range(3))), 5))
    values = run(program, nodelets)
    index = np.arange(50)
    assert program._arguments[0].target.values.tolist() == (index + 10 + 100 * (index % nodelets)).tolist()
    assert values["system.migrations"] == 0


@kernel
def two_rounds(meeting: Array[int], seen: Array[int], threads: int) -> None:
    for thread in parallel_range(threads, grain=1):
        for i in parallel_range(3, grain=1):
            remote_add(seen, thread, i)
        barrier(meeting, 0, threads)  # Nobody would get past it if the inner loop waited for the other iterations.
        remote_add(seen, thread, 10)


@pytest.mark.parametrize("threads", [1, 2, 7, 16])
def test_an_inner_loop_does_not_wait_for_the_outer_loops_other_iterations(threads):
    program = Program(two_rounds, lambda memory: (memory.local([0]), memory.striped([0] * threads), threads))
    run(program, 3)
    assert program.array(1).tolist() == [13] * threads


@kernel
def sum_rows(matrix: Matrix[int], ragged: Ragged[int], sums: Array[int]) -> None:
    for r in parallel_range(len(matrix), grain=1, at=matrix):
        sums[r] = matrix[r, 0] + matrix[r, 3]
    for r in parallel_range(len(ragged), grain=1, at=ragged):
        sums[r] += ragged[r][r]


def test_a_loop_starts_each_thread_at_its_row():
    def arguments(memory):
        ragged = memory.ragged([[100] * (r + 1) for r in range(7)])
        return memory.matrix(np.arange(28).reshape(7, 4)), ragged, memory.striped([0] * 7)

    program = Program(sum_rows, arguments)
    assert run(program, 3)["system.migrations"] == 0
    assert program._arguments[2].values.tolist() == [8 * r + 103 for r in range(7)]


@kernel
def visit(words: Array[int], index: int) -> None:
    words[index] = words[index + 1] + words[index + 2]


@kernel
def visit_each(words: Array[int], in_loop: int) -> None:
    if in_loop:
        for index in parallel_range(6, grain=1):
            if index == 4:
                continue
            visit(words, index)
    else:
        for index in range(6):
            if index != 4:
                spawn(visit, words, index)


def test_a_thread_with_one_iteration_carries_no_loop():
    def context_bytes(in_loop):
        values = run(Program(visit_each, lambda memory: (memory.striped([0] * 8), in_loop)), 8)
        return [values[f"system.nodelet{nodelet}.migrationBytes"] for nodelet in range(8)]

    assert context_bytes(in_loop=True) == context_bytes(in_loop=False) != [0] * 8


def test_a_loop_passes_only_the_variables_that_it_reads():
    instance = build(Program(by_place, lambda m: (Vectors(*(m.striped([0]) for _ in range(3))), 5)))
    functions = instance.workloads[0].process.interpreter.program.functions
    assert [function.parameters for function in functions] == [4, 5, 5]  # A loop adds `first` and `count`.


@kernel
def idle() -> None:
    pass


@kernel
def start_threads(count: int, as_tree: int) -> None:
    if as_tree:
        for _ in parallel_range(count, grain=1):
            pass
    else:
        for _ in range(count):
            spawn(idle)


def test_a_tree_starts_threads_in_logarithmic_time():
    def ticks(count, as_tree):
        deep_pipeline = {"nodelet.pipeline_depth": 1000, "nodelet.threads_per_core": 1024}
        return run(Program(start_threads, lambda memory: (count, as_tree)), 1, deep_pipeline)["simTicks"]

    assert ticks(256, as_tree=True) / ticks(16, as_tree=True) == pytest.approx(2, rel=0.2)
    assert ticks(256, as_tree=False) / ticks(16, as_tree=False) == pytest.approx(16, rel=0.2)


@kernel
def fill_machine(seen: Array[int]) -> int:
    for i in parallel_range(len(seen)):
        seen[i] = 1
    return slots()


@pytest.mark.parametrize(
    ("machine", "expected"), [({"machine": "emu-design", "nodelets": 2}, 512), ({"machine": "xeon", "cores": 4}, 4)]
)
def test_the_default_grain_gives_each_slot_a_thread(machine, expected):
    values = archsim.run(workload=Program(fill_machine, lambda memory: (memory.striped([0] * 2048),)), **machine)
    assert values["system.workload.result"] == values["system.spawns"] == expected


@pytest.mark.parametrize("arguments", [(0, 5, 0, 1), (0, 5, 1, -2)])
def test_a_step_or_a_grain_below_1_stops_the_run(arguments):
    with pytest.raises(KernelFault, match=r"of parallel_range\(\) is (0|-2), and must be above 0"):
        run(Program(mark_range, lambda memory: (memory.striped([0] * 5), *arguments)))


@settings(max_examples=10)
@given(WORDS, WORDS)
@pytest.mark.parametrize(
    ("name", "oracle"),
    [("min", min), ("max", max), ("and", int.__and__), ("or", int.__or__), ("xor", int.__xor__)],
)
def test_an_atomic_returns_the_old_value_and_migrates(name, oracle, old, operand):
    main = define(f"""
        @kernel
        def main(a: Array[int], x: int) -> int:
            return fetch_{name}(a, 1, x)
    """)["main"]
    program = Program(main, lambda memory: (memory.striped([0, old]), operand))
    values = run(program, 2)
    assert (values["system.workload.result"], program.array(0)[1]) == (old, oracle(old, operand))
    assert (values["system.migrations"], values["system.transfers"]) == (1, 3)
    in_python = [0, old]
    assert (getattr(language, f"fetch_{name}")(in_python, 1, operand), in_python[1]) == (old, oracle(old, operand))


@pytest.mark.parametrize("in_hardware", [True, False])
def test_a_minimum_of_floats_needs_no_atomics_for_floats(in_hardware):
    main = define("""
        @kernel
        def main(a: Array[float]) -> float:
            return fetch_min(a, 0, -2.5) + fetch_max(a, 0, -1.5)
    """)["main"]
    program = Program(main, lambda memory: (memory.local([4.0]),))
    assert run(program, 1, {"nodelet.float_atomics": in_hardware})["system.workload.result"] == 1.5
    assert program.array(0)[0] == -1.5


@kernel
def count_bits(word: int) -> int:
    return popcount(word)


@settings(max_examples=20)
@given(WORDS)
def test_popcount_counts_the_bits_of_a_word(word):
    expected = np.binary_repr(word, 64).count("1")
    assert run(Program(count_bits, lambda memory: (word,)))["system.workload.result"] == expected == count_bits(word)


@kernel
def chatty(a: Array[float], limit: int) -> None:
    for i in range(len(a)):
        print("{a}", i, f"is {a[i]:6.2f} at {here():#x}", a[i])
        assert a[i] < limit, f"a[{i}] = {a[i]}"
    assert limit != 9


def test_print_gives_the_tick_the_thread_and_pythons_text(capsys):
    chatty([0.5, -2.0], 5)
    in_python = capsys.readouterr().out.splitlines()
    values = run(Program(chatty, lambda memory: (memory.local([0.5, -2.0]), 5)))
    ticks, threads, texts = zip(*(line.split(": ") for line in capsys.readouterr().out.splitlines()), strict=True)
    assert (list(texts), set(threads)) == (in_python, {"thread 1"})
    assert 0 < int(ticks[0]) < int(ticks[1]) < values["simTicks"]


@pytest.mark.parametrize("machine", ["emu-chick", "xeon"])
@pytest.mark.parametrize(
    ("limit", "message"), [(1, r"failed: a\[1\] = 2.5\n +assert a"), (9, "failed\n +assert limit")]
)
def test_a_failed_assert_stops_the_run_and_names_its_line(machine, limit, message):
    with pytest.raises(KernelFault, match=rf"test_parallel.py:\d+: in kernel chatty: assertion {message}"):
        archsim.run(machine, Program(chatty, lambda memory: (memory.striped([0.5, 2.5]), limit)))


@kernel
def work(meeting: Array[int], threads: int, long: int) -> None:
    barrier(meeting, 0, threads)
    phase("short")
    for _ in range(100):
        pass
    phase("long")
    for _ in range(long):
        pass


@kernel
def two_waves(meeting: Array[int], long: int) -> None:
    for threads in range(5, 2, -2):
        for _ in range(threads):
            spawn(work, meeting, threads, long)
        sync()


def test_the_phases_times_and_the_peak_of_threads():
    """Each thread has a core, and each iteration is two instructions of 1 ns. A phase's start is off by a run."""
    values = run(Program(two_waves, lambda memory: (memory.local([0]), 10_000)), 1, {"nodelet.cores": 8})
    assert values["system.workload.peakThreads"] == 6
    assert values["system.workload.phaseTime::long"] == pytest.approx(8 * 20_000e-9, rel=0.005)
    assert values["system.workload.phaseTime::short"] == pytest.approx(8 * 200e-9, rel=0.1)
    assert values["system.workload.phaseTime::total"] == pytest.approx(values["system.workload.threadLife"], rel=1e-9)


def test_each_window_has_its_own_peak_and_its_share_of_the_phases_times(cli):
    job = "se.py", "--samples", 200, "--epochs", 1, "--threads", 16
    assert cli("-d", "whole", *job).status == cli(*job, "--stats-period", "1ms").status == 0
    (whole,), windows = read_stats("whole/stats.json"), read_stats("m5out/stats.json")
    name = "system.workload.phaseTime::margin"
    assert sum(window[name] for window in windows) == pytest.approx(whole[name], rel=1e-9)
    peaks = [window["system.workload.peakThreads"] for window in windows]
    assert peaks[0] == whole["system.workload.peakThreads"] == 16 + 8 + 1 == peaks[1]


def test_a_checkpoint_that_did_not_count_them_gives_nan(cli):
    first = PROJECT / "tests" / "versions" / "1"
    assert cli(first / "config.json", "--restore", first).status == 0
    (values,) = read_stats("m5out/stats.txt")
    assert math.isnan(values["system.workload.phaseTime::total"])
    assert math.isnan(values["system.workload.peakThreads"])
