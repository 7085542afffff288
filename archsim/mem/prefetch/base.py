"""The base of the prefetchers, with the statistics that all of them have."""

from typing import ClassVar

from archsim.config.param import Param
from archsim.core.simulation import Simulation
from archsim.mem.part import CachePart
from archsim.mem.prefetch.predictor import Predictor, ScriptedPredictor
from archsim.stats.invariants import Reading, Share, SumOf
from archsim.stats.kinds import Formula, Scalar, Total, Window, ratio

PREFETCHES = Total("prefetches", "Prefetches issued", "Count")
USEFUL_PREFETCHES = Total("usefulPrefetches", "Prefetched lines that a demand used", "Count")
LATE_PREFETCHES = Total("latePrefetches", "Useful prefetches that a demand joined on their way", "Count")


def _mshr_misses(window: Window) -> float:
    """Returns the demand misses, less those that joined another, which a Multicore never shows to a prefetcher."""
    cache_counters = window.owner.cache.read_counters()
    joined: list[int] = cache_counters["demandMshrHits"].tolist() if "demandMshrHits" in cache_counters else []
    return window["demandMisses"] - sum(joined)


def _fates(reading: Reading) -> list[float]:
    """Returns the terms that sum to the prefetches issued: each outcome, less the prefetches from before the reset."""
    fates = [reading[name] for name in ("pfUseful", "pfUnused", "pfResidentUnused", "pfInFlight")]
    return [*fates, -reading["pfCarriedOver"]]


class Prefetcher(CachePart):
    """Watches a cache's demands, and names lines to fetch ahead.

    A compiled one returns its Predictor from `create`. One in Python defines `predict(access)`, which returns or yields
    addresses.
    """

    abstract = True
    suffix = "Prefetcher"
    reads_values: ClassVar[bool] = False  # True if it needs the words in the cache, and not only their addresses.

    degree = Param.Int(1, "Lines that the prefetcher names at once", minimum=1, maximum=256)
    queue_size = Param.Int(
        32, "Most named lines that wait for an MSHR; the oldest is dropped", minimum=1, maximum=65_536
    )
    prefetch_on_access = Param.Bool(
        True, "Whether a MemSideCache shows it hits too, and not only misses and first uses", timing=True
    )
    page_bytes = Param.MemorySize(
        None, "If given, no line is named outside the demand's page of this size", minimum="8B", timing=True
    )

    statistics = (
        Scalar("pfIdentified", "Lines named that have left the queue: issued + dropped", "Count"),
        Scalar("pfIssued", "Named lines that were asked of the memory", "Count", PREFETCHES),
        Scalar(
            "pfDropped",
            "Named lines that were not fetched: already there, with no way to go to, or pushed out",
            "Count",
        ),
        Scalar("pfUseful", "Prefetched lines that a demand used, the late ones included", "Count", USEFUL_PREFETCHES),
        Scalar("pfLate", "Prefetches that a demand joined on their way; not gem5's pfLate", "Count", LATE_PREFETCHES),
        Scalar("pfUnused", "Prefetched lines that were evicted or flushed unused", "Count"),
        Scalar("pfResidentUnused", "Prefetched lines that are in the cache now, still unused", "Count"),
        Scalar("pfInFlight", "Prefetches that are on their way now, and that no demand has joined", "Count"),
        Scalar("pfCarriedOver", "Prefetches that were resident and unused, or in flight, at the last reset", "Count"),
        Scalar("demandMisses", "The cache's demand misses, without the late prefetches", "Count"),
        Formula("demandMshrMisses", "Demand misses that did not join another miss", "Count", _mshr_misses),
        Formula(
            "accuracy",
            "Useful prefetches / (prefetches issued + those carried over a reset)",
            "Ratio",
            lambda w: ratio(w["pfUseful"], w["pfIssued"] + w["pfCarriedOver"]),
        ),
        Formula(
            "fillShare",
            "Prefetches issued / (prefetches issued + demand misses)",
            "Ratio",
            lambda w: ratio(w["pfIssued"], w["pfIssued"] + w["demandMisses"]),
        ),
        Formula(
            "coverage",
            "Useful prefetches / (useful prefetches + demandMshrMisses), as in gem5",
            "Ratio",
            lambda w: ratio(w["pfUseful"], w["pfUseful"] + _mshr_misses(w)),
        ),
        Formula(
            "usefulPerMiss",
            "Useful prefetches / demand misses, which can exceed 1",
            "Ratio",
            lambda w: ratio(w["pfUseful"], w["demandMisses"]),
        ),
    )

    invariants = (
        Share("accuracy"),
        Share("fillShare"),
        Share("coverage"),
        SumOf("pfIdentified", "those issued and dropped", lambda r: [r["pfIssued"], r["pfDropped"]]),
        SumOf("pfIssued", "their fates, less those carried over,", _fates),
    )

    def create(self, simulation: Simulation) -> Predictor:
        self.require("predict")
        return ScriptedPredictor(self)
