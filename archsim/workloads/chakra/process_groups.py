"""Puts the collectives of an export into process groups."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass

from archsim.formats.chakra.messages import GROUPS_NODE, Node, NodeType
from archsim.workloads.chakra.nodes import GROUPS_ID, Completion

WORLD = "0"  # PyTorch's name for the group of all ranks. Its collectives need not name it.


@dataclass
class ProcessGroup:
    name: str
    members: tuple[int, ...]
    last: Completion | None = None  # Its latest collective, on which the next depends.


class ProcessGroups:
    """A group runs one collective at a time, so ranks get a further group for each that they run concurrently."""

    def __init__(self, ranks: int) -> None:
        self._ranks = ranks
        world = ProcessGroup(WORLD, tuple(range(ranks)))
        self._by_members: dict[tuple[int, ...], list[ProcessGroup]] = defaultdict(list, {world.members: [world]})
        self._of_rank: dict[int, list[ProcessGroup]] = defaultdict(list)
        self.named = 0  # The groups beside the world.

    def idle_at(self, members: tuple[int, ...], tick: int) -> ProcessGroup:
        """Returns a group of these ranks whose collectives had all ended by that tick of the original run."""
        for group in self._by_members[members]:
            if group.last is None or group.last.tick <= tick:
                return group
        self.named += 1
        group = ProcessGroup(str(self.named), members)
        self._by_members[members].append(group)
        for rank in members:
            self._of_rank[rank].append(group)
        return group

    def description(self, rank: int) -> Node:
        """Returns the node in which PyTorch would list the rank's groups."""
        listed = [{"pg_name": WORLD, "ranks": (), "group_size": self._ranks}]
        for group in self._of_rank[rank]:
            listed.append({"pg_name": group.name, "ranks": group.members, "group_size": len(group.members)})
        return Node(GROUPS_ID, GROUPS_NODE, NodeType.METADATA, inputs=f"['{json.dumps(listed)}']")
