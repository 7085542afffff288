"""Makes a task graph of what any Chakra trace says."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.collectives.choice import ALGORITHMS
from archsim.cluster.graph.buffers import USE
from archsim.cluster.graph.devices import cpu_node, gpu, host_of
from archsim.cluster.graph.tasks import MAX_BYTES, TASK, WAIT, Collective, Measure, TaskKind, TaskTables, check_tasks
from archsim.core.errors import ConfigError, excerpt
from archsim.formats.chakra.groups import GroupFile
from archsim.formats.chakra.messages import BARRIER, COMM_TYPES, Node, NodeType
from archsim.formats.chakra.ranks import Rank, mention, missing_rank
from archsim.workloads.chakra.attributes import unobeyed
from archsim.workloads.chakra.communicators import Call, Communicator, Communicators, group_name
from archsim.workloads.chakra.dependencies import Dependencies, Edges
from archsim.workloads.chakra.streams import side_nodes, streams_of

GATHERS = "allgather", "gather"  # Chakra's size is one rank's input, and ours is the whole.
PLAIN_TASK: dict[str, float] = dict.fromkeys(TASK.names or (), 0) | {
    "repeat": 1,
    "parts": 1,
    "weight": 1,
    "efficiency": 1,
}


class Settings(NamedTuple):
    """What a replay needs to know beside the trace."""

    gpus: int  # Rank r runs on gpu(r). The ranks after the last GPU run on the CPU machines.
    copies: int = 0  # If not 0, the trace is rank 0 alone, and its collectives are of this many GPUs.
    roofline: bool = False
    group_file: GroupFile | None = None
    dimensions: Sequence[int] = ()
    algorithm: str = "auto"  # For the operations that it has.


class _Channel(NamedTuple):
    """The sends and the receives of one pair of ranks and one tag."""

    sends: list[Node]
    receives: list[Node]


def place_of(rank: Rank, node: Node) -> str:
    return f"{rank.path}, node {node.id}"


class Replay:
    """Converts a trace. `tasks` is the graph, and `warnings` say where the graph departs from the trace."""

    def __init__(self, ranks: list[Rank], settings: Settings) -> None:
        self._ranks = ranks
        self._settings = settings
        self._rows: list[tuple[float, ...]] = []
        self._labels: list[str] = []
        self._places: list[str] = []
        self._lanes: dict[Hashable, int] = {}
        self._collectives: list[Collective] = []
        self._task_of: list[dict[int, int]] = [{} for _ in ranks]  # By rank and node id.
        self._channels: dict[tuple[int, int, Hashable], _Channel] = defaultdict(lambda: _Channel([], []))
        self._calls: list[Call] = []  # To collectives.
        self._message_warnings: list[str] = []
        self.side_kernels = 0  # Compute nodes that run beside their GPU's busiest stream.

        communicators = Communicators(ranks, settings.copies, settings.group_file, settings.dimensions)
        streams = [streams_of(rank) for rank in ranks]
        for number, own_streams in enumerate(streams):
            self._add_rank(number, side_nodes(own_streams))
        messages = self._match_messages()
        for communicator, calls in communicators.sort(self._calls).items():
            self._match_collectives(communicator, calls)
        dependencies = Dependencies(ranks, self._task_of, messages, streams)
        self.tasks = self._finish(dependencies.edges)
        self.warnings = [*dependencies.warnings, *communicators.warnings, *self._message_warnings, *unobeyed(ranks)]
        if self._computes_past_its_collectives(dependencies.edges):
            self.warnings.append(
                "nothing in the trace waits for its collectives, so they overlap all later computation, "
                "and a slower network shows only if they outlast it"
            )

    def _finish(self, edges: Edges) -> TaskTables:
        waits = np.ones(len(edges), WAIT)
        waits["task"], waits["on"] = edges.T
        tasks = np.array(self._rows, TASK)
        if fault := check_tasks(tasks):
            raise ConfigError(f"{self._places[fault[0]]}: {fault[1]}")
        return TaskTables(tasks, waits, self._labels, self._places, self._collectives, Measure(), np.zeros(0, USE))

    def _computes_past_its_collectives(self, edges: Edges) -> bool:
        """Whether a GPU's stream goes on after a collective, though no computation waits for any collective."""
        if not self._calls:
            return False
        job = self.tasks.tasks["kind"]
        waiting, awaited = job[edges.T]
        if ((awaited == TaskKind.COLLECTIVE) & (waiting != TaskKind.COLLECTIVE)).any():
            return False
        rank, first_call = self._calls[0]
        nodes = self._ranks[rank].nodes
        later = nodes[nodes.index(first_call) :]
        return any(job[self._task_of[rank][node.id]] == TaskKind.COMPUTE for node in later)

    def _add(self, calls: list[Call], job: TaskKind, **columns: float) -> None:
        for rank, node in calls:
            self._task_of[rank][node.id] = len(self._rows)
        self._labels.append(calls[0].node.name)
        self._places.append(place_of(self._ranks[calls[0].rank], calls[0].node))
        self._rows.append(tuple((PLAIN_TASK | columns | {"kind": job, "label": len(self._rows)}).values()))

    def _lane(self, key: Hashable) -> int:
        return self._lanes.setdefault(key, len(self._lanes) + 1)

    def _device(self, rank: int) -> int:
        gpus = self._settings.gpus
        return int(gpu(rank) if rank < gpus else cpu_node(rank - gpus))

    def _size(self, call: Call, name: str, default: int | None = None) -> int:
        rank = self._ranks[call.rank]
        if (size := rank.whole(call.node, name, default)) > MAX_BYTES:
            raise rank.error(call.node, f"its {name} is over the limit of {MAX_BYTES:g}")
        return size

    def _add_rank(self, number: int, on_side_streams: set[int]) -> None:
        rank = self._ranks[number]
        seen = set()
        for node in rank.nodes:
            if node.id in seen:
                raise rank.error(node, "an earlier node has the same id")
            seen.add(node.id)
            self._add_node(Call(number, node), node.id in on_side_streams)
        for node in rank.nodes:
            for absent in set(node.needs) - seen:
                raise rank.error(node, f"it needs node {absent}, which is not there; is the file cut off?")

    def _add_node(self, call: Call, on_side_stream: bool) -> None:
        rank, node = self._ranks[call.rank], call.node
        given = node.attributes
        on_cpu = given.get("is_cpu_op") or False
        if node.type > max(NodeType):
            raise rank.error(node, f"its type is {node.type}, and those that replay are 1 to {max(NodeType)}")
        if on_cpu not in (False, True):
            raise rank.error(node, f"its is_cpu_op is {excerpt(on_cpu)}, and must be a boolean")
        is_barrier = node.type == NodeType.COLLECTIVE and given.get("comm_type") == BARRIER
        communicates = is_barrier or (node.type > NodeType.COMPUTE and "comm_size" in given)
        if node.type <= NodeType.METADATA:
            self._add([call], TaskKind.DELAY)
        elif on_cpu and not communicates:
            thread = self._lane((call.rank, given.get("tid"))) if node.micros else 0
            self._add([call], TaskKind.DELAY, seconds=node.micros / 1e6, lane=thread)
        elif node.type == NodeType.COMPUTE:
            self._add_computation(call, on_side_stream)
        elif node.type == NodeType.COLLECTIVE:
            self._calls.append(call)
        elif node.type in (NodeType.SEND, NodeType.RECEIVE):
            self._add_message(call)
        else:
            self._add_load_or_store(call)

    def _add_computation(self, call: Call, on_side_stream: bool) -> None:
        """A recorded duration includes what other streams cost the kernel. A roofline's time is for the whole GPU."""
        rank, seconds = self._ranks[call.rank], call.node.micros / 1e6
        if call.rank >= self._settings.gpus:
            cause = f"it computes on a GPU, but the trace has {len(self._ranks):,} ranks"
            raise rank.error(call.node, f"{cause}, and the cluster {self._settings.gpus:,} GPUs")
        flops = rank.whole(call.node, "num_ops", 0)
        size = self._size(call, "tensor_size", 0)
        if (flops or size) and (self._settings.roofline or not seconds):
            self._add([call], TaskKind.COMPUTE, source=gpu(call.rank), flops=flops, size=size)
        elif on_side_stream:
            self.side_kernels += 1
            self._add([call], TaskKind.DELAY, seconds=seconds)
        else:
            self._add([call], TaskKind.COMPUTE, source=gpu(call.rank), seconds=seconds)

    def _add_load_or_store(self, call: Call) -> None:
        size = self._size(call, "tensor_size", 0)
        has_gpu = call.rank < self._settings.gpus
        if not (size and has_gpu) or (call.node.micros and not self._settings.roofline):
            self._add([call], TaskKind.DELAY, seconds=call.node.micros / 1e6)
        elif call.node.type == NodeType.LOAD:
            self._add([call], TaskKind.TRANSFER, source=host_of(call.rank), target=gpu(call.rank), size=size)
        else:
            self._add([call], TaskKind.TRANSFER, source=gpu(call.rank), target=host_of(call.rank), size=size)

    def _add_message(self, call: Call) -> None:
        number, node = call
        receives = node.type == NodeType.RECEIVE
        peer = self._ranks[number].whole(node, "comm_src" if receives else "comm_dst")
        if peer >= len(self._ranks):
            raise missing_rank(self._ranks, peer, f"and {mention(node)} of rank {number} needs it")
        tag = node.attributes.get("comm_tag", 0)
        if receives:
            self._channels[peer, number, tag].receives.append(node)
            self._add([call], TaskKind.DELAY)
        else:
            self._channels[number, peer, tag].sends.append(node)
            size = self._size(call, "comm_size")
            self._add([call], TaskKind.TRANSFER, source=self._device(number), target=self._device(peer), size=size)

    def _match_messages(self) -> list[tuple[int, int]]:
        """Returns the task of each receive, with that of its send."""
        pairs = []
        for (source, target, tag), (sends, receives) in self._channels.items():
            sender, receiver = self._ranks[source], self._ranks[target]
            if len(sends) > len(receives):
                raise sender.error(sends[len(receives)], f"{receiver.path} has no receive for it, with the tag {tag}")
            if len(receives) > len(sends):
                raise receiver.error(receives[len(sends)], f"{sender.path} has no send for it, with the tag {tag}")
            if len(sends) > 1 and sorted(map(group_name, sends)) == sorted(map(group_name, receives)):
                sends.sort(key=group_name)  # Each process group has an order of its own.
                receives.sort(key=group_name)
            for send, receive in zip(sends, receives, strict=True):
                sent = sender.whole(send, "comm_size")
                if (room := receiver.whole(receive, "comm_size", sent)) < sent:
                    other = f"{mention(send)} of {sender.path}"
                    raise receiver.error(receive, f"it receives {room:,} bytes, but {other} sends {sent:,}")
                if room > sent and not self._message_warnings:
                    place = f"{mention(receive)} of {receiver.path}"
                    self._message_warnings.append(
                        f"a receive with a larger comm_size gets only what is sent, as {place}"
                    )
                pairs.append((self._task_of[target][receive.id], self._task_of[source][send.id]))
        return pairs

    def _match_collectives(self, communicator: Communicator, calls: dict[int, list[Node]]) -> None:
        """The n-th call of each member is one collective. Those of a communicator run one at a time."""
        callers = (0,) if self._settings.copies else communicator.members
        busiest = max(calls, key=lambda number: len(calls[number]))
        for number in callers:
            if (count := len(calls.get(number, ()))) < len(calls[busiest]):
                cause = f"it is collective {count + 1:,} of its group, but {self._ranks[number].path} has {count:,}"
                raise self._ranks[busiest].error(calls[busiest][count], cause)
        group = tuple(map(self._device, communicator.members))
        lane = self._lane(communicator)
        algorithm = self._settings.algorithm
        for nodes in zip(*(calls[number] for number in callers), strict=True):
            joint = list(map(Call, callers, nodes))
            op, size, sizes = self._agreed(joint, len(group))
            self._add(joint, TaskKind.COLLECTIVE, source=len(self._collectives), size=size, lane=lane)
            applies = algorithm != "auto" and op in ALGORITHMS[algorithm].ops
            self._collectives.append(Collective(op, algorithm if applies else "auto", group, sizes))

    def _agreed(self, joint: list[Call], ranks: int) -> tuple[str, int, NDArray[np.int64] | None]:
        """Returns the operation, and its size or its matrix of sizes."""
        asked: list[tuple[str, int]] = []
        for call in joint:
            rank = self._ranks[call.rank]
            if not (op := COMM_TYPES.get(kind := rank.whole(call.node, "comm_type"))):
                raise rank.error(call.node, f"its comm_type is {kind}; those that replay are 0 to {max(COMM_TYPES)}")
            asked.append((op, 0 if kind == BARRIER else self._size(call, "comm_size")))
            if op != asked[0][0] or (asked[-1] != asked[0] and op not in ("alltoall", "scatter")):
                own, first = ("{} of {:,} bytes".format(*each) for each in (asked[-1], asked[0]))
                other = f"{mention(joint[0].node)} of {self._ranks[joint[0].rank].path}"
                raise rank.error(call.node, f"the collectives do not match: {own} here, and {first} in {other}")
        op, sizes = asked[0][0], [size for _, size in asked]
        if op == "barrier":
            return "allreduce", 1, None
        if op == "alltoall" and len(set(sizes)) > 1:
            return op, 0, np.repeat(np.array(sizes)[:, None] // ranks, ranks, axis=1)
        return op, min(max(sizes) * (ranks if op in GATHERS else 1), MAX_BYTES + 1), None
