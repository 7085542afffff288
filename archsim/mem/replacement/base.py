"""The base of the replacement policies."""

from typing import ClassVar

from archsim.core.simulation import Simulation
from archsim.mem.part import CachePart
from archsim.mem.replacement.ranking import Ranking, ScriptedRanking


class ReplacementPolicy(CachePart):
    """Chooses which line of a set to evict.

    A compiled one returns its Ranking from `create`. One in Python defines `insert(set, way)`, `touch(set, way)` and
    `victim(set, ways)`, which returns one of `ways`.
    """

    abstract = True
    suffix = "RP"
    uses_seed: ClassVar[bool] = False  # True if its choices depend on the run's seed.

    def create(self, simulation: Simulation) -> Ranking:
        self.require("insert", "touch", "victim")
        return ScriptedRanking(self)
