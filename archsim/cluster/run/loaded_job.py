"""A job's view of the engine that runs it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.tasks import Measure
from archsim.cluster.run.execution import Execution
from archsim.cluster.run.job import Job
from archsim.cluster.run.steady_state import SteadyState, measure_steady_state
from archsim.core.arrays import Ints, Rows

_NOT_THE_JOBS = -1


class WatchedTasks(NamedTuple):
    """The tasks that a job watches, with their two numbers."""

    in_job: Ints  # In the job's own graph.
    in_run: Ints  # In the merged graph that runs.


def watched_tasks(job: Job, task_range: range) -> WatchedTasks:
    """Returns the watched tasks of a job whose tasks have this range of numbers in the merged graph."""
    watched = np.flatnonzero(job.graph.tasks["watched"])
    return WatchedTasks(watched, watched + task_range.start)


class LoadedJob:
    """What has happened so far to one of the jobs on an engine. It gives tasks their numbers in the job's graph."""

    def __init__(self, job: Job, watched: WatchedTasks, execution: Execution) -> None:
        self.graph = job.graph
        self.execution = execution
        lowered = execution.graph
        self._own_number = np.full(len(lowered.tasks), _NOT_THE_JOBS)  # By a task's number in the lowered graph.
        self._own_number[watched.in_run] = watched.in_job
        # The further stripes of a watched transfer are logged too, under numbers beyond the job's own tasks.
        stripes = np.flatnonzero((lowered.stripe > 0) & (lowered.tasks["watched"] != 0))
        stripes = stripes[self._own_number[lowered.origin[stripes]] != _NOT_THE_JOBS]
        self._own_number[stripes] = stripes - len(lowered.original.tasks) + len(job.graph.tasks)

    def log(self) -> Rows:
        """Returns an entry for each firing of a task that the job watches, in the order of their ends."""
        entries = self.execution.log()
        numbers = self._own_number[entries["task"]]
        own: Rows = entries[numbers != _NOT_THE_JOBS]
        own["task"] = numbers[numbers != _NOT_THE_JOBS]
        return own

    def steady_state(self, measure: Measure, since: int = 0) -> SteadyState:
        """Returns the steady state of the iterations that began at the tick `since` or later.

        If the measure has no marks, the whole run is one iteration.
        """
        if not measure.marks:
            return self.execution.as_one_iteration()
        firings = self.graph.tasks["repeat"][list(measure.marks)].tolist()
        return measure_steady_state(self.log(), measure, firings, since)
