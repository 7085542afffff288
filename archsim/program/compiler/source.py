"""A kernel's syntax tree, signature and surroundings."""

from __future__ import annotations

import ast
import builtins
import inspect
import typing
from typing import Any

from archsim.core.errors import InputError, suggestion
from archsim.program.compiler.ir import RecordType, Type, Where
from archsim.program.language import Array, Kernel

MAX_NESTING = 100
MAX_RECORD_DEPTH = 4


class Source:
    def __init__(self, kernel: Kernel[..., Any]) -> None:
        self._function = function = kernel.function
        self.name: str = function.__name__
        self.file: str = function.__code__.co_filename
        self.node = self._parse()
        self.locals = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        self.signature = inspect.signature(function)
        if self.node.args.vararg or self.node.args.kwarg:
            raise self.error(self.node, "a kernel cannot take *args or **kwargs")
        try:
            hints = typing.get_type_hints(function)
            self.parameters = {name: self._parameter_type(name, hints) for name in self.signature.parameters}
        except (NameError, SyntaxError, TypeError, AttributeError) as error:
            raise self.error(self.node, f"an annotation cannot be read: {error}") from None
        self.returns = simple_type(hints.get("return"))
        if (self.returns and self.returns.element) or (
            not self.returns and hints.get("return", type(None)) is not type(None)
        ):
            raise self.error(self.node, "a kernel returns int, float, bool or None")

    def where(self, node: ast.AST) -> Where:
        return Where(self.file, getattr(node, "lineno", self.node.lineno), self.name)

    def error(self, node: ast.AST, reason: str) -> InputError:
        return self.where(node).error(reason)

    def lookup(self, node: ast.Name) -> Any:
        """The value of a name that is not the kernel's own, as it is now."""
        function = self._function
        scope = {**vars(builtins), **function.__globals__}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                scope[name] = cell.cell_contents
            except ValueError:
                scope.pop(name, None)
        if node.id not in scope:
            hint = suggestion(node.id, [*scope, *self.locals])
            raise self.error(node, f"'{node.id}' is not defined{hint if hint.endswith('?') else ''}")
        return scope[node.id]

    def _parse(self) -> ast.FunctionDef:
        start = Where(self.file, self._function.__code__.co_firstlineno, self.name)
        try:
            lines, first = inspect.getsourcelines(self._function)
            # An indented definition parses as the body of an `if`, whatever the indentation of its comments.
            indented = lines[0][0].isspace()
            node = ast.parse("if 1:\n" * indented + "".join(lines)).body[0]
        except (OSError, SyntaxError):
            raise start.error("its source cannot be read; a kernel must be in a file or a notebook cell") from None
        node = node.body[0] if isinstance(node, ast.If) else node
        if not isinstance(node, ast.FunctionDef):
            raise start.error("a kernel is a plain function, written with def")
        level: list[ast.AST] = [node]
        for _ in range(MAX_NESTING):
            level = [child for parent in level for child in ast.iter_child_nodes(parent)]
        if level:
            raise start.error(f"its statements and expressions nest more than {MAX_NESTING} deep")
        return ast.increment_lineno(node, first - 1 - indented)

    def _parameter_type(self, name: str, hints: dict[str, Any]) -> Type | RecordType:
        if kind := type_of(_AnyRecord if name == "self" and hints.get(name, Any) is Any else hints.get(name)):
            return kind
        raise self.error(
            self.node,
            f"annotate the parameter '{name}' as int, float, bool, Array[int], Array[float], or a NamedTuple of those",
        )


class _AnyRecord(typing.Protocol):
    """The type of a method's `self`."""


def type_of(hint: Any, depth: int = 0) -> Type | RecordType | None:
    """None if the kernel language has no such type."""
    if kind := simple_type(hint):
        return kind
    if not isinstance(hint, type) or hint is Array or depth > MAX_RECORD_DEPTH:
        return None
    if typing.Protocol in hint.__bases__:
        return RecordType(hint, None)
    if not (issubclass(hint, tuple) and hasattr(hint, "_fields")):
        return None
    hinted = typing.get_type_hints(hint)
    fields = {field: each for field in hint._fields if (each := type_of(hinted.get(field), depth + 1))}
    return RecordType(hint, fields) if len(fields) == len(hint._fields) else None


def simple_type(hint: Any) -> Type | None:
    if typing.get_origin(hint) is Array:
        return {int: Type.INT_ARRAY, float: Type.FLOAT_ARRAY}.get(typing.get_args(hint)[0])
    return Type.INT if hint in (int, bool) else Type.FLOAT if hint is float else None


def source_of(kernel: Kernel[..., Any]) -> Source:
    """Reads a kernel once."""
    cache = vars(kernel)
    if "_source" not in cache:
        cache["_source"] = Source(kernel)
    source: Source = cache["_source"]
    return source
