"""What the microbenchmarks share. Each one's main kernel returns the ticks that it took."""

from __future__ import annotations

import math
from collections.abc import Mapping

from archsim.config.param import Param
from archsim.config.units import brief_bytes
from archsim.core.errors import SimulationError
from archsim.program import ProgramWorkload
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Formula, ratio


def _peak_of_the_machine(reading: Reading) -> float:
    return float(sum(place.peak_bandwidth() for place in reading.window.owner._places))


class Microbenchmark(ProgramWorkload):
    """A kernel that is timed from its first spawn to its last thread's end, and then checked."""

    abstract = True

    threads = Param.Int(None, "Threads in all; none for as many as the machine runs at once", minimum=1, maximum=2**18)

    statistics = (
        Formula("kernelTime", "Time of the kernel, once it has ended", "Second", lambda w: w.owner.seconds),
        Formula("bandwidth", "The bytes that it counts, over that time", "(Byte/Second)", lambda w: w.owner.bandwidth),
        Formula(
            "migrationRate", "Migrations a second", "(Count/Second)", lambda w: ratio(w["phaseMigrations"], w.seconds)
        ),
    )

    invariants = (BelowPeak("bandwidth", "the memory's peak", _peak_of_the_machine),)

    _bytes = _threads = 0
    _about = ""

    @property
    def seconds(self) -> float:
        return math.nan if self.result is None else self.result * float(self.simulation.tick)

    @property
    def bandwidth(self) -> float:
        return ratio(self._bytes, self.seconds)

    @property
    def beyond_caches(self) -> int:
        """Bytes of which a cache holds little."""
        return 4 * self._places[0].shared_cache_bytes()

    def count_threads(self) -> int:
        self._threads = self.threads or sum(place.slots() for place in self._places)
        return self._threads

    def is_right(self) -> bool:
        raise NotImplementedError

    def finished(self) -> None:
        if not self.is_right():
            raise SimulationError(f"{self}: the kernel's result is wrong")

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        rows = [("benchmark", f"{self._about}, {self._threads:,} threads")]
        if self.result is not None:
            rate = values[f"{self}.migrationRate"] / 1e6
            moves = f"; {rate:,.3g} million migrations/s" * (rate > 0)
            rows.append(("bandwidth", f"{brief_bytes(self.bandwidth)}/s{moves}; the result is right"))
        return rows
