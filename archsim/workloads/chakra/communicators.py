"""Decides which ranks take part in each collective of a trace."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsim.core.errors import ConfigError, excerpt
from archsim.formats.chakra.groups import GroupFile, listed_groups
from archsim.formats.chakra.messages import Node
from archsim.formats.chakra.ranks import Rank, file_of

Members = tuple[int, ...]


class Call(NamedTuple):
    """One rank's node."""

    rank: int
    node: Node


class Communicator(NamedTuple):
    """A group whose collectives run one at a time. Older PyTorch gave disjoint groups the same name."""

    name: str
    members: Members  # The first is the root.


def group_name(node: Node) -> str:
    """Returns the name of the node's process group, which is empty if the node names none."""
    name = node.attributes.get("pg_name", "")
    return str(node.attributes.get("comm_group", "") if name == "" else name)


class Communicators:
    """Finds the communicator of each call to a collective.

    A group's members come from the first of these that has them: PyTorch's list in the trace, the file of groups,
    and the ranks that use the group's name. With `copies`, the trace is rank 0 alone, which stands for that many.
    """

    def __init__(self, ranks: list[Rank], copies: int, file: GroupFile | None, dimensions: Sequence[int]) -> None:
        self._ranks = ranks
        self._copies = copies
        self._file = file
        self._dimensions = tuple(dimensions)
        self._everyone = tuple(range(copies or len(ranks)))
        self._members: dict[str, dict[int, Members]] = defaultdict(dict)  # By the group's name and a member.
        self.warnings: list[str] = []
        if dimensions and math.prod(dimensions) != len(self._everyone):
            cause = f"--dimensions makes {math.prod(dimensions):,} ranks"
            raise ConfigError(f"{cause}, and the trace runs on {len(self._everyone):,}")
        self._add_listed_groups()

    def sort(self, calls: list[Call]) -> dict[Communicator, dict[int, list[Node]]]:
        """Returns the calls by communicator and rank, in the order in which they were given."""
        users: dict[str, dict[int, None]] = defaultdict(dict)
        for call in calls:
            users[group_name(call.node)][call.rank] = None
        if self._file and calls:
            self._add_file(self._file, set(users))
        for name in users.keys() - self._members.keys():
            self._describe(name, tuple(users[name]) if name and not self._copies else self._everyone)

        # A large tuple is slow to hash, so it is looked up once per rank and not once per call.
        nodes_of: dict[tuple[int, str, tuple[bool, ...]], list[Node]] = defaultdict(list)
        for call in calls:
            nodes_of[call.rank, group_name(call.node), self._involved_dimensions(call)].append(call.node)
        found: dict[Communicator, dict[int, list[Node]]] = defaultdict(dict)
        for (rank, name, involved), nodes in nodes_of.items():
            members = self._members_for(Call(rank, nodes[0]), name, involved)
            found[Communicator(f"{name}{involved}" if involved else name, members)][rank] = nodes
        return found

    def _describe(self, name: str, members: Members) -> None:
        self._members[name].update(dict.fromkeys(members, members))

    def _add_listed_groups(self) -> None:
        seen: set[Communicator] = set()
        for rank in self._ranks:
            listed = list(listed_groups(rank))
            world = max((max(group.size, max(group.members, default=0) + 1) for group in listed), default=0)
            for node, name, members, _ in listed:
                if not self._copies and world > len(self._ranks):
                    missing = file_of(self._ranks, len(self._ranks))
                    raise rank.error(node, f"it describes {world:,} ranks, but {missing} is missing")
                if Communicator(name, members) in seen:
                    continue
                seen.add(Communicator(name, members))
                if not members or (self._copies and len(members) == world > 1):
                    members = self._everyone
                if any(self._members[name].get(member, members) != members for member in members):
                    raise rank.error(node, f"it gives the group {name!r} other ranks than an earlier node does")
                self._describe(name, members)

    def _add_file(self, file: GroupFile, used_names: set[str]) -> None:
        world = max((max(members) + 1 for members in file.members.values()), default=0)
        groups = {
            name: self._everyone if self._copies and len(members) == world > 1 else members
            for name, members in file.members.items()
        }
        if used_names == {""}:
            self._assign_by_membership(file, set(groups.values()))
            return
        for name in sorted(used_names - {""} - self._members.keys()):
            if name in groups:
                self._describe(name, groups[name])
            else:
                self.warnings.append(f"{file.path} lacks the group {excerpt(name)}, so the ranks that use it form it")

    def _assign_by_membership(self, file: GroupFile, groups: set[Members]) -> None:
        """Older ASTRA-sim has no names in its nodes, and runs a rank's collectives in the one group that has it."""
        listed = sorted(rank for members in groups for rank in members)
        if tuple(listed) != self._everyone:
            self.warnings.append(f"{file.path} is not used: no collective names a group, so each is of all ranks")
            return
        for members in groups:
            self._describe("", members)
        if len(groups) > 1:
            self.warnings.append(f"no collective names a group, so each runs in its rank's group of {file.path}")

    def _involved_dimensions(self, call: Call) -> tuple[bool, ...]:
        """Returns the node's involved_dim, or nothing if that leaves out no dimension."""
        given = call.node.attributes.get("involved_dim", ())
        if not isinstance(given, tuple) or not all(each in (0, 1) for each in given):
            cause = f"its involved_dim is {excerpt(given)}, and must be a list of booleans"
            raise self._ranks[call.rank].error(call.node, cause)
        return () if all(given) and len(given) >= len(self._dimensions) else tuple(map(bool, given))

    def _members_for(self, call: Call, name: str, involved: tuple[bool, ...]) -> Members:
        rank = self._ranks[call.rank]
        members = self._along(call, involved) if involved else self._members[name].get(call.rank)
        if members is None:
            raise rank.error(call.node, f"rank {call.rank} is not in its group {name!r}")
        if self._copies and members in (self._everyone, (0,)):
            return members
        if (last := max(members)) >= len(self._ranks):
            missing = file_of(self._ranks, min(member for member in members if member >= len(self._ranks)))
            if self._copies:
                cause = f"its group {name!r} is only some of the ranks, so rank 0 cannot stand for the others"
                raise rank.error(call.node, f"{cause}, and {missing} is missing")
            raise rank.error(call.node, f"its group {name!r} has ranks up to {last}, but {missing} is missing")
        return members

    def _along(self, call: Call, involved: tuple[bool, ...]) -> Members:
        """Returns the ranks that differ from the caller only in the involved dimensions. The first varies fastest."""
        rank, sizes = self._ranks[call.rank], self._dimensions
        cause = f"its involved_dim is {list(involved)}"
        if group_name(call.node):
            raise rank.error(call.node, f"{cause}, and it names a group too; only one of them can give its ranks")
        if not sizes:
            raise rank.error(call.node, f"{cause}; give the size of each dimension, as in --dimensions 4,2")
        if len(involved) < len(sizes):
            raise rank.error(call.node, f"{cause}, but --dimensions has {len(sizes)} entries")
        grid = np.arange(len(self._everyone)).reshape(sizes, order="F")
        own = np.unravel_index(call.rank, sizes, order="F")
        selection = tuple(slice(None) if spans else int(index) for index, spans in zip(own, involved, strict=False))
        return tuple(sorted(np.ravel(grid[selection]).tolist()))
