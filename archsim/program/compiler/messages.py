"""Compiles `print` and `assert`, whose text the host puts together from a thread's registers."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from archsim.program.bytecode import Op
from archsim.program.compiler.expressions import Expressions
from archsim.program.compiler.ir import Label, Register, Text, Type

HAS_TEXT = 1  # The variant of a NOTIFY that prints or fails, in place of passing a value.


def compile_print(scope: Expressions, node: ast.Call) -> None:
    """Compiles `print(...)` of numbers, strings and f-strings."""
    if node.keywords:
        raise scope.error("print() takes only numbers and text, by position")
    _emit_text(scope, "", node.args, fails=False)


def compile_assert(scope: Expressions, node: ast.Assert) -> None:
    """Compiles `assert test` or `assert test, message`."""
    holds = Label()
    scope.branch(node.test, holds, when=True)
    if node.msg:
        _emit_text(scope, "assertion failed: ", [node.msg], fails=True)
    else:
        _emit_text(scope, "assertion failed", [], fails=True)
    scope.builder.place(holds)


def require_positive(scope: Expressions, value: Register, what: str) -> None:
    """Refuses a constant int that is not above 0, or makes the run stop at such a variable."""
    if value.constant is not None:
        if value.constant <= 0:
            raise scope.error(f"{what} is {value.constant}, and must be above 0")
        return
    holds = Label()
    scope.compare(ast.Gt(), value, scope.builder.constant(0), holds, when=True)
    scope.builder.emit(Op.NOTIFY, value, variant=HAS_TEXT).text = Text(f"{what} is {{}}, and must be above 0", True)
    scope.builder.place(holds)


def _emit_text(scope: Expressions, opening: str, parts: Sequence[ast.expr], fails: bool) -> None:
    values: list[Register] = []
    template = opening + " ".join(_template_of(scope, part, values) for part in parts)
    scope.builder.emit(Op.NOTIFY, *values, variant=HAS_TEXT).text = Text(template, fails)


def _template_of(scope: Expressions, node: ast.expr, values: list[Register]) -> str:
    """Returns the template that `str.format` needs for some text or a number. It appends the numbers to `values`."""
    match node:
        case ast.Constant(value=str(text)):
            return text.replace("{", "{{").replace("}", "}}")
        case ast.JoinedStr():
            return "".join(_template_of(scope, part, values) for part in node.values)
        case ast.FormattedValue():
            values.append(scope.number(node.value))
            return f"{{:{_format_of(scope, node, values[-1].type)}}}"
    values.append(scope.number(node))
    return "{}"


def _format_of(scope: Expressions, node: ast.FormattedValue, kind: Type) -> str:
    """Returns what follows the colon in an f-string's field, and refuses it unless it suits the value's type."""
    parts = node.format_spec.values if isinstance(node.format_spec, ast.JoinedStr) else []
    spec = "".join(str(part.value) if isinstance(part, ast.Constant) else "{...}" for part in parts)
    try:
        format(-1 if kind is Type.INT else -1.0, spec)
    except (ValueError, OverflowError):
        raise scope.error(f"'{spec}' is not a fixed format for a value of the type {kind}") from None
    return spec
