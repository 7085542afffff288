"""Exports a task graph as a Chakra trace, and checks the trace against the graph.

The *standard fields* are those of Chakra's own schema, which any tool reads. The *extras* are archsim's further
attributes; see extras.py.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.tasks import TaskKind, TaskRole, TaskTables, refuse_cycles
from archsim.config.units import brief_seconds
from archsim.core.arrays import Floats
from archsim.core.errors import UserError
from archsim.core.host import require_memory
from archsim.formats.chakra.messages import COMM_TYPES, Attributes, Node, NodeType, encode_metadata, encode_node
from archsim.formats.chakra.ranks import MAX_DEPENDENCIES, MAX_NODES, NODES_BETWEEN_CHECKS, RankFile, TraceSize
from archsim.workloads.chakra import extras
from archsim.workloads.chakra.footprint import export_bytes
from archsim.workloads.chakra.machine import Machine, Recording
from archsim.workloads.chakra.node_writer import Loss, NodeWriter
from archsim.workloads.chakra.placement import Placement
from archsim.workloads.chakra.replay import Replay, ReplaySettings
from archsim.workloads.chakra.trace_builder import Operation, TraceBuilder
from archsim.workloads.chakra.unroll import Unroller

MAX_RANKS = 2**16
TOLERANCE = 0.05  # A share of the graph's time. A replay of the standard fields that is further off gets a warning.
ATTRIBUTES_PER_NODE = 3  # For the estimate of memory before any node exists.
_OPS_NOT_IN_ASTRA_SIM = ("reduce", "gather", "scatter")


class _TimeCheck(NamedTuple):
    """How a replay of the exported standard fields compares with the graph's own run."""

    result: str
    warning: str = ""  # Empty if the two times agree.


class Export:
    """Runs a graph on its machine, turns that run into nodes, and replays the nodes on the same machine.

    `workload` names what the graph was recorded from, and `machine` is the description saved with the graph.

    Afterwards `ranks` and `nodes` are the trace's counts, `check` says how the two times compare, and `warnings` are
    what the user must know of the trace. `files` gives its bytes.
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
        _refuse_over_limit(self.ranks, MAX_RANKS, "ranks")
        self._nodes_by_rank, losses = self._make_nodes(recording, placement)
        self.nodes = sum(map(len, self._nodes_by_rank))

        time_check = self._check_time(recording, losses)
        self.check = time_check.result
        self._caveat = self._machine.assumption or time_check.warning  # A replay with --no-extras repeats it.
        possible_warnings = [
            self._machine.assumption,
            time_check.warning,
            _warning_of_flags_left_out(recording),
            _warning_for_astra_sim(self._nodes_by_rank),
        ]
        self.warnings = [warning for warning in possible_warnings if warning]

    def files(self) -> Iterator[bytes]:
        """Yields the content of each rank's file."""
        shared_metadata = extras.describe_graph(self._graph, self._workload, self.ranks, self._caveat)
        for rank, nodes in enumerate(self._nodes_by_rank):
            metadata = shared_metadata | extras.describe_rank(rank, nodes)
            yield b"".join([encode_metadata(metadata), *map(encode_node, nodes)])

    def _make_nodes(self, recording: Recording, placement: Placement) -> tuple[list[list[Node]], list[Loss]]:
        """Returns each rank's nodes for the recorded run, and the ways in which they fall short of the graph."""
        builder = TraceBuilder(self.ranks, on_node=self._count_node)
        writer = NodeWriter(self._graph, recording, placement, builder)
        first_operations = Unroller(self._graph, placement, writer).unroll(recording.firings)
        self._attach_extras(builder, first_operations)
        if writer.groups.subgroup_count > 0:
            for rank, nodes in enumerate(builder.nodes):
                listing = writer.groups.listing_node(rank)
                self._count_node(listing)
                nodes.insert(0, listing)
        _require_memory(self._size)
        return builder.nodes, writer.losses()

    def _attach_extras(self, builder: TraceBuilder, first_operations: dict[int, Operation]) -> None:
        """Puts each task's archsim_* attributes on its first node. A task without nodes gets an empty one for that."""
        no_work: Attributes = {"is_cpu_op": True, "num_ops": 0, "tensor_size": 0}
        label_of_task = self._graph.tasks["label"].tolist()
        for task, task_extras in enumerate(extras.describe_tasks(self._graph)):
            if task in first_operations:
                builder.annotate(first_operations[task], task_extras)
            else:
                name = self._graph.labels[label_of_task[task]]
                builder.add_node(
                    rank=0, name=name, node_type=NodeType.COMPUTE, deps=(), attributes=no_work | task_extras
                )

    def _count_node(self, node: Node) -> None:
        """Counts a new node, and refuses the export once it passes a limit or outgrows the simulator's memory."""
        self._size.add(node)
        _refuse_over_limit(self._size.nodes, MAX_NODES, "nodes")
        _refuse_over_limit(self._size.dependencies, MAX_DEPENDENCIES, "dependencies")
        if self._size.nodes % NODES_BETWEEN_CHECKS == 0:
            _require_memory(self._size)

    def _check_time(self, recording: Recording, losses: list[Loss]) -> _TimeCheck:
        """Replays the exported standard fields, and compares their time with that of the graph's recorded run."""
        settings = ReplaySettings(gpus=recording.layout.gpus)
        try:
            seconds = self._replay_seconds(settings)
        except UserError as error:
            warning = f"the trace's time is unchecked, because its replay with --no-extras is refused: {error}"
            return _TimeCheck("none", warning)
        where = "an assumed machine" if self._machine.assumption else "the graph's machine"
        times = f"{brief_seconds(seconds)}, and the graph's whole run {brief_seconds(recording.seconds)}"
        result = f"on {where}, a replay with --no-extras takes {times}"
        if abs(seconds - recording.seconds) <= TOLERANCE * recording.seconds:
            return _TimeCheck(result)
        causes = "; ".join(loss.value for loss in losses) or "durations are in whole microseconds"
        warning = f"the trace is more than {TOLERANCE:.0%} off: {result}. It differs in that {causes}"
        return _TimeCheck(result, warning + self._advice_on_algorithm(settings))

    def _advice_on_algorithm(self, settings: ReplaySettings) -> str:
        """Returns a further sentence with the replay's time under --algorithm, if the graph names exactly one."""
        algorithms = {collective.algorithm for collective in self._graph.collectives} - {"auto"}
        if len(algorithms) == 1:
            (algorithm,) = algorithms
            with suppress(UserError):  # The algorithm may not suit the graph's other collectives.
                seconds = self._replay_seconds(settings._replace(algorithm=algorithm))
                return f". With --algorithm {algorithm} as well, the replay takes {brief_seconds(seconds)}"
        return ""

    def _replay_seconds(self, settings: ReplaySettings) -> float:
        """Replays the standard fields of the exported nodes on the graph's machine, and returns the simulated time."""
        trace = [RankFile(Path(f"rank {rank}"), {}, nodes) for rank, nodes in enumerate(self._nodes_by_rank)]
        graph = Replay(trace, settings).graph
        refuse_cycles(graph)
        return self._machine.seconds_to_run(graph)


