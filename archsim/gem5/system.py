# mypy: disable-error-code="assignment"
"""gem5's System and Root."""

from __future__ import annotations

from archsim.config import system
from archsim.config.param import Param
from archsim.config.ports import PortRef
from archsim.core.errors import ConfigError
from archsim.gem5.base import CLOCK_OF_DOMAIN, ClockDomain, Gem5Object, without_effect
from archsim.gem5.crossbars import BaseXBar
from archsim.mem.address_range import RangesParam


class System(Gem5Object, system.System):
    """A memory system."""

    clk_domain = Param.Object(ClockDomain)("The clock of the objects that have no other")
    clock = CLOCK_OF_DOMAIN
    cache_line_size = Param.MemorySize("64B", "Bytes per line of every cache", minimum="8B")
    mem_mode = Param.String("atomic", "gem5's way of accessing memory, which must be set to `timing`")
    mem_ranges = RangesParam([], "Ranges for the script to give to its memories")
    mmap_using_noreserve = without_effect(False, "memories hold no values")

    def validate(self) -> None:
        if self.mem_mode != "timing":
            raise ConfigError(f"{self}.mem_mode is '{self.mem_mode}', and only 'timing' can be honoured")

    def __setattr__(self, name: str, value: object) -> None:
        """Leaves out the wire of `system_port`, through which gem5 only loads a program."""
        if not (name == "system_port" and isinstance(value, PortRef)):
            super().__setattr__(name, value)
        elif isinstance(value.owner, BaseXBar):
            value.owner.system_port_wire = len(value.connections)

    def restored(self) -> str:
        return (
            "goes on with the checkpoint's statistics, which gem5 would not, unless a part starts cold; "
            "m5.stats.reset() starts them anew"
        )


class Root(Gem5Object, system.Root):
    """The top of the tree."""

    @classmethod
    def getInstance(cls) -> system.Root | None:
        """Returns the newest Root."""
        return system.Root.newest

    def __setattr__(self, name: str, value: object) -> None:
        if name != "full_system":
            super().__setattr__(name, value)
        elif value:
            raise ConfigError("Root.full_system: only False can be honoured, because archsim runs no binaries")
