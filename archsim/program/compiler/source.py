"""A kernel's syntax tree, signature and surroundings."""

from __future__ import annotations

import ast
import builtins
import inspect
import typing

from archsim.core.errors import InputError, did_you_mean
from archsim.program.compiler.ir import RecordType, Type, Where
from archsim.program.language import AnyKernel, Array
from archsim.program.rows import Matrix, Ragged

MAX_NESTING = 100
MAX_RECORD_DEPTH = 4
_ARRAY_TYPES = {int: Type.INT_ARRAY, float: Type.FLOAT_ARRAY}


class Source:
    """What the compiler reads of one kernel: its syntax tree, its types, and the names that it can see."""

    def __init__(self, kernel: AnyKernel) -> None:
        function = kernel.function
        self._function = function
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
        self.returns = self._return_type(hints.get("return", type(None)))

    def where(self, node: ast.AST) -> Where:
        """Returns the line on which a node of the syntax tree stands."""
        return Where(self.file, getattr(node, "lineno", self.node.lineno), self.name)

    def error(self, node: ast.AST, reason: str) -> InputError:
        """Returns the error for a mistake at a node of the syntax tree."""
        return self.where(node).error(reason)

    def lookup(self, node: ast.Name) -> object:
        """Returns the present value of a name from outside the kernel: in a closure, a global, or a built-in."""
        function = self._function
        scope = {**vars(builtins), **function.__globals__}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                scope[name] = cell.cell_contents
            except ValueError:  # The enclosing function has not assigned it yet.
                scope.pop(name, None)
        if node.id not in scope:
            hint = did_you_mean(node.id, [*scope, *self.locals])
            raise self.error(node, f"'{node.id}' is not defined{hint}")
        return scope[node.id]

    def _parse(self) -> ast.FunctionDef:
        """Returns the kernel's syntax tree, with the line numbers of its file."""
        start = Where(self.file, self._function.__code__.co_firstlineno, self.name)
        try:
            lines, first_line = inspect.getsourcelines(self._function)
            if lines[0][0].isspace():
                # An indented definition parses as the body of an `if`, whatever the indentation of its comments.
                lines = ["if 1:\n", *lines]
                first_line -= 1
            node = ast.parse("".join(lines)).body[0]
        except (OSError, SyntaxError):
            raise start.error("its source cannot be read; a kernel must be in a file or a notebook cell") from None
        node = node.body[0] if isinstance(node, ast.If) else node
        if not isinstance(node, ast.FunctionDef):
            raise start.error("a kernel is a plain function, written with def")
        if _nests_too_deeply(node):
            raise start.error(f"its statements and expressions nest more than {MAX_NESTING} deep")
        return ast.increment_lineno(node, first_line - 1)

    def _parameter_type(self, name: str, hints: dict[str, object]) -> Type | RecordType:
        hint = hints.get(name)
        if name == "self" and (name not in hints or hint is typing.Any):
            hint = _AnyRecord
        if kind := type_of(hint):
            return kind
        raise self.error(
            self.node,
            f"annotate the parameter '{name}' as int, float, bool, Array[int], Array[float], a Matrix or a Ragged of "
            "ints or floats, or a NamedTuple of those",
        )

    def _return_type(self, hint: object) -> Type | None:
        if hint is type(None):
            return None
        kind = simple_type(hint)
        if kind is None or kind.element:
            raise self.error(self.node, "a kernel returns int, float, bool or None")
        return kind


class _AnyRecord(typing.Protocol):
    """The type of a method's `self`."""


def _nests_too_deeply(node: ast.AST) -> bool:
    """Returns whether a tree is deeper than MAX_NESTING. It goes level by level, so it needs no deep stack itself."""
    level = [node]
    for _ in range(MAX_NESTING):
        level = [child for parent in level for child in ast.iter_child_nodes(parent)]
    return bool(level)


def type_of(hint: object, depth: int = 0) -> Type | RecordType | None:
    """Returns the kernel language's type for an annotation, or None if it has no such type."""
    if kind := simple_type(hint):
        return kind
    if typing.get_origin(hint) in (Matrix, Ragged):
        return _type_of_rows(hint)
    if not isinstance(hint, type) or hint is Array or depth > MAX_RECORD_DEPTH:
        return None
    if typing.Protocol in hint.__bases__:
        return RecordType(hint, None)
    if not (issubclass(hint, tuple) and hasattr(hint, "_fields")):
        return None
    field_hints = typing.get_type_hints(hint)
    fields = {field: known for field in hint._fields if (known := type_of(field_hints.get(field), depth + 1))}
    return RecordType(hint, fields) if len(fields) == len(hint._fields) else None


def _type_of_rows(hint: object) -> RecordType | None:
    """Returns the type for Matrix[...] or Ragged[...], or None unless the elements are ints or floats."""
    words = _ARRAY_TYPES.get(typing.get_args(hint)[0])
    if words is None:
        return None
    if typing.get_origin(hint) is Matrix:
        return RecordType(Matrix, {"words": words, "rows": Type.INT, "columns": Type.INT})
    return RecordType(Ragged, {"words": words, "start": Type.INT_ARRAY, "length": Type.INT_ARRAY})


def simple_type(hint: object) -> Type | None:
    """Returns the type for an annotation of a number or an array, or None for any other annotation."""
    if typing.get_origin(hint) is Array:
        return _ARRAY_TYPES.get(typing.get_args(hint)[0])
    if hint in (int, bool):
        return Type.INT
    return Type.FLOAT if hint is float else None


def source_of(kernel: AnyKernel) -> Source:
    """Returns a kernel's Source, which is read on first use and then kept with the kernel."""
    cache = vars(kernel)
    if "_source" not in cache:
        cache["_source"] = Source(kernel)
    source: Source = cache["_source"]
    return source
