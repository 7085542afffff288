# mypy: disable-error-code="assignment, misc"
"""gem5's classic cache, and those of its prefetchers and replacement policies that archsim has."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from archsim.config.param import Param
from archsim.config.proxy import Parent, Self
from archsim.core.errors import ConfigError
from archsim.gem5.base import CLOCK_OF_DOMAIN, ClockedObject, Gem5Object, only, statistic, without_effect
from archsim.gem5.params import AllMemory
from archsim.mem.address_range import RangesParam
from archsim.mem.cache.cache import MemSideCache
from archsim.mem.hierarchy import holdings_of
from archsim.mem.prefetch import PREFETCHERS
from archsim.mem.prefetch.base import Prefetcher
from archsim.mem.replacement import POLICIES
from archsim.stats.invariants import Invariant
from archsim.stats.kinds import Formula, Window, ratio

_READS, _WRITES = 0, 1  # Rows of a cache's counters of demands.
# These classes are compiled, and have no stubs.
_Stride: Any = PREFETCHERS["StridePrefetcher"]
_Tagged: Any = PREFETCHERS["TaggedPrefetcher"]
_Srrip: Any = POLICIES["SRRIPRP"]


def _count(counter: str, row: int | None) -> Callable[[Window], float]:
    """Returns a function that gives one row of a counter, or the sum of all if `row` is None."""
    return lambda window: window[counter] if row is None else window.counters[counter][row].item()


def _statistics_of(prefix: str, row: int | None) -> Iterator[Formula]:
    """Yields gem5's statistics for some of a cache's demands. A late prefetch counts as a miss and an MSHR hit."""
    accesses, hits = _count("demandAccesses", row), _count("demandHits", row)
    joined, late = _count("demandMshrHits", row), _count("demandLate", row)
    latency, served = _count("demandMissLatency", row), _count("missesServed", row)

    def misses(window: Window) -> float:
        return accesses(window) - hits(window)

    def total(name: str, unit: str, description: str, compute: Callable[[Window], float]) -> Formula:
        full_name = prefix + (name[0].lower() + name[1:] if prefix.endswith(".") else name)
        return statistic(full_name, unit, description, lambda window: {"total": compute(window)})

    yield total("Accesses", "Count", "Demands", accesses)
    yield total("Hits", "Count", "Demands that found their line", hits)
    yield total("Misses", "Count", "Demands that did not", misses)
    yield total("MissRate", "Ratio", "Misses / accesses", lambda w: ratio(misses(w), accesses(w)))
    yield total("MshrHits", "Count", "Misses that joined a fill on its way", lambda w: joined(w) + late(w))
    yield total("MshrMisses", "Count", "Misses that did not", lambda w: misses(w) - joined(w) - late(w))
    yield total("MissLatency", "Tick", "Time from taking a miss to its answer, summed", latency)
    yield total("AvgMissLatency", "Tick", "The mean of that time", lambda w: ratio(latency(w), served(w)))


class Cache(ClockedObject, MemSideCache):
    """gem5's classic cache, without snooping."""

    size = Param.MemorySize("Capacity of the cache", minimum="8B")
    assoc = Param.Int("Ways per set", minimum=1, maximum=65_536)
    tag_latency = Param.Cycles("Cycles to tell a hit from a miss")
    data_latency = Param.Cycles("Cycles to read or write a line")
    response_latency = Param.Cycles("Cycles from a fill's arrival to the answer")
    mshrs = Param.Int(
        "Most fills that can be outstanding at once", minimum=1, maximum=65_536, timing=True, better="higher"
    )
    tgts_per_mshr = Param.Int(
        "Most demands that wait for one fill", minimum=1, maximum=65_536, timing=True, better="higher"
    )
    sequential_access = Param.Bool(False, "Whether the data is read only after the tags", timing=True)
    clusivity = only("mostly_incl", "every fill takes a way")
    writeback_clean = only(False, "only dirty lines are written back")
    is_read_only = without_effect(False, "it only makes gem5 refuse writes")
    addr_ranges = RangesParam([AllMemory], "Addresses that it takes, which must be all")

    clock = CLOCK_OF_DOMAIN
    line_size = Parent.cache_line_size
    targets_per_mshr = Self.tgts_per_mshr
    write_buffers = 8
    lookup_interval = 0
    fetch_on_full_write = False
    classic_protocol = True

    statistics = (
        *_statistics_of("demand", None),
        *_statistics_of("overall", None),
        *_statistics_of("ReadReq.", _READS),
        *_statistics_of("WriteReq.", _WRITES),
    )

    def declared_invariants(self) -> list[Invariant]:
        """Leaves out the sum of hits, misses and late prefetches, since gem5 counts those as misses."""
        return [each for each in super().declared_invariants() if each.name != "demandAccesses::total"]

    def validate(self) -> None:
        super().validate()
        whole = [each for each in self.addr_ranges if each.ways == 1]
        for held in (holding.addresses for holding in holdings_of(self)):
            if not any(each.start <= held.start and held.end <= each.end for each in whole):
                raise ConfigError(
                    f"{self}.addr_ranges cannot be honoured: a cache takes all that lies behind it, as {held}"
                )

    def __setattr__(self, name: str, value: object) -> None:
        """Gives a prefetcher that is chosen by its name, as with -P, gem5's defaults."""
        if name == "prefetcher" and isinstance(value, str):
            chosen = type(self._parameters[name].parse(value))
            value = _WITH_GEM5S_DEFAULTS.get(chosen, chosen)()
        super().__setattr__(name, value)

    def read_cycles(self) -> int:
        return self.tag_latency + self.data_latency if self.sequential_access else super().read_cycles()


class _Prefetching(Gem5Object):
    """gem5's parameters and defaults for any prefetcher."""

    abstract = True

    page_bytes = Param.MemorySize("4KiB", "No line is named outside the demand's page", minimum="8B", timing=True)
    prefetch_on_access = Param.Bool(False, "Whether it sees hits too, and not only misses and first uses", timing=True)
    prefetch_on_pf_hit = only(True, "a prefetcher always sees the first use of a prefetched line")
    on_miss = only(False, "a prefetcher always sees the first use of a prefetched line")
    latency = only(1, "a prefetch is ready with the next lookup")


class QueuedPrefetcher(_Prefetching, Prefetcher):
    """The base of a script's own prefetcher, which defines `predict`, and has the defaults of gem5's prefetchers."""

    abstract = True


class StridePrefetcher(_Prefetching, _Stride):
    """Follows each generator's stride, within a page."""


class TaggedPrefetcher(_Prefetching, _Tagged):
    """Fetches the lines that follow a miss or a prefetched line's first use, within a page."""

    degree = 2


_WITH_GEM5S_DEFAULTS = {_Stride: StridePrefetcher, _Tagged: TaggedPrefetcher}


class RRIPRP(Gem5Object, _Srrip):
    """Static re-reference interval prediction."""

    hit_priority = False
    btp = only(100, "every line is inserted at the same distance")


LRURP = POLICIES["LRURP"]
FIFORP = POLICIES["FIFORP"]
RandomRP = POLICIES["RandomRP"]
TreePLRURP = POLICIES["TreePLRURP"]
