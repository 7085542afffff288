"""Collects the nodes of an export, and carries its dependencies from rank to rank.

A Chakra node can depend only on nodes of its own rank. A wait for another rank, such as a barrier between
iterations, therefore becomes a signal: a message of one byte, on whose receive the waiting node depends.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeAlias

from archsim.formats.chakra.groups import Members
from archsim.formats.chakra.messages import Attributes, Node, NodeType

# One operation of the trace, as the id of its node on each rank that takes part in it. A kernel has one such rank, a
# message has two, and a collective has all its members.
Operation: TypeAlias = dict[int, int]

GROUPS_NODE_ID = 0  # Reserved on every rank for the node that lists the process groups.
FIRST_NODE_ID = 1
SIGNAL_BYTES = 1
MAX_DIRECT_SIGNALS = 2  # A rank that waits for more remote operations than this gets one signal for all, from a hub.


class Completion:
    """The end of one firing of a task: the operations that must all have ended, and its tick in the recorded run."""

    def __init__(self, operations: list[Operation], tick: int) -> None:
        self.operations = operations
        self.tick = tick

    @classmethod
    def of_all(cls, completions: list[Completion], tick: int) -> Completion:
        """Returns a completion at `tick` with the operations of all these. A lone one is returned as it is."""
        if len(completions) == 1:
            return completions[0]
        distinct = {id(operation): operation for completion in completions for operation in completion.operations}
        return cls(list(distinct.values()), tick)

    def ids_on(self, rank: int) -> list[int]:
        """Returns the ids of a rank's nodes among the operations."""
        if len(self.operations) == 1:  # The common case needs no table.
            operation = self.operations[0]
            return [operation[rank]] if rank in operation else []
        return self._ids_by_rank.get(rank, [])

    @cached_property
    def hub(self) -> int:
        """The rank that takes part in most of the operations, or rank 0 if there are none."""
        return max(self._ids_by_rank, key=lambda rank: len(self._ids_by_rank[rank]), default=0)

    @cached_property
    def _ids_by_rank(self) -> dict[int, list[int]]:
        """The ids of the operations' nodes, grouped by their rank."""
        ids = defaultdict(list)
        for operation in self.operations:
            for rank, node_id in operation.items():
                ids[rank].append(node_id)
        return ids


class TraceBuilder:
    """The nodes that an export has so far, in `nodes[rank]`. `on_node` is called with each, and may refuse it."""

    def __init__(self, ranks: int, on_node: Callable[[Node], None]) -> None:
        self.nodes: list[list[Node]] = [[] for _ in range(ranks)]
        self.has_signals = False
        self._on_node = on_node
        self._last_tag = 0
        # What `_deps_after_one` returned for a completion and a rank, so that no signal is sent twice.
        self._signalled: dict[tuple[Completion, int], list[int]] = {}

    def add_node(
        self, rank: int, name: str, node_type: NodeType, deps: Iterable[int], attributes: Attributes, micros: int = 0
    ) -> Operation:
        """Adds a node that lasts `micros` and depends on the ids in `deps`, and returns it as an operation."""
        nodes = self.nodes[rank]
        node = Node(FIRST_NODE_ID + len(nodes), name, node_type, tuple(sorted(set(deps))), micros, attributes)
        self._on_node(node)
        nodes.append(node)
        return {rank: node.id}

    def add_message(self, sender: int, receiver: int, name: str, size: int, deps: Iterable[int]) -> Operation:
        """Adds a send that depends on the ids in `deps`, and its receive, and returns the two as one operation.

        Each message has a tag of its own, so the order in which a reader issues them does not matter.
        """
        self._last_tag += 1
        attributes: Attributes = {
            "is_cpu_op": False,
            "comm_src": sender,
            "comm_dst": receiver,
            "comm_tag": self._last_tag,
            "comm_size": size,
        }
        send = self.add_node(sender, name, NodeType.SEND, deps, attributes)
        receive = self.add_node(receiver, name, NodeType.RECEIVE, (), attributes)
        return send | receive

    def annotate(self, operation: Operation, attributes: Attributes) -> None:
        """Adds attributes to an operation's first node."""
        rank, node_id = next(iter(operation.items()))
        position = node_id - FIRST_NODE_ID
        node = self.nodes[rank][position]
        self.nodes[rank][position] = node._replace(attributes={**node.attributes, **attributes})

    def deps_after(self, completions: Iterable[Completion], rank: int) -> list[int]:
        """Returns the ids on which a node of this rank must depend, to start after all these completions.

        Adds signals for the operations in which the rank has no part.
        """
        return [node_id for completion in completions for node_id in self._deps_after_one(completion, rank)]

    def collective_deps_after(self, completions: Iterable[Completion], members: Members) -> dict[int, list[int]]:
        """Returns for each member the ids on which its call must depend, for a collective to follow the completions.

        A collective waits for all its members, so an operation needs a signal only if no member takes part in it,
        and then only one member needs that signal.
        """
        deps: dict[int, list[int]] = {rank: [] for rank in members}
        for completion in completions:
            needs_signal = False
            for operation in completion.operations:
                members_taking_part = [rank for rank in operation if rank in deps]
                for rank in members_taking_part:
                    deps[rank].append(operation[rank])
                if not members_taking_part:
                    needs_signal = True
            if needs_signal:
                receiver = completion.hub if completion.hub in deps else members[0]
                deps[receiver] += self._deps_after_one(completion, receiver)
        return deps

    def _deps_after_one(self, completion: Completion, rank: int) -> list[int]:
        """Returns the ids of a rank's nodes in a completion, and of the receives of signals for all the others.

        Many remote operations are signalled to the completion's hub, which then sends one signal to each rank that
        waits. So a barrier of n ranks takes about 2n signals, and not n squared.
        """
        local_ids = completion.ids_on(rank)
        remote_operations = len(completion.operations) - len(local_ids)
        if remote_operations == 0:
            return local_ids
        if (completion, rank) not in self._signalled:
            if remote_operations > MAX_DIRECT_SIGNALS and rank != completion.hub:
                deps_by_sender = {completion.hub: self._deps_after_one(completion, completion.hub)}
            else:
                deps_by_sender = _remote_ids_by_sender(completion, rank)
            receive_ids = [self._add_signal(sender, rank, deps) for sender, deps in deps_by_sender.items()]
            self._signalled[completion, rank] = local_ids + receive_ids
        return self._signalled[completion, rank]

    def _add_signal(self, sender: int, receiver: int, deps: list[int]) -> int:
        """Adds a message of one byte that leaves after the sender's nodes in `deps`. Returns the id of its receive."""
        self.has_signals = True
        message = self.add_message(sender, receiver, "signal", SIGNAL_BYTES, deps)
        return message[receiver]


def _remote_ids_by_sender(completion: Completion, receiver: int) -> dict[int, list[int]]:
    """Picks a rank to signal each operation of a completion in which the receiver has no part.

    Returns the picked ranks, each with the ids of its nodes in the operations that it signals.
    """
    ids_by_sender = defaultdict(list)
    for operation in completion.operations:
        if receiver not in operation:
            ranks = list(operation)
            sender = ranks[receiver % len(ranks)]  # This spreads the signals of a collective over its members.
            ids_by_sender[sender].append(operation[sender])
    return ids_by_sender
