"""Compiles expressions and conditions."""

from __future__ import annotations

import ast
import numbers
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from archsim.core.errors import InputError, excerpt, suggestion
from archsim.program.bytecode import Op
from archsim.program.compiler.ir import MAX_CONSTANT_BITS, Builder, Instruction, Label, Record, Register, Type
from archsim.program.compiler.source import Source

# For each operator: the opcode for ints, that for floats, and the function that folds two constants.
_BINARY: dict[type[ast.operator], tuple[Op | None, Op | None, Callable[[Any, Any], Any]]] = {
    ast.Add: (Op.ADD, Op.FLOAT_ADD, operator.add),
    ast.Sub: (Op.SUBTRACT, Op.FLOAT_SUBTRACT, operator.sub),
    ast.Mult: (Op.MULTIPLY, Op.FLOAT_MULTIPLY, operator.mul),
    ast.Div: (None, Op.FLOAT_DIVIDE, operator.truediv),
    ast.FloorDiv: (Op.FLOOR_DIVIDE, Op.FLOAT_FLOOR_DIVIDE, operator.floordiv),
    ast.Mod: (Op.MODULO, Op.FLOAT_MODULO, operator.mod),
    ast.Pow: (Op.POWER, Op.FLOAT_POWER, operator.pow),
    ast.BitAnd: (Op.AND, None, operator.and_),
    ast.BitOr: (Op.OR, None, operator.or_),
    ast.BitXor: (Op.XOR, None, operator.xor),
    ast.LShift: (Op.SHIFT_LEFT, None, operator.lshift),
    ast.RShift: (Op.SHIFT_RIGHT, None, operator.rshift),
}
# For each comparison: the jumps for ints and floats, whether the operands swap, and whether it is negated.
_COMPARE: dict[type[ast.cmpop], tuple[Op, Op, bool, bool]] = {
    ast.Eq: (Op.JUMP_EQUAL, Op.JUMP_FLOAT_EQUAL, False, False),
    ast.NotEq: (Op.JUMP_EQUAL, Op.JUMP_FLOAT_EQUAL, False, True),
    ast.Lt: (Op.JUMP_LESS, Op.JUMP_FLOAT_LESS, False, False),
    ast.Gt: (Op.JUMP_LESS, Op.JUMP_FLOAT_LESS, True, False),
    ast.LtE: (Op.JUMP_AT_MOST, Op.JUMP_FLOAT_AT_MOST, False, False),
    ast.GtE: (Op.JUMP_AT_MOST, Op.JUMP_FLOAT_AT_MOST, True, False),
}


