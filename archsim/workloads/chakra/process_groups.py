"""Puts the collectives of an export into process groups."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass

from archsim.formats.chakra.groups import Members
from archsim.formats.chakra.messages import GROUPS_NODE, Node, NodeType
from archsim.workloads.chakra.trace_builder import GROUPS_NODE_ID, Completion

WORLD = "0"  # PyTorch's name for the group of all ranks. Its collectives need not name it.


@dataclass
class ProcessGroup:
    """A named set of ranks that runs one collective at a time."""

    name: str
    members: Members
    last_collective: Completion | None = None  # The next collective of the group depends on it.


class ProcessGroups:
    """The process groups of an export. Collectives of the same ranks get separate groups if they overlap in time."""

    def __init__(self, ranks: int) -> None:
        self._world = ProcessGroup(WORLD, tuple(range(ranks)))
        self._by_members: dict[Members, list[ProcessGroup]] = defaultdict(list)
        self._by_members[self._world.members].append(self._world)
        self._subgroups_of_rank: dict[int, list[ProcessGroup]] = defaultdict(list)
        self.subgroup_count = 0  # A subgroup is any group but the world.

    def idle_group(self, members: Members, tick: int) -> ProcessGroup:
        """Returns a group of these ranks that was idle at that tick of the recorded run, making one if none was."""
        for group in self._by_members[members]:
            if group.last_collective is None or group.last_collective.tick <= tick:
                return group
        self.subgroup_count += 1
        group = ProcessGroup(str(self.subgroup_count), members)
        self._by_members[members].append(group)
        for rank in members:
            self._subgroups_of_rank[rank].append(group)
        return group

    def listing_node(self, rank: int) -> Node:
        """Returns the metadata node that lists a rank's groups, in the form in which PyTorch would."""
        listed = [{"pg_name": WORLD, "ranks": (), "group_size": len(self._world.members)}]  # No ranks means all.
        for group in self._subgroups_of_rank[rank]:
            listed.append({"pg_name": group.name, "ranks": group.members, "group_size": len(group.members)})
        return Node(GROUPS_NODE_ID, GROUPS_NODE, NodeType.METADATA, inputs=f"['{json.dumps(listed)}']")
