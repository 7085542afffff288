"""Collects every object's statistics into dumps."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from archsim.core.errors import InternalError
from archsim.core.host import peak_resident_bytes
from archsim.core.simulation import Simulation
from archsim.stats.invariants import Invariant, Reading
from archsim.stats.kinds import (
    INSTRUCTIONS,
    Line,
    Scalar,
    Statistic,
    Total,
    TotalRatio,
    Utilization,
    Vector,
    Window,
    ratio,
)


class Source(Protocol):
    """An object that has statistics."""

    def path(self) -> str: ...
    def declared_statistics(self) -> Sequence[Statistic]: ...
    def declared_invariants(self) -> Sequence[Invariant]: ...
    def read_counters(self) -> Mapping[str, Any]: ...
    def reset_counters(self) -> None: ...


class Values(dict[str, float]):
    """Statistics by name. `lines` has their descriptions too."""

    def __init__(self, lines: Sequence[Line]) -> None:
        super().__init__((line.name, line.value) for line in lines)
        self.lines = lines


@dataclass(frozen=True)
class Dump:
    """One block of stats.txt."""

    lines: list[Line]
    utilizations: dict[Utilization, dict[str, float]]  # For each kind of resource, its lines by name.

    def values(self) -> Values:
        return Values(self.lines)


class Recorder:
    """The statistics of one simulation. `systems` are the sources that get the totals of those below them."""

    def __init__(self, simulation: Simulation, sources: Sequence[Source], systems: Sequence[Source]) -> None:
        self.dumps: list[Dump] = []
        self._simulation = simulation
        self._sources = sources
        self._systems = [system.path() for system in systems]
        self._reset_tick = 0
        self._reset_host_time = time.perf_counter()
        self._events_at_dump: tuple[int, int] | None = None
        self._from_start = True  # There has been no reset or restore.
        self._restored = False
        self._checked = True  # False while the counters are from a checkpoint of a release that did not check them.

    def reset(self) -> None:
        for source in self._sources:
            source.reset_counters()
        self._reset_tick = self._simulation.now
        self._from_start = False
        self._checked = True
        self._reset_host_time = time.perf_counter()

    def dump(self) -> Dump:
        self.dumps.append(self.snapshot())
        self._events_at_dump = self._moment()
        return self.dumps[-1]

    def dump_if_changed(self) -> None:
        """The dump at the end of a run, unless the script has just made it."""
        if self._events_at_dump != self._moment():
            self.dump()

    def capture(self) -> dict[str, Any]:
        """For a checkpoint. The counters are their owners' state."""
        dumps = [dump.lines for dump in self.dumps]
        dumped = self._events_at_dump == self._moment()
        return {"reset": self._reset_tick, "dumps": dumps, "dumped": dumped, "checked": self._checked}

    def put_back_dumps(self, saved: dict[str, Any]) -> None:
        self.dumps = [Dump([Line(*line) for line in lines], {}) for lines in saved["dumps"]]

    def put_back(self, saved: dict[str, Any]) -> None:
        self.put_back_dumps(saved)
        self._reset_tick = saved["reset"]
        self._events_at_dump = self._moment() if saved["dumped"] else None
        self._from_start, self._restored = False, True
        self._checked = saved.get("checked", False)

    def snapshot(self) -> Dump:
        """The statistics as they stand, without recording them. Raises InternalError if they cannot be true."""
        ticks = self._simulation.now - self._reset_tick
        seconds = float(ticks * self._simulation.tick)
        lines: dict[str, list[Line]] = {}
        totals: dict[str, dict[Total, float]] = {path: {} for path in ["", *self._systems]}
        utilizations: dict[Utilization, dict[str, float]] = {}
        ratios: dict[TotalRatio, None] = {}
        readings: list[tuple[Window, dict[str, list[Line]]]] = []
        for source in self._sources:
            path = source.path()
            window = Window(source, source.read_counters(), ticks, seconds)
            lines[path] = []
            by_statistic: dict[str, list[Line]] = defaultdict(list)
            readings.append((window, by_statistic))
            for statistic in source.declared_statistics():
                own = [line._replace(name=f"{path}.{line.name}") for line in statistic.lines(window)]
                lines[path] += own
                by_statistic.setdefault(statistic.name, own)
                if isinstance(statistic, Utilization) and own:
                    utilizations.setdefault(statistic, {}).update((line.name, line.value) for line in own)
                elif isinstance(statistic, TotalRatio):
                    ratios[statistic] = None
                elif isinstance(statistic, (Scalar, Vector)) and (total := statistic.total):
                    above = [""] if total.at_root else [s for s in self._systems if path.startswith(f"{s}.")]
                    for owner in above:
                        totals[owner][total] = totals[owner].get(total, 0) + own[-1].value
        block = list(self._root_lines(ticks, seconds, totals[""].get(INSTRUCTIONS, 0)))
        for path, own in lines.items():
            sums = totals.get(path, {})
            shares = {share: ratio(sums[share.part], sums[share.whole]) for share in ratios if share.whole in sums}
            for kind, value in (*sums.items(), *shares.items()):
                block.append(Line(f"{path}.{kind.name}", value, kind.description, kind.unit))
            block += own
        if self._checked:
            self._check(readings, Values(block))
        return Dump(block, utilizations)

    def _check(self, readings: Sequence[tuple[Window, Mapping[str, Sequence[Line]]]], values: Values) -> None:
        for window, lines in readings:
            reading = Reading(window, lines, values, self._from_start, self._restored, self._simulation.worst_rounding)
            for invariant in window.owner.declared_invariants():
                for fault in invariant.faults(reading):
                    advice = "This is a fault of the model; please report it, with the command that you ran"
                    raise InternalError(f"internal error at tick {self._simulation.now}: {fault}. {advice}")

    def _moment(self) -> tuple[int, int]:
        return self._simulation.now, self._simulation.queue.executed

    def _root_lines(self, ticks: int, seconds: float, instructions: float) -> Iterator[Line]:
        host = time.perf_counter() - self._reset_host_time
        yield Line("simSeconds", seconds, "Seconds simulated since the last reset", "Second")
        yield Line("simTicks", ticks, "Ticks simulated since the last reset", "Tick")
        yield Line("finalTick", self._simulation.now, "Ticks since the start; never reset", "Tick")
        yield Line("simFreq", float(1 / self._simulation.tick), "Ticks a simulated second", "(Tick/Second)")
        yield Line("hostSeconds", host, "Real time on the host since the last reset", "Second")
        yield Line("hostTickRate", ratio(ticks, host), "Ticks simulated a host second", "(Tick/Second)")
        yield Line("hostMemory", peak_resident_bytes(), "Most host memory used", "Byte")
        yield Line(INSTRUCTIONS.name, instructions, INSTRUCTIONS.description, INSTRUCTIONS.unit)
        yield Line("hostInstRate", ratio(instructions, host), "Instructions a host second", "(Count/Second)")
