"""Finds out from a script's source whether it reads its own arguments, and which flags it defines."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_PARSING_LIBRARIES = {"absl", "argparse", "click", "docopt", "fire", "getopt", "hydra", "optparse", "typer", "tyro"}
_READS_ARGUMENTS = {"argv", "orig_argv", "parse_known_args"}
_DEFINES_A_FLAG = {"add_argument", "add_option", "option", "Option", "index", "startswith"}


class OwnArguments(NamedTuple):
    reads_them: bool
    flags: set[str]


def own_arguments(script: Path) -> OwnArguments:
    """Looks at the script and at the modules that it has imported, since its parser may be in one of those."""
    nodes = [node for tree in _trees(str(script), package="", seen=set()) for node in ast.walk(tree)]
    return OwnArguments(any(map(_reads_arguments, nodes)), {flag for node in nodes for flag in _flags(node)})


def _trees(file: str, package: str, seen: set[str]) -> Iterator[ast.AST]:
    seen.add(file)
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # A compiled module has no source.
        return
    yield tree
    if "site-packages" in Path(file).parts:
        return  # What an installed library imports in turn says nothing about the script.
    for name in (name for node in ast.walk(tree) for name in _imported(node, package)):
        module = sys.modules.get(name)
        source = getattr(module, "__file__", None)
        if source and source not in seen and name.partition(".")[0] not in {"archsim", *sys.stdlib_module_names}:
            yield from _trees(source, getattr(module, "__package__", None) or "", seen)


def _imported(node: ast.AST, package: str = "") -> list[str]:
    """Returns the full names of what a statement imports. Some are modules, and some are their members."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    base = package.rsplit(".", node.level - 1)[0] if node.level else ""
    module = ".".join(filter(None, (base, node.module)))
    return [module, *(f"{module}.{alias.name}" for alias in node.names)]


def _reads_arguments(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in _READS_ARGUMENTS
    if isinstance(node, ast.Name):
        return node.id == "argv"
    return any(name == "sys.argv" or name.partition(".")[0] in _PARSING_LIBRARIES for name in _imported(node))


def _flags(node: ast.AST) -> list[str]:
    """Returns the flags that a call such as `add_argument` defines, or that a comparison looks for."""
    if isinstance(node, ast.Compare):
        operands = [node.left, *node.comparators]
    elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _DEFINES_A_FLAG:
        operands = node.args
    else:
        return []
    constants = (part.value for operand in operands for part in ast.walk(operand) if isinstance(part, ast.Constant))
    return [text.partition("=")[0] for text in constants if isinstance(text, str) and text.startswith("-")]
