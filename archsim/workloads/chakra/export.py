"""Exports a task graph as a Chakra trace, and checks the trace against the graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.tasks import TaskKind, TaskRole, TaskTables, refuse_cycles
from archsim.config.units import brief_seconds
from archsim.core.errors import UserError
from archsim.core.host import require_memory
from archsim.formats.chakra.messages import COMM_TYPES, Node, NodeType, encode_metadata, encode_node
from archsim.formats.chakra.ranks import MAX_DEPENDENCIES, MAX_NODES, NODES_BETWEEN_CHECKS, Rank, TraceSize
from archsim.workloads.chakra import extras
from archsim.workloads.chakra.footprint import export_bytes
from archsim.workloads.chakra.machine import Machine, Recording
from archsim.workloads.chakra.nodes import Attributes, RankNodes
from archsim.workloads.chakra.placement import Placement
from archsim.workloads.chakra.replay import Replay, Settings
from archsim.workloads.chakra.unroll import Loss, Unrolled

MAX_RANKS = 2**16
TOLERANCE = 0.05  # Of the original's time. A replay of the standard fields that is further off is warned of.
_NOT_IN_ASTRA_SIM = "reduce", "gather", "scatter"


class Export:
    """Runs a graph on its machine, turns that run into nodes, and replays the nodes on the same machine.

    `check` says how the two times compare, and `warnings` are what the user must know of the trace.
    """

    def __init__(self, graph: TaskTables, workload: str, machine: Mapping[str, object] | None = None) -> None:
        self._graph = graph
        self._workload = workload
        self._size = TraceSize()
        _refuse_if_too_large(graph)
        self._machine = Machine(graph, machine)
        recording = self._machine.record(graph)
        placement = Placement(graph, recording.layout)
        self.ranks = placement.ranks
        _limit(self.ranks, MAX_RANKS, "ranks")
        self._nodes, self._losses = self._unroll(recording, placement)
        self.nodes = sum(map(len, self._nodes))

        self.check, error = self._check(recording)
        caveats = [self._machine.assumption, error, _flags_left_out(recording)]
        self._caveat = self._machine.assumption or error
        self.warnings = [text for text in (*caveats, self._beyond_astra_sim()) if text]

    def files(self) -> Iterator[bytes]:
        """Yields the content of each rank's file."""
        about = extras.about_graph(self._graph, self._workload, self.ranks) | {"archsim_caveat": self._caveat}
        for rank, nodes in enumerate(self._nodes):
            checksum = 0
            for node in nodes:
                checksum = extras.checksum(node, checksum)
            own = {"archsim_rank": rank, "archsim_nodes": len(nodes), "archsim_checksum": checksum}
            yield b"".join([encode_metadata(about | own), *map(encode_node, nodes)])

    def _count(self, node: Node) -> None:
        self._size.add(node)
        _limit(self._size.nodes, MAX_NODES, "nodes")
        _limit(self._size.dependencies, MAX_DEPENDENCIES, "dependencies")
        if self._size.nodes % NODES_BETWEEN_CHECKS == 0:
            _require_memory(self._size)

    def _unroll(self, recording: Recording, placement: Placement) -> tuple[list[list[Node]], set[Loss]]:
        """The first node of each task describes that task. One that only waits gets an empty node for it."""
        nodes = RankNodes(self.ranks, self._count)
        unrolled = Unrolled(self._graph, recording, placement, nodes)
        labels = self._graph.tasks["label"].tolist()
        for task, about in enumerate(extras.about_tasks(self._graph)):
            if event := unrolled.first_events.get(task):
                nodes.annotate(event, about)
            else:
                empty: Attributes = {"is_cpu_op": True, "num_ops": 0, "tensor_size": 0}
                nodes.add(0, self._graph.labels[labels[task]], NodeType.COMPUTE, (), empty | about)
        if unrolled.groups.named:
            for rank, own in enumerate(nodes.of_rank):
                own.insert(0, unrolled.groups.description(rank))
                self._count(own[0])
        _require_memory(self._size)
        return nodes.of_rank, unrolled.losses

    def _check(self, recording: Recording) -> tuple[str, str]:
        """Replays the standard fields. Returns how that went, and a warning if it went badly."""
        settings = Settings(recording.layout.gpus)
        try:
            seconds = self._replay_seconds(settings)
        except UserError as error:
            return "none", f"the trace's time is unchecked, because its replay with --no-extras is refused: {error}"
        where = "an assumed machine" if self._machine.assumption else "the graph's machine"
        times = f"{brief_seconds(seconds)}, and the graph's whole run {brief_seconds(recording.seconds)}"
        check = f"on {where}, a replay with --no-extras takes {times}"
        if abs(seconds - recording.seconds) <= TOLERANCE * recording.seconds:
            return check, ""
        causes = [loss.value for loss in Loss if loss in self._losses] or ["durations are in whole microseconds"]
        warning = f"the trace is more than {TOLERANCE:.0%} off: {check}. It differs in that {'; '.join(causes)}"
        algorithms = {collective.algorithm for collective in self._graph.collectives} - {"auto"}
        if len(algorithms) == 1:
            (algorithm,) = algorithms
            with suppress(UserError):  # The algorithm may not suit the graph's other collectives.
                seconds = self._replay_seconds(settings._replace(algorithm=algorithm))
                warning += f". With --algorithm {algorithm} as well, the replay takes {brief_seconds(seconds)}"
        return check, warning

    def _replay_seconds(self, settings: Settings) -> float:
        ranks = [Rank(Path(f"rank {number}"), {}, nodes) for number, nodes in enumerate(self._nodes)]
        graph = Replay(ranks, settings).tasks
        refuse_cycles(graph)
        return self._machine.seconds(graph)

    def _beyond_astra_sim(self) -> str:
        """ASTRA-sim's Workload.cc has no case for some collectives, and gives loads and stores to a remote memory."""
        kinds = {(node.type, node.attributes.get("comm_type", 0)) for nodes in self._nodes for node in nodes}
        ops = {COMM_TYPES[comm_type] for kind, comm_type in kinds if kind == NodeType.COLLECTIVE}
        names = [op for op in _NOT_IN_ASTRA_SIM if op in ops]
        for kind, name in (NodeType.LOAD, "loads"), (NodeType.STORE, "stores"):
            if (kind, 0) in kinds:
                names.append(name)
        return f"ASTRA-sim cannot run these nodes of the trace as they are meant: {', '.join(names)}" if names else ""


