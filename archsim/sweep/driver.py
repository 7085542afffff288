"""Runs a sweep: inspects every point, keeps those that are current, runs the others, and writes the table."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from archsim.core.errors import UserError
from archsim.io import notices
from archsim.io.guard import current_guard
from archsim.io.own_files import code_digest
from archsim.io.reading import digest, file_digest
from archsim.session.preload import import_everything
from archsim.session.run import find_script
from archsim.sweep.comparison import Comparison
from archsim.sweep.inputs import Digests
from archsim.sweep.inspection import Inspection, inspect_point
from archsim.sweep.job import Job, run_job
from archsim.sweep.plan import Point, SweepPlan
from archsim.sweep.processes import Failure, in_processes, usable_cores
from archsim.sweep.progress import SweepProgress
from archsim.sweep.remote import DaskCluster
from archsim.sweep.results import OK, PointResult, Results
from archsim.sweep.store import Store
from archsim.sweep.table import Row, Statistics, format_csv

PENDING = "not run yet"
HOPELESS_SAMPLE = 100  # If this many points drawn at random all fail their inspection, the sweep is refused.
SECONDS_BETWEEN_TABLES = 2.0
MAX_SHARE_FOR_TABLES = 0.05  # Of the time. A table that is slow to write is written less often.


class Totals(NamedTuple):
    """How many points ran and succeeded, were up to date already, and failed."""

    ran: int
    kept: int
    failed: int


@dataclass
class _PointState:
    """What the sweep knows of a point so far."""

    point: Point
    status: str = PENDING  # PENDING, OK, or the cause of its failure.
    statistics: Statistics = field(default_factory=dict)
    findings: Row = field(default_factory=dict)
    # These are set once the point has passed its inspection.
    command: list[str] = field(default_factory=list)
    seed: str = ""
    inputs: Digests = field(default_factory=dict)
    key: str = ""  # A digest of all that decides its results.


class Sweep:
    """Runs a plan's points into an output folder.

    A folder that holds earlier results stays untouched until some point is good, so that a mistake loses nothing.
    From then on the sweep has *claimed* the folder, and writes its table and its failures there.
    """

    def __init__(self, plan: SweepPlan, comparison: Comparison, outdir: Path, is_temporary: bool = False) -> None:
        self._is_temporary = is_temporary  # Whether the folder is removed after the sweep.
        self._plan = plan
        self._comparison = comparison
        self._store = Store(outdir)
        self._script = find_script(plan.command[0])
        self._states = {point.name: _PointState(point) for point in plan.points()}
        self._digest_of = cache(file_digest)  # A file has one content for a whole sweep.
        self._folder_is_claimed = False
        self._next_table_at = 0.0
        self._notices_shown: set[str] = set()

    def run(self, at_once: int | None, scheduler: str | None, quiet: bool) -> Totals:
        """Runs the points that are due, `at_once` at a time, here or on the Dask cluster at the address `scheduler`."""
        if at_once is not None and at_once < 1:
            raise UserError(f"--jobs must be at least 1, not {at_once}")
        current_guard().note_input(self._script)
        import_everything()
        refused = self._inspect_points(at_once or usable_cores())
        with self._store.locked():
            kept = self._keep_current_points()
            due = {name: self._job(name) for name in self._states if name not in refused and name not in kept}
            with _outcomes_of(due, at_once, scheduler) as outcomes:
                if kept or not self._store.has_results():
                    self._claim_folder()
                with closing(SweepProgress(len(refused) + len(due), quiet)) as tally:
                    self._collect(chain(refused.items(), outcomes), tally)
        if not self._folder_is_claimed:
            cause = self._states[next(iter(due))].status
            raise UserError(f"every point failed, so {self._store.path} is as it was; the first: {cause}")
        for message in self.results().unknown_names():
            kept_in = f"; the points are kept in {self._store.path}, so only the table is made again"
            raise UserError(message if self._is_temporary else message + kept_in)
        failed = sum(state.status != OK for state in self._states.values())
        return Totals(ran=len(self._states) - len(kept) - failed, kept=len(kept), failed=failed)

    def results(self) -> Results:
        """Returns the points as they stand, compared with their baselines."""
        points = [
            PointResult(state.point, state.status, state.seed, state.findings, state.statistics)
            for state in self._states.values()
        ]
        return Results(self._plan, self._comparison, points)

    def _inspect_points(self, at_once: int) -> dict[str, Failure]:
        """Inspects every point, and returns the failures in the plan's order. Raises UserError if none passes."""
        shuffled = random.Random(0).sample(list(self._states.values()), len(self._states))
        calls = {
            state.point.name: partial(inspect_point, self._plan.command, self._plan.settings_of(state.point))
            for state in shuffled
        }
        failures: dict[str, Failure] = {}
        any_passed = False
        with closing(in_processes(calls, at_once)) as inspections:
            for name, outcome in inspections:
                if isinstance(outcome, Failure):
                    failures[name] = Failure(outcome.message + self._plan.hint_for(outcome.message))
                else:
                    self._note_inspection(self._states[name], outcome)
                    any_passed = True
                if len(failures) == HOPELESS_SAMPLE and not any_passed:
                    break
        failures = {name: failures[name] for name in self._states if name in failures}
        if not any_passed:
            raise UserError(next(iter(failures.values())).message)
        for file in {file for state in self._states.values() for file in state.inputs}:
            current_guard().note_input(file)
        return failures

    def _note_inspection(self, state: _PointState, inspection: Inspection) -> None:
        state.command = inspection.command
        state.seed = str(inspection.seed)
        # An input without a digest is no file, but a name such as that of a synthetic data set.
        state.inputs = {file: sha256 for file in inspection.inputs if (sha256 := self._digest_of(file))}
        state.key = digest(code_digest(), state.command, state.inputs)

    def _keep_current_points(self) -> set[str]:
        """Takes over the results that are up to date, and returns the names of their points."""
        kept = set()
        for name, state in self._states.items():
            if state.key and self._store.is_current(name, state.key, self._digest_of):
                self._mark_ok(name)
                kept.add(name)
        return kept

    def _job(self, name: str) -> Job:
        state = self._states[name]
        return Job(state.command, state.inputs, self._store.attempt(name).path)

    def _collect(self, outcomes: Iterator[tuple[str, Digests | Failure]], tally: SweepProgress) -> None:
        """Stores each outcome as it arrives. The table is written now and then, and at the end, however that comes."""
        try:
            for name, outcome in outcomes:
                self._store_outcome(name, outcome)
                state = self._states[name]
                tally.count(state.point.label(), None if state.status == OK else state.status)
                if time.monotonic() > self._next_table_at:
                    self._write_table()
        finally:
            self._write_table()

    def _store_outcome(self, name: str, outcome: Digests | Failure) -> None:
        """Accepts or rejects a point's attempt. The outcome of a run that succeeded is the files that it read."""
        for line in self._store.log(name).splitlines():
            # Nobody reads the log of a point that went well.
            if line.startswith(notices.PREFIX) and line not in self._notices_shown:
                self._notices_shown.add(line)
                where = f" (first at {self._states[name].point.label()})" if self._comparison.sensitivity else ""
                notices.notify(line.removeprefix(notices.PREFIX) + where)
        if isinstance(outcome, Failure):
            cause = " ".join(outcome.message.split())
            self._mark_failed(name, f"failed: {cause}" if cause in (OK, PENDING) else cause)
        elif changed := [file for file, sha256 in outcome.items() if self._digest_of(file) != sha256]:
            self._store.attempt(name).close()
            self._mark_failed(name, f"{changed[0]} changed while the sweep ran, or is another file on the worker")
        else:
            if not self._folder_is_claimed:
                self._claim_folder()
            state = self._states[name]
            self._store.accept(name, state.key, state.command, outcome)
            self._mark_ok(name)

    def _mark_ok(self, name: str) -> None:
        self._states[name].status = OK
        self._states[name].statistics = self._store.statistics(name, self._comparison.names)
        self._states[name].findings = self._store.findings(name)

    def _mark_failed(self, name: str, cause: str) -> None:
        self._states[name].status = self._store.with_final_paths(name, cause)
        if self._folder_is_claimed:
            self._store.reject(name, self._states[name].status)

    def _claim_folder(self) -> None:
        """Makes the folder this sweep's: it gets the description, the table, and the logs of the failures so far."""
        self._folder_is_claimed = True
        self._write_table()
        for name, state in self._states.items():
            if state.status not in (OK, PENDING):
                self._store.reject(name, state.status)

    def _write_table(self) -> None:
        if self._folder_is_claimed:
            start = time.monotonic()
            results = self.results()
            self._store.write_table(format_csv(results.rows()), results.description())
            seconds_taken = time.monotonic() - start
            self._next_table_at = start + max(SECONDS_BETWEEN_TABLES, seconds_taken / MAX_SHARE_FOR_TABLES)


@contextmanager
def _outcomes_of(
    jobs: Mapping[str, Job], at_once: int | None, scheduler: str | None
) -> Iterator[Iterator[tuple[str, Digests | Failure]]]:
    """Yields an iterator that runs the jobs, and gives each one's name and outcome. Leaving the block ends them."""
    if scheduler is not None and jobs:
        with closing(DaskCluster(scheduler)) as cluster, closing(cluster.run(jobs, at_once)) as outcomes:
            yield outcomes
    else:
        calls = {name: partial(run_job, job.command, job.folder) for name, job in jobs.items()}
        with closing(in_processes(calls, at_once or usable_cores())) as outcomes:
            yield outcomes
