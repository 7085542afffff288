"""Compiles calls of intrinsics, built-in functions and math functions."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from archsim.program import language
from archsim.program.bytecode import MATH_FUNCTIONS, Modify, Op
from archsim.program.compiler.arrays import Element, array_type, has_rows, is_row, length_of, load
from archsim.program.compiler.expressions import Expressions
from archsim.program.compiler.ir import Entry, Label, Record, RecordType, Register, Type
from archsim.program.compiler.messages import compile_print
from archsim.program.compiler.source import source_of
from archsim.program.language import AnyKernel, Kernel

MAX_PHASES = 256
_TWO_OR_MORE = None
# What an atomic's operation becomes on an array of floats.
_ON_FLOATS = {
    Modify.ADD_INT: Modify.ADD_FLOAT,
    Modify.MIN_INT: Modify.MIN_FLOAT,
    Modify.MAX_INT: Modify.MAX_FLOAT,
}
# What a compare-and-swap loop computes in its place, on a machine without floating-point atomics.
_IN_SOFTWARE = {
    Modify.ADD_FLOAT: Op.FLOAT_ADD,
    Modify.MIN_FLOAT: Op.FLOAT_MINIMUM,
    Modify.MAX_FLOAT: Op.FLOAT_MAXIMUM,
}


class _Callable(NamedTuple):
    """A function that the compiler knows."""

    argument_count: int | None  # Or _TWO_OR_MORE.
    compile: Callable[..., Register | None]  # Takes the scope and the arguments' nodes, and returns any result.


def compile_call(scope: Expressions, function: object, node: ast.Call) -> Register | None:
    """Compiles a call of anything but a kernel, and returns its result, if it has one."""
    name = ast.unparse(node.func)
    if function is language.spawn or function is language.spawn_at:
        _spawn(scope, node, remote=function is language.spawn_at)
        return None
    if function is print:
        compile_print(scope, node)
        return None
    if function is language.parallel_range:
        raise scope.error("parallel_range() belongs in 'for name in parallel_range(...)'")
    # What the user calls may not be hashable.
    known = next((entry for key, entry in _FUNCTIONS.items() if key is function), None)
    if known is None:
        raise scope.error(f"{name}() cannot be called from a kernel; a function of your own needs @kernel")
    if known.argument_count is _TWO_OR_MORE:
        expected = "two or more"
        count_fits = len(node.args) >= 2
    else:
        expected = str(known.argument_count)
        count_fits = len(node.args) == known.argument_count
    if node.keywords or not count_fits:
        raise scope.error(f"{name}() takes {expected} argument(s), by position")
    return known.compile(scope, *node.args)


def bind_arguments(
    scope: Expressions, callee: AnyKernel, args: list[ast.expr], keywords: list[ast.keyword]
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
        if isinstance(kind, RecordType) or (is_row(value) and array_type(value) is kind):
            bound[name] = value
        else:
            bound[name] = scope.builder.convert(value, kind, what)
    return bound


def registers_of(values: dict[str, Register | Record]) -> list[Register]:
    """Returns the registers of some named values in order, with each record unfolded into those of its fields."""
    registers: list[Register] = []
    for value in values.values():
        registers += registers_of(value.fields) if isinstance(value, Record) else [value]
    return registers


def _spawn(scope: Expressions, node: ast.Call, remote: bool) -> None:
    """Compiles `spawn(kernel, ...)`, or, if `remote`, `spawn_at(array, index, kernel, ...)`."""
    kernel_position = 2 if remote else 0
    named = node.args[kernel_position] if len(node.args) > kernel_position else None
    callee = scope.python_object(named) if isinstance(named, (ast.Name, ast.Attribute)) else None
    if not isinstance(callee, Kernel):
        form = "spawn_at(array, index, " if remote else "spawn("
        raise scope.error(f"write {form}kernel, arguments...), with the name of a @kernel")
    address = []
    if remote:
        element = scope.word(node.args[0], node.args[1])
        address = [element.array, element.position]
    arguments = bind_arguments(scope, callee, node.args[kernel_position + 1 :], node.keywords)
    if local := next((register for register in registers_of(arguments) if register.words), None):
        raise scope.error(f"'{local.name}' is a local array, which another thread cannot be given")
    entry = Entry(callee, {name: value.type for name, value in arguments.items()})
    scope.builder.emit(Op.SPAWN_AT if remote else Op.SPAWN, *address, *registers_of(arguments), spawned=entry)


def _atomic(
    op: Op, how: Modify, scope: Expressions, array: ast.expr, index: ast.expr, *values: ast.expr
) -> Register | None:
    """Compiles an ATOMIC, which returns the word's old value, or an UPDATE. `how` is the operation as on ints."""
    element = scope.word(array, index)
    operands = [scope.typed(value, element.type, "the operand") for value in values]
    if element.type is Type.FLOAT:
        if how in (Modify.AND_BITS, Modify.OR_BITS, Modify.XOR_BITS):
            raise scope.error("a bit operation needs an Array[int]")
        how = _ON_FLOATS.get(how, how)
    if how in _IN_SOFTWARE and not scope.builder.unit.target.float_atomics:
        found = _compare_and_swap_loop(scope, element, _IN_SOFTWARE[how], operands[0])
        return found if op is Op.ATOMIC else None
    old = Register(element.type) if op is Op.ATOMIC else None
    scope.builder.emit(op, element.array, element.position, *operands, result=old, variant=how)
    return old


