"""Machines and workloads described in YAML. The keys are the parameters of the object that `base` names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import yaml

from archsim.config.parameter import Parameter
from archsim.config.simobject import SimObject, class_named_by_user, simobject_class
from archsim.core.errors import ConfigError, InputError, excerpt, suggestion
from archsim.io.guard import TextFromFile, current_guard
from archsim.io.reading import is_file, read_text

S = TypeVar("S", bound=SimObject)
FORMAT_VERSION = 1
MAX_BYTES = 2**18
MAX_DEPTH = 16
_NULL = "tag:yaml.org,2002:null"
_Entries = dict[str, tuple[yaml.Node, yaml.Node]]


def load_yaml(path: Path, resolve_base: Callable[[str, Path], S], shipped: bool = False) -> S:
    """The object that a file describes: the one its `base` names, with the file's other keys applied.

    `resolve_base` gets the name and this file's folder, and raises ValueError if it knows no such thing.
    """
    document = read_document(path)
    entries = entries_of(path, document)
    description = text_of(path, *entries.pop("description")) if "description" in entries else None
    if "version" in entries:
        key, value = entries.pop("version")
        if text_of(path, key, value) not in (str(FORMAT_VERSION), f"{FORMAT_VERSION}.0"):
            raise error_at(path, key, f"this release reads version {FORMAT_VERSION}, not {excerpt(value.value)}")
    if "base" not in entries:
        raise error_at(path, document, "the file needs 'base', naming the machine or workload that it changes")
    key, value = entries.pop("base")
    try:
        target = resolve_base(text_of(path, key, value), path.parent)
    except ValueError as error:
        raise error_at(path, key, str(error)) from None
    _apply(path, target, entries, shipped)
    target.__doc__ = description or target.__doc__
    return target


def read_document(path: Path) -> yaml.Node:
    current_guard().note_input(path)
    text = read_text(path, MAX_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    try:
        _check_events(path, text)
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.tag != _NULL]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        if "'\\t'" in str(error.problem):
            raise InputError(path, line, "this is not valid YAML: indent with spaces, not tabs") from None
        context = f"{error.context}, " if error.context else ""  # PyYAML splits its sentence in two.
        raise InputError(path, line, f"this is not valid YAML: {context}{error.problem}") from None
    except yaml.YAMLError:
        raise InputError(path, None, "this is not valid YAML: it holds a control character") from None
    if not documents:
        raise InputError(path, None, "the file is empty")
    if len(documents) > 1:
        raise error_at(path, documents[1], "a second YAML document starts here, after '---'; a file holds only one")
    document: yaml.Node = documents[0]
    return document


def _check_events(path: Path, text: str) -> None:
    """Refuses nesting that would exhaust the stack, and escapes that name no character."""
    loader = yaml.SafeLoader(text)
    depth = 0
    try:
        while event := loader.get_event():  # type: ignore[no-untyped-call]
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(path, event.start_mark.line + 1, f"it nests more than {MAX_DEPTH} deep")
            if isinstance(event, yaml.ScalarEvent):
                event.value.encode(errors="surrogateescape")
    except (ValueError, OverflowError):
        cause = "this is not valid YAML: an escape such as \\U names no character; write a path in single quotes"
        raise InputError(path, loader.line + 1, cause) from None


def entries_of(path: Path, node: yaml.Node) -> _Entries:
    if not isinstance(node, yaml.MappingNode):
        raise error_at(path, node, "expected lines of the form 'parameter: value'")
    entries: _Entries = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise error_at(path, key, "expected a parameter's name")
        name = key.value.strip().replace("-", "_")
        if name in entries:
            raise error_at(path, key, f"'{name}' was already given on line {entries[name][0].start_mark.line + 1}")
        entries[name] = key, value
    return entries


def _apply(path: Path, described: SimObject, entries: _Entries, shipped: bool, depth: int = 0) -> None:
    """A part is described before the keys that are its flags, since its type decides which those are."""
    for name, (key, node) in sorted(entries.items(), key=lambda entry: entry[0] not in described._parameters):
        target = next((owner for owner in described.flag_owners() if name in owner._parameters), None)
        if target is None:
            hint = suggestion(name, (known for owner in described.flag_owners() for known in owner._parameters))
            raise error_at(path, key, f"{type(described).__name__} has no parameter {excerpt(name)}{hint}")
        parameter = target._parameters[name]
        if depth > MAX_DEPTH:
            raise error_at(path, key, f"it nests more than {MAX_DEPTH} deep")
        try:
            if parameter.type.holds and isinstance(node, yaml.MappingNode):
                inner = entries_of(path, node)
                if "type" in inner or name not in target._children:
                    cls = parameter.type.holds()
                    find_class = simobject_class if shipped else class_named_by_user
                    named = find_class(text_of(path, *inner.pop("type")), cls) if "type" in inner else cls
                    if type(target._children.get(name)) is not named:
                        setattr(target, name, named())
                _apply(path, getattr(target, name), inner, shipped, depth + 1)
            else:
                value = _value(path, parameter, key, node)
                setattr(target, name, value if value is None else parameter.parse(value))
        except (ValueError, ConfigError) as error:
            shown = f" = {excerpt(node.value)}" if isinstance(node, yaml.ScalarNode) else ""
            raise error_at(path, key, f"{name}{shown}: {error}") from None


def _value(path: Path, parameter: Parameter[Any], key: yaml.Node, node: yaml.Node) -> Any:
    """Scalars stay text, for the parameter's type to read: YAML's own guesses make 010 eight."""
    if parameter.vector and isinstance(node, yaml.SequenceNode):
        return [text_of(path, key, item) for item in node.value]
    if parameter.type.row and isinstance(node, yaml.SequenceNode):
        return [_row(path, parameter.type.row, key, item) for item in node.value]
    if node.tag == _NULL:
        if parameter.default is not None:
            raise ValueError("it needs a value")
        return None
    text = text_of(path, key, node)
    if parameter.type.is_path and not text:
        raise ValueError("the name is empty")
    if not parameter.type.is_path or Path(text).is_absolute() or not is_file(path.parent / text):
        return text
    return f"{path.parent}/{text}"


def _row(path: Path, check: Callable[[Any], Any], key: yaml.Node, node: yaml.Node) -> Any:
    row = [text_of(path, key, item) for item in node.value] if isinstance(node, yaml.SequenceNode) else None
    try:
        check(row)
    except ValueError as error:
        raise error_at(path, node, str(error)) from None
    return row


def text_of(path: Path, key: yaml.Node, node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise error_at(path, key, f"'{key.value}' takes a single value")
    return TextFromFile(node.value.strip())


def error_at(path: Path, node: yaml.Node, cause: str) -> InputError:
    return InputError(path, node.start_mark.line + 1, cause)
