# mypy: disable-error-code="assignment"
"""gem5's PyTrafficGen."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from archsim.config.param import Param
from archsim.config.proxy import Derived, Self
from archsim.core.errors import ConfigError, excerpt
from archsim.core.simulation import FINEST_TICK, Simulation, tick_count
from archsim.formats.memtrace.reader import Records, TraceReader
from archsim.formats.memtrace.record import Limit
from archsim.gem5.base import ClockedObject, statistic, without_effect
from archsim.io.reading import is_file
from archsim.mem.traffic.generator import MOST_OUTSTANDING, PhasedSource
from archsim.mem.traffic.pacer import Pacer, Pattern
from archsim.mem.traffic.phase import NO_LIMIT, Phase
from archsim.runtime.assembly import Assembly

_PER_CENT = 100


class State(NamedTuple):
    """One of a generator's phases, which gem5 calls a state. `createLinear` and the like make one."""

    phase: Phase
    trace: str | None = None
    exits: bool = False

    def as_json(self) -> dict[str, Any]:
        """Returns the state as config.json and a checkpoint have it."""
        return self._asdict() | {"phase": self.phase._asdict() | {"period": str(self.phase.period)}}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> State:
        """Undoes `as_json`."""
        fields = saved["phase"]
        phase = Phase(**fields | {"pattern": Pattern(fields["pattern"]), "period": Fraction(fields["period"])})
        return cls(phase, saved["trace"], saved["exits"])


class _Schedule:
    """The states that the script has given to `start`. A checkpoint need not hold them: the script gives them again."""

    def __init__(self) -> None:
        self.upcoming: Iterator[object] = iter(())
        self.taken: list[dict[str, Any]] = []  # It is part of the run's record, which thus repeats the run.
        self.reader: TraceReader | None = None
        self.is_restored = False  # Whether the generator is where a checkpoint left it, and has not been started since.


