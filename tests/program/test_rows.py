"""Matrices, ragged arrays, the copies of a replicated array, and local arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archsim
from archsim.core.errors import ConfigError, InputError, KernelFault
from archsim.program import (
    Array,
    Matrix,
    Memory,
    Ragged,
    fetch_add,
    here,
    kernel,
    lock,
    places,
    remote_add,
    spawn,
    spawn_at,
    sync,
    unlock,
)
from archsim.stats import read_stats
from tests.helpers import Program, define, run

ROWS = st.lists(st.lists(st.integers(-99, 99), max_size=6), min_size=1, max_size=12)


@kernel
def total(row: Array[int]) -> int:
    result = 0
    for k in range(len(row)):
        result += row[k] * (k + 1)
    return result


@kernel
def survey_ragged(rows: Ragged[int], sums: Array[int], homes: Array[int]) -> None:
    for r in range(len(rows)):
        row = rows[r]
        sums[r] = total(row)
        homes[r] = here()
        for k in range(len(row)):
            row[k] += r


@settings(max_examples=25)
@given(ROWS, st.integers(0, 2), st.integers(1, 3), st.booleans())
def test_a_ragged_row_lies_whole_at_one_place(rows, first, count, as_csr):
    group = range(first, first + count)
    flat, bounds = np.array([x for row in rows for x in row], int), np.cumsum([0, *map(len, rows)])

    def arguments(memory):
        ragged = memory.ragged(flat, group, bounds) if as_csr else memory.ragged(rows, group)
        return ragged, memory.local([0] * len(rows)), memory.local([0] * len(rows))

    program = Program(survey_ragged, arguments)
    values = run(program, 5)
    homes = first + np.arange(len(rows)) % count
    assert program.array(1).tolist() == [sum(x * k for k, x in enumerate(row, 1)) for row in rows]
    assert program.array(2).tolist() == homes.tolist()
    assert values["system.migrations"] == np.count_nonzero(np.diff(homes, prepend=0))
    assert [row.tolist() for row in program.array(0)] == [[x + r for x in row] for r, row in enumerate(rows)]


@kernel
def add_row(source: Array[float], target: Matrix[float], r: int) -> None:
    for k in range(len(source)):
        remote_add(target[r], k, source[k] + here())


@kernel
def shift_rows(source: Matrix[float], target: Matrix[float]) -> None:
    for r in range(len(source)):
        spawn_at(source[r], 0, add_row, source[r], target, (r + 1) % len(source))
    sync()
    target[0, 1] = -target[0][1]


def test_a_row_of_a_matrix_can_be_used_as_any_array():
    source = np.arange(15.0).reshape(5, 3)
    program = Program(shift_rows, lambda memory: (memory.matrix(source), memory.matrix(np.zeros((5, 3)))))
    run(program, 4)
    expected = np.roll(source + np.arange(5)[:, None] % 4, 1, axis=0)
    expected[0, 1] *= -1
    assert program.array(1).tolist() == expected.tolist()


@kernel
def count_here(counts: Array[int]) -> None:
    counts[1] += 10 + here()


@kernel
def gather(counts: Array[int], copies: Matrix[int]) -> int:
    for place in range(places()):
        spawn_at(copies[place], 0, count_here, counts)
    sync()
    result = 0
    for place in range(len(copies)):
        result += fetch_add(copies[place], 1, 100)
    return result


def with_copies(memory):
    counts = memory.replicated([0, 1, 2])
    return counts, memory.copies(counts)


@pytest.mark.parametrize("machine", [{"machine": "emu-chick", "nodelets": 4}, {"machine": "xeon", "cores": 4}])
def test_any_copy_of_a_replicated_array_can_be_reached(machine):
    values = archsim.run(workload=Program(gather, with_copies), **machine)
    assert values["system.workload.result"] == 4 * 11 + 6


def test_a_copy_is_the_same_cache_line_through_either_name():
    main = define("""
        @kernel
        def main(counts: Array[int], copies: Matrix[int]) -> int:
            return copies[2][1] + counts[0]
    """)["main"]
    values = archsim.run("xeon", Program(main, with_copies), cores=4)
    assert values["system.workload.phaseCacheMisses::total"] == 1


@kernel
def pass_lock(own: Array[int]) -> None:
    lock(own, 0)


@kernel
def hand_over(own: Array[int], copies: Matrix[int]) -> None:
    lock(copies[0], 0)
    spawn(pass_lock, own)
    for _ in range(500):
        pass
    unlock(copies[0], 0)


def test_a_lock_is_the_same_through_either_name():
    assert run(Program(hand_over, with_copies), 2)["system.workload.threadTime::synchronizing"] > 0


def test_a_trace_that_reaches_copies_replays_on_as_many_places(cli):
    recorded = archsim.run(workload=Program(gather, with_copies), nodelets=4, trace_out="copies.trace")
    assert cli("replay.py", "copies.trace", "--nodelets", 4).status == 0
    assert read_stats("m5out/stats.json")[0]["simTicks"] == recorded["simTicks"]
    assert "needs as many places" in cli("replay.py", "copies.trace", "--nodelets", 2).err


@kernel
def swap_words(words: Array[int], i: int, j: int) -> None:
    words[i], words[j] = words[j], words[i]


@kernel
def median_of_five(values: Array[int]) -> float:
    window = [0] * 5
    weights = [0, 0.25, 0.5, 0.25, 0]
    for k in range(len(window)):
        window[k] = values[k]
        while k and window[k - 1] > window[k]:
            swap_words(window, k - 1, k)
            k -= 1
    result = 0.0
    for k in range(5):
        result += weights[k] * window[k]
    return result


@settings(max_examples=15)
@given(st.lists(st.integers(-50, 50), min_size=5, max_size=5))
def test_a_local_array_computes_what_a_list_does_and_needs_no_memory(numbers):
    values = run(Program(median_of_five, lambda memory: (memory.striped(numbers),)), 2)
    assert values["system.workload.result"] == np.sort(numbers) @ [0, 0.25, 0.5, 0.25, 0] == median_of_five(numbers)
    assert values["system.memOps"] == 5


def test_a_local_array_travels_in_the_context():
    def context(words):
        main = define(f"""
            @kernel
            def main(a: Array[int]) -> int:
                own = [1] * {words}
                return own[a[1]]
        """)["main"]
        return run(Program(main, lambda memory: (memory.striped([0, 0]),)), 2)["system.nodelet0.avgContextSize"]

    assert context(9) - context(2) == 7 * 8


HEAD = """
@kernel
def floats(m: Matrix[float]) -> None: pass
@kernel
def main(m: Matrix[int], r: Ragged[int], n: int) -> None:
    """


def on_rows(body):
    main = define(HEAD + body.replace("\n", "\n    "))["main"]
    return Program(main, lambda memory: (memory.matrix([[1, 2], [3, 4]]), memory.ragged([[1], [], [2, 3]]), 2))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("x = m[0][n]", "index 2 is out of range for a row or a local array of 2 elements"),
        ("m[1, -1] = 0", "index -1 is out of range"),
        ("x = m[n][0]", "out of range for 'm.words'"),
        ("x = r[1][0]", "index 0 is out of range for a row or a local array of 0 elements"),
        ("x = r[3][0]", "index 3 is out of range for 'r.start'"),
        ("own = [0, 0]\nown[n] = 1", "index 2 is out of range"),
        ("own = [0, 0]\nx = own[-n]", "index -2 is out of range"),
    ],
)
def test_an_index_beyond_its_row_stops_the_run(body, cause):
    with pytest.raises(KernelFault, match=cause):
        run(on_rows(body))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("m[0] = 1", r"'m' is Matrix\[int\], where an array is needed"),
        ("x = m[0] + 1", r"a Row\[int\] can only be passed on"),
        ("row = m[0]\nrow = r[0]", "give the row another name"),
        ("row = 0\nrow = r[0]", "give the row another name"),
        ("floats(m)", r"must be Matrix\[float\], not Matrix\[int\]"),
        ("x = len(n)", "where an array is needed"),
    ],
)
def test_the_compiler_refuses_a_misused_row(body, cause):
    with pytest.raises(InputError, match=cause):
        run(on_rows(body))


@pytest.mark.parametrize(
    ("allocate", "cause"),
    [
        (lambda memory: memory.matrix([1, 2]), "rows of one length"),
        (lambda memory: memory.matrix([[1], [2, 3]]), "rows of one length"),
        (lambda memory: memory.ragged([1, 2]), "one row of ints or floats"),
        (lambda memory: memory.ragged([1, 2], bounds=[0, 3]), "rise from 0 to 2"),
        (lambda memory: memory.ragged([1, 2], bounds=[0, 2, 1, 2]), "rise from 0 to 2"),
        (lambda memory: memory.copies(memory.striped([1])), "memory.replicated"),
    ],
)
def test_a_bad_shape_is_refused(allocate, cause):
    with pytest.raises(ConfigError, match=cause):
        allocate(Memory([2**20] * 2, "workload"))
