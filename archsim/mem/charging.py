"""Whether the objects behind a port say which operation each transfer was for."""

from archsim.config.ports import PortRef
from archsim.mem.base import MemoryObject, behind
from archsim.mem.cache.cache import MemSideCache
from archsim.mem.dram.controller import MemCtrl
from archsim.mem.simple_memory import SimpleMemory
from archsim.mem.traffic.monitor import CommMonitor
from archsim.runtime.python_model import PythonModel


def charges_transfers(port: PortRef) -> bool:
    ends, passes_on = (SimpleMemory, MemCtrl), (MemSideCache, CommMonitor, PythonModel)
    return all(isinstance(member, ends if isinstance(member, MemoryObject) else passes_on) for member in behind(port))