def _flags_left_out(recording: Recording) -> str:
    flags = []
    if recording.slowdown:
        gpus = ",".join(map(str, recording.slowdown))
        flags.append(f"--stragglers {gpus} --slowdown {max(recording.slowdown.values()):g}")
    if recording.background:
        flags.append(f"--background {recording.background:g}")
    if not flags:
        return ""
    return f"the graph ran with {' '.join(flags)}, which no trace holds; a replay needs the same to take its time"


def _refuse_if_too_large(graph: TaskTables) -> None:
    """Counts the nodes that the export will have at least, before anything is simulated."""
    tasks = graph.tasks
    firings = _expected_firings(graph)
    has_a_node = (tasks["kind"] == TaskKind.TRANSFER) | (tasks["seconds"] + tasks["flops"] > 0)
    nodes = has_a_node.astype(float)
    joint = tasks["kind"] == TaskKind.COLLECTIVE
    nodes[joint] = [len(graph.collectives[number].group) for number in tasks["source"][joint]]
    count = max(int(nodes @ firings), len(tasks))
    _limit(sum(graph.needs()), MAX_RANKS, "ranks")
    _limit(count, MAX_NODES, "nodes")
    _limit(int(firings.sum()), MAX_DEPENDENCIES, "dependencies")
    _require_memory(TraceSize(nodes=count, attributes=3 * count, dependencies=count), int(firings.sum()))


def _expected_firings(graph: TaskTables) -> NDArray[np.float64]:
    """Optional tasks repeat until the run ends. Each is counted as often as a required one runs, or waits for."""
    repeat, parts, required = graph.tasks["repeat"], graph.tasks["parts"], graph.tasks["role"] == TaskRole.REQUIRED
    waits = graph.waits[required[graph.waits["task"]]]
    last = (repeat * parts - 1)[waits["task"]]
    needed = (waits["scale"] * last + waits["offset"]) // waits["divisor"] * waits["each"]
    awaited = np.minimum(-(-needed // parts[waits["on"]]), repeat[waits["on"]])
    most = max(repeat[required].max(initial=1), awaited.max(initial=1))
    firings: NDArray[np.float64] = np.where(required, repeat, np.minimum(repeat, most)).astype(float) * parts
    return firings


def _require_memory(size: TraceSize, firings: int = 0) -> None:
    require_memory(export_bytes(size, firings), f"as Chakra the graph has at least {size.nodes:,} nodes, and")


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        advice = "save the graph with fewer iterations or on a smaller cluster"
        raise UserError(f"as Chakra the graph has at least {count:,} {what}, and the limit is {most:,}; {advice}")
