"""`Param.Int(8, "description")` and its kin. With only a description, the parameter is required."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, ClassVar, Generic, TypeVar, overload

from archsim.config import units
from archsim.config.parameter import REQUIRED, Parameter, ValueType
from archsim.config.simobject import SimObject, class_named_by_user, simobject_class
from archsim.core.errors import suggestion

T = TypeVar("T")
S = TypeVar("S", bound=SimObject)


class Declare(Generic[T]):
    """Declares parameters of one type. The keywords are `minimum`, `maximum`, `positive` and `timing`."""

    def __init__(self, value_type: ValueType[T], vector: bool = False) -> None:
        self.value_type = value_type
        self._vector = vector

    @overload
    def __call__(self, default: None, description: str, /, **limits: Any) -> Parameter[T | None]: ...
    @overload
    def __call__(self, default: Any, description: str = "", /, **limits: Any) -> Parameter[T]: ...
    def __call__(self, default: Any, description: str = "", /, **limits: Any) -> Parameter[Any]:
        if not description:
            default, description = REQUIRED, default
        return Parameter(self.value_type, default, description, self._vector, **limits)


def _text(value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or "\0" in text:
        raise ValueError("expected text")
    return text


def _object_type(holds: Callable[[], type[S]]) -> ValueType[S]:
    def parse(value: object) -> S:
        cls = holds()
        value = cls.coerce(value)
        if isinstance(value, str):
            value = class_named_by_user(value.removesuffix("()"), cls)()
        if isinstance(value, cls):
            return value
        if isinstance(value, type) and issubclass(value, cls):
            raise ValueError(f"that is the class; write {value.__name__}() for an object")
        raise ValueError(f"expected an object of type {cls.__name__}, not {type(value).__name__}")

    return ValueType("TYPE", parse, lambda value: value.path(), holds=holds)


def _declare_by_name(name: str, declaring_module: str | None) -> Declare[Any]:
    """The class is looked up on first use, since it may be defined further down."""
    return Declare(_object_type(lambda: simobject_class(name, SimObject, declaring_module)))


class _Param:
    """The types of parameter. Any other attribute is taken as the name of a SimObject class."""

    Int: ClassVar[Declare[int]] = Declare(ValueType("N", units.parse_int, limits=(-(2**63), 2**63 - 1)))
    Unsigned: ClassVar[Declare[int]] = Declare(ValueType("N", units.parse_int, limits=(0, 2**63 - 1)))
    Cycles: ClassVar[Declare[int]] = Declare(ValueType("CYCLES", units.parse_int, limits=(0, 2**32 - 1), timing=True))
    Float: ClassVar[Declare[float]] = Declare(ValueType("X", units.parse_float))
    Bool: ClassVar[Declare[bool]] = Declare(ValueType("BOOL", units.parse_bool))
    String: ClassVar[Declare[str]] = Declare(ValueType("TEXT", _text))
    Path: ClassVar[Declare[str]] = Declare(ValueType("FILE", _text, is_path=True))
    Latency: ClassVar[Declare[Fraction]] = Declare(
        ValueType("TIME", units.parse_time, units.show_time, limits=("0s", "200d"), timing=True)
    )
    Frequency: ClassVar[Declare[Fraction]] = Declare(
        ValueType("FREQUENCY", units.parse_frequency, units.show_frequency, limits=("1Hz", "1THz"), timing=True)
    )
    MemorySize: ClassVar[Declare[int]] = Declare(
        ValueType("SIZE", units.parse_capacity, units.show_capacity, limits=("0B", "1024PiB"))
    )
    DataSize: ClassVar[Declare[int]] = Declare(
        ValueType("SIZE", units.parse_data_size, units.show_data_size, limits=("0B", "1024PiB"))
    )
    Bandwidth: ClassVar[Declare[Fraction]] = Declare(
        ValueType("RATE", units.parse_bandwidth, units.show_bandwidth, limits=("1B/s", "1000PB/s"), timing=True)
    )

    @staticmethod
    def Choice(choices: Sequence[str]) -> Declare[str]:
        """One of some words: `Param.Choice(["open", "close"])("open", "description")`."""

        def parse(value: object) -> str:
            if value not in choices:
                raise ValueError(f"there is no such choice{suggestion(str(value), choices)}")
            return str(value)

        return Declare(ValueType("|".join(choices), parse))

    @staticmethod
    def Object(cls: type[S]) -> Declare[S]:
        """`Param.Object(Nodelet)` is `Param.Nodelet` in a form that type checkers follow."""
        return Declare(_object_type(lambda: cls))

    def __getattr__(self, name: str) -> Declare[Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return _declare_by_name(name, declaring_module=sys._getframe(1).f_globals.get("__name__"))


class _VectorParam:
    """`VectorParam.Int([1, 2], "description")`: a tuple of any type that `Param` has."""

    @staticmethod
    def Object(cls: type[SimObject]) -> Declare[tuple[Any, ...]]:
        kind: ValueType[Any] = _object_type(lambda: cls)
        return Declare(kind, vector=True)

    def __getattr__(self, name: str) -> Declare[tuple[Any, ...]]:
        if name.startswith("_") or name in vars(_Param):
            return Declare(getattr(Param, name).value_type, vector=True)
        single = _declare_by_name(name, declaring_module=sys._getframe(1).f_globals.get("__name__"))
        return Declare(single.value_type, vector=True)


Param = _Param()
VectorParam = _VectorParam()
