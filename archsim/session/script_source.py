"""Finds out from a script's source whether it reads its own arguments, and which flags it defines."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

# Importing one of these counts as reading the arguments.
_PARSING_LIBRARIES = {
    *("argparse", "fileinput", "getopt", "optparse"),
    *("absl", "click", "docopt", "fire", "hydra", "typer", "tyro"),
}
_ATTRIBUTES_THAT_READ_ARGUMENTS = {"argv", "orig_argv", "parse_known_args"}
_CALLS_THAT_NAME_A_FLAG = {"add_argument", "add_option", "option", "Option", "index", "startswith"}


class OwnArguments(NamedTuple):
    """What a script's source says about its use of the command line."""

    are_read: bool = False  # Whether the script reads its arguments itself.
    flags: frozenset[str] = frozenset()  # The flags that it names.
    flags_are_complete: bool = False  # True if it uses argparse, and spells out the name of each flag.
    words: frozenset[str] = frozenset()  # The strings and names in the source that it could make a flag's name from.

    def claims(self, argument: str) -> bool:
        """Returns whether an argument such as '--seed=3' or '-P4' is, or may well be, a flag of the script's own.

        A script that computes its flags' names, or uses getopt, has 'seed' somewhere in its source if it has --seed.
        """
        if not argument.startswith("-"):
            return False
        flag = argument.partition("=")[0] if argument.startswith("--") else argument[:2]
        return flag in self.flags or (not self.flags_are_complete and _as_word(flag) in self.words)

    def defines(self, flag: str) -> bool:
        """Returns whether the script names the flag, a flag that it abbreviates, or the switch that it negates."""
        positive = flag.replace("--no-", "--", 1)
        return any(own.startswith((flag, positive)) for own in self.flags)


def own_arguments(script: Path) -> OwnArguments:
    """Reads the source of a script and of the modules that it has imported, since its parser may be in one of those."""
    nodes = [node for tree in _syntax_trees(str(script), package="", seen=set()) for node in ast.walk(tree)]
    return OwnArguments(
        are_read=any(map(_reads_arguments, nodes)),
        flags=frozenset(flag for node in nodes for flag in _flags_named_by(node)),
        flags_are_complete=_spells_out_all_flags(nodes),
        words=frozenset(_as_word(word) for node in nodes for word in _words_in(node)),
    )


def _syntax_trees(file: str, package: str, seen: set[str]) -> Iterator[ast.AST]:
    """Yields the syntax tree of a file, and those of the modules that it has imported, directly or not."""
    seen.add(file)
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # A compiled module has no source.
        return
    yield tree
    if "site-packages" in Path(file).parts:
        return  # What an installed library imports in turn says nothing about the script.
    imported = [name for node in ast.walk(tree) for name in _names_imported_by(node, package)]
    for name in imported:
        top_package = name.partition(".")[0]
        if top_package in ("archsim", "m5") or top_package in sys.stdlib_module_names:
            continue
        module = sys.modules.get(name)
        source = getattr(module, "__file__", None)
        if source and source not in seen:
            yield from _syntax_trees(source, getattr(module, "__package__", None) or "", seen)


def _names_imported_by(node: ast.AST, package: str = "") -> list[str]:
    """Returns the full names that a statement imports: ['a.b', 'a.b.c'] for `from a.b import c`."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    base = package.rsplit(".", node.level - 1)[0] if node.level else ""  # The level counts the leading dots.
    module = ".".join(part for part in (base, node.module) if part)
    return [module, *(f"{module}.{alias.name}" for alias in node.names)]


def _reads_arguments(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in _ATTRIBUTES_THAT_READ_ARGUMENTS
    if isinstance(node, ast.Name):
        return node.id == "argv"
    return any(name == "sys.argv" or name.partition(".")[0] in _PARSING_LIBRARIES for name in _names_imported_by(node))


def _flags_named_by(node: ast.AST) -> list[str]:
    """Returns the flags that a call such as `add_argument` defines, or that a comparison looks for."""
    if isinstance(node, ast.Compare):
        operands = [node.left, *node.comparators]
    elif isinstance(node, ast.Call) and _called_name(node) in _CALLS_THAT_NAME_A_FLAG:
        operands = node.args
    else:
        return []
    constants = [part.value for operand in operands for part in ast.walk(operand) if isinstance(part, ast.Constant)]
    return [text.partition("=")[0] for text in constants if isinstance(text, str) and text.startswith("-")]


def _words_in(node: ast.AST) -> list[str]:
    """Returns what a node could contribute to a flag's name: a string, or the name of a keyword, argument or field."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return [node.value]
    if isinstance(node, ast.Call) and _called_name(node) == "dict":
        return [keyword.arg for keyword in node.keywords if keyword.arg]
    if isinstance(node, ast.arg):
        return [node.arg]
    if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
        return [node.target.id]
    return []


def _as_word(name: str) -> str:
    """Returns 'max_tick' for '--max-tick', 'max-tick=' and the like."""
    return name.strip("-=:").replace("-", "_")


def _spells_out_all_flags(nodes: Sequence[ast.AST]) -> bool:
    """Returns whether the source calls `add_argument`, and never with a name that it computes."""
    calls = [node for node in nodes if isinstance(node, ast.Call) and _called_name(node) == "add_argument"]
    return bool(calls) and all(isinstance(name, ast.Constant) for call in calls for name in call.args)


def _called_name(call: ast.Call) -> str:
    """Returns 'f' for the calls `f()` and `x.f()`."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return call.func.id if isinstance(call.func, ast.Name) else ""
