"""Converts the standard fields of any Chakra trace into a task graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from archsim.cluster.collectives.choice import ALGORITHMS
from archsim.cluster.graph.devices import cpu_node, gpu, host_of
from archsim.cluster.graph.tasks import Collective, TaskKind
from archsim.core.errors import excerpt
from archsim.formats.chakra.groups import GroupFile
from archsim.formats.chakra.messages import (
    BARRIER,
    COMMUNICATION_TYPES,
    MICROS_PER_SECOND,
    NO_WORK_TYPES,
    Node,
    NodeType,
)
from archsim.formats.chakra.ranks import Trace
from archsim.workloads.chakra.communicators import Call, CallsByRank, Communicator, Communicators
from archsim.workloads.chakra.dependencies import AWAITED, WAITING, Dependencies, Edges
from archsim.workloads.chakra.graph_builder import NO_LANE, GraphBuilder, size_attribute
from archsim.workloads.chakra.ignored import warnings_of_ignored
from archsim.workloads.chakra.matching import MessageMatcher, agreed_request, match_calls
from archsim.workloads.chakra.streams import ids_on_side_streams, streams_of

_LAST_NODE_TYPE = max(NodeType)


class ReplaySettings(NamedTuple):
    """What a replay needs to know beside the trace."""

    gpus: int  # Of the cluster. Rank r runs on gpu(r), and the ranks after the last GPU run on the CPU machines.
    mirrored_ranks: int = 0  # If not 0, the trace is rank 0 alone, and its collectives are of this many GPUs.
    roofline: bool = False  # Whether num_ops and tensor_size time even a node that has a recorded duration.
    group_file: GroupFile | None = None
    dimensions: Sequence[int] = ()  # The shape of the grid of ranks that involved_dim refers to.
    algorithm: str = "auto"  # For the collectives whose operation it implements.


class Replay:
    """Converts a trace into a task graph, which is left in `graph`.

    `warnings` say where the graph departs from the trace. `side_stream_kernels` counts the compute nodes that run
    beside their GPU's busiest stream, and so do not occupy the GPU.
    """

    def __init__(self, trace: Trace, settings: ReplaySettings) -> None:
        self._trace = trace
        self._settings = settings
        self._builder = GraphBuilder(trace)
        self._messages = MessageMatcher(trace)
        self._calls: list[Call] = []  # These get their tasks once every rank has been read.
        self.side_stream_kernels = 0

        communicators = Communicators(trace, settings.mirrored_ranks, settings.group_file, settings.dimensions)
        streams = [streams_of(rank_file) for rank_file in trace]
        for rank, streams_of_rank in enumerate(streams):
            self._add_rank(rank, ids_on_side_streams(streams_of_rank))
        messages = self._messages.match(self._builder.task_of)
        for communicator, calls in communicators.group_calls(self._calls).items():
            self._add_collectives(communicator, calls)
        dependencies = Dependencies(trace, self._builder.task_of, messages, streams)
        self.graph = self._builder.finish(dependencies.edges)

        self.warnings = dependencies.warnings + communicators.warnings + self._messages.warnings
        self.warnings += warnings_of_ignored(trace)
        if self._computes_past_unawaited_collectives(dependencies.edges):
            self.warnings.append(
                "nothing in the trace waits for its collectives, so they overlap all later computation, "
                "and a slower network shows only if they outlast it"
            )

    def _add_rank(self, rank: int, side_stream_ids: set[int]) -> None:
        """Converts every node of one rank. Refuses a repeated id, and a dependency on a node that the file lacks."""
        rank_file = self._trace[rank]
        ids = set()
        for node in rank_file.nodes:
            if node.id in ids:
                raise rank_file.error(node, "an earlier node has the same id")
            ids.add(node.id)
            self._add_node(rank, node, on_side_stream=node.id in side_stream_ids)
        for node in rank_file.nodes:
            if absent := set(node.data_deps) - ids:
                raise rank_file.error(node, f"it needs node {min(absent)}, which is not there; is the file cut off?")

    def _add_node(self, rank: int, node: Node, on_side_stream: bool) -> None:
        """Adds the task that a node's type calls for. A call to a collective is only noted, to be matched later."""
        rank_file = self._trace[rank]
        is_cpu_op = node.attributes.get("is_cpu_op") or False
        if node.type > _LAST_NODE_TYPE:
            raise rank_file.error(node, f"its type is {node.type}, and those that replay are 1 to {_LAST_NODE_TYPE}")
        if is_cpu_op not in (False, True):
            raise rank_file.error(node, f"its is_cpu_op is {excerpt(is_cpu_op)}, and must be a boolean")

        if node.type in NO_WORK_TYPES:
            self._builder.add_task(rank, node, TaskKind.DELAY)
        elif is_cpu_op and not _really_communicates(node):
            self._add_cpu_work(rank, node)
        elif node.type == NodeType.COMPUTE:
            self._add_kernel(rank, node, on_side_stream)
        elif node.type == NodeType.COLLECTIVE:
            self._calls.append(Call(rank, node))
        elif node.type in (NodeType.SEND, NodeType.RECEIVE):
            self._add_send_or_receive(rank, node)
        else:
            self._add_load_or_store(rank, node)

    def _add_cpu_work(self, rank: int, node: Node) -> None:
        """Adds a delay that occupies the node's CPU thread for the recorded duration, if there is one."""
        thread = (rank, node.attributes.get("tid"))
        lane = self._builder.lane_of(thread) if node.duration_micros else NO_LANE
        self._builder.add_task(rank, node, TaskKind.DELAY, seconds=_recorded_seconds(node), lane=lane)

    def _add_kernel(self, rank: int, node: Node, on_side_stream: bool) -> None:
        """Adds the task of a GPU's compute node, which either its recorded duration or the GPU's roofline times.

        A recorded duration includes what other streams cost the kernel, so on a side stream it is a mere delay. The
        roofline's time is for the whole GPU, so a kernel timed by that occupies the GPU whatever its stream.
        """
        rank_file = self._trace[rank]
        if rank >= self._settings.gpus:
            cause = f"it computes on a GPU, but the trace has {len(self._trace):,} ranks"
            raise rank_file.error(node, f"{cause}, and the cluster {self._settings.gpus:,} GPUs")
        flops = rank_file.whole_number(node, "num_ops", default=0)
        size = size_attribute(rank_file, node, "tensor_size", default=0)
        if (flops or size) and not self._uses_recorded_duration(node):
            self._builder.add_task(rank, node, TaskKind.COMPUTE, source=gpu(rank), flops=flops, size=size)
        elif on_side_stream:
            self.side_stream_kernels += 1
            self._builder.add_task(rank, node, TaskKind.DELAY, seconds=_recorded_seconds(node))
        else:
            self._builder.add_task(rank, node, TaskKind.COMPUTE, source=gpu(rank), seconds=_recorded_seconds(node))

    def _add_load_or_store(self, rank: int, node: Node) -> None:
        """Adds a delay of the recorded duration, or else a transfer between the rank's GPU and its host's memory."""
        size = size_attribute(self._trace[rank], node, "tensor_size", default=0)
        has_gpu = rank < self._settings.gpus
        if self._uses_recorded_duration(node) or size == 0 or not has_gpu:
            self._builder.add_task(rank, node, TaskKind.DELAY, seconds=_recorded_seconds(node))
        elif node.type == NodeType.LOAD:
            self._builder.add_task(rank, node, TaskKind.TRANSFER, source=host_of(rank), target=gpu(rank), size=size)
        else:
            self._builder.add_task(rank, node, TaskKind.TRANSFER, source=gpu(rank), target=host_of(rank), size=size)

    def _add_send_or_receive(self, rank: int, node: Node) -> None:
        """Adds a transfer for a send. A receive becomes a task of no duration, which will wait for that transfer."""
        peer = self._messages.add(rank, node)
        if node.type == NodeType.RECEIVE:
            self._builder.add_task(rank, node, TaskKind.DELAY)
            return
        size = size_attribute(self._trace[rank], node, "comm_size")
        source = self._device_of(rank)
        target = self._device_of(peer)
        self._builder.add_task(rank, node, TaskKind.TRANSFER, source=source, target=target, size=size)

    def _add_collectives(self, communicator: Communicator, calls: CallsByRank) -> None:
        """Adds a task for each collective of one communicator. They share a lane, so they run one at a time."""
        callers = (0,) if self._settings.mirrored_ranks else communicator.members
        devices = tuple(map(self._device_of, communicator.members))
        lane = self._builder.lane_of(communicator)
        for matched_calls in match_calls(self._trace, callers, calls):
            request = agreed_request(self._trace, matched_calls, len(devices))
            collective = Collective(request.op, self._algorithm_for(request.op), devices, request.sizes)
            self._builder.add_collective(matched_calls, collective, request.size, lane)

    def _algorithm_for(self, op: str) -> str:
        """Returns the algorithm that the user chose if it implements this collective operation, or else "auto"."""
        chosen = self._settings.algorithm
        return chosen if chosen != "auto" and op in ALGORITHMS[chosen].ops else "auto"

    def _device_of(self, rank: int) -> int:
        """Returns the device on which a rank runs: its GPU, or a CPU machine for a rank after the last GPU."""
        gpus = self._settings.gpus
        return int(gpu(rank) if rank < gpus else cpu_node(rank - gpus))

    def _uses_recorded_duration(self, node: Node) -> bool:
        """Returns whether a node has a recorded duration, and the user has not asked for the roofline instead."""
        return node.duration_micros > 0 and not self._settings.roofline

    def _computes_past_unawaited_collectives(self, edges: Edges) -> bool:
        """Returns whether kernels follow the trace's first collective, though only collectives wait for collectives.

        Such a recording lacks the dependencies that make a slow network hold up the computation.
        """
        if not self._calls:
            return False
        kind = self.graph.tasks["kind"]
        is_collective = kind == TaskKind.COLLECTIVE
        if (is_collective[edges[:, AWAITED]] & ~is_collective[edges[:, WAITING]]).any():
            return False
        first_call = self._calls[0]
        nodes = self._trace[first_call.rank].nodes
        later_nodes = nodes[nodes.index(first_call.node) :]
        task_of_id = self._builder.task_of[first_call.rank]
        return any(kind[task_of_id[node.id]] == TaskKind.COMPUTE for node in later_nodes)


def _recorded_seconds(node: Node) -> float:
    """Returns a node's recorded duration in seconds, which is 0 if it has none."""
    return node.duration_micros / MICROS_PER_SECOND


def _really_communicates(node: Node) -> bool:
    """Returns whether a node is a barrier or moves bytes. PyTorch's CPU wrappers of such calls have no comm_size."""
    if node.type == NodeType.COLLECTIVE and node.attributes.get("comm_type") == BARRIER:
        return True
    return node.type in COMMUNICATION_TYPES and "comm_size" in node.attributes
