"""Collects every object's statistics into dumps."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypedDict

from archsim.core.errors import InternalError
from archsim.core.host import peak_resident_bytes
from archsim.core.simulation import Simulation
from archsim.stats.invariants import Invariant, Reading
from archsim.stats.kinds import (
    INSTRUCTIONS,
    Counters,
    Scalar,
    Statistic,
    Summand,
    Total,
    TotalRatio,
    Utilization,
    Vector,
    Window,
    ratio,
)
from archsim.stats.lines import Line, Lines

_ROOT = ""  # The path under which the totals of the whole simulation are kept.


class Source(Protocol):
    """The part of a SimObject through which its statistics are read."""

    def path(self) -> str:
        """Returns the dotted name with which the object's lines start."""

    def declared_statistics(self) -> Sequence[Statistic]:
        """Returns the object's statistics, in the order of their lines."""

    def declared_invariants(self) -> Sequence[Invariant]:
        """Returns the rules that the object's statistics must satisfy."""

    def read_counters(self) -> Counters:
        """Returns what the object has counted since the last reset."""

    def reset_counters(self) -> None:
        """Zeroes the object's counters."""


class _Measured(NamedTuple):
    """One source's window, and the lines that each of its statistics gives for that window."""

    path: str
    window: Window
    statistics: list[tuple[Statistic, Lines]]


class Values(dict[str, float]):
    """A dict from each statistic's name to its value. `lines` has the descriptions and units too."""

    def __init__(self, lines: Sequence[Line]) -> None:
        super().__init__()
        self.lines = lines
        for series in Lines.of(lines).series:
            self.update(zip(series.names, series.values, strict=True))


@dataclass(frozen=True)
class Dump:
    """One block of stats.txt."""

    lines: Lines
    utilizations: dict[Utilization, Lines]  # For each kind of resource, its lines.

    def values(self) -> Values:
        """Returns the block's values by name."""
        return Values(self.lines)


class SavedStatistics(TypedDict):
    """What a checkpoint holds of the statistics, besides the counters."""

    reset: int  # The tick at which the current window began.
    dumps: list[list[Line]]  # Read back from JSON, each line is a plain list.
    dumped: bool  # Whether nothing has been simulated since the last dump.
    checked: bool  # Whether the counters are from a release that checked their invariants.


