"""Builds the models of a tree of SimObjects into one Simulation, and keeps its statistics."""

from __future__ import annotations

from pathlib import Path

from archsim.config.simobject import SimObject
from archsim.config.system import Root, System, Workload
from archsim.config.units import show_time
from archsim.core.errors import ConfigError
from archsim.core.events import LAST_TICK
from archsim.core.simulation import FINEST_TICK, Simulation, tick_count
from archsim.runtime.counting import Counting
from archsim.runtime.record import RunRecord
from archsim.runtime.tracing import Tracer
from archsim.runtime.undeclared import fingerprints
from archsim.stats.recorder import Recorder, Values

NOTICEABLE_ROUNDING = 0.01  # Of a delay.
MAX_PERIODIC_LINES = 5_000_000  # Dumps stay in memory until the run ends.


class Assembly(Simulation):
    """The Simulation of a checked tree. `build` makes its models, and then `start` or a restore sets them going.

    `checkpoint` is the file that it will be restored from, which counts among the run's inputs.
    """

    def __init__(self, root: Root, checkpoint: Path | None) -> None:
        self.root = root
        self.objects = list(root.descendants())
        self.workloads = [member for member in self.objects if isinstance(member, Workload) and not _serves(member)]
        self.record = RunRecord(self.objects, checkpoint)
        self.inputs = self.record.inputs
        self.period: int | None = None  # Ticks between periodic dumps.
        self._period_changes = 0
        # If it runs a program or a graph that a checkpoint has carried, the digest of the software that built that.
        self.carried_from: str | None = None
        self.caveats: list[str] = []  # Those of the checkpoint that it goes on from. Its own checkpoints keep them.

    def build(self) -> None:
        """Creates every object's model on a new event queue, binds the ports, and initializes the objects."""
        super().__init__(self.root.seed, self.root.tick)
        self._create_components()
        for member in self.objects:
            _bind_ports(member)
        for member in self.objects:
            member.init()
        systems = [member for member in self.objects if isinstance(member, System)]
        self.recorder = Recorder(self, self.objects, systems)
        self.tracer = Tracer(self, self.objects)
        self.fingerprints = {member: fingerprints(member) for member in self.objects}

    def start(self) -> None:
        """Has every object schedule its first events."""
        for member in self.objects:
            member.startup()

    def handlers(self) -> dict[str, int]:
        """Returns the number of each event handler, by "path:name"."""
        return {
            f"{member.path()}:{name}": number
            for member in self.objects
            if member._component
            for name, number in member._component.handlers.items()
        }

    def stats(self) -> Values:
        """Returns every statistic by name, as it stands."""
        return self._own_recorder().snapshot().values()

    def dump_stats(self) -> Values:
        """Adds a block to stats.txt, and returns its statistics by name."""
        self.record_step("dump")
        return self._own_recorder().dump().values()

    def reset_stats(self) -> None:
        """Starts a new window of statistics."""
        self.record_step("reset")
        self._own_recorder().reset()

    def periodic_dump(self, ticks: int | None) -> None:
        """Dumps and resets the statistics at every multiple of `ticks`. None, or 0, stops that."""
        self.period = tick_count(ticks) if ticks else None
        self.record_step("period", self.period)
        self._period_changes += 1
        self._await_period(self._period_changes)

    def record_step(self, *step: object) -> None:
        """Notes in the run's record what the script does now: a name that session/rerun.py knows, and its arguments."""
        self.record.steps.append((self._moment(), *step))

    def _create_components(self) -> None:
        """Creates the models, parents first. A workload that serves another comes after all else."""
        most_rounded: SimObject = self.root  # The object with the delay that suffers most from rounding.
        for member in sorted(self.objects, key=_serves):
            if member._simulation and member._simulation is not self:
                member._simulation.invalidate("this simulation's objects have been instantiated again")
            member._simulation = self
            rounding_before = self.worst_rounding
            member._component = member.create(self)
            if isinstance(member, Counting):
                member.start_counts()
            if self.worst_rounding > rounding_before:
                most_rounded = member
        if self.tick > FINEST_TICK and self.worst_rounding > NOTICEABLE_ROUNDING:
            change = f"{self.worst_rounding:.0%}"
            self.warn(f"rounding to root.tick = {show_time(self.tick)} changes a delay of {most_rounded} by {change}")

    def _await_period(self, period_changes: int) -> None:
        """Sets an alarm for the end of the current period. It does nothing if the period has been changed by then."""

        def end_period() -> None:
            if period_changes != self._period_changes:
                return
            if len(self.recorder.dumps) * len(self.recorder.dump().lines) > MAX_PERIODIC_LINES:
                raise ConfigError(f"periodic dumps have passed {MAX_PERIODIC_LINES:,} lines; choose a longer period")
            self.recorder.reset()
            self._await_period(period_changes)

        if self.period:
            self.at((self.now // self.period + 1) * self.period, end_period)

    def _moment(self) -> int | None:
        """Returns the tick as config.json records it: None before any event has run, and the last once all is done."""
        if self.finished:
            return LAST_TICK
        return self.now if self.started else None

    def _own_recorder(self) -> Recorder:
        if any(member._simulation is not self for member in self.objects):
            raise ConfigError("this simulation's objects have been instantiated again; read its results first")
        return self.recorder


def _serves(member: SimObject) -> bool:
    """Returns whether an object is a workload that only does what another workload asks."""
    return isinstance(member, Workload) and member.serves_another


def _bind_ports(member: SimObject) -> None:
    """Tells an object's component which component, and which of its ports, each of its own ports leads to."""
    peers = []
    for port in member.ports():
        for connection in port.connections:
            peer = connection.port.owner
            if peer._component is None:
                raise ConfigError(f"{peer.path()} has ports, so its create() must return a component")
            peers.append((peer._component, connection.port.first_number() + connection.index))
    if member._component:
        member._component.bind(peers)
