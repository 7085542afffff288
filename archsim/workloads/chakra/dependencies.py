"""Works out which task of a replay waits for which, from data_deps, ctrl_deps, messages and streams."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.ordering import blocked
from archsim.formats.chakra.messages import Node
from archsim.formats.chakra.ranks import Rank, mention

Edges = NDArray[np.int32]  # A row is a task, and a task that it waits for.


class Dependencies:
    """`task_of` has each rank's tasks by node id, and `messages` pairs each receive's task with its send's."""

    def __init__(
        self,
        ranks: list[Rank],
        task_of: list[dict[int, int]],
        messages: list[tuple[int, int]],
        streams: list[list[list[Node]]],
    ) -> None:
        self._ranks = ranks
        self._task_of = task_of
        self._tasks = 1 + max(max(tasks.values(), default=0) for tasks in task_of)
        self.warnings: list[str] = []
        data = ((tasks[node.id], tasks[other]) for tasks, node in self._nodes() for other in node.needs)
        self.edges = _edges(chain(messages, data))
        if self._stuck(self.edges).any():
            return  # The caller refuses this cycle, and names its nodes.
        self._add_ctrl_deps()
        self._add_streams(
            [[tasks[node.id] for node in nodes] for tasks, own in zip(task_of, streams, strict=True) for nodes in own]
        )

    def _nodes(self) -> Iterable[tuple[dict[int, int], Node]]:
        return ((tasks, node) for rank, tasks in zip(self._ranks, self._task_of, strict=True) for node in rank.nodes)

    def _stuck(self, edges: Edges) -> NDArray[np.bool_]:
        return blocked(self._tasks, np.ascontiguousarray(edges[:, 0]), np.ascontiguousarray(edges[:, 1]))

    def _add_ctrl_deps(self) -> None:
        """Generated traces order their nodes by ctrl_deps. PyTorch's name a node's caller, and may dangle or loop."""
        for rank, tasks in zip(self._ranks, self._task_of, strict=True):
            for node in rank.nodes:
                for other in node.ctrl_deps:
                    if other not in tasks:
                        cause = f"{mention(node)} of {rank.path} names node {other}, which is not there"
                        self.warnings.append(f"ctrl_deps are ignored, because they dangle: {cause}")
                        return
        control = _edges((tasks[node.id], tasks[other]) for tasks, node in self._nodes() for other in node.ctrl_deps)
        if not len(control):
            return
        edges = np.concatenate([self.edges, control])
        if (stuck := self._stuck(edges)).any():
            self.warnings.append(f"ctrl_deps are ignored, because they form a cycle that holds up {self._first(stuck)}")
        else:
            self.edges = edges

    def _add_streams(self, streams: list[list[int]]) -> None:
        """Each task of a stream waits for the one before it."""
        if not streams:
            return
        edges = np.concatenate([self.edges, _chained(streams)])
        if (stuck := self._stuck(edges)).any():
            cause = "the order of a stream contradicts the dependencies or another rank's order of collectives"
            self.warnings.append(
                f"{cause}, and would hold up {self._first(stuck)}; the streams follow the dependencies"
            )
            turn = self._topological_turns(streams)
            edges = np.concatenate([self.edges, _chained([sorted(tasks, key=turn.__getitem__) for tasks in streams])])
        self.edges = edges

    def _topological_turns(self, streams: list[list[int]]) -> list[int]:
        """Returns each task's place in an order that obeys the edges, and the streams wherever it can."""
        position = [-1] * self._tasks
        for tasks in streams:
            for number, task in enumerate(tasks):
                position[task] = number
        missing = np.bincount(self.edges[:, 0], minlength=self._tasks).tolist()
        by_cause = self.edges[np.argsort(self.edges[:, 1])]
        first = np.searchsorted(by_cause[:, 1], np.arange(self._tasks + 1)).tolist()
        ready = sorted((position[task], task) for task in range(self._tasks) if not missing[task])
        turn = [0] * self._tasks
        for number in range(self._tasks):
            _, task = heapq.heappop(ready)
            turn[task] = number
            for follower in by_cause[first[task] : first[task + 1], 0].tolist():
                missing[follower] -= 1
                if not missing[follower]:
                    heapq.heappush(ready, (position[follower], follower))
        return turn

    def _first(self, stuck: NDArray[np.bool_]) -> str:
        pairs = zip(self._ranks, self._task_of, strict=True)
        return next(
            f"{mention(node)} of {rank.path}" for rank, tasks in pairs for node in rank.nodes if stuck[tasks[node.id]]
        )


def _edges(pairs: Iterable[tuple[int, int]]) -> Edges:
    return np.fromiter(chain.from_iterable(pairs), np.int32).reshape(-1, 2)


def _chained(streams: list[list[int]]) -> Edges:
    return _edges((later, earlier) for tasks in streams for earlier, later in pairwise(tasks))
