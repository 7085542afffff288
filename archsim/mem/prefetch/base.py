"""The base of the prefetchers, with the statistics that all of them have."""

from archsim.config.param import Param
from archsim.core.simulation import Simulation
from archsim.mem.cache_part import CachePart
from archsim.mem.prefetch.predictor import Predictor, ScriptedPredictor
from archsim.stats.invariants import Reading, Share, SumOf
from archsim.stats.kinds import Formula, Scalar, Total, Window, ratio

PREFETCHES = Total("prefetches", "Prefetches issued", "Count")
USEFUL_PREFETCHES = Total("usefulPrefetches", "Prefetched lines that a demand used", "Count")


def _mshr_misses(w: Window) -> float:
    """The demand misses, less those that joined another. A Multicore's prefetchers are shown none of the latter."""
    joined: list[int] = []
    if "demandMshrHits" in (counters := w.owner.cache.read_counters()):
        joined = counters["demandMshrHits"].tolist()
    return w["demandMisses"] - sum(joined)


def _fates(reading: Reading) -> list[float]:
    fates = [reading[name] for name in ("pfUseful", "pfUnused", "pfResidentUnused", "pfInFlight")]
    return [*fates, -reading["pfCarriedOver"]]


class Prefetcher(CachePart):
    """Watches a cache's demands, and names lines to fetch ahead.

    A compiled one returns its Predictor from `create`. One in Python defines `predict(access)`, which returns or yields
    addresses.
    """

    abstract = True
    suffix = "Prefetcher"

    degree = Param.Int(1, "Lines named at once", minimum=1, maximum=256)
    queue_size = Param.Int(32, "Lines that wait for an MSHR; the oldest is dropped", minimum=1, maximum=65_536)

    statistics = (
        Scalar("pfIdentified", "Lines named that have left the queue: issued + dropped", "Count"),
        Scalar("pfIssued", "Lines asked of the memory", "Count", PREFETCHES),
        Scalar("pfDropped", "Lines not asked for: already there, with no way to go to, or pushed out", "Count"),
        Scalar("pfUseful", "Prefetched lines that a demand used, the late ones included", "Count", USEFUL_PREFETCHES),
        Scalar("pfLate", "Prefetches that a demand joined on their way; not gem5's pfLate", "Count"),
        Scalar("pfUnused", "Prefetched lines that were evicted or flushed unused", "Count"),
        Scalar("pfResidentUnused", "Prefetched lines that are in the cache now, still unused", "Count"),
        Scalar("pfInFlight", "Prefetches that are on their way now, and that no demand has joined", "Count"),
        Scalar("pfCarriedOver", "Those resident unused or in flight at the last reset", "Count"),
        Scalar("demandMisses", "The cache's demand misses", "Count"),
        Formula("demandMshrMisses", "Demand misses that did not join another miss", "Count", _mshr_misses),
        Formula(
            "accuracy",
            "Useful / (issued + carried over a reset)",
            "Ratio",
            lambda w: ratio(w["pfUseful"], w["pfIssued"] + w["pfCarriedOver"]),
        ),
        Formula(
            "fillShare",
            "Issued / (issued + demand misses)",
            "Ratio",
            lambda w: ratio(w["pfIssued"], w["pfIssued"] + w["demandMisses"]),
        ),
        Formula(
            "coverage",
            "Useful / (useful + demandMshrMisses), as in gem5",
            "Ratio",
            lambda w: ratio(w["pfUseful"], w["pfUseful"] + _mshr_misses(w)),
        ),
        Formula(
            "usefulPerMiss",
            "Useful / demand misses, which can exceed 1",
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
