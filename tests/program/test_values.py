"""A kernel computes what the same function computes in plain Python."""

import math
import operator
import random
from typing import NamedTuple

import pytest

from archsim.core.errors import KernelFault
from archsim.program import Array, kernel, randrange, spawn, sync
from archsim.program import random as random_fraction
from tests.helpers import Program, define, run
from tests.program.generate import LENGTH, random_program


@pytest.mark.parametrize("seed", range(300))
def test_a_generated_kernel_equals_plain_python(seed):
    draw = random.Random(seed)
    main = define(random_program(seed))["main"]
    ints, floats = [draw.randint(-9, 9) for _ in range(LENGTH)], [draw.uniform(-9, 9) for _ in range(LENGTH)]
    scalars = draw.randint(-50, 50), draw.randint(-50, 50), draw.uniform(-5, 5), draw.uniform(-5, 5)
    program = Program(main, lambda memory: (memory.striped(ints), memory.blocked(floats), *scalars))
    try:
        run(program, 3, {"nodelet.float_atomics": seed % 2})
    except KernelFault as fault:
        assert "division by zero" in str(fault)
        with pytest.raises(ZeroDivisionError):
            main(ints, floats, *scalars)
        return
    assert program.result == main(ints, floats, *scalars)
    assert (program.array(0).tolist(), program.array(1).tolist()) == (ints, floats)


def pairwise(expression, kind, pairs):
    """Returns what a kernel computes for an expression in `a` and `b`, for each pair of values."""
    main = define(f"""
        @kernel
        def main(left: Array[{kind}], right: Array[{kind}]) -> None:
            for k in range(len(left)):
                a, b = left[k], right[k]
                left[k] = {expression}
    """)["main"]
    program = Program(main, lambda memory: [memory.local(side) for side in zip(*pairs, strict=True)])
    run(program)
    return program.array(0).tolist()


EDGES = [0, 1, -1, 2, -7, 63, 64, 65, 2**31, 2**62 + 3, 2**63 - 1, -(2**63), -(2**63) + 1]


@pytest.mark.parametrize(
    ("expression", "valid"),
    [
        *((f"a {symbol} b", lambda b: True) for symbol in ("+", "-", "*", "&", "|", "^", "<", ">=")),
        *((f"a {symbol} b", bool) for symbol in ("//", "%")),
        *((f"a {symbol} b", lambda b: 0 <= b < 99) for symbol in ("<<", ">>", "**")),
        ("abs(a) - -b", lambda b: True),
        ("a * 0x9E3779B97F4A7C15", lambda b: True),
    ],
)
def test_ints_wrap_at_64_bits(expression, valid):
    pairs = [(a, b) for a in EDGES for b in EDGES if valid(b)]
    expected = [(eval(expression, {"a": a, "b": b}) + 2**63) % 2**64 - 2**63 for a, b in pairs]
    assert pairwise(expression, "int", pairs) == expected


@pytest.mark.parametrize(
    "expression",
    [
        *(f"a {symbol} b" for symbol in ("//", "%", "<", "<=", "!=", "==")),
        "not a > b",
        "min(a, b)",
        "max(a, b)",
        "a and b",
        "a / 10**20 + b * 2**63 - 10000000000000000000",
        "math.isnan(a) + 2 * math.isinf(a) + 4 * math.isfinite(b)",
    ],
)
def test_special_floats_behave_as_in_python(expression):
    values = [0.0, -0.0, 0.1, -0.3, 6.0, -3.0, 1e308, 5e-324, math.inf, -math.inf, math.nan]
    pairs = [(a, b) for a in values for b in values if b]
    expected = [float(eval(expression, {"a": a, "b": b, "math": math})) for a, b in pairs]
    assert list(map(repr, pairwise(expression, "float", pairs))) == list(map(repr, expected))


@kernel
def count_range(start: int, stop: int, step: int) -> int:
    count = 0
    for _ in range(start, stop, step):
        count += 1
    return count


@pytest.mark.parametrize("bounds", [(2**63 - 5, 2**63 - 1, 3), (-(2**63), 2**63 - 1, 2**62), (5, -(2**63), -(2**63))])
def test_a_range_near_the_ends_does_not_wrap(bounds):
    assert run(Program(count_range, lambda _: bounds))["system.workload.result"] == len(range(*bounds))


class Line(NamedTuple):
    points: Array[float]
    slope: float


@kernel
def fill(line: Line, at: int) -> None:
    line.points[at] = line.slope * at


@kernel
def fill_all(line: Line, first: int, last: int) -> None:
    if last - first == 1:
        fill(line, first)
    else:
        spawn(fill_all, line, first, last=(first + last) // 2)
        spawn(fill_all, line, (first + last) // 2, last)


def test_records_pass_through_calls_and_recursive_spawns():
    program = Program(fill_all, lambda memory: (Line(memory.striped([0.0] * 100), 0.5), 0, 100))
    assert run(program, 4)["system.spawns"] == 198
    assert program._arguments[0].points.values.tolist() == [k / 2 for k in range(100)]


@kernel
def roll(dice: Array[int], fractions: Array[float], first: int) -> None:
    for k in range(first, first + 1000):
        dice[k], fractions[k] = randrange(6), random_fraction()


@kernel
def roll_all(dice: Array[int], fractions: Array[float]) -> None:
    for first in range(0, 6000, 1000):
        spawn(roll, dice, fractions, first)
    sync()


def test_random_numbers_are_uniform_and_depend_on_the_seed_alone():
    def rolled(nodelets, seed):
        program = Program(roll_all, lambda memory: (memory.striped([0] * 6000), memory.striped([0.0] * 6000)))
        run(program, nodelets, seed=seed)
        return program.array(0).tolist(), program.array(1).tolist()

    dice, fractions = rolled(1, 0)
    assert all(900 < dice.count(face) < 1100 for face in range(6))
    assert len(set(fractions)) == 6000
    assert sum(map(operator.lt, fractions, [0.25] * 6000)) == pytest.approx(1500, abs=110)
    assert rolled(4, 0) == (dice, fractions) != rolled(1, 1)
