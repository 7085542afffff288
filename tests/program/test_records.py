"""Records within records, methods, Protocols, and several main threads."""

from typing import NamedTuple, Protocol

import pytest

from archsim.core.errors import ConfigError, InputError
from archsim.program import Array, Launch, ProgramWorkload, here, kernel, lowest_bit, spawn, sync
from tests.helpers import Program, run


class Shape(Protocol):
    def area(self) -> float: ...


class Square(NamedTuple):
    side: float

    @kernel
    def area(self) -> float:
        return self.side * self.side


class Scaled(NamedTuple):
    shape: Shape
    factor: int

    @kernel
    def area(self) -> float:
        return self.factor * self.shape.area()


@kernel
def measure(shape: Shape, out: Array[float], at: int) -> None:
    out[at] = shape.area()


@kernel
def both(scaled: Scaled, out: Array[float]) -> float:
    spawn(measure, scaled, out, 0)
    spawn(measure, scaled.shape.shape, out, 1)
    sync()
    return out[0] + out[1] + scaled.shape.factor


def test_one_kernel_is_compiled_for_each_record_and_equals_plain_python():
    shape = Scaled(Scaled(Square(1.5), 2), 10)
    assert (
        run(Program(both, lambda m: (shape, m.local([0.0] * 2))))["system.workload.result"]
        == both(shape, [0, 0])
        == 49.25
    )


def test_a_record_without_the_method_and_a_number_for_a_record_are_refused():
    class Bare(NamedTuple):
        side: float

    with pytest.raises(InputError, match=r"test_records.py:\d+: .*Bare has no method 'area'"):
        run(Program(measure, lambda m: (Bare(1.0), m.local([0.0]), 0)))
    with pytest.raises(ConfigError, match="'shape' is Shape, but was given 3"):
        run(Program(measure, lambda m: (3, m.local([0.0]), 0)))


@kernel
def lowest(word: int) -> int:
    return lowest_bit(word)


@pytest.mark.parametrize(("word", "position"), [(0, 64), (1, 0), (12, 2), (-8, 3), (-(2**63), 63)])
def test_lowest_bit(word, position):
    assert run(Program(lowest, lambda m: [word]))["system.workload.result"] == lowest(word) == position


@kernel
def note_place(out: Array[int], delay: int) -> None:
    for _ in range(delay):
        pass
    out[here()] = here() + 1


def test_main_threads_start_at_their_places_and_the_last_ends_the_run():
    class Several(ProgramWorkload):
        main = note_place  # A kernel is a method only of a record.

        def load(self, memory):
            self._out = memory.striped([0] * 3)
            return [Launch(self.main, self._out, 100 * place).at(place) for place in self._at]

    workload = Several()
    workload._at = 2, 0
    run(workload, 3)
    assert workload._out.values.tolist() == [1, 0, 3]
    workload = Several()
    workload._at = [3]
    with pytest.raises(ConfigError, match="a place from 0 to 2"):
        run(workload, 3)
