"""Compiles `for i in parallel_range(...)`, which is Cilk's `cilk_for`.

The loop becomes a thread function of its own, which takes the variables that the body reads:

    def loop(variables..., first, count):
        while count > grain:
            shares = ceil(count / grain)
            kept = (shares - (shares >> 1)) * grain
            spawn(loop, variables..., first + kept * step, count - kept)
            count = kept
        for i in range(first, first + count * step, step):
            body

The thread that meets the loop spawns one such thread for the whole range, and syncs. With `grain=1` the body runs
just once, so the thread's context need not hold a serial loop's counter and bounds.

A sync in the body, such as that of an inner parallel loop, must not wait for the threads of other iterations. So if the
body has one, a thread that has spawned any of those also spawns its own share, and runs no iteration itself.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from archsim.program.bytecode import Op
from archsim.program.compiler import arrays
from archsim.program.compiler.expressions import Expressions
from archsim.program.compiler.ir import Builder, Label, Record, Register, ThreadFunction, Type
from archsim.program.compiler.messages import require_positive
from archsim.program.rows import Matrix


class Range(NamedTuple):
    """The arguments of a `range`."""

    start: Register
    stop: Register
    step: Register


# Emits one thread's part of a loop, given its variables, and either a range or the index of its only iteration.
ShareCompiler = Callable[[Builder, dict[str, Register | Record], Range | Register], None]


class _Homes(NamedTuple):
    """Where a loop's threads start: the one whose first iteration is i, at the home of `words[i * stride]`."""

    words: Register
    stride: Register


class _Splitting(NamedTuple):
    """How a loop is split among threads."""

    step: Register
    grain: Register  # The most iterations that one thread runs.
    at: _Homes | None


class _Captures:
    """Gives the loop's function a register of its own for each register of the kernel around it."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.inner: dict[Register, Register] = {}  # By the outer register.

    def register(self, outer: Register) -> Register:
        """Returns the loop's register for one of the kernel's. A constant stays one, and so needs no passing."""
        if outer.constant is not None:
            return self._builder.constant(outer.constant)
        return self.inner.setdefault(outer, Register(outer.type, outer.name or "argument", words=outer.words))

    def value(self, outer: Register | Record) -> Register | Record:
        """Does as `register`, for a record too."""
        if isinstance(outer, Record):
            return Record(outer.type, {name: self.value(field) for name, field in outer.fields.items()})
        return self.register(outer)


def compile_parallel_loop(
    scope: Expressions,
    whole: Range,
    keywords: list[ast.keyword],
    compile_share: ShareCompiler,
) -> None:
    """Compiles a parallel loop over the range `whole`."""
    builder = scope.builder
    require_positive(scope, whole.step, "the step of parallel_range()")
    count = _divide_up(scope, scope.binary(ast.Sub(), whole.stop, whole.start), whole.step)
    count.name = count.name or "count"
    splitting = _read_keywords(scope, keywords, whole.step, count)
    function, passed = _thread_function(scope, splitting, compile_share)

    empty = Label()
    scope.compare(ast.Gt(), count, builder.constant(0), empty, when=False)
    _spawn(builder, function, splitting.at, passed, whole.start, count)
    builder.place(empty)
    builder.emit(Op.SYNC)


def _divide_up(scope: Expressions, dividend: Register, divisor: Register) -> Register:
    if divisor.constant == 1:
        return dividend
    extra = scope.binary(ast.Sub(), divisor, scope.builder.constant(1))
    return scope.binary(ast.FloorDiv(), scope.binary(ast.Add(), dividend, extra), divisor)


def _read_keywords(scope: Expressions, keywords: list[ast.keyword], step: Register, count: Register) -> _Splitting:
    """Compiles `grain=` and `at=`. By default, the grain gives each of the machine's thread slots a share."""
    given = {keyword.arg: keyword.value for keyword in keywords}
    if not given.keys() <= {"grain", "at"}:
        raise scope.error("the only keywords of parallel_range() are grain and at")
    if "grain" in given:
        grain = scope.typed(given["grain"], Type.INT, "the grain")
        require_positive(scope, grain, "the grain of parallel_range()")
    else:
        grain = _divide_up(scope, count, scope.builder.constant(scope.builder.unit.target.slots))
    return _Splitting(step, grain, _read_homes(scope, given["at"]) if "at" in given else None)


def _read_homes(scope: Expressions, node: ast.expr) -> _Homes:
    """Compiles the value of `at=`. For a Matrix or a Ragged, iteration i belongs to the place of row i."""
    value = scope.value(node)
    one = scope.builder.constant(1)
    if arrays.has_rows(value) and value.type.cls is Matrix:
        return _Homes(arrays.field_of(value, "words"), arrays.field_of(value, "columns"))
    if arrays.has_rows(value):
        return _Homes(arrays.field_of(value, "start"), one)
    if isinstance(value, Record) or not value.type.element or value.words:
        raise scope.error("at= takes an array in simulated memory, a Matrix or a Ragged")
    return _Homes(value, one)


