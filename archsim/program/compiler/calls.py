"""Compiles calls of intrinsics, built-in functions and math functions."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from archsim.program import language
from archsim.program.bytecode import Modify, Op
from archsim.program.compiler.expressions import Expressions
from archsim.program.compiler.ir import Entry, Label, Record, RecordType, Register, Type
from archsim.program.compiler.source import source_of
from archsim.program.interpreter import MATH_FUNCTIONS
from archsim.program.language import Kernel

MAX_PHASES = 256
_Compile = Callable[..., Register | None]
_ON_FLOATS = {
    Modify.ADD_INT: Modify.ADD_FLOAT,
    Modify.MIN_INT: Modify.MIN_FLOAT,
    Modify.MAX_INT: Modify.MAX_FLOAT,
}
_IN_SOFTWARE = {
    Modify.ADD_FLOAT: Op.FLOAT_ADD,
    Modify.MIN_FLOAT: Op.FLOAT_MINIMUM,
    Modify.MAX_FLOAT: Op.FLOAT_MAXIMUM,
}


def compile_call(scope: Expressions, function: Any, node: ast.Call) -> Register | None:
    """A call of anything but a kernel."""
    name = ast.unparse(node.func)
    if function is language.spawn or function is language.spawn_at:
        _spawn(scope, node, remote=function is language.spawn_at)
        return None
    known = next((entry for key, entry in _FUNCTIONS.items() if key is function), None)
    if known is None:
        raise scope.error(f"{name}() cannot be called from a kernel; a function of your own needs @kernel")
    count, compile_it = known
    if node.keywords or (len(node.args) < 2 if count is None else len(node.args) != count):
        raise scope.error(f"{name}() takes {'two or more' if count is None else count} argument(s), by position")
    return compile_it(scope, *node.args)


def bind_arguments(
    scope: Expressions, callee: Kernel[..., Any], args: list[ast.expr], keywords: list[ast.keyword]
) -> dict[str, Register | Record]:
    """Evaluates a call's arguments, left to right, and matches them to a kernel's parameters."""
    source = source_of(callee)
    if any(keyword.arg is None for keyword in keywords):
        raise scope.error("** is not in the kernel language")
    positional = [scope.value(arg) for arg in args]
    named = {str(keyword.arg): scope.value(keyword.value) for keyword in keywords}
    try:
        given = source.signature.bind(*positional, **named).arguments
    except TypeError as error:
        raise scope.error(f"{source.name}(): {error}") from None
    bound: dict[str, Register | Record] = {}
    for name, kind in source.parameters.items():
        what = f"{source.name}()'s argument '{name}'"
        value = given.get(name) or scope.constant(source.signature.parameters[name].default, what)
        if isinstance(kind, RecordType) and not kind.takes(value.type):
            raise scope.error(f"{what} must be {kind}, not {value.type}")
        bound[name] = value if isinstance(kind, RecordType) else scope.builder.convert(value, kind, what)
    return bound


def registers_of(values: dict[str, Register | Record]) -> list[Register]:
    return [r for v in values.values() for r in (registers_of(v.fields) if isinstance(v, Record) else [v])]


def _spawn(scope: Expressions, node: ast.Call, remote: bool) -> None:
    position = 2 if remote else 0
    named = node.args[position] if len(node.args) > position else None
    callee = scope.outer(named) if isinstance(named, (ast.Name, ast.Attribute)) else None
    if not isinstance(callee, Kernel):
        form = "spawn_at(array, index, " if remote else "spawn("
        raise scope.error(f"write {form}kernel, arguments...), with the name of a @kernel")
    address = scope.word(node.args[0], node.args[1])[:2] if remote else ()
    arguments = bind_arguments(scope, callee, node.args[position + 1 :], node.keywords)
    entry = Entry(callee, {name: value.type for name, value in arguments.items()})
    scope.builder.emit(Op.SPAWN_AT if remote else Op.SPAWN, *address, *registers_of(arguments), spawned=entry)


def _atomic(op: Op, how: Modify, scope: Expressions, *args: ast.expr) -> Register | None:
    array, index, element = scope.word(args[0], args[1])
    operands = [scope.typed(arg, element, "the operand") for arg in args[2:]]
    if element is Type.FLOAT and how in (Modify.AND_BITS, Modify.OR_BITS, Modify.XOR_BITS):
        raise scope.error("a bit operation needs an Array[int]")
    how = _ON_FLOATS.get(how, how) if element is Type.FLOAT else how
    old = Register(element) if op is Op.ATOMIC else None
    if how in _IN_SOFTWARE and not scope.builder.unit.target.float_atomics:
        found = _compare_and_swap_loop(scope, array, index, _IN_SOFTWARE[how], operands[0])
        return found if old else None
    scope.builder.emit(op, array, index, *operands, result=old, variant=how)
    return old


def _compare_and_swap_loop(scope: Expressions, array: Register, index: Register, op: Op, by: Register) -> Register:
    builder, again = scope.builder, Label()
    found = builder.compute(Op.LOAD, Type.FLOAT, array, index)
    builder.place(again)
    expected = builder.compute(Op.MOVE, Type.FLOAT, found)
    new = builder.compute(op, Type.FLOAT, expected, by)
    builder.emit(Op.ATOMIC, array, index, expected, new, result=found, variant=Modify.COMPARE_AND_SET)
    builder.emit(Op.JUMP_EQUAL, found, expected, variant=False, target=again)  # By bits, so that nan ends it.
    return found


def _on_word(op: Op, scope: Expressions, array: ast.expr, index: ast.expr, *counts: ast.expr) -> None:
    register, position, element = scope.word(array, index)
    if element is not Type.INT and op is not Op.FLUSH_WORD:
        raise scope.error("a lock or a barrier is a word of an Array[int]")
    scope.builder.emit(op, register, position, *(scope.typed(n, Type.INT, "the count") for n in counts))


def _plain(op: Op, kind: Type | None, scope: Expressions, *args: ast.expr) -> Register | None:
    result = Register(kind) if kind else None
    scope.builder.emit(op, *(scope.typed(arg, Type.INT, "the argument") for arg in args), result=result)
    return result


def _phase(scope: Expressions, node: ast.expr) -> None:
    name = node.value if isinstance(node, ast.Constant) else None
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) or name == "total":
        raise scope.error("phase() takes a word in quotes, other than 'total': it becomes a statistic's name")
    phases = scope.builder.unit.phases
    if name not in phases:
        phases.append(name)
    if len(phases) > MAX_PHASES:
        raise scope.error(f"a program has at most {MAX_PHASES} phases")
    scope.builder.emit(Op.PHASE, variant=phases.index(name))


def _extreme(for_ints: Op, for_floats: Op, scope: Expressions, *args: ast.expr) -> Register:
    best, *others = [scope.number(arg) for arg in args]
    for other in others:
        best, other, kind = scope.common(best, other)
        best = scope.builder.compute(for_ints if kind is Type.INT else for_floats, kind, best, other)
    return best


def _absolute(scope: Expressions, value: Register) -> Register:
    return scope.builder.compute(Op.ABSOLUTE if value.type is Type.INT else Op.FLOAT_ABSOLUTE, value.type, value)


def _float(scope: Expressions, node: ast.expr) -> Register:
    return scope.typed(node, Type.FLOAT, "the argument")


def _function(name: str, scope: Expressions, node: ast.expr) -> Register:
    return scope.builder.compute(Op.FUNCTION, Type.FLOAT, _float(scope, node), variant=MATH_FUNCTIONS.index(name))


def _whole(rounding: str | None, scope: Expressions, node: ast.expr) -> Register:
    value = scope.number(node)
    if value.type is Type.INT:
        return value
    if rounding:
        value = scope.builder.compute(Op.FUNCTION, Type.FLOAT, value, variant=MATH_FUNCTIONS.index(rounding))
    return scope.builder.compute(Op.TO_INT, Type.INT, value)


def _classify(comparison: ast.cmpop, bound: float | None, scope: Expressions, node: ast.expr) -> Register:
    size = _absolute(scope, _float(scope, node))
    other = size if bound is None else scope.builder.constant(bound)
    return scope.truth(lambda end: scope.compare(comparison, size, other, end, True))


# For each function: how many arguments it takes (None for two or more), and what compiles it.
_FUNCTIONS: dict[Any, tuple[int | None, _Compile]] = {
    **{getattr(math, name): (1, partial(_function, name)) for name in MATH_FUNCTIONS if name != "round"},
    math.floor: (1, partial(_whole, "floor")),
    math.ceil: (1, partial(_whole, "ceil")),
    math.trunc: (1, partial(_whole, None)),
    round: (1, partial(_whole, "round")),
    int: (1, partial(_whole, None)),
    float: (1, _float),
    bool: (1, lambda scope, x: scope.truth(lambda end: scope.branch(x, end, True))),
    abs: (1, lambda scope, x: _absolute(scope, scope.number(x))),
    math.fabs: (1, lambda scope, x: _absolute(scope, _float(scope, x))),
    pow: (2, lambda scope, x, y: scope.binary(ast.Pow(), scope.number(x), scope.number(y))),
    math.pow: (2, lambda scope, x, y: scope.binary(ast.Pow(), _float(scope, x), _float(scope, y))),
    math.isnan: (1, partial(_classify, ast.NotEq(), None)),
    math.isinf: (1, partial(_classify, ast.Eq(), math.inf)),
    math.isfinite: (1, partial(_classify, ast.Lt(), math.inf)),
    min: (None, partial(_extreme, Op.MINIMUM, Op.FLOAT_MINIMUM)),
    max: (None, partial(_extreme, Op.MAXIMUM, Op.FLOAT_MAXIMUM)),
    len: (1, lambda scope, array: scope.builder.compute(Op.LENGTH, Type.INT, scope.array(array)[0])),
    language.fetch_add: (3, partial(_atomic, Op.ATOMIC, Modify.ADD_INT)),
    language.swap: (3, partial(_atomic, Op.ATOMIC, Modify.SET)),
    language.compare_and_swap: (4, partial(_atomic, Op.ATOMIC, Modify.COMPARE_AND_SET)),
    language.remote_add: (3, partial(_atomic, Op.UPDATE, Modify.ADD_INT)),
    language.remote_min: (3, partial(_atomic, Op.UPDATE, Modify.MIN_INT)),
    language.remote_max: (3, partial(_atomic, Op.UPDATE, Modify.MAX_INT)),
    language.remote_and: (3, partial(_atomic, Op.UPDATE, Modify.AND_BITS)),
    language.remote_or: (3, partial(_atomic, Op.UPDATE, Modify.OR_BITS)),
    language.remote_xor: (3, partial(_atomic, Op.UPDATE, Modify.XOR_BITS)),
    language.lock: (2, partial(_on_word, Op.LOCK)),
    language.unlock: (2, partial(_on_word, Op.UNLOCK)),
    language.barrier: (3, partial(_on_word, Op.BARRIER)),
    language.flush: (2, partial(_on_word, Op.FLUSH_WORD)),
    language.sync: (0, partial(_plain, Op.SYNC, None)),
    language.fence: (0, partial(_plain, Op.FENCE, None)),
    language.notify: (1, partial(_plain, Op.NOTIFY, None)),
    language.clock: (0, partial(_plain, Op.CLOCK, Type.INT)),
    language.here: (0, partial(_plain, Op.HERE, Type.INT)),
    language.random: (0, partial(_plain, Op.RANDOM, Type.FLOAT)),
    language.randrange: (1, partial(_plain, Op.RANDOM_BELOW, Type.INT)),
    language.lowest_bit: (1, partial(_plain, Op.LOWEST_BIT, Type.INT)),
    language.places: (0, lambda scope: scope.builder.constant(scope.builder.unit.target.places)),
    language.phase: (1, _phase),
}
