"""Turns a tree of SimObjects into a Simulation."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from archsim.config.describe import config_dot, config_ini, config_json, describe
from archsim.config.simobject import SimObject, is_abstract
from archsim.config.system import Root, System, Workload
from archsim.config.units import show_time
from archsim.core.current import make_current
from archsim.core.errors import ConfigError
from archsim.core.events import LAST_TICK
from archsim.core.simulation import FINEST_TICK, ExitEvent, Simulation, tick_count
from archsim.io.guard import RESULT, guarding
from archsim.io.staging import Staging
from archsim.runtime.checkpoint import restore as checkpoint
from archsim.runtime.checkpoint import state
from archsim.runtime.record import RunRecord
from archsim.runtime.tracing import Tracer
from archsim.stats.recorder import Recorder, Values
from archsim.stats.writer import stats_json, stats_text

MAX_LISTED = 40
NOTICEABLE_ROUNDING = 0.01
MAX_PERIODIC_LINES = 5_000_000  # Dumps stay in memory until the run ends.


class Observer(Protocol):
    """The command line, which shows progress and keeps the results."""

    def starting(self, root: Root) -> str | None:
        """A simulation is about to be built from this tree, which this may change. It may return a checkpoint."""

    def check_running(self, instance: Instance) -> None:
        """It is about to be simulated. This may raise, to end the script."""

    def started(self, instance: Instance) -> None: ...


_observers: list[Observer] = []


@contextmanager
def observed_by(watching: Observer) -> Iterator[None]:
    _observers.append(watching)
    try:
        yield
    finally:
        _observers.remove(watching)


def observer() -> Observer | None:
    return _observers[-1] if _observers else None


class Instance(Simulation):
    """A Simulation built from a Root, with its statistics and its results."""

    def __init__(self, root: Root, checkpoint_dir: str | Path | None = None) -> None:
        self.objects = objects = list(root.descendants())
        check_tree(objects)
        super().__init__(root.seed, root.tick)
        self.root = root
        self.workloads = [o for o in objects if isinstance(o, Workload) and not o.serves_another]
        self._description = describe(root)
        restoration = None if checkpoint_dir is None else checkpoint.Restoration(checkpoint_dir)
        self.record = RunRecord(objects, restoration.path if restoration else None)
        self.inputs = self.record.inputs
        if restoration:
            restoration.check(self, built=False)
        coarsest: SimObject = root  # The object with the delay that suffers most from rounding.
        for member in sorted(objects, key=lambda o: isinstance(o, Workload) and o.serves_another):
            if member._simulation:
                member._simulation.invalidate("this simulation's objects have been instantiated again")
            member._simulation = self
            rounding_before = self.worst_rounding
            member._component = member.create(self)
            if self.worst_rounding > rounding_before:
                coarsest = member
        if self.tick > FINEST_TICK and self.worst_rounding > NOTICEABLE_ROUNDING:
            change = f"{self.worst_rounding:.0%}"
            self.warn(f"rounding to root.tick = {show_time(self.tick)} changes a delay of {coarsest} by {change}")
        for member in objects:
            _bind_ports(member)
        for member in objects:
            member.init()
        self._diagram = config_dot(root)
        self.recorder = Recorder(self, objects, [o for o in objects if isinstance(o, System)])
        self.tracer = Tracer(self)
        self.fingerprints = {member: state.undeclared(member) for member in objects}
        self.period: int | None = None
        self._period_changes = 0
        self.notes: list[str] = []  # What a restore has to tell.
        if restoration:
            restoration.check(self, built=True)
            self.notes = restoration.apply(self)
            for note in self.notes:
                print(f"archsim: {note}", file=sys.stderr)
        else:
            for member in objects:
                member.startup()

    def simulate(self, ticks: int | None = None) -> ExitEvent:
        if watching := observer():
            watching.check_running(self)
        return super().simulate(ticks)

    def stats(self) -> Values:
        """Every statistic by name, as it stands."""
        return self._own_recorder().snapshot().values()

    def dump_stats(self) -> Values:
        self._note("dump")
        return self._own_recorder().dump().values()

    def reset_stats(self) -> None:
        self._note("reset")
        self._own_recorder().reset()

    def periodic_dump(self, ticks: int | None) -> None:
        """Dumps and resets at every multiple of `ticks`. None, or 0, stops that."""
        self.period = tick_count(ticks) if ticks else None
        self._note("period", self.period)
        self._period_changes += 1
        self._await_period(self._period_changes)

    def checkpoint(self, folder: str | Path) -> None:
        """Saves the simulation as it stands. An older checkpoint in the folder stays whole until this one is."""
        self.require_usable()
        checkpoint.save(self, folder)

    def save(self, folder: str | Path) -> None:
        """Writes stats.txt, stats.json, config.ini, config.json, config.dot and the objects' own files."""
        with guarding() as guard, Staging(Path(folder), RESULT, f"results to {folder}") as staging:
            self.record.note_inputs(guard)
            with staging.folder() as staged:
                self.write_results(staged)
            staging.commit()

    def write_results(self, folder: Path) -> None:
        """Writes the files of `save` into a staging folder."""
        recorder = self._own_recorder()
        recorder.dump_if_changed()
        for member in self.objects:
            own = folder / member.path() if member in self.workloads and len(self.workloads) > 1 else folder
            own.mkdir(exist_ok=True)
            member.write_results(own)
            member.finish_files()
        dumps = [dump.lines for dump in recorder.dumps]
        for name, text in (
            ("config.ini", config_ini(self._description)),
            ("config.json", config_json(self._description, self.record.describe(self.seed, self._moment()))),
            ("config.dot", self._diagram),
            ("stats.txt", stats_text(dumps)),
            ("stats.json", stats_json(dumps)),
        ):
            (folder / name).write_text(text, encoding="utf-8", errors="backslashreplace")

    def _await_period(self, changes: int) -> None:
        def end_period() -> None:
            if changes != self._period_changes:
                return
            if len(self.recorder.dumps) * len(self.recorder.dump().lines) > MAX_PERIODIC_LINES:
                raise ConfigError(f"periodic dumps have passed {MAX_PERIODIC_LINES:,} lines; choose a longer period")
            self.recorder.reset()
            self._await_period(changes)

        if self.period:
            self.at((self.now // self.period + 1) * self.period, end_period)

    def _moment(self) -> int | None:
        """The current tick; None before any event has run; and the last of all once the workload has ended."""
        return LAST_TICK if self.finished else self.now if self.started else None

    def _note(self, *step: object) -> None:
        self.record.steps.append((self._moment(), *step))

    def _own_recorder(self) -> Recorder:
        if any(member._simulation is not self for member in self.objects):
            raise ConfigError("this simulation's objects have been instantiated again; read its results first")
        return self.recorder


def instantiate(checkpoint_dir: str | Path | None = None, *, root: Root | None = None) -> Instance:
    """Checks a tree, by default the newest Root's, builds its simulation and makes that the current one.

    Given a checkpoint, the simulation goes on from there.
    """
    root = root or Root.newest
    if root is None:
        raise ConfigError("there is nothing to instantiate: create Root(system=...) first")
    if not isinstance(checkpoint_dir, (str, Path, type(None))):
        raise ConfigError("instantiate() takes a checkpoint's folder; write root=... for a Root")
    if watching := observer():
        checkpoint_dir = watching.starting(root) or checkpoint_dir
    make_current(None)
    instance = Instance(root, checkpoint_dir)
    make_current(instance)
    if watching:
        watching.started(instance)
    return instance


def check_tree(objects: list[SimObject]) -> None:
    """Raises ConfigError for all that is wrong with a tree and can be seen without building it."""
    members = set(objects)
    paths = Counter(member.path() for member in objects)
    problems = [f"two objects have the path {path}" for path, count in paths.items() if count > 1]
    for member in objects:
        problems += [problem for port in member.ports() for problem in port.problems(members)]
        problems += _parameter_problems(member, members)
        if is_abstract(type(member)):
            problems.append(f"{member.path()} is a {type(member).__name__}, which is only a base for other classes")
    if len(problems) > 1:
        more = [f"and {len(problems) - MAX_LISTED} more"] if len(problems) > MAX_LISTED else []
        heading = f"the configuration has {len(problems)} problems:"
        raise ConfigError("\n  ".join([heading, *problems[:MAX_LISTED], *more]))
    if problems:
        raise ConfigError(problems[0])
    for member in objects:
        member.validate()


def _parameter_problems(member: SimObject, members: set[SimObject]) -> Iterator[str]:
    for name in member._parameters:
        try:
            value = getattr(member, name)
        except ConfigError as error:
            yield str(error)
            continue
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, SimObject) and item not in members:
                yield f"{member.path()}.{name} is a {type(item).__name__} that is not in the tree"


def _bind_ports(member: SimObject) -> None:
    peers = []
    for connection in (connection for port in member.ports() for connection in port.connections):
        peer = connection.port.owner
        if peer._component is None:
            raise ConfigError(f"{peer.path()} has ports, so its create() must return a component")
        peers.append((peer._component, connection.port.first_number() + connection.index))
    if member._component:
        member._component.bind(peers)
