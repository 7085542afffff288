"""Layouts, atomics, locks, barriers and ordering, as a program observes them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archsim.program import (
    Array,
    barrier,
    fetch_add,
    here,
    kernel,
    lock,
    notify,
    phase,
    remote_add,
    spawn,
    spawn_at,
    sync,
    unlock,
)
from tests.helpers import Program, run


@kernel
def visit(array: Array[int], homes: Array[int]) -> None:
    for k in range(len(array)):
        homes[k] = array[k] + here()


@given(st.integers(1, 40), st.integers(0, 4), st.integers(1, 3), st.sampled_from(["local", "striped", "blocked", 3]))
def test_reading_a_word_takes_the_thread_to_its_home(length, first, count, layout):
    group, zeros, index = range(first, first + count), np.zeros(length, int), np.arange(length)
    allocate, expected = {
        "local": (lambda m: m.local(zeros, first), first + 0 * index),
        "striped": (lambda m: m.striped(zeros, group), first + index % count),
        "blocked": (lambda m: m.blocked(zeros, group), first + index // -(-length // count)),
        3: (lambda m: m.blocked(zeros, group, block=3), first + index // 3 % count),
    }[layout]
    program = Program(visit, lambda memory: (allocate(memory), memory.local(zeros)))
    values = run(program, 7)
    assert program.array(1).tolist() == expected.tolist()
    assert values["system.migrations"] == np.count_nonzero(np.diff(expected, prepend=0))


@kernel
def mark(copies: Array[int]) -> None:
    copies[1] += here() + 1


@kernel
def mark_everywhere(anchors: Array[int], copies: Array[int]) -> None:
    for place in range(len(anchors)):
        spawn_at(anchors, place, mark, copies)
        sync()


def test_a_replicated_array_means_the_local_copy():
    program = Program(mark_everywhere, lambda m: (m.striped([0] * 3), m.replicated([7, 10])))
    assert run(program, 3)["system.migrations"] == 0
    assert program.array(1).tolist() == [[7, 11], [7, 12], [7, 13]]


def test_from_outside_its_group_a_replicated_array_is_remote():
    program = Program(mark_everywhere, lambda m: (m.striped([0] * 3), m.replicated([0, 0], range(1, 3))))
    assert run(program, 3)["system.migrations"] == 1
    assert program.array(1).tolist() == [[0, 2 + 2], [0, 3]]  # The read took the first thread to place 1.


RACY, ATOMIC, POSTED, LOCKED = range(4)


@kernel
def increment(total: Array[float], locks: Array[int], how: int) -> None:
    for _ in range(10):
        if how == ATOMIC:
            fetch_add(total, 0, 1.0)
        elif how == POSTED:
            remote_add(total, 0, 1.0)
        elif how == RACY:
            total[0] += 1.0
        else:
            lock(locks, 1)
            total[0] += 1.0
            unlock(locks, 1)


@kernel
def increment_everywhere(total: Array[float], locks: Array[int], how: int) -> None:
    for thread in range(40):
        spawn_at(locks, thread % 4, increment, total, locks, how)


@pytest.mark.parametrize("float_atomics", [True, False])
@pytest.mark.parametrize("how", [RACY, ATOMIC, POSTED, LOCKED])
def test_only_a_race_loses_updates(how, float_atomics):
    program = Program(increment_everywhere, lambda m: (m.local([0.0]), m.striped([0] * 4), how))
    run(program, 4, {"nodelet.float_atomics": float_atomics, "nodelet.threads_per_core": 4})
    assert program.array(0)[0] < 400 if how == RACY else program.array(0)[0] == 400
    assert not program.array(1).any()


@kernel
def take_turn(locks: Array[int], which: int, turns: Array[int], name: int) -> None:
    lock(locks, which)
    turns[1 + fetch_add(turns, 0, 1)] = name
    unlock(locks, which)


@kernel
def queue_up(locks: Array[int], turns: Array[int]) -> None:
    lock(locks, 0)
    lock(locks, 1024)  # Its waiters share a hash bucket with the other's.
    for name in range(6):
        spawn(take_turn, locks, 1024 * (name % 2), turns, name)
    for which in range(1024, -1, -1024):
        for _ in range(3000):
            pass
        unlock(locks, which)


def test_a_lock_goes_to_its_own_waiters_in_order_of_arrival():
    program = Program(queue_up, lambda m: (m.local([0] * 1025), m.local([0] * 7)))
    run(program)
    assert program.array(1).tolist() == [6, 1, 3, 5, 0, 2, 4]


@kernel
def rotate(cells: Array[int], gate: Array[int], me: int) -> None:
    for _ in range(5):
        value = cells[me]
        barrier(gate, 0, len(cells))
        cells[(me + 1) % len(cells)] = value
        barrier(gate, 0, len(cells))


@kernel
def rotate_all(cells: Array[int], gate: Array[int]) -> None:
    for me in range(len(cells)):
        spawn_at(cells, me, rotate, cells, gate, me)


def test_a_barrier_orders_posted_writes_even_with_more_threads_than_slots():
    program = Program(rotate_all, lambda m: (m.striped(range(30)), m.local([0], 9)))
    run(program, 10, {"nodelet.threads_per_core": 2})
    assert program.array(0).tolist() == np.roll(np.arange(30), 5).tolist()


@kernel
def raise_flag(flag: Array[int]) -> None:
    flag[0] = 1


@kernel
def spin(flag: Array[int]) -> None:
    spawn(raise_flag, flag)
    while flag[0] == 0:
        pass


@pytest.mark.parametrize("cycles", [1000, 20_000])
def test_a_spinning_thread_yields_its_slot_after_a_time_slice(cycles):
    settings = {"nodelet.threads_per_core": 1, "nodelet.time_slice": cycles}
    values = run(Program(spin, lambda m: [m.local([0])]), 1, settings)
    assert cycles < values["simTicks"] / 1000 < cycles + 250


@kernel
def write_far(far: Array[int]) -> None:
    phase("writing")
    for value in range(1, 6):
        far[0] = value
    notify(7)
    phase("reading")
    notify(far[0])


def test_the_host_sees_posted_writes_and_phases_split_the_counts():
    class Watched(Program):
        def notified(self, value):
            seen.append((value, self.array(0)[0]))

    seen = []
    values = run(Watched(write_far, lambda m: [m.local([0], 1)]), 2)
    assert seen == [(7, 5), (5, 5)]
    assert [values[f"system.workload.phaseMemOps::{name}"] for name in ("main", "writing", "reading")] == [0, 5, 1]
    assert values["system.workload.phaseMigrations::reading"] == values["system.migrations"] == 1
