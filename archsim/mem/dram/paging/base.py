"""The base of the page policies."""

from archsim.core.simulation import Simulation
from archsim.mem.dram.paging.closer import Closer, ScriptedCloser
from archsim.mem.dram.policy import DramPolicy


class PagePolicy(DramPolicy):
    """Decides with each access whether the DRAM closes its row, or leaves the row open for the next access.

    A compiled one returns its Closer from `create`. One in Python defines `closes(row)`, which returns True or False.
    """

    abstract = True
    suffix = "PagePolicy"

    @classmethod
    def shorten(cls, name: str) -> str:
        """Returns a name in gem5's spelling, such as `open_adaptive`."""
        return super().shorten(name).replace("-", "_")

    def create(self, simulation: Simulation) -> Closer:
        self.require("closes")
        return ScriptedCloser(self)