class Expressions:
    """The variables of one kernel, or of one inlined call of it, and the expressions over them."""

    def __init__(self, builder: Builder, source: Source) -> None:
        self.builder = builder
        self.source = source
        self.variables: dict[str, Register | Record] = {}

    def call(self, node: ast.Call) -> Register | None:
        raise NotImplementedError

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        outer, self.builder.where = self.builder.where, self.source.where(node)
        yield
        self.builder.where = outer

    def error(self, reason: str) -> InputError:
        return self.builder.where.error(reason)

    def unsupported(self, node: ast.AST) -> InputError:
        text = excerpt(ast.unparse(node).partition("\n")[0])
        return self.source.error(node, f"{text} is not in the kernel language ({type(node).__name__})")

    def value(self, node: ast.expr) -> Register | Record:
        with self.at(node):
            return self._value(node)

    def register(self, node: ast.expr) -> Register:
        value = self.value(node)
        if isinstance(value, Record):
            raise self.source.error(node, f"a {value.type} can only be passed on, or have its fields read")
        return value

    def number(self, node: ast.expr) -> Register:
        value = self.register(node)
        if value.type.element:
            raise self.source.error(node, f"'{ast.unparse(node)}' is an array, where a number is needed")
        return value

    def typed(self, node: ast.expr, kind: Type, what: str) -> Register:
        return self.builder.convert(self.value(node), kind, what)

    def array(self, node: ast.expr) -> tuple[Register, Type]:
        """The array and the type of its elements."""
        array = self.register(node)
        if not array.type.element:
            raise self.error(f"'{ast.unparse(node)}' is {array.type}, where an array is needed")
        return array, array.type.element

    def word(self, array: ast.expr, index: ast.expr) -> tuple[Register, Register, Type]:
        register, element = self.array(array)
        return register, self.typed(index, Type.INT, "an index"), element

    def record(self, node: ast.expr) -> Record | None:
        """The record that a name, or a chain of fields, stands for, if it does."""
        if isinstance(node, ast.Attribute):
            owner = self.record(node.value)
            found = owner.fields.get(node.attr) if owner else None
        else:
            found = self.variables.get(node.id) if isinstance(node, ast.Name) else None
        return found if isinstance(found, Record) else None

    def outer(self, node: ast.expr) -> Any:
        """The Python object that a name from outside the kernel, or an attribute of one, stands for."""
        if isinstance(node, ast.Name) and node.id not in self.source.locals:
            return self.source.lookup(node)
        if isinstance(node, ast.Attribute):
            owner = self.outer(node.value)
            if not hasattr(owner, node.attr):
                raise self.error(f"'{ast.unparse(node)}' is not defined")
            return getattr(owner, node.attr)
        raise self.error(f"'{ast.unparse(node)}' has no attributes and cannot be called")

    def constant(self, value: Any, text: str) -> Register:
        if isinstance(value, (numbers.Integral, np.bool_)):
            return self.builder.constant(int(value))
        if isinstance(value, numbers.Real):
            return self.builder.constant(float(value))
        raise self.error(f"{text} is a {type(value).__name__}; a kernel has ints, floats, and arrays passed to it")

    def common(self, left: Register, right: Register) -> tuple[Register, Register, Type]:
        """Two numbers as ints if both are, and else as floats."""
        kind = Type.INT if left.type is right.type is Type.INT else Type.FLOAT
        return self.builder.convert(left, kind, "it"), self.builder.convert(right, kind, "it"), kind

    def binary(self, operation: ast.operator, left: Register, right: Register) -> Register:
        if type(operation) not in _BINARY:
            raise self.error("the operator @ is not in the kernel language")
        for_ints, for_floats, fold = _BINARY[type(operation)]
        negative_power = for_ints is Op.POWER and right.constant is not None and right.constant < 0
        if for_ints is None or negative_power:
            left = self.builder.convert(left, Type.FLOAT, "it")
        left, right, kind = self.common(left, right)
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
        """Jumps to `target` if the truth of `node` is `when`."""
        past = Label()
        with self.at(node):
            if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
                self.branch(node.operand, target, not when)
            elif isinstance(node, ast.BoolOp):
                decisive = isinstance(node.op, ast.Or)
                for operand in node.values[:-1]:
                    self.branch(operand, target if when == decisive else past, decisive)
                self.branch(node.values[-1], target, when)
            elif isinstance(node, ast.Compare):
                left = self.number(node.left)
                for comparison, operand in zip(node.ops, node.comparators, strict=True):
                    if type(comparison) not in _COMPARE:
                        raise self.unsupported(node)
                    right = self.number(operand)
                    if operand is node.comparators[-1]:
                        self.compare(comparison, left, right, target, when)
                    else:
                        self.compare(comparison, left, right, past if when else target, False)
                    left = right
            else:
                self._test(self.number(node), target, when)
        self.builder.place(past)

    def compare(self, comparison: ast.cmpop, left: Register, right: Register, to: Label, when: bool) -> None:
        for_ints, for_floats, swapped, negated = _COMPARE[type(comparison)]
        left, right, kind = self.common(right, left) if swapped else self.common(left, right)
        op = for_ints if kind is Type.INT else for_floats
        self.builder.emit(op, left, right, variant=when != negated, target=to)

    def truth(self, jump_if_true: Callable[[Label], None]) -> Register:
        """1 or 0."""
        result, end = Register(Type.INT), Label()
        self.builder.emit(Op.MOVE, self.builder.constant(1), result=result)
        jump_if_true(end)
        self.builder.emit(Op.MOVE, self.builder.constant(0), result=result)
        self.builder.place(end)
        return result

    def _test(self, value: Register, target: Label, when: bool) -> None:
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
                return self.constant(self.outer(node), f"'{ast.unparse(node)}'")
            case ast.Subscript():
                array, index, element = self.word(node.value, node.slice)
                return self.builder.compute(Op.LOAD, element, array, index)
            case ast.BinOp():
                return self.binary(node.op, self.number(node.left), self.number(node.right))
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return self.truth(lambda end: self.branch(node, end, True))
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
        """The value of whichever operand is chosen. Its type is known only once all are compiled."""
        result, end = Register(Type.INT), Label()
        moves: list[Instruction] = []
        if isinstance(node, ast.IfExp):
            otherwise = Label()
            self.branch(node.test, otherwise, False)
            moves.append(self.builder.emit(Op.MOVE, self.register(node.body), result=result))
            self.builder.emit(Op.JUMP, target=end)
            self.builder.place(otherwise)
            moves.append(self.builder.emit(Op.MOVE, self.register(node.orelse), result=result))
        else:
            for operand in node.values:
                moves.append(self.builder.emit(Op.MOVE, self.number(operand), result=result))
                if operand is not node.values[-1]:
                    self._test(moves[-1].sources[0], end, isinstance(node.op, ast.Or))
        self.builder.place(end)
        kinds = {move.sources[0].type for move in moves}
        if len(kinds) > 1 and kinds != {Type.INT, Type.FLOAT}:
            raise self.error(f"the alternatives have different types: {' and '.join(sorted(map(str, kinds)))}")
        result.type = Type.FLOAT if len(kinds) > 1 else kinds.pop()
        for move in moves:
            if move.sources[0].type is not result.type:
                if move.sources[0].constant is None:
                    move.op = Op.TO_FLOAT
                else:
                    move.sources = (self.builder.convert(move.sources[0], Type.FLOAT, "it"),)
        return result