def _compare_and_swap_loop(scope: Expressions, element: Element, op: Op, operand: Register) -> Register:
    """Emits a loop that tries `word = word OP operand` until no other thread comes between. Returns the old value."""
    builder = scope.builder
    again = Label()
    found = load(builder, element)
    builder.place(again)
    expected = builder.compute(Op.MOVE, Type.FLOAT, found)
    new = builder.compute(op, Type.FLOAT, expected, operand)
    sources = element.array, element.position, expected, new
    builder.emit(Op.ATOMIC, *sources, result=found, variant=Modify.COMPARE_AND_SET)
    builder.emit(Op.JUMP_EQUAL, found, expected, variant=False, target=again)  # By bits, so that nan ends it.
    return found


def _on_word(op: Op, scope: Expressions, array: ast.expr, index: ast.expr, *counts: ast.expr) -> None:
    """Compiles a lock, an unlock, a flush, or a barrier, which alone has a count."""
    element = scope.word(array, index)
    if element.type is not Type.INT and op is not Op.FLUSH_WORD:
        raise scope.error("a lock or a barrier is a word of an Array[int]")
    operands = [scope.typed(count, Type.INT, "the count") for count in counts]
    scope.builder.emit(op, element.array, element.position, *operands)


def _one_instruction(op: Op, kind: Type | None, scope: Expressions, *args: ast.expr) -> Register | None:
    """Compiles an intrinsic that is one instruction on ints. `kind` is its result's type, if it has a result."""
    result = Register(kind) if kind else None
    scope.builder.emit(op, *(scope.typed(arg, Type.INT, "the argument") for arg in args), result=result)
    return result


def _phase(scope: Expressions, node: ast.expr) -> None:
    """Compiles `phase("name")`, and gives a new name the next number."""
    name = node.value if isinstance(node, ast.Constant) else None
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) or name == "total":
        raise scope.error("phase() takes a word in quotes, other than 'total': it becomes a statistic's name")
    phases = scope.builder.unit.phases
    if name not in phases:
        phases.append(name)
    if len(phases) > MAX_PHASES:
        raise scope.error(f"a program has at most {MAX_PHASES} phases")
    scope.builder.emit(Op.PHASE, variant=phases.index(name))


def _min_or_max(for_ints: Op, for_floats: Op, scope: Expressions, *args: ast.expr) -> Register:
    """Compiles `min` or `max` of two or more numbers, pair by pair."""
    best, *others = [scope.number(arg) for arg in args]
    for other in others:
        best, other, kind = scope.same_type(best, other)
        best = scope.builder.compute(for_ints if kind is Type.INT else for_floats, kind, best, other)
    return best


def _length(scope: Expressions, node: ast.expr) -> Register:
    value = scope.value(node)
    if not (array_type(value) or has_rows(value)):
        raise scope.error(f"'{ast.unparse(node)}' is {value.type}, where an array is needed")
    return length_of(scope.builder, value)


def _absolute(scope: Expressions, value: Register) -> Register:
    return scope.builder.compute(Op.ABSOLUTE if value.type is Type.INT else Op.FLOAT_ABSOLUTE, value.type, value)


def _to_float(scope: Expressions, node: ast.expr) -> Register:
    return scope.typed(node, Type.FLOAT, "the argument")


def _math_function(name: str, scope: Expressions, node: ast.expr) -> Register:
    return scope.builder.compute(Op.FUNCTION, Type.FLOAT, _to_float(scope, node), variant=MATH_FUNCTIONS.index(name))


def _to_int(rounding: str | None, scope: Expressions, node: ast.expr) -> Register:
    """Compiles a conversion to int. It applies the math function `rounding`, or else rounds towards zero."""
    value = scope.number(node)
    if value.type is Type.INT:
        return value
    if rounding:
        value = scope.builder.compute(Op.FUNCTION, Type.FLOAT, value, variant=MATH_FUNCTIONS.index(rounding))
    return scope.builder.compute(Op.TO_INT, Type.INT, value)


def _classify(comparison: ast.cmpop, bound: float | None, scope: Expressions, node: ast.expr) -> Register:
    """Compiles `abs(x) COMPARISON bound`. Without a bound it compares the value with itself, which finds nan."""
    size = _absolute(scope, _to_float(scope, node))
    other = size if bound is None else scope.builder.constant(bound)
    return scope.truth(lambda end: scope.compare(comparison, size, other, end, when=True))


