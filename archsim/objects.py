"""Every SimObject that a config script can build: `from archsim.objects import *`."""

from archsim.config import plugins
from archsim.config.proxy import Parent
from archsim.config.python_model import PythonModel
from archsim.config.simobject import SimObject
from archsim.config.system import Root, System, Workload
from archsim.mem.simple_memory import SimpleMemory
from archsim.net.message_network import MessageNetwork
from archsim.net.topology import GraphTopology, GroupedTopology, Topology
from archsim.nodelet.nodelet import Nodelet
from archsim.program.costs import InstructionCosts
from archsim.program.workload import ProgramWorkload
from archsim.workloads.svm.workload import Svm

__all__ = [
    "GraphTopology",
    "GroupedTopology",
    "InstructionCosts",
    "MessageNetwork",
    "Nodelet",
    "Parent",
    "ProgramWorkload",
    "PythonModel",
    "Root",
    "SimObject",
    "SimpleMemory",
    "Svm",
    "System",
    "Topology",
    "Workload",
]


def __getattr__(name: str) -> type[SimObject]:
    """A plugin's object, which is imported by name and not by `*`."""
    entry = None if name.startswith("_") else plugins.offered("object").get(name)
    if entry is None:
        raise AttributeError(f"module 'archsim.objects' has no attribute '{name}'")
    cls: type[SimObject] = plugins.load(entry, SimObject)
    return cls
