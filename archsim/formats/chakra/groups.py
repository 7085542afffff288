"""Reads the two descriptions of a trace's process groups: PyTorch's node, and ASTRA-sim's JSON file."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from archsim.core.errors import InputError, excerpt
from archsim.formats.chakra.messages import Node
from archsim.formats.chakra.ranks import Rank, prefixes_beside
from archsim.io.reading import read_text

MAX_FILE_BYTES = 2**26
_USUAL_NAME = re.compile(r"[._]?(comm[_-]?)?groups?\.json")  # After the trace's prefix, if it has that.
_EXAMPLE = '{"1": [0, 1], "2": [2, 3]}'


class ListedGroup(NamedTuple):
    """A process group as PyTorch lists it."""

    node: Node
    name: str
    members: tuple[int, ...]  # Empty for all ranks.
    size: int


class GroupFile(NamedTuple):
    path: Path
    members: dict[str, tuple[int, ...]]  # By the group's name.


def listed_groups(rank: Rank) -> Iterator[ListedGroup]:
    """Yields the groups in the inputs of the rank's `## process_group:init ##` nodes."""
    for node in rank.nodes:
        text = node.inputs
        if "{" not in text:
            continue
        objects = text[text.find("{") : text.rfind("}") + 1].replace('\\"', '"')
        try:
            for group in json.loads(f"[{objects}]"):
                members = tuple(map(int, group.get("ranks", ())))
                if min(members, default=0) < 0 or len(set(members)) < len(members):
                    raise ValueError
                name = group["pg_name"] if "pg_name" in group else group["pg_id"]
                yield ListedGroup(node, str(name), members, int(group.get("group_size", len(members))))
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            raise rank.error(node, f"these are not process groups as PyTorch lists them: {excerpt(text)}") from None


def read_group_file(path: Path) -> GroupFile:
    """Reads a JSON object that gives each group's name a list of ranks."""

    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1:
                raise InputError(path, None, f"the group {excerpt(name)} is listed more than once")
        return dict(pairs)

    try:
        groups = json.loads(read_text(path, MAX_FILE_BYTES), object_pairs_hook=without_repeats)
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


def group_files_beside(rank_file: Path) -> list[Path]:
    """Returns the JSON files in a trace's folder that may be its file of groups.

    A name such as comm_group.json is enough. PREFIX.json, and any other name with "group" in it, must hold groups.
    A name that starts with the trace's prefix is preferred, and one with another trace's is left to that trace.
    """
    prefix, other_prefixes = prefixes_beside(rank_file)
    own: list[Path] = []
    shared: list[Path] = []
    for path in sorted(rank_file.parent.iterdir()):
        if path.suffix.lower() != ".json" or path.name.startswith("._"):
            continue
        owners = [each for each in (prefix, *other_prefixes) if path.name.startswith((f"{each}.", f"{each}_"))]
        owner = max(owners, key=len, default="")
        rest = path.name.removeprefix(owner).lower()
        if _USUAL_NAME.fullmatch(rest) or (("group" in rest or path.stem == prefix) and _holds_groups(path)):
            if owner == prefix:
                own.append(path)
            elif not owner:
                shared.append(path)
    return own or shared


def _is_list_of_ranks(members: object) -> bool:
    if not isinstance(members, list) or not all(type(rank) is int and rank >= 0 for rank in members):
        return False
    return 0 < len(members) == len(set(members))


def _holds_groups(path: Path) -> bool:
    """Chakra's own tools also write whole traces as PREFIX.json."""
    try:
        read_group_file(path)
    except InputError:
        return False
    return True