class PyTrafficGen(ClockedObject, PhasedSource):
    """Makes the requests of the states that the script gives to `start`, once it has been instantiated."""

    ends_with_its_phases = False

    max_outstanding_reqs = Param.Int(
        0, "Most requests in flight; 0 for no limit", minimum=0, maximum=MOST_OUTSTANDING, timing=True
    )
    elastic_req = Param.Bool(False, "Whether a request that is held back delays the later ones", timing=True)
    progress_check = without_effect("1ms", "an idle generator costs no time")

    outstanding = Derived("its max_outstanding_reqs", lambda self: self.max_outstanding_reqs or MOST_OUTSTANDING)
    elastic = Self.elastic_req

    statistics = (
        statistic("numRetries", "Count", "Requests held back, by the port or for a slot", lambda w: w["numDelayed"]),
        statistic("totalReadLatency", "Tick", "Latency, summed over the reads", lambda w: w["totalReadLatency"]),
        statistic("totalWriteLatency", "Tick", "Latency, summed over the writes", lambda w: w["totalWriteLatency"]),
    )

    state = ("_present",)  # The present state, in JSON.

    def create(self, simulation: Simulation) -> Pacer:
        if simulation.tick != FINEST_TICK:
            raise ConfigError(f"{self} counts ticks of 1ps, so root.tick cannot be changed")
        self._schedule = _Schedule()
        self._present = ""
        return super().create(simulation)

    def restored(self) -> None:
        super().restored()
        self._schedule.is_restored = self._pacer.phases > 0

    def createIdle(self, duration: int) -> State:
        """Returns a state that sends nothing."""
        return State(Phase(Pattern.IDLE, _ticks(duration)))

    def createExit(self, duration: int) -> State:
        """Returns a state that makes `simulate` return as it begins."""
        return State(Phase(Pattern.IDLE, _ticks(duration)), exits=True)

    def createLinear(self, duration: int, start: int, end: int, size: int, *pace: int) -> State:
        """Returns a state that goes through a range block by block, again and again.

        `pace` is the shortest and the longest period, the per cent of reads, and the most bytes, or 0 for no limit.
        """
        return State(self._phase("createLinear", Pattern.LINEAR, duration, start, end, size, pace))

    def createRandom(self, duration: int, start: int, end: int, size: int, *pace: int) -> State:
        """Returns a state that picks aligned blocks of a range at random. The arguments are as for `createLinear`."""
        aligned_start = start - start % size if size else start
        return State(self._phase("createRandom", Pattern.RANDOM, duration, aligned_start, end, size, pace))

    def createStrided(
        self, duration: int, start: int, end: int, offset: int, size: int, superblock: int, stride: int, *pace: int
    ) -> State:
        """Returns a state that covers a superblock at each stride, from `start + offset` on."""
        phase = self._phase("createStrided", Pattern.LINEAR, duration, start + offset, end, size, pace)
        if not 0 < superblock <= stride or superblock % size or stride % superblock:
            raise ConfigError(f"{self}.createStrided: a stride is whole superblocks, and a superblock whole blocks")
        return State(phase._replace(stride=stride, run=superblock))

    def createTrace(self, duration: int, trace_file: str, addr_offset: int = 0) -> State:
        """Returns a state that replays a trace, in any format that archsim reads."""
        if not is_file(trace_file):
            raise ConfigError(f"{self}.createTrace: there is no file {excerpt(trace_file, 200)}")
        return State(Phase(Pattern.TRACE, _ticks(duration), first=addr_offset), trace=str(Path(trace_file).absolute()))

    def createDram(self, *_: object) -> NoReturn:
        """Refuses the states that aim at a DRAM's banks, which archsim lacks."""
        raise ConfigError(f"{self}: createDram, createDramRot, createNvm and createHybrid cannot be honoured")

    createDramRot = createNvm = createHybrid = createDram

    def start(self, states: Iterable[State]) -> None:
        """Goes through some states, each of which is taken from `states` when the last one ends.

        After a restore, the generator goes on where it was if these are the states that it had, and else starts anew.
        """
        simulation = self.simulation
        assert isinstance(simulation, Assembly)
        schedule = self._schedule
        schedule.upcoming = iter(states)
        schedule.taken = []
        simulation.record_step("start", self.path(), schedule.taken)
        if not (schedule.is_restored and self._go_on()):
            self._pacer.begin()
        schedule.is_restored = False

    def start_recorded(self, states: list[dict[str, Any]]) -> None:
        """Does as `start`, with the states that a run's config.json has recorded."""
        self.start(map(State.from_json, states))

    def enter_phase(self, number: int) -> dict[str, object] | None:
        state = next(self._schedule.upcoming, None)
        if state is None:
            return None
        if not isinstance(state, State):
            raise ConfigError(f"{self}.start needs states, as from createLinear, and got {excerpt(state)}")
        self._schedule.taken.append(state.as_json())
        self._present = json.dumps(state.as_json())
        if state.exits:
            self.simulation.exit(f"{self} has encountered the exit state and will terminate the simulation.")
        return self._compiled(state)

    def open_trace(self) -> Iterator[Records]:
        """Returns the records of the present state's trace."""
        assert self._schedule.reader
        return iter(self._schedule.reader)

    def _go_on(self) -> bool:
        """Passes over the states that a restored generator has begun. Returns False if it had other states."""
        schedule = self._schedule
        begun = list(itertools.islice(schedule.upcoming, self._pacer.phases))
        states = [state for state in begun if isinstance(state, State)]
        if len(states) < self._pacer.phases or json.dumps(states[-1].as_json()) != self._present:
            schedule.upcoming = itertools.chain(begun, schedule.upcoming)
            return False
        schedule.taken += [state.as_json() for state in states]
        self._pacer.resume(self._compiled(states[-1]))
        return True

    def _compiled(self, state: State) -> dict[str, object]:
        phase = state.phase
        if state.trace:
            assert isinstance(self.simulation, Assembly)
            self.simulation.record.add_input(state.trace)
            self._schedule.reader = TraceReader(state.trace)
            phase = phase._replace(period=self._schedule.reader.unit or Fraction(0))
        self.require_held(phase)
        return phase.compiled(self.simulation)

    def _phase(
        self, call: str, pattern: Pattern, duration: int, start: int, end: int, size: int, pace: tuple[int, ...]
    ) -> Phase:
        """Returns the phase for one of the `create` calls, or raises ConfigError that names the call."""
        try:
            start, end, size, shortest, longest, reads, most_bytes = map(tick_count, (start, end, size, *pace))
        except ValueError:
            raise ConfigError(f"{self}.{call} ends with four numbers: two periods, the reads and a limit") from None
        except ConfigError:
            raise ConfigError(f"{self}.{call} takes only whole numbers, 0 or more") from None
        if not 1 <= size <= Limit.MAX_SIZE or not start < end <= NO_LIMIT - size:
            raise ConfigError(f"{self}.{call}: {start:#x} to {end:#x} has no block of {size:,} bytes")
        if not shortest <= longest < NO_LIMIT or reads > _PER_CENT:
            raise ConfigError(f"{self}.{call}: the shorter period comes first, and the reads are at most 100 per cent")
        return Phase(
            pattern,
            ticks=_ticks(duration),
            requests=min(-(-most_bytes // size) or NO_LIMIT, NO_LIMIT),
            first=start,
            span=-(-(end - start) // size) * size,  # A block that starts before the end counts whole.
            size=size,
            stride=size,
            run=size,
            read_share=1 if reads == _PER_CENT else reads / (_PER_CENT + 1),  # gem5 draws from 0 to 100, inclusive.
            period=shortest * FINEST_TICK,
            spread=longest - shortest,
            waits_first=True,
        )


def _ticks(duration: object) -> int:
    """Returns a state's duration as a Phase has it. In gem5, both 0 and MaxTick stand for no limit."""
    ticks = tick_count(duration)
    return 0 if ticks >= NO_LIMIT else ticks
