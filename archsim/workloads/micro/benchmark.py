"""What the microbenchmarks share: their threads, and the bandwidth that they report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from archsim.config.param import Param
from archsim.config.units import brief_bytes
from archsim.core.errors import ConfigError
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Formula, Statistic, ratio
from archsim.workloads.timed_kernel import TimedKernel

_CACHE_MULTIPLE = 4  # Data this many times a cache's size mostly misses it.
_MILLION = 1e6


def _peak_bandwidth(reading: Reading) -> float:
    """Returns the bytes per second that all of the machine's places can read and write together."""
    return float(sum(place.peak_bandwidth() for place in reading.window.owner._places))


class Microbenchmark(TimedKernel):
    """A kernel that is timed from its first spawn to its last thread's end, and then checked.

    A subclass's main kernel returns the ticks that it took. Its `load` calls `count_threads`, and sets
    `_counted_bytes` and `_description`. It also defines `is_right`.
    """

    abstract = True

    threads = Param.Int(
        None, "Threads on the whole machine; as many as it runs at once if not given", minimum=1, maximum=2**18
    )

    statistics: ClassVar[Sequence[Statistic]] = (
        Formula(
            "kernelTime",
            "Time from the kernel's first spawn to its last thread's end; nan until then",
            "Second",
            lambda window: window.owner.seconds,
        ),
        Formula(
            "bandwidth",
            "Bytes of data that the benchmark counts, per second of kernelTime",
            "(Byte/Second)",
            lambda window: window.owner.bandwidth,
        ),
        Formula(
            "migrationRate",
            "Migrations per second",
            "(Count/Second)",
            lambda window: ratio(window["phaseMigrations"], window.seconds),
        ),
    )

    invariants = (BelowPeak("bandwidth", "the memory's peak", _peak_bandwidth),)

    _counted_bytes = 0  # The bytes that count towards the bandwidth, by the benchmark's own definition.
    _description = ""  # The benchmark and its size, for the summary.
    _remark = ""  # What the summary says below the result, if anything.
    _thread_count = 0

    @property
    def bandwidth(self) -> float:
        """The counted bytes per second of the kernel's time, or nan if it has not ended."""
        return ratio(self._counted_bytes, self.seconds)

    @property
    def beyond_caches(self) -> int:
        """The size in bytes of data that is too large for the machine's shared cache to help much."""
        return _CACHE_MULTIPLE * self._places[0].shared_cache_bytes()

    def count_threads(self) -> int:
        """Returns how many threads the run has, and notes that for the summary."""
        self._thread_count = self.threads or sum(place.slots() for place in self._places)
        return self._thread_count

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        rows = [("benchmark", f"{self._description}, {self._thread_count:,} threads")]
        if self.has_ended:
            text = f"{brief_bytes(self.bandwidth)}/s"
            migration_rate = values[f"{self}.migrationRate"]
            if migration_rate > 0:
                text += f"; {migration_rate / _MILLION:,.3g} million migrations/s"
            rows.append(("bandwidth", f"{text}; the result is right"))
        if self._remark:
            rows.append(("note", self._remark))
        return rows

    def _require_two_nodelets(self) -> None:
        """Refuses a machine on which threads have nowhere to migrate to."""
        if len(self._places) < 2:
            raise ConfigError(f"{self} needs two nodelets")
