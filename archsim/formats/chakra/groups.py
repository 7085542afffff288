"""Reads the two descriptions of a trace's process groups: PyTorch's node, and ASTRA-sim's JSON file."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from archsim.core.errors import InputError, excerpt
from archsim.formats.chakra.messages import Node
from archsim.formats.chakra.ranks import MACOS_SIDECAR, RankFile, prefixes_beside
from archsim.io.reading import read_text

Members: TypeAlias = tuple[int, ...]  # The ranks of a group. The first is the root of its collectives.

MAX_FILE_BYTES = 2**26
_USUAL_NAME = re.compile(r"[._]?(comm[_-]?)?groups?\.json")  # It may follow the trace's prefix.
_EXAMPLE = '{"1": [0, 1], "2": [2, 3]}'


class ListedGroup(NamedTuple):
    """A process group as PyTorch lists it."""

    node: Node  # The node that lists it.
    name: str
    members: Members  # Empty for all ranks.
    size: int


class GroupFile(NamedTuple):
    """The content of ASTRA-sim's JSON file of process groups."""

    path: Path
    members: dict[str, Members]  # By the group's name.


def listed_groups(rank_file: RankFile) -> Iterator[ListedGroup]:
    """Yields the groups in the inputs of a rank's `## process_group:init ##` nodes.

    The inputs are a JSON list inside a Python list: ['[{"pg_name": "1", "ranks": [0, 1], "group_size": 2}]'].
    """
    for node in rank_file.nodes:
        if "{" not in node.inputs:
            continue
        try:
            yield from _parse_listed_groups(node)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            cause = f"these are not process groups as PyTorch lists them: {excerpt(node.inputs)}"
            raise rank_file.error(node, cause) from None


def _parse_listed_groups(node: Node) -> Iterator[ListedGroup]:
    """Yields the groups in one node's inputs, without guarding against JSON of another shape."""
    start = node.inputs.find("{")
    end = node.inputs.rfind("}") + 1
    objects = node.inputs[start:end].replace('\\"', '"')
    for group in json.loads(f"[{objects}]"):
        members = tuple(map(int, group.get("ranks", ())))
        if min(members, default=0) < 0 or len(set(members)) < len(members):
            raise ValueError("a rank is negative or repeated")
        name = group["pg_name"] if "pg_name" in group else group["pg_id"]
        size = int(group.get("group_size", len(members)))
        yield ListedGroup(node, str(name), members, size)


def read_group_file(path: Path) -> GroupFile:
    """Reads a JSON object that gives each group's name a list of ranks."""

    def dict_without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1:
                raise InputError(path, None, f"the group {excerpt(name)} is listed more than once")
        return dict(pairs)

    try:
        groups = json.loads(read_text(path, MAX_FILE_BYTES), object_pairs_hook=dict_without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(path, error.lineno, f"this is not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError):  # A number of thousands of digits, or as many brackets.
        groups = None
    if not isinstance(groups, dict):
        raise InputError(path, None, f"a file of groups gives each name a list of ranks, as in {_EXAMPLE}")
    for name, members in groups.items():
        if not _is_list_of_ranks(members):
            cause = f"the group {excerpt(name)} is {excerpt(members)}"
            raise InputError(path, None, f"{cause}, and must be a list of different ranks, such as [0, 1]")
    return GroupFile(path, {name: tuple(members) for name, members in groups.items()})


def group_files_beside(rank_path: Path) -> list[Path]:
    """Returns the JSON files in the folder of a rank's file that may be the trace's file of groups.

    A name such as comm_group.json is enough. PREFIX.json, and any other name with "group" in it, must hold groups.
    A name that starts with the trace's prefix is preferred, and one with another trace's is left to that trace.
    """
    prefix, other_prefixes = prefixes_beside(rank_path)
    with_our_prefix: list[Path] = []
    with_no_prefix: list[Path] = []
    for path in sorted(rank_path.parent.iterdir()):
        if path.suffix.lower() != ".json" or path.name.startswith(MACOS_SIDECAR):
            continue
        files_prefix = _longest_prefix(path.name, {prefix, *other_prefixes})
        rest_of_name = path.name.removeprefix(files_prefix).lower()
        may_hold_groups = "group" in rest_of_name or path.stem == prefix
        if _USUAL_NAME.fullmatch(rest_of_name) or (may_hold_groups and _holds_groups(path)):
            if files_prefix == prefix:
                with_our_prefix.append(path)
            elif not files_prefix:
                with_no_prefix.append(path)
    return with_our_prefix or with_no_prefix


def _longest_prefix(name: str, prefixes: set[str]) -> str:
    """Returns the longest of the prefixes that starts a name and is followed by "." or "_", or else ""."""
    fitting = [prefix for prefix in prefixes if name.startswith((f"{prefix}.", f"{prefix}_"))]
    return max(fitting, key=len, default="")


def _is_list_of_ranks(members: object) -> bool:
    """Returns whether a JSON value is a list of one or more different integers from 0 up."""
    if not isinstance(members, list) or not members:
        return False
    return all(type(rank) is int and rank >= 0 for rank in members) and len(set(members)) == len(members)


def _holds_groups(path: Path) -> bool:
    """Returns whether a file reads as a file of groups. Chakra's own tools also write whole traces as PREFIX.json."""
    try:
        read_group_file(path)
    except InputError:
        return False
    return True
