"""The statistic `energy`, which each model works out from what it has counted, and which a System sums."""

from collections.abc import Callable
from fractions import Fraction

from archsim.stats.kinds import Summand, Total, Window

ENERGY = Total("energy", "Estimated energy of the memories, caches, crossbars, cores and links", "Joule")


def energy_of(part: str, joules: Callable[[Window], float | Fraction | None]) -> Summand:
    """Returns a model's statistic `energy`. `part` names the kind of model in the System's `energyByPart`."""

    def compute(window: Window) -> float | None:
        found = joules(window)
        return None if found is None else float(found)

    of_part = Total(f"energyByPart::{part}", "Estimated energy of one kind of part", "Joule")
    return Summand("energy", "Estimated energy", "Joule", compute, totals=(ENERGY, of_part))
