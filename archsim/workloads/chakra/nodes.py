"""Collects the nodes of an export, and carries its dependencies from rank to rank.

A Chakra node can depend only on nodes of its own rank. A wait for another rank, such as a barrier between
iterations, therefore becomes a signal: a message of one byte.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from archsim.formats.chakra.messages import Node, NodeType

Attributes = dict[str, object]
# Something that has ended, as the id of its node on each rank that takes part in it. A message has two such ranks.
Event = dict[int, int]

GROUPS_ID = 0  # The id of the node that describes the process groups.
MOST_DIRECT_SIGNALS = 2  # A rank that lacks more events than this hears of them all at once, through one rank.


class Completion:
    """The events that make up the end of one firing of a task, and the tick of that end in the original run."""

    def __init__(self, events: list[Event], tick: int) -> None:
        self.events = events
        self.tick = tick

    @classmethod
    def of_all(cls, completions: list[Completion], tick: int) -> Completion:
        if len(completions) == 1:
            return completions[0]
        distinct = {id(event): event for completion in completions for event in completion.events}
        return cls(list(distinct.values()), tick)

    def on(self, rank: int) -> list[int]:
        """Returns the ids of the events in which the rank takes part."""
        if len(self.events) == 1:
            return [self.events[0][rank]] if rank in self.events[0] else []
        return self._by_rank.get(rank, [])

    @cached_property
    def hub(self) -> int:
        """The rank that takes part in most of the events."""
        return max(self._by_rank, key=lambda rank: len(self._by_rank[rank]), default=0)

    @cached_property
    def _by_rank(self) -> dict[int, list[int]]:
        ids = defaultdict(list)
        for event in self.events:
            for rank, number in event.items():
                ids[rank].append(number)
        return ids


class RankNodes:
    """The nodes of every rank so far. `count` is told of each, and may refuse it."""

    def __init__(self, ranks: int, count: Callable[[Node], None]) -> None:
        self.of_rank: list[list[Node]] = [[] for _ in range(ranks)]
        self.signals = 0
        self._count = count
        self._messages = 0
        self._heard: dict[tuple[Completion, int], list[int]] = {}

    def add(
        self, rank: int, name: str, kind: NodeType, needs: Iterable[int], attributes: Attributes, micros: int = 0
    ) -> Event:
        nodes = self.of_rank[rank]
        node = Node(GROUPS_ID + 1 + len(nodes), name, kind, tuple(sorted(set(needs))), micros, attributes)
        self._count(node)
        nodes.append(node)
        return {rank: node.id}

    def annotate(self, event: Event, attributes: Attributes) -> None:
        """Adds attributes to the event's first node."""
        rank, number = next(iter(event.items()))
        nodes, position = self.of_rank[rank], number - GROUPS_ID - 1
        nodes[position] = nodes[position]._replace(attributes={**nodes[position].attributes, **attributes})

    def add_message(self, sender: int, receiver: int, name: str, size: int, needs: Iterable[int]) -> Event:
        """Each message has a tag of its own, so the order in which a reader issues them does not matter."""
        self._messages += 1
        attributes: Attributes = {
            "is_cpu_op": False,
            "comm_src": sender,
            "comm_dst": receiver,
            "comm_tag": self._messages,
            "comm_size": size,
        }
        sent = self.add(sender, name, NodeType.SEND, needs, attributes)
        return sent | self.add(receiver, name, NodeType.RECEIVE, (), attributes)

    def after(self, completions: Iterable[Completion], rank: int) -> list[int]:
        """Returns the ids on which a node of this rank must depend, to start after these completions."""
        return [number for completion in completions for number in self._after_one(completion, rank)]

    def after_on_any(self, completions: Iterable[Completion], members: tuple[int, ...]) -> dict[int, list[int]]:
        """The same for each node of a collective. That waits for all its members, so one of them need only know."""
        needs: dict[int, list[int]] = {rank: [] for rank in members}
        for completion in completions:
            all_seen = True
            for event in completion.events:
                seen_by = [rank for rank in event if rank in needs]
                all_seen = all_seen and bool(seen_by)
                for rank in seen_by:
                    needs[rank].append(event[rank])
            if not all_seen:
                listener = completion.hub if completion.hub in needs else members[0]
                needs[listener] += self._after_one(completion, listener)
        return needs

    def _after_one(self, completion: Completion, rank: int) -> list[int]:
        own = completion.on(rank)
        lacking = len(completion.events) - len(own)
        if not lacking:
            return own
        if (completion, rank) not in self._heard:
            if lacking > MOST_DIRECT_SIGNALS and rank != completion.hub:
                senders = {completion.hub: self._after_one(completion, completion.hub)}
            else:
                senders = _senders(completion, rank)
            signals = [self._signal(sender, rank, needs) for sender, needs in senders.items()]
            self._heard[completion, rank] = own + signals
        return self._heard[completion, rank]

    def _signal(self, sender: int, receiver: int, needs: list[int]) -> int:
        self.signals += 1
        return self.add_message(sender, receiver, "signal", 1, needs)[receiver]


def _senders(completion: Completion, listener: int) -> dict[int, list[int]]:
    """Returns the ranks that tell the listener of the events that it has no part in, each with the ids of its own."""
    senders = defaultdict(list)
    for event in completion.events:
        if listener not in event:
            sender = list(event)[listener % len(event)]  # Different listeners hear from different members.
            senders[sender].append(event[sender])
    return senders