def _thread_function(
    scope: Expressions,
    outer: _Splitting,
    compile_share: ShareCompiler,
) -> tuple[ThreadFunction, list[Register]]:
    """Returns the loop's function, and the outer registers that it takes before `first` and `count`."""
    builder = Builder(scope.builder.unit, scope.builder.where)
    captures = _Captures(builder)
    variables = {name: captures.value(value) for name, value in scope.variables.items()}
    step = captures.register(outer.step)
    grain = captures.register(outer.grain)
    splitting = _Splitting(step, grain, outer.at and _Homes(*map(captures.register, outer.at)))
    first = Register(Type.INT, "first")
    count = Register(Type.INT, "count")
    if grain.constant == 1:
        compile_share(builder, variables, first)
    else:
        stop = _after(builder, first, count, step)
        stop.name = "stop"
        compile_share(builder, variables, Range(first, stop, step))

    # Only now is it known which variables the body reads, and so which the spawns before it must pass.
    used = {source for instruction in builder.code for source in instruction.sources}
    used |= {step, grain, *(splitting.at or ())}
    passed = {outside: inside for outside, inside in captures.inner.items() if inside in used}
    if local := next((register for register in passed if register.words), None):
        raise scope.error(f"the local array '{local.name}' cannot be used in a parallel loop, whose threads are others")
    function = ThreadFunction(builder, [*passed.values(), first, count])
    body_syncs = any(instruction.op == Op.SYNC for instruction in builder.code)
    end = Label()
    with builder.at_start():
        if body_syncs:
            _split_and_hand_over(builder, function, splitting, end)
        else:
            _split(builder, function, splitting)
    builder.place(end)
    builder.end_thread(None)
    return function, list(passed)


def _split_and_hand_over(builder: Builder, function: ThreadFunction, splitting: _Splitting, end: Label) -> None:
    """Emits the code by which a thread with too many iterations spawns threads for all of them, and goes to `end`."""
    *variables, first, count = function.parameters
    few_enough = Label()
    builder.emit(Op.JUMP_AT_MOST, count, splitting.grain, variant=True, target=few_enough)
    _split(builder, function, splitting)
    _spawn(builder, function, splitting.at, variables, first, count)
    builder.emit(Op.JUMP, target=end)
    builder.place(few_enough)


def _split(builder: Builder, function: ThreadFunction, splitting: _Splitting) -> None:
    """Emits the loop that hands the upper half of a thread's iterations to a child, until few enough are left."""
    *variables, first, count = function.parameters
    again = Label()
    done = Label()
    builder.place(again)
    builder.emit(Op.JUMP_AT_MOST, count, splitting.grain, variant=True, target=done)
    half = _upper_half(builder, count, splitting.grain)
    builder.emit(Op.SUBTRACT, count, half, result=count)
    middle = _after(builder, first, count, splitting.step)
    _spawn(builder, function, splitting.at, variables, middle, half)
    builder.emit(Op.JUMP, target=again)
    builder.place(done)


def _upper_half(builder: Builder, count: Register, grain: Register) -> Register:
    """Emits the number of iterations in the upper half of a thread's shares. Only the last share is short of `grain`.

    To halve the iterations themselves could make nearly twice as many shares, and some cores would then run two.
    """
    one = builder.constant(1)
    if grain.constant == 1:
        return builder.compute(Op.SHIFT_RIGHT, Type.INT, count, one)
    last_share = builder.compute(Op.FLOOR_DIVIDE, Type.INT, builder.compute(Op.SUBTRACT, Type.INT, count, one), grain)
    kept_shares = builder.compute(Op.ADD, Type.INT, builder.compute(Op.SHIFT_RIGHT, Type.INT, last_share, one), one)
    return builder.compute(Op.SUBTRACT, Type.INT, count, _times(builder, kept_shares, grain))


def _after(builder: Builder, first: Register, count: Register, step: Register) -> Register:
    """Emits first + count * step."""
    return builder.compute(Op.ADD, Type.INT, first, _times(builder, count, step))


def _times(builder: Builder, number: Register, factor: Register) -> Register:
    return number if factor.constant == 1 else builder.compute(Op.MULTIPLY, Type.INT, number, factor)


def _spawn(
    builder: Builder,
    function: ThreadFunction,
    at: _Homes | None,
    variables: list[Register],
    first: Register,
    count: Register,
) -> None:
    """Emits the spawn of a thread for `count` iterations from `first` on."""
    if at:
        position = _times(builder, first, at.stride)
        builder.emit(Op.SPAWN_AT, at.words, position, *variables, first, count, spawned=function)
    else:
        builder.emit(Op.SPAWN, *variables, first, count, spawned=function)
