"""Matches the communication of different ranks: each send with its receive, and the calls to one collective."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.tasks import MAX_BYTES
from archsim.core.arrays import Ints
from archsim.formats.chakra.messages import BARRIER, COMM_TYPES, Node, NodeType
from archsim.formats.chakra.ranks import Trace, describe_node, missing_rank_error
from archsim.workloads.chakra.communicators import Call, CallsByRank, group_name
from archsim.workloads.chakra.graph_builder import size_attribute

GATHER_OPS = ("allgather", "gather")  # Chakra's size for these is one rank's input, and a task's is the whole.
_OPS_OF_UNEQUAL_SIZES = ("alltoall", "scatter")  # The ranks need not agree on the comm_size of these.


class _Channel(NamedTuple):
    """What a send and a receive must have in common to match."""

    sender: int
    receiver: int
    tag: Hashable


@dataclass
class _ChannelNodes:
    """The sends and the receives of one channel, in the order of their files."""

    sends: list[Node] = field(default_factory=list)
    receives: list[Node] = field(default_factory=list)


class MessageMatcher:
    """Pairs the n-th send with the n-th receive that has the same sender, receiver and tag."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._channels: dict[_Channel, _ChannelNodes] = defaultdict(_ChannelNodes)
        self.warnings: list[str] = []

    def add(self, rank: int, node: Node) -> int:
        """Takes note of a rank's send or receive, and returns the rank at its other end."""
        is_send = node.type == NodeType.SEND
        peer = self._trace[rank].whole_number(node, "comm_dst" if is_send else "comm_src")
        if peer >= len(self._trace):
            raise missing_rank_error(self._trace, peer, f"and {describe_node(node)} of rank {rank} needs it")
        tag = node.attributes.get("comm_tag", 0)
        if is_send:
            self._channels[_Channel(rank, peer, tag)].sends.append(node)
        else:
            self._channels[_Channel(peer, rank, tag)].receives.append(node)
        return peer

    def match(self, task_of: list[dict[int, int]]) -> list[tuple[int, int]]:
        """Returns the task of each receive, paired with the task of its send. `task_of[rank][id]` is a node's task."""
        pairs = []
        for channel, nodes in self._channels.items():
            self._refuse_unmatched(channel, nodes)
            _sort_by_group(nodes.sends, nodes.receives)
            for send, receive in zip(nodes.sends, nodes.receives, strict=True):
                self._check_sizes(channel, send, receive)
                pairs.append((task_of[channel.receiver][receive.id], task_of[channel.sender][send.id]))
        return pairs

    def _refuse_unmatched(self, channel: _Channel, nodes: _ChannelNodes) -> None:
        """Raises InputError for the channel's first send that has no receive, or first receive that has no send."""
        sender = self._trace[channel.sender]
        receiver = self._trace[channel.receiver]
        if len(nodes.sends) > len(nodes.receives):
            unmatched = nodes.sends[len(nodes.receives)]
            raise sender.error(unmatched, f"{receiver.path} has no receive for it, with the tag {channel.tag}")
        if len(nodes.receives) > len(nodes.sends):
            unmatched = nodes.receives[len(nodes.sends)]
            raise receiver.error(unmatched, f"{sender.path} has no send for it, with the tag {channel.tag}")

    def _check_sizes(self, channel: _Channel, send: Node, receive: Node) -> None:
        """Refuses a receive that is smaller than its send, and warns of the first one that is larger."""
        sender = self._trace[channel.sender]
        receiver = self._trace[channel.receiver]
        sent = sender.whole_number(send, "comm_size")
        capacity = receiver.whole_number(receive, "comm_size", default=sent)
        if capacity < sent:
            raise receiver.error(receive, f"it receives {capacity:,} bytes, but {sender.describe(send)} sends {sent:,}")
        if capacity > sent and not self.warnings:
            example = receiver.describe(receive)
            self.warnings.append(f"a receive with a larger comm_size gets only what is sent, as {example}")


def _sort_by_group(sends: list[Node], receives: list[Node]) -> None:
    """Sorts a channel's sends and receives by process group, since each group has an order of its own.

    Both lists stay as they are unless the two ranks name the same groups equally often.
    """
    if len(sends) > 1 and sorted(map(group_name, sends)) == sorted(map(group_name, receives)):
        sends.sort(key=group_name)
        receives.sort(key=group_name)


class CollectiveRequest(NamedTuple):
    """The operation and the size that a collective is asked for."""

    op: str
    size: int  # Bytes.
    sizes: Ints | None = None  # In place of `size`, for an uneven alltoall: a matrix by sender and receiver.

    def __str__(self) -> str:
        return f"{self.op} of {self.size:,} bytes"


def match_calls(trace: Trace, callers: Sequence[int], calls: CallsByRank) -> Iterator[list[Call]]:
    """Yields the calls that make up each collective of one communicator: the n-th call of each of the callers.

    Refuses a caller that makes fewer calls than another.
    """
    busiest = max(calls, key=lambda rank: len(calls[rank]))
    for rank in callers:
        count = len(calls.get(rank, ()))
        if count < len(calls[busiest]):
            cause = f"it is collective {count + 1:,} of its group, but {trace[rank].path} has {count:,}"
            raise trace[busiest].error(calls[busiest][count], cause)
    for position in range(len(calls[busiest])):
        yield [Call(rank, calls[rank][position]) for rank in callers]


def agreed_request(trace: Trace, calls: list[Call], group_size: int) -> CollectiveRequest:
    """Returns what the calls to one collective ask for together, as a task graph states it.

    Refuses calls that disagree on the operation, or on a size that must be the same for all ranks.
    """
    first = _request_of(trace, calls[0])
    sizes = [first.size]
    for call in calls[1:]:
        request = _request_of(trace, call)
        if request.op != first.op or (request.size != first.size and request.op not in _OPS_OF_UNEQUAL_SIZES):
            first_call = trace[calls[0].rank].describe(calls[0].node)
            cause = f"the collectives do not match: {request} here, and {first} in {first_call}"
            raise trace[call.rank].error(call.node, cause)
        sizes.append(request.size)

    if first.op == "barrier":  # A task graph has no barrier, so the smallest allreduce stands for it.
        return CollectiveRequest("allreduce", size=1)
    if first.op == "alltoall" and len(set(sizes)) > 1:  # Each rank spreads its own bytes evenly over the group.
        block_by_sender = np.array(sizes) // group_size
        return CollectiveRequest(first.op, size=0, sizes=np.repeat(block_by_sender[:, None], group_size, axis=1))
    size = max(sizes)
    if first.op in GATHER_OPS:
        size = min(size * group_size, MAX_BYTES + 1)  # An excessive size still fits its column, and is refused later.
    return CollectiveRequest(first.op, size)


def _request_of(trace: Trace, call: Call) -> CollectiveRequest:
    """Returns the operation and the size that one rank's call names in its comm_type and comm_size."""
    rank_file = trace[call.rank]
    comm_type = rank_file.whole_number(call.node, "comm_type")
    if comm_type not in COMM_TYPES:
        raise rank_file.error(call.node, f"its comm_type is {comm_type}; those that replay are 0 to {max(COMM_TYPES)}")
    size = 0 if comm_type == BARRIER else size_attribute(rank_file, call.node, "comm_size")
    return CollectiveRequest(COMM_TYPES[comm_type], size)
