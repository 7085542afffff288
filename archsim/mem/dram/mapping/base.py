"""The base of the address mappings."""

from archsim.core.simulation import Simulation
from archsim.mem.dram.mapping.decoder import Decoder, ScriptedDecoder
from archsim.mem.dram.policy import DramPolicy


class AddressMapping(DramPolicy):
    """Says in which bank and row of a channel an address lies. A crossbar has already taken out the channel's bits.

    A compiled one returns its Decoder from `create`. One in Python defines `locate(address)`, which returns a bank and
    a row. Banks are numbered through the channel, rank by rank.
    """

    abstract = True
    suffix = "Mapping"

    @classmethod
    def shorten(cls, name: str) -> str:
        """Returns a name in gem5's spelling, such as `RoRaBaCoCh`, which lists an address's fields from the top."""
        return name.removesuffix(cls.suffix)

    def create(self, simulation: Simulation) -> Decoder:
        self.require("locate")
        return ScriptedDecoder(self)
