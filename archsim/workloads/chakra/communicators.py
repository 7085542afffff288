"""Decides which ranks take part in each collective of a trace.

The *file of groups* is ASTRA-sim's JSON file, which lists the ranks of each process group by the group's name. A
*mirrored* trace is a recording of rank 0 alone that stands for every rank; see mirror.py.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from archsim.core.errors import ConfigError, excerpt
from archsim.formats.chakra.groups import GroupFile, ListedGroup, Members, listed_groups
from archsim.formats.chakra.messages import Node
from archsim.formats.chakra.ranks import RankFile, Trace, expected_path

UNNAMED = ""  # The group's name, for a node that names none.

# Whether a collective spans each dimension of the grid of ranks. Empty if it spans them all.
InvolvedDimensions: TypeAlias = tuple[bool, ...]
CallsByRank: TypeAlias = dict[int, list[Node]]  # Each rank's nodes are in the order of its file.


class Call(NamedTuple):
    """One rank's call to a collective."""

    rank: int
    node: Node


class Communicator(NamedTuple):
    """A group of ranks whose collectives run one at a time.

    The name alone does not identify it, because older PyTorch gave disjoint groups the same name.
    """

    name: str
    members: Members


def group_name(node: Node) -> str:
    """Returns the name of the node's process group: its pg_name, or else its comm_group, or else UNNAMED."""
    name = node.attributes.get("pg_name", UNNAMED)
    if name == UNNAMED:
        name = node.attributes.get("comm_group", UNNAMED)
    return str(name)


