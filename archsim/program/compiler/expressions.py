"""Compiles expressions and conditions."""

from __future__ import annotations

import ast
import numbers
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from archsim.core.errors import InputError, excerpt, suggestion
from archsim.program.bytecode import Op
from archsim.program.compiler import arrays
from archsim.program.compiler.arrays import Element
from archsim.program.compiler.ir import MAX_CONSTANT_BITS, Builder, Instruction, Label, Record, Register, Type
from archsim.program.compiler.source import Source


class _Operator(NamedTuple):
    """How a binary operator is compiled. An opcode is None where the operator does not apply to that type."""

    for_ints: Op | None
    for_floats: Op | None
    fold: Callable[..., float]  # Computes the result of two constants.


class _Comparison(NamedTuple):
    """How a comparison is compiled, with only the jumps for ==, < and <=."""

    for_ints: Op
    for_floats: Op
    swapped: bool = False  # Whether the operands change places.
    negated: bool = False


_BINARY: dict[type[ast.operator], _Operator] = {
    ast.Add: _Operator(Op.ADD, Op.FLOAT_ADD, operator.add),
    ast.Sub: _Operator(Op.SUBTRACT, Op.FLOAT_SUBTRACT, operator.sub),
    ast.Mult: _Operator(Op.MULTIPLY, Op.FLOAT_MULTIPLY, operator.mul),
    ast.Div: _Operator(None, Op.FLOAT_DIVIDE, operator.truediv),
    ast.FloorDiv: _Operator(Op.FLOOR_DIVIDE, Op.FLOAT_FLOOR_DIVIDE, operator.floordiv),
    ast.Mod: _Operator(Op.MODULO, Op.FLOAT_MODULO, operator.mod),
    ast.Pow: _Operator(Op.POWER, Op.FLOAT_POWER, operator.pow),
    ast.BitAnd: _Operator(Op.AND, None, operator.and_),
    ast.BitOr: _Operator(Op.OR, None, operator.or_),
    ast.BitXor: _Operator(Op.XOR, None, operator.xor),
    ast.LShift: _Operator(Op.SHIFT_LEFT, None, operator.lshift),
    ast.RShift: _Operator(Op.SHIFT_RIGHT, None, operator.rshift),
}
_COMPARE: dict[type[ast.cmpop], _Comparison] = {
    ast.Eq: _Comparison(Op.JUMP_EQUAL, Op.JUMP_FLOAT_EQUAL),
    ast.NotEq: _Comparison(Op.JUMP_EQUAL, Op.JUMP_FLOAT_EQUAL, negated=True),
    ast.Lt: _Comparison(Op.JUMP_LESS, Op.JUMP_FLOAT_LESS),
    ast.Gt: _Comparison(Op.JUMP_LESS, Op.JUMP_FLOAT_LESS, swapped=True),
    ast.LtE: _Comparison(Op.JUMP_AT_MOST, Op.JUMP_FLOAT_AT_MOST),
    ast.GtE: _Comparison(Op.JUMP_AT_MOST, Op.JUMP_FLOAT_AT_MOST, swapped=True),
}


