"""Works out which task of a replay waits for which, from data_deps, ctrl_deps, messages and streams."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.ordering import blocked
from archsim.core.arrays import Bools
from archsim.formats.chakra.messages import Node
from archsim.formats.chakra.ranks import Trace
from archsim.workloads.chakra.streams import Stream

Edges: TypeAlias = NDArray[np.int32]  # A row is a task, and a task that it waits for.
WAITING = 0  # The columns of Edges.
AWAITED = 1

_NO_STREAM = -1  # The position of a task that is on no stream. It sorts before every real position.


class Dependencies:
    """Collects in `edges` which tasks of a replay wait for which.

    Messages and data_deps are always obeyed. The ctrl_deps and the order of the streams are obeyed unless they would
    deadlock the replay, and `warnings` then says so.

    `task_of[rank][id]` is a node's task, `messages` pairs the task of each receive with that of its send, and
    `streams[rank]` lists a rank's streams.
    """

    def __init__(
        self,
        trace: Trace,
        task_of: list[dict[int, int]],
        messages: list[tuple[int, int]],
        streams: list[list[Stream]],
    ) -> None:
        self._trace = trace
        self._task_of = task_of
        self._task_count = 1 + max(max(tasks.values(), default=0) for tasks in task_of)
        self.warnings: list[str] = []
        data_deps = (
            (task_of_id[node.id], task_of_id[awaited])
            for node, task_of_id in self._all_nodes()
            for awaited in node.data_deps
        )
        self.edges = _as_edges(chain(messages, data_deps))
        if self._deadlocked_tasks(self.edges).any():
            return  # The caller refuses this cycle, and names its nodes.
        self._add_ctrl_deps()
        self._add_stream_order(self._tasks_of_streams(streams))

    def _all_nodes(self) -> Iterator[tuple[Node, dict[int, int]]]:
        """Yields every node of the trace, with the table that gives the task of each id on the node's rank."""
        for rank_file, task_of_id in zip(self._trace, self._task_of, strict=True):
            for node in rank_file.nodes:
                yield node, task_of_id

    def _tasks_of_streams(self, streams: list[list[Stream]]) -> list[list[int]]:
        """Returns the tasks of each stream of every rank, in the stream's order."""
        return [
            [self._task_of[rank][node.id] for node in stream]
            for rank, streams_of_rank in enumerate(streams)
            for stream in streams_of_rank
        ]

    def _deadlocked_tasks(self, edges: Edges) -> Bools:
        """Returns for each task whether these edges keep it from ever starting, because it is in or after a cycle."""
        waiting = np.ascontiguousarray(edges[:, WAITING])
        awaited = np.ascontiguousarray(edges[:, AWAITED])
        return blocked(self._task_count, waiting, awaited)

    def _add_ctrl_deps(self) -> None:
        """Adds an edge for each of the nodes' ctrl_deps, or warns and adds none if they dangle or form a cycle.

        Generated traces order their nodes by ctrl_deps. PyTorch's name a node's caller, and may dangle or loop.
        """
        if dangling := self._first_dangling_ctrl_dep():
            self.warnings.append(f"ctrl_deps are ignored, because they dangle: {dangling}")
            return
        ctrl_edges = _as_edges(
            (task_of_id[node.id], task_of_id[awaited])
            for node, task_of_id in self._all_nodes()
            for awaited in node.ctrl_deps
        )
        if len(ctrl_edges) == 0:
            return
        edges = np.concatenate([self.edges, ctrl_edges])
        deadlocked = self._deadlocked_tasks(edges)
        if deadlocked.any():
            held_up = self._describe_first_node(deadlocked)
            self.warnings.append(f"ctrl_deps are ignored, because they form a cycle that holds up {held_up}")
        else:
            self.edges = edges

    def _first_dangling_ctrl_dep(self) -> str | None:
        """Describes the first of the ctrl_deps that names a node which its file lacks. Returns None if none does."""
        for rank_file, task_of_id in zip(self._trace, self._task_of, strict=True):
            for node in rank_file.nodes:
                for awaited in node.ctrl_deps:
                    if awaited not in task_of_id:
                        return f"{rank_file.describe(node)} names node {awaited}, which is not there"
        return None

    def _add_stream_order(self, streams: list[list[int]]) -> None:
        """Makes each task of a stream wait for the one before it.

        If that would deadlock, this warns, and first reorders the streams to agree with the existing edges.
        """
        if not streams:
            return
        edges = np.concatenate([self.edges, _edges_along(streams)])
        deadlocked = self._deadlocked_tasks(edges)
        if deadlocked.any():
            cause = "the order of a stream contradicts the dependencies or another rank's order of collectives"
            held_up = self._describe_first_node(deadlocked)
            self.warnings.append(f"{cause}, and would hold up {held_up}; the streams follow the dependencies")
            turn_of_task = self._topological_turns(streams)
            reordered = [sorted(stream, key=lambda task: turn_of_task[task]) for stream in streams]
            edges = np.concatenate([self.edges, _edges_along(reordered)])
        self.edges = edges

    def _topological_turns(self, streams: list[list[int]]) -> list[int]:
        """Returns each task's turn in a topological order of the edges that follows the streams wherever it can.

        This is Kahn's algorithm. Among the tasks that are ready, it takes the one that is earliest in its stream.
        """
        position_in_stream = [_NO_STREAM] * self._task_count
        for stream in streams:
            for position, task in enumerate(stream):
                position_in_stream[task] = position
        unmet_waits = np.bincount(self.edges[:, WAITING], minlength=self._task_count).tolist()
        # The edges that wait for a task are by_awaited[first_edge[task] : first_edge[task + 1]].
        by_awaited = self.edges[np.argsort(self.edges[:, AWAITED])]
        first_edge = np.searchsorted(by_awaited[:, AWAITED], np.arange(self._task_count + 1)).tolist()

        ready = [(position_in_stream[task], task) for task in range(self._task_count) if unmet_waits[task] == 0]
        heapq.heapify(ready)
        turns = [0] * self._task_count
        for turn in range(self._task_count):
            _, task = heapq.heappop(ready)
            turns[task] = turn
            for follower in by_awaited[first_edge[task] : first_edge[task + 1], WAITING].tolist():
                unmet_waits[follower] -= 1
                if unmet_waits[follower] == 0:
                    heapq.heappush(ready, (position_in_stream[follower], follower))
        return turns

    def _describe_first_node(self, selected_tasks: Bools) -> str:
        """Names, for a warning, the first node of the trace whose task is among those selected."""
        return next(
            rank_file.describe(node)
            for rank_file, task_of_id in zip(self._trace, self._task_of, strict=True)
            for node in rank_file.nodes
            if selected_tasks[task_of_id[node.id]]
        )


def _as_edges(pairs: Iterable[tuple[int, int]]) -> Edges:
    """Packs pairs of a waiting task and an awaited task into an array with one row per pair."""
    return np.fromiter(chain.from_iterable(pairs), np.int32).reshape(-1, 2)


def _edges_along(streams: list[list[int]]) -> Edges:
    """Returns the edges that make each task of a stream wait for the task before it."""
    return _as_edges((later, earlier) for stream in streams for earlier, later in pairwise(stream))