def _warning_for_astra_sim(nodes_by_rank: list[list[Node]]) -> str:
    """Returns a warning that names the kinds of node in a trace that ASTRA-sim cannot run, or "" if it has none.

    ASTRA-sim's Workload.cc has no case for some collectives, and gives loads and stores to a remote memory.
    """
    nodes = [node for nodes_of_rank in nodes_by_rank for node in nodes_of_rank]
    node_types = {node.type for node in nodes}
    ops = {COMM_TYPES[node.attributes["comm_type"]] for node in nodes if node.type == NodeType.COLLECTIVE}
    names = [op for op in _OPS_NOT_IN_ASTRA_SIM if op in ops]
    if NodeType.LOAD in node_types:
        names.append("loads")
    if NodeType.STORE in node_types:
        names.append("stores")
    if not names:
        return ""
    return f"ASTRA-sim cannot run these nodes of the trace as they are meant: {', '.join(names)}"


def _warning_of_flags_left_out(recording: Recording) -> str:
    """Returns a warning if the graph ran with stragglers or background traffic, which no trace holds, or else ""."""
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
    """Refuses, before anything is simulated, a graph whose trace would pass a limit or not fit in memory."""
    firings_by_task = _expected_firings(graph)
    firings = int(firings_by_task.sum())
    nodes_of_firings = int(_fewest_nodes_per_firing(graph) @ firings_by_task)
    nodes = max(nodes_of_firings, len(graph.tasks))  # Every task has a node.
    gpus, cpu_nodes = graph.needs()
    _refuse_over_limit(gpus + cpu_nodes, MAX_RANKS, "ranks")
    _refuse_over_limit(nodes, MAX_NODES, "nodes")
    _refuse_over_limit(firings, MAX_DEPENDENCIES, "dependencies")
    _require_memory(TraceSize(nodes=nodes, attributes=ATTRIBUTES_PER_NODE * nodes, dependencies=nodes), firings)


def _fewest_nodes_per_firing(graph: TaskTables) -> Floats:
    """Returns for each task a lower bound on the nodes that one of its firings becomes."""
    tasks = graph.tasks
    does_work = (tasks["kind"] == TaskKind.TRANSFER) | (tasks["seconds"] + tasks["flops"] > 0)
    nodes: Floats = does_work.astype(float)
    is_collective = tasks["kind"] == TaskKind.COLLECTIVE
    nodes[is_collective] = [len(graph.collectives[position].group) for position in tasks["source"][is_collective]]
    return nodes


def _expected_firings(graph: TaskTables) -> Floats:
    """Estimates how often each task fires in a run of the graph.

    An optional task repeats only until the run ends. It is counted for at most as many iterations as any required
    task runs or waits for.
    """
    repeat = graph.tasks["repeat"]
    parts = graph.tasks["parts"]
    is_required = graph.tasks["role"] == TaskRole.REQUIRED

    # For each wait of a required task: how much of the awaited task its last firing needs, by WAIT's rule.
    waits = graph.waits[is_required[graph.waits["task"]]]
    last_firing = (repeat * parts - 1)[waits["task"]]
    firings_needed = (waits["scale"] * last_firing + waits["offset"]) // waits["divisor"] * waits["each"]
    awaited_parts = parts[waits["on"]]
    iterations_needed = np.minimum((firings_needed + awaited_parts - 1) // awaited_parts, repeat[waits["on"]])

    run_iterations = max(repeat[is_required].max(initial=1), iterations_needed.max(initial=1))
    iterations = np.where(is_required, repeat, np.minimum(repeat, run_iterations))
    firings: Floats = iterations.astype(float) * parts
    return firings


def _require_memory(size: TraceSize, firings: int = 0) -> None:
    """Refuses an export if a trace of this size, with the firings yet to unroll, would not fit in memory."""
    require_memory(export_bytes(size, firings), f"as Chakra the graph has at least {size.nodes:,} nodes, and")


def _refuse_over_limit(count: int, limit: int, noun: str) -> None:
    """Refuses an export that has more ranks, nodes or dependencies, as `noun` says, than the limit."""
    if count > limit:
        advice = "save the graph with fewer iterations or on a smaller cluster"
        raise UserError(f"as Chakra the graph has at least {count:,} {noun}, and the limit is {limit:,}; {advice}")
