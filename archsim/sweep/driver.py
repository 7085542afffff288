"""Runs a sweep: inspects every point, keeps those that are current, runs the others, and writes the table."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from archsim.core.errors import UserError
from archsim.core.version import VERSION
from archsim.io import notices
from archsim.io.guard import current_guard
from archsim.io.reading import digest, file_digest
from archsim.sweep.inputs import code_digest
from archsim.sweep.job import Digests, Inspection, Job, RunScript, run_job
from archsim.sweep.plan import FORMAT_VERSION, Point, Setting, SweepPlan
from archsim.sweep.processes import Failure, in_processes, usable_cores
from archsim.sweep.progress import Tally
from archsim.sweep.remote import Cluster
from archsim.sweep.store import Statistics, Store

OK = "ok"
PENDING = "not run yet"
HOPELESS_SAMPLE = 100  # If this many points drawn at random all fail their inspection, the sweep is refused.
SECONDS_BETWEEN_TABLES = 2.0


class Scripts(NamedTuple):
    """What the command line knows about scripts. `inspect` and `run` each get a process of their own."""

    spell: Callable[[list[str], list[Setting]], list[str]]  # A command with settings as its arguments.
    inspect: Callable[[list[str], list[Setting]], Inspection]
    run: RunScript


class Totals(NamedTuple):
    ran: int
    kept: int
    failed: int


class Sweep:
    def __init__(self, plan: SweepPlan, store: Store, scripts: Scripts) -> None:
        self._plan, self._store, self._scripts = plan, store, scripts
        self._points = {point.name: point for point in plan.points()}
        self._digest_of = cache(file_digest)  # A file has one content for a whole sweep.
        self._status = dict.fromkeys(self._points, PENDING)
        self._statistics: dict[str, Statistics] = {}
        self._inspections: dict[str, Inspection] = {}  # Of the points that passed theirs.
        self._inputs: dict[str, Digests] = {}
        self._keys: dict[str, str] = {}
        self._begun = False
        self._next_table = 0.0

    def run(self, jobs: int | None, scheduler: str | None, quiet: bool) -> Totals:
        """Runs the points that are due. A folder that holds results stays as it is until some point is good."""
        refused = self._inspect(jobs or usable_cores())
        with self._store.locked(), ExitStack() as stack:
            kept = {name for name, key in self._keys.items() if self._store.is_current(name, key, self._digest_of)}
            for name in kept:
                self._status[name], self._statistics[name] = OK, self._store.statistics(name)
            due = {name: self._job(name) for name in self._points if name in self._inspections and name not in kept}
            if scheduler is not None and due:
                outcomes = stack.enter_context(closing(Cluster(scheduler))).run(self._scripts.run, due, jobs)
            else:
                calls = {name: partial(run_job, self._scripts.run, job.words, job.folder) for name, job in due.items()}
                outcomes = in_processes(calls, jobs or usable_cores())
            if kept or not self._store.has_results():
                self._begin()
            stack.callback(self._write_table)
            tally = stack.enter_context(closing(Tally(len(refused) + len(due), quiet)))
            for name, outcome in chain(refused.items(), stack.enter_context(closing(outcomes))):
                self._end(name, outcome)
                tally.count(self._points[name].label(), None if self._status[name] == OK else self._status[name])
                if time.monotonic() > self._next_table:
                    self._write_table()
        if not self._begun:
            cause = self._status[next(iter(due))]
            raise UserError(f"every point failed, so {self._store.path} is as it was; the first: {cause}")
        failed = sum(status != OK for status in self._status.values())
        return Totals(len(self._points) - len(kept) - failed, len(kept), failed)

    def _inspect(self, jobs: int) -> dict[str, Failure]:
        plan, code, failures = self._plan, code_digest(".py", ".yaml", ".so"), dict[str, Failure]()
        calls = {
            point.name: partial(self._scripts.inspect, plan.command, plan.settings(point))
            for point in random.Random(0).sample(list(self._points.values()), len(self._points))
        }
        with closing(in_processes(calls, jobs)) as inspections:
            for name, found in inspections:
                if isinstance(found, Failure):
                    failures[name] = found
                    if len(failures) == HOPELESS_SAMPLE and not self._inspections:
                        break
                    continue
                inputs = {file: content for file in sorted(found.inputs) if (content := self._digest_of(file))}
                self._inspections[name] = found
                self._inputs[name] = inputs
                self._keys[name] = digest(code, found.words, inputs)
        failures = {name: failures[name] for name in self._points if name in failures}
        if not self._inspections:
            raise UserError(next(iter(failures.values())).message)
        for file in {file for inputs in self._inputs.values() for file in inputs}:
            current_guard().note_input(file)
        return failures

    def _job(self, name: str) -> Job:
        return Job(self._inspections[name].words, self._inputs[name], self._store.attempt(name).path)

    def _begin(self) -> None:
        """Makes the folder this sweep's: it gets the description, the table, and the logs of the failures so far."""
        description = {
            "format": "archsim-sweep",
            "version": FORMAT_VERSION,
            "archsim": VERSION,
            "command": self._scripts.spell(self._plan.command, self._plan.settings()),
            "vary": self._plan.columns(),
            "values": {axis[0].name: [setting.shown for setting in axis] for axis in self._plan.axes},
        }
        self._store.write_table(*self._table(), description)
        self._begun = True
        self._next_table = time.monotonic() + SECONDS_BETWEEN_TABLES
        for name, status in self._status.items():
            if status not in (OK, PENDING):
                self._store.reject(name, status)

    def _end(self, name: str, outcome: Digests | Failure) -> None:
        for line in self._store.log(name).splitlines():
            if line.startswith(notices.PREFIX):  # Nobody reads the log of a point that went well.
                notices.notify(line.removeprefix(notices.PREFIX))
        if isinstance(outcome, Failure):
            self._fail(name, " ".join(outcome.message.split()) if outcome.message != OK else "failed: ok")
        elif changed := [file for file, content in outcome.items() if self._digest_of(file) != content]:
            self._store.attempt(name).close()
            self._fail(name, f"{changed[0]} changed while the sweep ran, or is another file on the worker")
        else:
            if not self._begun:
                self._begin()
            self._store.accept(name, self._keys[name], self._inspections[name].words, outcome)
            self._status[name], self._statistics[name] = OK, self._store.statistics(name)

    def _fail(self, name: str, cause: str) -> None:
        self._status[name] = self._store.final_names(name, cause)
        if self._begun:
            self._store.reject(name, self._status[name])

    def _write_table(self) -> None:
        if self._begun:
            start = time.monotonic()
            self._store.write_table(*self._table())
            self._next_table = start + max(SECONDS_BETWEEN_TABLES, 20 * (time.monotonic() - start))

    def _table(self) -> tuple[list[str], list[tuple[list[str], Statistics]]]:
        rows = [(self._cells(point), self._statistics.get(name, {})) for name, point in self._points.items()]
        return ["point", "status", *self._plan.columns(), "seed"], rows

    def _cells(self, point: Point) -> list[str]:
        shown = {setting.name: setting.shown for setting in point.varied}
        inspection = self._inspections.get(point.name)
        seed = shown.pop("seed", str(inspection.seed) if inspection else "")
        return [point.name, self._status[point.name], *shown.values(), seed]
