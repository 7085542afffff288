"""The memory system: coherence, caches, DRAM and the latency of reads."""

from __future__ import annotations

from collections.abc import Iterator

from archsim.config.units import brief_seconds
from archsim.report.charts import Axis
from archsim.report.page import Picture, Section
from archsim.report.panels import bars, side_by_side
from archsim.report.scope import Scope


def coherence(run: Scope) -> Iterator[Section]:
    """Yields the section on a multicore's coherence events and traffic."""
    if not run.matching(r"[^.]+\.invalidations"):
        return
    names = {
        "invalidations": "invalidations",
        "lines from cache to cache": "cacheTransfers",
        "true sharing misses": "trueSharing",
        "false sharing misses": "falseSharing",
    }
    events = {label: run.total(rf"[^.]+\.{name}") for label, name in names.items()}
    kilobytes = {
        "within sockets": run.total(r"[^.]+\.coherenceBytesWithin") / 1e3,
        "between sockets": run.total(r"[^.]+\.coherenceBytesBetween") / 1e3,
    }
    panels = [bars(events, Axis("Count"), "Events")] if any(events.values()) else []
    if any(kilobytes.values()):
        panels.append(bars(kilobytes, Axis("kB"), "Traffic", "{:,.1f}"))
    if not panels:
        yield Section("Coherence", ["There were no invalidations, no sharing misses and no coherence traffic."])
        return
    chart = side_by_side(*panels)
    yield Section("Coherence", [Picture("coherence", chart, "What it took to keep the caches coherent.")])


def caches_and_dram(run: Scope) -> Iterator[Section]:
    """Yields the section on memory-side caches, DRAM's row buffers, and the latency of reads."""
    panels = []
    outcomes = {"hits": "Hits", "late prefetches": "Late", "misses": "Misses"}
    demands = {label: run.total(rf".*\.demand{name}::total") for label, name in outcomes.items()}
    if run.total(r".*\.overallAccesses::total"):  # As in gem5, these caches' misses include the late prefetches.
        demands["misses"] -= demands["late prefetches"]
    if by_level := _demands_by_level(run):
        panels.append(bars(by_level, Axis("Demands"), "Caches"))
    elif any(demands.values()):
        panels.append(bars(demands, Axis("Demands"), "Memory-side caches"))
    if run.total(r".*\.(read|write)Bursts"):
        panels.append(bars(_row_buffer_outcomes(run), Axis("Bursts"), "DRAM"))
    pictures = []
    if panels:
        pictures.append(Picture("memory", side_by_side(*panels), "Summed over all channels."))
    if run.total(r".*\.pfIssued"):
        caption = "What became of the prefetches, summed over all caches. A demand waited for each late one."
        pictures.append(Picture("prefetches", side_by_side(bars(_prefetch_fates(run), Axis("Prefetches"))), caption))
    if reads := _reads_by_latency(run):
        caption = "The latency of reads, of all requesters, in buckets that double. Empty ones are left out."
        pictures.append(Picture("latency", side_by_side(bars(reads, Axis("Reads"))), caption))
    if pictures:
        yield Section("Caches and DRAM", pictures)


def _demands_by_level(run: Scope) -> dict[str, float]:
    """Returns the hits and the misses of each level of caches, or nothing if there is only one level."""
    outcomes: dict[str, float] = {}
    levels = run.matching(r"(.*)\.cacheAccessesByLevel::(\d+)")
    for match, accesses in sorted(levels, key=lambda found: int(found[0][2])):
        system, level = match.groups()
        misses = run.values[f"{system}.cacheMissesByLevel::{level}"]
        late = run.values.get(f"{system}.cacheLateByLevel::{level}", 0)
        outcomes[f"level {level} hits"] = accesses - misses - late
        if late:
            outcomes[f"level {level} late prefetches"] = late
        outcomes[f"level {level} misses"] = misses
    return outcomes


def _prefetch_fates(run: Scope) -> dict[str, float]:
    """Returns how many prefetches came to each end."""
    late = run.total(r".*\.pfLate")
    return {
        "used in time": run.total(r".*\.pfUseful") - late,
        "used late": late,
        "evicted unused": run.total(r".*\.pfUnused"),
        "not used yet": run.total(r".*\.pf(ResidentUnused|InFlight)"),
    }


def _row_buffer_outcomes(run: Scope) -> dict[str, float]:
    """Returns the row hits and misses of reads and of writes, summed over all DRAM channels."""
    outcomes = {}
    # Under gem5's names, a controller's bursts include those that never reach its DRAM.
    owners = r".*\.dram" if run.matching(r".*\.dram\.readBursts") else ".*"
    for direction in ("read", "write"):
        hits = run.total(rf"{owners}\.{direction}RowHits")
        outcomes[f"{direction} row hits"] = hits
        outcomes[f"{direction} row misses"] = run.total(rf"{owners}\.{direction}Bursts") - hits
    return outcomes


def _reads_by_latency(run: Scope) -> dict[str, float]:
    """Returns the sum of all histograms of read latency, with buckets named as in "32.77 ns to 65.54 ns"."""
    buckets: dict[tuple[int, int], float] = {}  # By the first tick in the bucket, and the first beyond it.
    for match, count in run.matching(r".*\.readLatency::(\d+)(?:-(\d+))?"):
        lowest, highest = match.groups()
        bounds = int(lowest), int(highest or lowest) + 1
        buckets[bounds] = buckets.get(bounds, 0) + count
    if not buckets:
        return {}
    tick = 1 / run.values["simFreq"]
    return {
        f"{brief_seconds(start * tick)} to {brief_seconds(end * tick)}": count
        for (start, end), count in sorted(buckets.items())
    }
