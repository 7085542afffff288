"""A task graph as the engine runs it: with transfers in place of collectives, and one transfer per NIC."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from archsim.cluster.graph.tasks import TaskKind, TaskTables
from archsim.core.arrays import Floats, Ints, Rows

NO_COLLECTIVE = -1
NO_TEMPLATE = -1


@dataclass(frozen=True)
class LoweredGraph:
    """A task graph that has been fitted to a cluster.

    The original tasks come first, and keep their numbers. A collective's original task only ends the collective and
    frees its lane. A task called its launch, and its transfers, follow the original tasks. So do further stripes.
    """

    original: TaskTables
    tasks: Rows
    waits: Rows
    uses: Rows  # Empty unless some host is simulated in detail.
    origin: Ints  # For each task, the original task that it is, or is part of.
    collective_of: Ints  # For each task, the original collective that it is part of, or NO_COLLECTIVE.
    template_task: Ints  # For each task, the task of a collective's template that it is a copy of, or NO_TEMPLATE.
    launch_of: Ints  # For each original task, its launch if it is an unfolded collective, and otherwise its own number.
    stripe: Ints  # For each task, which stripe of its transfer it is, from 0.
    stripe_count: Ints  # For each task, how many stripes its transfer has.
    choices: dict[str, int]  # How many collectives took each algorithm and protocol.
    follows_values: bool  # Whether every collective that works in place says which words go where.
    # For each task, the least time from the start of a firing's flow until it has left. None if no task has one.
    least_seconds: Floats | None = None

    @property
    def launches(self) -> Ints:
        """The launches of all collectives."""
        return self.launch_of[np.flatnonzero(self.original.tasks["kind"] == TaskKind.COLLECTIVE)]

    def as_graph(self) -> TaskTables:
        """Returns the lowered tasks and waits with the original's labels, for messages that name tasks."""
        return replace(self.original, tasks=self.tasks, waits=self.waits)

    def name(self, task: int) -> str:
        """Returns a task's label and devices, for a message."""
        return self.as_graph().name(task)