def saved_windows(saved: SavedStatistics) -> Iterator[tuple[int, int | None]]:
    """Yields the first and the last tick of each saved dump, and then the first tick of the open window, with None."""
    for lines in saved["dumps"]:
        values = {name: value for name, value, *_ in lines}
        end = int(values["finalTick"])
        yield end - int(values["simTicks"]), end
    yield saved["reset"], None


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
        """Zeroes every counter, and starts a new window at the current tick."""
        for source in self._sources:
            source.reset_counters()
        self._reset_tick = self._simulation.now
        self._from_start = False
        self._checked = True
        self._reset_host_time = time.perf_counter()

    def dump(self) -> Dump:
        """Adds the statistics as they stand to `dumps`, and returns them."""
        self.dumps.append(self.snapshot())
        self._events_at_dump = self._moment()
        return self.dumps[-1]

    def dump_if_changed(self) -> None:
        """Dumps, unless nothing has been simulated since the last dump. A run ends with this."""
        if self._events_at_dump != self._moment():
            self.dump()

    def capture(self) -> SavedStatistics:
        """Returns the recorder's state for a checkpoint. The counters are not in it: their owners save them."""
        dumps = [list(dump.lines) for dump in self.dumps]
        dumped = self._events_at_dump == self._moment()
        return SavedStatistics(reset=self._reset_tick, dumps=dumps, dumped=dumped, checked=self._checked)

    def put_back(self, saved: SavedStatistics) -> None:
        """Restores the earlier dumps and the current window from what `capture` returned."""
        self.dumps = [Dump(Lines.of(Line(*line) for line in lines), {}) for lines in saved["dumps"]]
        self._reset_tick = saved["reset"]
        self._events_at_dump = self._moment() if saved["dumped"] else None
        self._from_start = False
        self._restored = True
        self._checked = saved["checked"]

    def snapshot(self) -> Dump:
        """Returns the statistics as they stand, without recording them. Raises InternalError if they cannot be true."""
        ticks = self._simulation.now - self._reset_tick
        seconds = float(ticks * self._simulation.tick)
        measured = [_measure(source, ticks, seconds) for source in self._sources]
        totals = self._totals(measured)
        declared = (statistic for each in measured for statistic, _ in each.statistics)
        ratios = list(dict.fromkeys(statistic for statistic in declared if isinstance(statistic, TotalRatio)))
        block = Lines.of(self._root_lines(ticks, seconds, totals[_ROOT].get(INSTRUCTIONS, 0)))
        for each in measured:
            if each.path in totals:
                block.extend(_total_lines(each.path, totals[each.path], ratios))
            for _, lines in each.statistics:
                block.extend(lines)
        if self._checked:
            values = block.by_name()
            for each in measured:
                self._check(each, values)
        return Dump(block, _utilizations(measured))

    def _totals(self, measured: Sequence[_Measured]) -> dict[str, dict[Total, float]]:
        """Returns the value of each Total, for the Root and for each System, by path."""
        totals: dict[str, dict[Total, float]] = {path: {} for path in [_ROOT, *self._systems]}
        for each in measured:
            systems_above = [system for system in self._systems if each.path.startswith(f"{system}.")]
            for statistic, lines in each.statistics:
                for total, contribution in _contributions(statistic, lines, each.window):
                    for owner in [_ROOT] if total.at_root else systems_above:
                        totals[owner][total] = totals[owner].get(total, 0) + contribution
        return totals

    def _check(self, measured: _Measured, values: Mapping[str, float]) -> None:
        """Raises InternalError if one source's statistics break any of its invariants."""
        by_name: dict[str, Lines] = defaultdict(Lines)
        for statistic, lines in measured.statistics:
            by_name.setdefault(statistic.name, lines)
        rounding = self._simulation.worst_rounding
        reading = Reading(measured.window, by_name, values, self._from_start, self._restored, rounding)
        for invariant in measured.window.owner.declared_invariants():
            for fault in invariant.faults(reading):
                advice = "This is a fault of the model; please report it, with the command that you ran"
                raise InternalError(f"internal error at tick {self._simulation.now}: {fault}. {advice}")

    def _moment(self) -> tuple[int, int]:
        """Returns the tick and the number of events run, one of which changes whenever anything is simulated."""
        return self._simulation.now, self._simulation.queue.executed

    def _root_lines(self, ticks: int, seconds: float, instructions: float) -> Iterator[Line]:
        """Yields the lines with which gem5 starts every block."""
        host = time.perf_counter() - self._reset_host_time
        yield Line("simSeconds", seconds, "Seconds simulated since the last reset", "Second")
        yield Line("simTicks", ticks, "Ticks simulated since the last reset", "Tick")
        yield Line("finalTick", self._simulation.now, "Ticks since the start; never reset", "Tick")
        yield Line("simFreq", float(1 / self._simulation.tick), "Ticks per simulated second", "(Tick/Second)")
        yield Line("hostSeconds", host, "Real time on the host since the last reset", "Second")
        yield Line("hostTickRate", ratio(ticks, host), "Ticks simulated per host second", "(Tick/Second)")
        yield Line("hostMemory", peak_resident_bytes(), "Most host memory used", "Byte")
        yield Line(INSTRUCTIONS.name, instructions, INSTRUCTIONS.description, INSTRUCTIONS.unit)
        yield Line("hostInstRate", ratio(instructions, host), "Instructions per host second", "(Count/Second)")


def _measure(source: Source, ticks: int, seconds: float) -> _Measured:
    """Reads a source's counters, and turns them into lines under their full names."""
    path = source.path()
    window = Window(source, source.read_counters(), ticks, seconds)
    statistics = [
        (statistic, Lines.of(statistic.lines(window)).under(path)) for statistic in source.declared_statistics()
    ]
    return _Measured(path, window, statistics)


def _contributions(statistic: Statistic, lines: Lines, window: Window) -> list[tuple[Total, float]]:
    """Returns each Total to which a statistic adds, with the amount."""
    if isinstance(statistic, (Scalar, Vector)) and statistic.total:
        return [(statistic.total, lines[-1].value)]  # A Vector's last line is its own total.
    if isinstance(statistic, Summand):
        amount = lines[-1].value if lines else statistic.compute(window)
        return [(total, amount) for total in statistic.totals] if isinstance(amount, (int, float)) else []
    return []


def _total_lines(path: str, totals: Mapping[Total, float], ratios: Sequence[TotalRatio]) -> Iterator[Line]:
    """Yields a System's totals, and then the ratios between them."""
    for total, value in totals.items():
        yield Line(f"{path}.{total.name}", value, total.description, total.unit)
    for share in ratios:
        if share.whole in totals:
            value = ratio(totals[share.part], totals[share.whole])
            yield Line(f"{path}.{share.name}", value, share.description, share.unit)


def _utilizations(measured: Sequence[_Measured]) -> dict[Utilization, Lines]:
    """Returns the lines of each kind of resource, gathered over all the objects that have one."""
    utilizations: dict[Utilization, Lines] = {}
    for each in measured:
        for statistic, lines in each.statistics:
            if isinstance(statistic, Utilization) and lines:
                utilizations.setdefault(statistic, Lines()).extend(lines)
    return utilizations