# Every function that a kernel can call, apart from other kernels, the spawns and `print`.
_FUNCTIONS: dict[object, _Callable] = {
    **{getattr(math, name): _Callable(1, partial(_math_function, name)) for name in MATH_FUNCTIONS if name != "round"},
    math.floor: _Callable(1, partial(_to_int, "floor")),
    math.ceil: _Callable(1, partial(_to_int, "ceil")),
    math.trunc: _Callable(1, partial(_to_int, None)),
    round: _Callable(1, partial(_to_int, "round")),
    int: _Callable(1, partial(_to_int, None)),
    float: _Callable(1, _to_float),
    bool: _Callable(1, lambda scope, x: scope.truth(lambda end: scope.branch(x, end, when=True))),
    abs: _Callable(1, lambda scope, x: _absolute(scope, scope.number(x))),
    math.fabs: _Callable(1, lambda scope, x: _absolute(scope, _to_float(scope, x))),
    pow: _Callable(2, lambda scope, x, y: scope.binary(ast.Pow(), scope.number(x), scope.number(y))),
    math.pow: _Callable(2, lambda scope, x, y: scope.binary(ast.Pow(), _to_float(scope, x), _to_float(scope, y))),
    math.isnan: _Callable(1, partial(_classify, ast.NotEq(), None)),
    math.isinf: _Callable(1, partial(_classify, ast.Eq(), math.inf)),
    math.isfinite: _Callable(1, partial(_classify, ast.Lt(), math.inf)),
    min: _Callable(_TWO_OR_MORE, partial(_min_or_max, Op.MINIMUM, Op.FLOAT_MINIMUM)),
    max: _Callable(_TWO_OR_MORE, partial(_min_or_max, Op.MAXIMUM, Op.FLOAT_MAXIMUM)),
    len: _Callable(1, _length),
    language.fetch_add: _Callable(3, partial(_atomic, Op.ATOMIC, Modify.ADD_INT)),
    language.fetch_min: _Callable(3, partial(_atomic, Op.ATOMIC, Modify.MIN_INT)),
    language.fetch_max: _Callable(3, partial(_atomic, Op.ATOMIC, Modify.MAX_INT)),
    language.fetch_and: _Callable(3, partial(_atomic, Op.ATOMIC, Modify.AND_BITS)),
    language.fetch_or: _Callable(3, partial(_atomic, Op.ATOMIC, Modify.OR_BITS)),
    language.fetch_xor: _Callable(3, partial(_atomic, Op.ATOMIC, Modify.XOR_BITS)),
    language.swap: _Callable(3, partial(_atomic, Op.ATOMIC, Modify.SET)),
    language.compare_and_swap: _Callable(4, partial(_atomic, Op.ATOMIC, Modify.COMPARE_AND_SET)),
    language.remote_add: _Callable(3, partial(_atomic, Op.UPDATE, Modify.ADD_INT)),
    language.remote_min: _Callable(3, partial(_atomic, Op.UPDATE, Modify.MIN_INT)),
    language.remote_max: _Callable(3, partial(_atomic, Op.UPDATE, Modify.MAX_INT)),
    language.remote_and: _Callable(3, partial(_atomic, Op.UPDATE, Modify.AND_BITS)),
    language.remote_or: _Callable(3, partial(_atomic, Op.UPDATE, Modify.OR_BITS)),
    language.remote_xor: _Callable(3, partial(_atomic, Op.UPDATE, Modify.XOR_BITS)),
    language.lock: _Callable(2, partial(_on_word, Op.LOCK)),
    language.unlock: _Callable(2, partial(_on_word, Op.UNLOCK)),
    language.barrier: _Callable(3, partial(_on_word, Op.BARRIER)),
    language.flush: _Callable(2, partial(_on_word, Op.FLUSH_WORD)),
    language.sync: _Callable(0, partial(_one_instruction, Op.SYNC, None)),
    language.fence: _Callable(0, partial(_one_instruction, Op.FENCE, None)),
    language.notify: _Callable(1, partial(_one_instruction, Op.NOTIFY, None)),
    language.clock: _Callable(0, partial(_one_instruction, Op.CLOCK, Type.INT)),
    language.here: _Callable(0, partial(_one_instruction, Op.HERE, Type.INT)),
    language.random: _Callable(0, partial(_one_instruction, Op.RANDOM, Type.FLOAT)),
    language.randrange: _Callable(1, partial(_one_instruction, Op.RANDOM_BELOW, Type.INT)),
    language.lowest_bit: _Callable(1, partial(_one_instruction, Op.LOWEST_BIT, Type.INT)),
    language.popcount: _Callable(1, partial(_one_instruction, Op.POPULATION_COUNT, Type.INT)),
    language.places: _Callable(0, lambda scope: scope.builder.constant(scope.builder.unit.target.places)),
    language.slots: _Callable(0, lambda scope: scope.builder.constant(scope.builder.unit.target.slots)),
    language.phase: _Callable(1, _phase),
}
