"""What a gem5 script imports as `m5`. Only the `archsim` command gives it that name.

Its objects are subclasses of archsim's own, with the names, the defaults and the statistics of gem5 24.0.
"""

from dataclasses import replace
from types import ModuleType, SimpleNamespace

from archsim.config.simobject import NoSuchMember
from archsim.core.current import current
from archsim.core.current import current_tick as curTick
from archsim.core.events import LAST_TICK
from archsim.core.simulation import ExitCause, ExitEvent
from archsim.gem5 import objects, params, proxy, stats, ticks, util
from archsim.gem5.util import convert, fatal, panic
from archsim.runtime.instance import instantiate

__all__ = [
    "MaxTick",
    "checkpoint",
    "curTick",
    "fatal",
    "instantiate",
    "objects",
    "options",
    "panic",
    "params",
    "proxy",
    "simulate",
    "stats",
    "ticks",
    "util",
]

MaxTick = 2**64 - 1
options = SimpleNamespace(outdir="m5out")  # The command sets the folder.

# gem5 also has a module for each file of declarations. Here, all of those are `objects`.
_DECLARATIONS = (
    *("Cache", "ClockDomain", "CommMonitor", "DRAMInterface", "MemCtrl", "Prefetcher", "PyTrafficGen"),
    *("ReplacementPolicies", "Root", "SimpleMemory", "System", "VoltageDomain", "XBar"),
)


def simulate(ticks: int = MaxTick) -> ExitEvent:
    """Runs until a generator asks to exit, or for `ticks` from now. It may be called again."""
    event = current().simulate(None if isinstance(ticks, int) and ticks >= LAST_TICK else ticks)
    # With nothing left to do, gem5 idles up to its limit.
    return replace(event, reason=ExitCause.LIMIT.value) if event.cause is ExitCause.FINISHED else event


def checkpoint(folder: str) -> None:
    """Saves the simulation. `instantiate(folder)` restores it."""
    current().checkpoint(folder)


def submodules() -> dict[str, ModuleType]:
    """Returns the modules below `m5`, by the names under which a script imports them."""
    own = {"objects": objects, "params": params, "proxy": proxy, "stats": stats, "ticks": ticks, "util": util}
    declarations = {f"objects.{name}": objects for name in _DECLARATIONS}
    return {f"m5.{name}": module for name, module in {**own, "util.convert": convert, **declarations}.items()}


def __getattr__(name: str) -> object:
    raise NoSuchMember(f"archsim's m5 has no '{name}', since it only runs scripts of the memory system")
