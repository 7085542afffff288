"""The statistics of a MemSideCache, and those of a System for each level of its caches."""

from __future__ import annotations

from collections.abc import Callable

from archsim.mem.cache.energy import joules_per_access
from archsim.mem.hierarchy import in_front, is_cache, is_origin
from archsim.stats.energy import energy_of
from archsim.stats.invariants import Share, SumOf
from archsim.stats.kinds import (
    Formula,
    Scalar,
    Statistic,
    Total,
    TotalRatio,
    Utilization,
    Vector,
    Window,
    adding,
    ratio,
)

CACHE_ACCESSES = Total("cacheAccesses", "Demands that requesters made of caches, a line at a time", "Count")
CACHE_MISSES = Total("cacheMisses", "Demands that missed the last level of caches", "Count")
MISS_RATE = TotalRatio("cacheMissRate", "Cache misses / cache accesses", "Ratio", CACHE_MISSES, CACHE_ACCESSES)
_COMMANDS = ("read", "write", "atomic")


def totals_of(level: int, is_last: bool, prefetches: bool) -> list[Statistic]:
    """Returns what a cache adds to its System's totals. A cache in a stack also adds to the totals of its level."""
    added: list[Statistic] = [adding(CACHE_ACCESSES, lambda w: w["demandAccesses"] - w["fillsTaken"])]
    if is_last:
        added.append(adding(CACHE_MISSES, lambda w: w["demandMisses"]))
    if level > 1 or not is_last:
        accesses = Total(f"cacheAccessesByLevel::{level}", "Demands that a level of caches took", "Count")
        misses = Total(f"cacheMissesByLevel::{level}", "Demands that missed a level of caches", "Count")
        added += [
            adding(accesses, lambda w: w["demandAccesses"]),
            adding(misses, lambda w: w["demandMisses"]),
            TotalRatio(f"cacheMissRateByLevel::{level}", "A level's misses / its accesses", "Ratio", misses, accesses),
        ]
        if prefetches:
            late = Total(f"cacheLateByLevel::{level}", "Demands that joined a level's late prefetches", "Count")
            added.append(adding(late, lambda w: w["demandLate"]))
    return added


def _from_caches_in_front(row: int) -> Callable[[Window], float | None]:
    """Returns a function that gives a row of the requests that are no demands, or None if no cache is in front."""
    return lambda w: int(w.counters["otherAccesses"][row]) if any(map(is_cache, in_front(w.owner))) else None


def _by_command(name: str, description: str) -> Vector:
    """Returns a statistic that counts reads, writes and atomics separately."""
    return Vector(name, description, "Count", lambda _: _COMMANDS)


def _ratios(name: str, description: str, unit: str, part: str, whole: str) -> Formula:
    """Returns a statistic that divides the counter `part` by the counter `whole`, for each command and in total."""

    def compute(window: Window) -> dict[str, float]:
        parts = window.counters[part].tolist()
        wholes = window.counters[whole].tolist()
        by_command = dict(zip(_COMMANDS, map(ratio, parts, wholes), strict=True))
        return {**by_command, "total": ratio(window[part], window[whole])}

    return Formula(name, description, unit, compute)


def _mpki(window: Window) -> float | None:
    """Returns the misses per thousand instructions, or None unless every requester in front counts instructions."""
    counters = [member.read_counters() for member in in_front(window.owner) if is_origin(member)]
    if not counters or not all("traceInsts" in each for each in counters):
        return None
    return ratio(1000 * window["demandMisses"], sum(int(each["traceInsts"].sum()) for each in counters))


def _joules(window: Window) -> float:
    uses = ("demandAccesses", "otherAccesses", "flushes", "fills", "writebacks")
    return sum(window[name] for name in uses) * joules_per_access(window.owner)


STATISTICS = (
    _by_command("demandAccesses", "Demands, a line at a time: hits + misses + late"),
    _by_command("demandHits", "Demands that found their line"),
    _by_command("demandMisses", "Demands that found neither their line nor a prefetch of it on its way"),
    _by_command("demandMshrHits", "Misses that joined an outstanding miss"),
    _by_command("demandLate", "Demands that were the first to join a prefetch on its way"),
    _ratios("demandMissRate", "Misses / accesses", "Ratio", "demandMisses", "demandAccesses"),
    _ratios(
        "demandAvgMissLatency",
        "Mean time from taking a miss to its answer",
        "Tick",
        "demandMissLatency",
        "missesServed",
    ),
    Formula("mpki", "Demand misses per thousand instructions of the cores in front", "Ratio", _mpki),
    MISS_RATE,
    Scalar("fills", "Lines asked of the memory, for misses and prefetches", "Count"),
    Vector("writebacks", "Dirty lines written to the memory", "Count", lambda _: ("eviction", "flush")),
    Formula(
        "prefetchesTaken", "Prefetches of the caches in front, which are no demands", "Count", _from_caches_in_front(0)
    ),
    Formula(
        "writebacksTaken", "Write-backs of the caches in front, which are no demands", "Count", _from_caches_in_front(1)
    ),
    Formula(
        "sharedWrittenLines",
        "Times that it took in or wrote a line that another requester's cache held, one of the two having written it",
        "Count",
        lambda w: w["sharedWrittenLines"] if w.owner.rivals() else None,
    ),
    Scalar("replacements", "Lines evicted to make room", "Count"),
    Scalar("flushes", "Flushes taken, a line at a time", "Count"),
    Scalar("dirtyLines", "Lines that are dirty now, and so not yet counted as written back", "Count"),
    Scalar("numRetries", "Times that a request was refused, for want of an MSHR, a write buffer or a way", "Count"),
    Utilization(
        "lookupUtilization",
        "Share of the time in which no other lookup could start",
        "Ratio",
        lambda w: ratio(w["lookupTicks"], w.ticks),
        "cache lookups",
        set_by=lambda cache, *_: "lookup_interval" if cache.lookup_interval > 1 else "clock",
    ),
    Utilization(
        "mshrUtilization",
        "Share of the MSHRs in use",
        "Ratio",
        lambda w: ratio(w["mshrTicks"], w["mshrTicksOnOffer"]),
        "MSHRs",
        fills_when_others_do=True,
        set_by="mshrs",
    ),
    energy_of("caches", _joules),
)

INVARIANTS = (
    Share("lookupUtilization"),
    Share("mshrUtilization"),
    Share("demandMissRate"),
    SumOf(
        "demandAccesses::total",
        "hits, misses and late prefetches",
        lambda r: [r[f"demand{kind}::total"] for kind in ("Hits", "Misses", "Late")],
    ),
)
