"""The statistics of a TracePlayer's core. A player without a core has none of these lines."""

from collections.abc import Callable

from archsim.mem.hierarchy import behind, in_front, is_cache, is_origin
from archsim.stats.energy import energy_of
from archsim.stats.kinds import INSTRUCTIONS, Formula, Summand, Window, ratio


def _with_a_core(compute: Callable[[Window], float | None]) -> Callable[[Window], float | None]:
    return lambda window: compute(window) if window.owner.core_window else None


def _cycles(window: Window) -> float:
    return float(window["coreTicks"] * window.owner.simulation.tick / window.owner.cycle())


def _mpki(window: Window) -> float | None:
    """Returns the misses per thousand instructions of the last caches that the player has to itself.

    With no cache at all, every read is a miss. If it only has shared caches, their own `mpki` is all that is known.
    """
    player = window.owner
    caches = list(filter(is_cache, behind(player.port)))
    if not caches:
        return ratio(1000 * window["totalReads"], window["traceInsts"])
    private = [cache for cache in caches if list(filter(is_origin, in_front(cache))) == [player]]
    before_others = {member for cache in private for member in in_front(cache)}
    misses = [int(cache.read_counters()["demandMisses"].sum()) for cache in private if cache not in before_others]
    return ratio(1000 * sum(misses), window["traceInsts"]) if misses else None


CORE_STATISTICS = (
    Summand(
        "insts", "Instructions that its core ran", "Count", _with_a_core(lambda w: w["traceInsts"]), (INSTRUCTIONS,)
    ),
    Formula("numCycles", "Cycles of its core, until the last instruction retired", "Cycle", _with_a_core(_cycles)),
    Formula(
        "ipc", "Instructions per cycle", "(Count/Cycle)", _with_a_core(lambda w: ratio(w["traceInsts"], _cycles(w)))
    ),
    Formula(
        "mpki",
        "Demand misses of its last private cache, or reads if there is no cache, per thousand instructions",
        "Ratio",
        _with_a_core(_mpki),
    ),
    energy_of("cores", _with_a_core(lambda w: w["traceInsts"] * w.owner.instruction_energy)),
)
