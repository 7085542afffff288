"""gem5's `m5.stats`."""

from archsim.stats import dump, reset
from archsim.stats import periodic_dump as periodicStatDump

__all__ = ["dump", "periodicStatDump", "reset"]
