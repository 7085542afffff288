"""Parameters' values as a gem5 script reads them: plain values that also have gem5's `.value` and `.getValue()`."""

from __future__ import annotations

from fractions import Fraction

from archsim.config.param import Param
from archsim.config.parameter import AnyParameter, Value
from archsim.core.simulation import FINEST_TICK


class Number(int):
    """A count, a size or an address."""

    @property
    def value(self) -> int:
        return int(self)

    def getValue(self) -> int:
        return int(self)


class Word(str):
    """A choice, such as a policy's name."""

    @property
    def value(self) -> str:
        return str(self)

    def getValue(self) -> str:
        return str(self)


class Quantity(Fraction):
    """A bandwidth, a current or a voltage."""

    @property
    def value(self) -> float:
        return float(self)


class Time(Quantity):
    """A time. Its `value` is in seconds, and `getValue` gives ticks."""

    def getValue(self) -> int:
        return round(self / FINEST_TICK)


class Clock(Fraction):
    """A clock in hertz. gem5 keeps a domain's clocks as a list of periods, so `clock[0].value` is in seconds."""

    def __getitem__(self, index: int) -> Time:
        return [Time(1 / self)][index]


def as_in_gem5(parameter: AnyParameter, value: Value) -> Value:
    """Returns a parameter's value with the attributes that gem5 gives it."""
    if type(value) is int:
        return Number(value)
    if type(value) is str:
        return Word(value)
    if type(value) is not Fraction:
        return value
    if parameter.type is Param.Latency.value_type:
        return Time(value)
    return Clock(value) if parameter.type is Param.Frequency.value_type else Quantity(value)