class Communicators:
    """Finds the communicator of each call to a collective.

    A group's members come from the first of these that has them: PyTorch's list in the trace, the file of groups,
    and the ranks that use the group's name. A node's involved_dim takes the place of a group.

    If `mirrored_ranks` is not 0, the trace is rank 0 alone, which stands for that many ranks. `dimensions` is the
    shape of the grid of ranks that involved_dim refers to.
    """

    def __init__(
        self, trace: Trace, mirrored_ranks: int, group_file: GroupFile | None, dimensions: Sequence[int]
    ) -> None:
        self._trace = trace
        self._is_mirrored = mirrored_ranks > 0
        self._group_file = group_file
        self._dimensions = tuple(dimensions)
        self._all_ranks = tuple(range(mirrored_ranks or len(trace)))
        self._members: dict[str, dict[int, Members]] = defaultdict(dict)  # By the group's name, and then by a member.
        self.warnings: list[str] = []
        if dimensions and math.prod(dimensions) != len(self._all_ranks):
            cause = f"--dimensions makes {math.prod(dimensions):,} ranks"
            raise ConfigError(f"{cause}, and the trace runs on {len(self._all_ranks):,}")
        self._define_groups_listed_in_trace()

    def group_calls(self, calls: list[Call]) -> dict[Communicator, CallsByRank]:
        """Returns the calls grouped by their communicator and then by their rank, keeping their order."""
        if self._group_file and calls:
            self._define_groups_from_file(self._group_file, {group_name(call.node) for call in calls})
        self._define_remaining_groups_by_use(calls)

        # A large tuple of members is slow to hash, so a communicator is looked up once per rank and not once per call.
        alike_calls: dict[tuple[int, str, InvolvedDimensions], list[Node]] = defaultdict(list)
        for call in calls:
            alike_calls[call.rank, group_name(call.node), self._involved_dimensions(call)].append(call.node)
        grouped: dict[Communicator, CallsByRank] = defaultdict(dict)
        for (rank, name, involved), nodes in alike_calls.items():
            members = self._members_of(Call(rank, nodes[0]), involved)
            communicator = Communicator(f"{name}{involved}" if involved else name, members)
            grouped[communicator][rank] = nodes
        return grouped

    def _define_group(self, name: str, members: Members) -> None:
        """Records that for each of these ranks, the name means the group of these ranks."""
        self._members[name].update(dict.fromkeys(members, members))

    def _define_groups_listed_in_trace(self) -> None:
        """Defines the groups that PyTorch lists in each rank's file. Refuses lists that contradict each other."""
        seen: set[Communicator] = set()
        for rank_file in self._trace:
            groups = list(listed_groups(rank_file))
            world_size = self._listed_world_size(rank_file, groups)
            for group in groups:
                as_listed = Communicator(group.name, group.members)
                if as_listed in seen:
                    continue
                seen.add(as_listed)
                members = self._widened_if_mirrored(group.members, world_size) if group.members else self._all_ranks
                known = self._members[group.name]
                if any(rank in known and known[rank] != members for rank in members):
                    cause = f"it gives the group {group.name!r} other ranks than an earlier node does"
                    raise rank_file.error(group.node, cause)
                self._define_group(group.name, members)

    def _listed_world_size(self, rank_file: RankFile, groups: list[ListedGroup]) -> int:
        """Returns how many ranks the recorded job had, going by one file's groups. Refuses a trace that has fewer."""
        world_size = 0
        for group in groups:
            world_size = max(world_size, group.size, max(group.members, default=0) + 1)
        if not self._is_mirrored and world_size > len(self._trace):
            missing = expected_path(self._trace, len(self._trace))
            raise rank_file.error(groups[0].node, f"it describes {world_size:,} ranks, but {missing} is missing")
        return world_size

    def _widened_if_mirrored(self, members: Members, world_size: int) -> Members:
        """Returns a group's members. In a mirrored trace, a group of all recorded ranks has all of the replay's."""
        if self._is_mirrored and world_size > 1 and len(members) == world_size:
            return self._all_ranks
        return members

    def _define_groups_from_file(self, group_file: GroupFile, used_names: set[str]) -> None:
        """Takes from the file of groups each group that the collectives use and that the trace does not list.

        A group that the file lacks too gets a warning. If no collective names a group at all, names cannot match, and
        `_define_unnamed_groups` decides instead.
        """
        world_size = max((max(members) + 1 for members in group_file.members.values()), default=0)
        groups = {name: self._widened_if_mirrored(members, world_size) for name, members in group_file.members.items()}
        if used_names == {UNNAMED}:
            self._define_unnamed_groups(group_file, set(groups.values()))
            return
        for name in sorted(used_names - {UNNAMED} - self._members.keys()):
            if name in groups:
                self._define_group(name, groups[name])
            else:
                cause = f"{group_file.path} lacks the group {excerpt(name)}"
                self.warnings.append(f"{cause}, so the ranks that use it form it")

    def _define_unnamed_groups(self, group_file: GroupFile, groups: set[Members]) -> None:
        """Puts each rank's unnamed collectives in its group of the file, if every rank is in exactly one group.

        Older ASTRA-sim has no names in its nodes, and uses its file of groups in this way. If some rank is in no group
        or in several, this warns, and leaves the file unused.
        """
        listed_ranks = tuple(sorted(rank for members in groups for rank in members))
        if listed_ranks != self._all_ranks:
            self.warnings.append(f"{group_file.path} is not used: no collective names a group, so each is of all ranks")
            return
        for members in groups:
            self._define_group(UNNAMED, members)
        if len(groups) > 1:
            self.warnings.append(f"no collective names a group, so each runs in its rank's group of {group_file.path}")

    def _define_remaining_groups_by_use(self, calls: list[Call]) -> None:
        """Defines each group that nothing describes as the ranks that use its name.

        The unnamed group has all ranks, and so has any such group of a mirrored trace.
        """
        callers: dict[str, set[int]] = defaultdict(set)  # By the group's name.
        for call in calls:
            callers[group_name(call.node)].add(call.rank)
        for name in callers.keys() - self._members.keys():
            if name == UNNAMED or self._is_mirrored:
                self._define_group(name, self._all_ranks)
            else:
                self._define_group(name, tuple(sorted(callers[name])))

    def _involved_dimensions(self, call: Call) -> InvolvedDimensions:
        """Returns the call's involved_dim as booleans, or an empty tuple if that leaves out no dimension."""
        involved = call.node.attributes.get("involved_dim", ())
        if not isinstance(involved, tuple) or not all(flag in (False, True) for flag in involved):
            cause = f"its involved_dim is {excerpt(involved)}, and must be a list of booleans"
            raise self._trace[call.rank].error(call.node, cause)
        if all(involved) and len(involved) >= len(self._dimensions):
            return ()
        return tuple(map(bool, involved))

    def _members_of(self, call: Call, involved: InvolvedDimensions) -> Members:
        """Returns the ranks that take part in a call's collective, and checks that the trace has them all."""
        name = group_name(call.node)
        if involved:
            members = self._ranks_along(call, involved)
        elif call.rank in self._members[name]:
            members = self._members[name][call.rank]
        else:
            raise self._trace[call.rank].error(call.node, f"rank {call.rank} is not in its group {name!r}")
        rank_0_stands_for_all = self._is_mirrored and members == self._all_ranks
        if not rank_0_stands_for_all:
            self._refuse_members_without_files(call, members)
        return members

    def _refuse_members_without_files(self, call: Call, members: Members) -> None:
        """Raises InputError if a call's collective has a member whose file the trace lacks."""
        if max(members) < len(self._trace):
            return
        name = group_name(call.node)
        missing = expected_path(self._trace, min(rank for rank in members if rank >= len(self._trace)))
        if self._is_mirrored:
            cause = f"its group {name!r} is only some of the ranks, so rank 0 cannot stand for the others, and"
        else:
            cause = f"its group {name!r} has ranks up to {max(members)}, but"
        raise self._trace[call.rank].error(call.node, f"{cause} {missing} is missing")

    def _ranks_along(self, call: Call, involved: InvolvedDimensions) -> Members:
        """Returns the ranks whose coordinates differ from the caller's only in the grid's involved dimensions.

        The first dimension varies fastest. In a grid of 4 by 2, rank 5 is with ranks 4 to 7 along the first
        dimension, and with rank 1 along the second.
        """
        rank_file = self._trace[call.rank]
        shape = self._dimensions
        cause = f"its involved_dim is {list(involved)}"
        if group_name(call.node) != UNNAMED:
            raise rank_file.error(call.node, f"{cause}, and it names a group too; only one of them can give its ranks")
        if not shape:
            raise rank_file.error(call.node, f"{cause}; give the size of each dimension, as in --dimensions 4,2")
        if len(involved) < len(shape):
            raise rank_file.error(call.node, f"{cause}, but --dimensions has {len(shape)} entries")
        grid = np.arange(len(self._all_ranks)).reshape(shape, order="F")
        coordinates = np.unravel_index(call.rank, shape, order="F")
        selection = tuple(
            slice(None) if is_involved else int(coordinate)
            for coordinate, is_involved in zip(coordinates, involved, strict=False)
        )
        return tuple(sorted(np.ravel(grid[selection]).tolist()))