class Expressions:
    """Compiles the expressions of one kernel, or of one inlined call of it, and holds its variables.

    A method that takes a node emits the code that evaluates it, and returns the register that then has its value.
    """

    def __init__(self, builder: Builder, source: Source) -> None:
        self.builder = builder
        self.source = source
        self.variables: dict[str, Register | Record] = {}

    def call(self, node: ast.Call) -> Register | None:
        """Compiles a call, and returns its result, if it has one. `Body` implements it, since it inlines statements."""
        raise NotImplementedError

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Attributes the instructions and the errors inside the block to a node's line."""
        outer = self.builder.where
        self.builder.where = self.source.where(node)
        yield
        self.builder.where = outer

    def error(self, reason: str) -> InputError:
        """Returns the error for a mistake on the line being compiled."""
        return self.builder.where.error(reason)

    def unsupported(self, node: ast.AST) -> InputError:
        """Returns the error for a piece of Python that the kernel language does not have."""
        text = excerpt(ast.unparse(node).partition("\n")[0])
        return self.source.error(node, f"{text} is not in the kernel language ({type(node).__name__})")

    def value(self, node: ast.expr) -> Register | Record:
        """Compiles an expression of any type: a number, an array or a record."""
        with self.at(node):
            return self._value(node)

    def register(self, node: ast.expr) -> Register:
        """Compiles an expression that must be a number or an array."""
        value = self.value(node)
        if isinstance(value, Record):
            raise self.source.error(node, f"a {value.type} can only be passed on, or have its fields read")
        return value

    def number(self, node: ast.expr) -> Register:
        """Compiles an expression that must be an int or a float."""
        value = self.register(node)
        if value.type.element:
            raise self.source.error(node, f"'{ast.unparse(node)}' is an array, where a number is needed")
        return value

    def typed(self, node: ast.expr, kind: Type, what: str) -> Register:
        """Compiles an expression that must have, or convert to, the type `kind`. An error calls it `what`."""
        return self.builder.convert(self.value(node), kind, what)

    def element(self, array: ast.expr, index: ast.expr) -> Element:
        """Compiles the array and the index of `array[index]`, without reading the word."""
        return self._element_of(self.value(array), array, index)

    def word(self, array: ast.expr, index: ast.expr) -> Element:
        """Does as `element`, for an intrinsic, which needs a word of simulated memory."""
        element = self.element(array, index)
        if element.array.words:
            raise self.error(f"'{ast.unparse(array)}' is a local array, which is not in simulated memory")
        return element

    def _element_of(self, value: Register | Record, array: ast.expr, index: ast.expr) -> Element:
        """Does the rest of `element`, given the value of `array`."""
        if arrays.has_rows(value) and isinstance(index, ast.Tuple) and len(index.elts) == 2:
            row, index = index.elts
            value = self._row(value, row)
        if not arrays.array_type(value):
            raise self.error(f"'{ast.unparse(array)}' is {value.type}, where an array is needed")
        return arrays.element_of(self.builder, value, self.typed(index, Type.INT, "an index"))

    def _row(self, rows: Record, index: ast.expr) -> Record:
        return arrays.row_of(self.builder, rows, self.typed(index, Type.INT, "an index"))

    def _subscript(self, node: ast.Subscript) -> Register | Record:
        """Compiles the read of `array[index]`, which is a word or a row."""
        value = self.value(node.value)
        if arrays.has_rows(value) and not isinstance(node.slice, ast.Tuple):
            return self._row(value, node.slice)
        return arrays.load(self.builder, self._element_of(value, node.value, node.slice))

    def record(self, node: ast.expr) -> Record | None:
        """Returns the record that a name, or a chain of fields, stands for, or None if it is no record."""
        if isinstance(node, ast.Attribute):
            owner = self.record(node.value)
            found = owner.fields.get(node.attr) if owner else None
        else:
            found = self.variables.get(node.id) if isinstance(node, ast.Name) else None
        return found if isinstance(found, Record) else None

    def python_object(self, node: ast.expr) -> object:
        """Returns the Python object that a name from outside the kernel, or an attribute of one, stands for."""
        if isinstance(node, ast.Name) and node.id not in self.source.locals:
            return self.source.lookup(node)
        if isinstance(node, ast.Attribute):
            owner = self.python_object(node.value)
            if not hasattr(owner, node.attr):
                raise self.error(f"'{ast.unparse(node)}' is not defined")
            return getattr(owner, node.attr)
        raise self.error(f"'{ast.unparse(node)}' has no attributes and cannot be called")

    def constant(self, value: object, text: str) -> Register:
        """Returns the register of a Python number. For anything else, raises an error that calls it `text`."""
        if isinstance(value, (numbers.Integral, np.bool_)):
            return self.builder.constant(int(value))
        if isinstance(value, numbers.Real):
            return self.builder.constant(float(value))
        raise self.error(f"{text} is a {type(value).__name__}; a kernel has ints, floats, and arrays passed to it")

    def same_type(self, left: Register, right: Register) -> tuple[Register, Register, Type]:
        """Returns two numbers in one type, and that type: int if both are ints, and otherwise float."""
        kind = Type.INT if left.type is right.type is Type.INT else Type.FLOAT
        return self.builder.convert(left, kind, "it"), self.builder.convert(right, kind, "it"), kind

    def binary(self, operation: ast.operator, left: Register, right: Register) -> Register:
        """Emits `left OPERATION right`, or computes it now if both are constants."""
        if type(operation) not in _BINARY:
            raise self.error("the operator @ is not in the kernel language")
        for_ints, for_floats, fold = _BINARY[type(operation)]
        negative_power = for_ints is Op.POWER and right.constant is not None and right.constant < 0
        if for_ints is None or negative_power:
            left = self.builder.convert(left, Type.FLOAT, "it")
        left, right, kind = self.same_type(left, right)
        op = for_ints if kind is Type.INT else for_floats
        if op is None:
            raise self.error("a bit operation needs ints, not floats")
        if left.constant is not None and right.constant is not None:
            grows = op in (Op.POWER, Op.SHIFT_LEFT)
            if grows and right.constant > MAX_CONSTANT_BITS:
                raise self.error("the constant is too large even for a float")
            if op is not Op.FLOAT_POWER:
                with suppress(ZeroDivisionError, ValueError):  # A fault is left to run time.
                    return self.builder.constant(fold(left.constant, right.constant))
        return self.builder.compute(op, kind, left, right)

    def branch(self, node: ast.expr, target: Label, when: bool) -> None:
        """Compiles a condition, so that it jumps to `target` if its truth is `when`, and otherwise falls through."""
        past = Label()
        with self.at(node):
            if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
                self.branch(node.operand, target, not when)
            elif isinstance(node, ast.BoolOp):
                decisive = isinstance(node.op, ast.Or)  # One true operand decides `or`, and one false operand `and`.
                for operand in node.values[:-1]:
                    self.branch(operand, target if when == decisive else past, decisive)
                self.branch(node.values[-1], target, when)
            elif isinstance(node, ast.Compare):
                self._compare_chain(node, target, when, past)
            else:
                self._test(self.number(node), target, when)
        self.builder.place(past)

    def _compare_chain(self, node: ast.Compare, target: Label, when: bool, past: Label) -> None:
        """Does as `branch` for `a < b <= c`, which is false as soon as one link is. `past` follows the whole."""
        if_false = past if when else target
        left = self.number(node.left)
        for comparison, operand in zip(node.ops, node.comparators, strict=True):
            if type(comparison) not in _COMPARE:
                raise self.unsupported(node)
            right = self.number(operand)
            if operand is node.comparators[-1]:
                self.compare(comparison, left, right, target, when)
            else:
                self.compare(comparison, left, right, if_false, when=False)
            left = right

    def compare(self, comparison: ast.cmpop, left: Register, right: Register, target: Label, when: bool) -> None:
        """Emits a jump to `target` that is taken if the truth of `left COMPARISON right` is `when`."""
        how = _COMPARE[type(comparison)]
        if how.swapped:
            left, right = right, left
        left, right, kind = self.same_type(left, right)
        op = how.for_ints if kind is Type.INT else how.for_floats
        self.builder.emit(op, left, right, variant=not when if how.negated else when, target=target)

    def truth(self, jump_if_true: Callable[[Label], None]) -> Register:
        """Returns a condition as the int 1 or 0. `jump_if_true` emits the condition, given where to jump."""
        result = Register(Type.INT)
        end = Label()
        self.builder.emit(Op.MOVE, self.builder.constant(1), result=result)
        jump_if_true(end)
        self.builder.emit(Op.MOVE, self.builder.constant(0), result=result)
        self.builder.place(end)
        return result

    def _test(self, value: Register, target: Label, when: bool) -> None:
        """Emits a jump to `target` that is taken if the truth of a number is `when`."""
        if value.constant is None:
            self.compare(ast.NotEq(), value, self.builder.constant(0), target, when)
        elif bool(value.constant) == when:
            self.builder.emit(Op.JUMP, target=target)

    def _value(self, node: ast.expr) -> Register | Record:
        match node:
            case ast.Constant():
                return self.constant(node.value, excerpt(node.value))
            case ast.Name() if node.id in self.source.locals:
                if node.id not in self.variables:
                    raise self.error(f"'{node.id}' is read before it is assigned")
                return self.variables[node.id]
            case ast.Attribute() if record := self.record(node.value):
                if node.attr not in record.fields:
                    raise self.error(f"{record.type} has no '{node.attr}'{suggestion(node.attr, record.fields)}")
                return record.fields[node.attr]
            case ast.Name() | ast.Attribute():
                return self.constant(self.python_object(node), f"'{ast.unparse(node)}'")
            case ast.Subscript():
                return self._subscript(node)
            case ast.BinOp():
                return self.binary(node.op, self.number(node.left), self.number(node.right))
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return self.truth(lambda end: self.branch(node, end, when=True))
            case ast.UnaryOp():
                return self._unary(node.op, self.number(node.operand))
            case ast.BoolOp() | ast.IfExp():
                return self._choice(node)
            case ast.Call():
                result = self.call(node)
                if result is None:
                    raise self.error(f"{ast.unparse(node.func)}() returns no value")
                return result
        raise self.unsupported(node)

    def _unary(self, operation: ast.unaryop, value: Register) -> Register:
        """Emits `+value`, `~value` or `-value`."""
        if isinstance(operation, ast.UAdd):
            return value
        if isinstance(operation, ast.Invert):
            return self.binary(ast.BitXor(), value, self.builder.constant(-1))
        if value.constant is not None:
            return self.builder.constant(-value.constant)
        if value.type is Type.FLOAT:
            return self.builder.compute(Op.FLOAT_NEGATE, Type.FLOAT, value)
        return self.binary(ast.Sub(), self.builder.constant(0), value)

    def _choice(self, node: ast.BoolOp | ast.IfExp) -> Register:
        """Compiles `a if test else b`, `a and b` or `a or b`, whose value is whichever operand is chosen."""
        result = Register(Type.INT)
        end = Label()
        moves: list[Instruction] = []
        if isinstance(node, ast.IfExp):
            otherwise = Label()
            self.branch(node.test, otherwise, when=False)
            moves.append(self.builder.emit(Op.MOVE, self.register(node.body), result=result))
            self.builder.emit(Op.JUMP, target=end)
            self.builder.place(otherwise)
            moves.append(self.builder.emit(Op.MOVE, self.register(node.orelse), result=result))
        else:
            for operand in node.values:
                moves.append(self.builder.emit(Op.MOVE, self.number(operand), result=result))
                if operand is not node.values[-1]:
                    self._test(moves[-1].sources[0], end, when=isinstance(node.op, ast.Or))
        self.builder.place(end)
        self._settle_type(result, moves)
        return result

    def _settle_type(self, result: Register, moves: list[Instruction]) -> None:
        """Gives a choice's result the type of its alternatives. If any is a float, the ints are converted."""
        if any(move.sources[0].words for move in moves):
            raise self.error("a local array cannot be one of the alternatives")
        kinds = {move.sources[0].type for move in moves}
        if len(kinds) > 1 and kinds != {Type.INT, Type.FLOAT}:
            raise self.error(f"the alternatives have different types: {' and '.join(sorted(map(str, kinds)))}")
        result.type = Type.FLOAT if len(kinds) > 1 else kinds.pop()
        for move in moves:
            (alternative,) = move.sources
            if alternative.type is result.type:
                continue
            if alternative.constant is None:
                move.op = Op.TO_FLOAT
            else:
                move.sources = (self.builder.convert(alternative, Type.FLOAT, "it"),)
