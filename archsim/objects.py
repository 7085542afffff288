"""Every SimObject that a config script can build: `from archsim.objects import *`."""

from archsim.cluster.collectives.library import CollectiveLibrary
from archsim.cluster.hardware.host import Host
from archsim.cluster.hardware.transport import Transport
from archsim.cluster.nodelet_host.host import NodeletHost
from archsim.cluster.nodelet_host.program import HostProgram
from archsim.cluster.system import Cluster
from archsim.cluster.workload import GraphTrace, GraphWorkload
from archsim.config import plugins
from archsim.config.proxy import Parent
from archsim.config.simobject import SimObject
from archsim.config.system import Root, System, Workload
from archsim.mem.cache.cache import MemSideCache
from archsim.mem.dram.controller import MemCtrl
from archsim.mem.dram.interface import DRAMInterface
from archsim.mem.dram.presets import DDR3_1600_8x8, DDR4_1600_1x8, DDR4_2400_8x8, DDR5_4400_4x8, HBM_2000_4H_1x64
from archsim.mem.prefetch import PREFETCHERS
from archsim.mem.replacement import POLICIES
from archsim.mem.simple_memory import SimpleMemory
from archsim.mem.traffic.monitor import CommMonitor
from archsim.mem.traffic.player import TracePlayer
from archsim.multicore.multicore import Multicore
from archsim.multicore.parts import CoherentCache, Core
from archsim.net.flow.network import FlowNetwork
from archsim.net.message.network import MessageNetwork
from archsim.net.topology.base import Crossbar, DirectLinks, GraphTopology, GroupedTopology, Topology
from archsim.net.topology.data_centre import Dragonfly, FatTree, Star, Torus
from archsim.nodelet.dma import Dma
from archsim.nodelet.nodelet import Nodelet
from archsim.program.costs import InstructionCosts
from archsim.program.trace.workload import ProgramTrace
from archsim.program.workload import ProgramWorkload
from archsim.runtime.python_model import PythonModel
from archsim.workloads.chakra.workload import Chakra
from archsim.workloads.micro.chase import Chase
from archsim.workloads.micro.collective import Collective
from archsim.workloads.micro.covert.workload import CovertChannel
from archsim.workloads.micro.hashing.workload import Cuckoo
from archsim.workloads.micro.pingpong import PingPong
from archsim.workloads.micro.spmv import Spmv
from archsim.workloads.micro.stream import Stream
from archsim.workloads.svm.workload import Svm
from archsim.workloads.training.checkpointing.workload import LlmCheckpoint
from archsim.workloads.training.data_parallel import DataParallel
from archsim.workloads.training.megatron import Megatron
from archsim.workloads.training.pipeline import Pipeline
from archsim.workloads.training.recsys.workload import Recsys

__all__ = [
    "Chakra",
    "Chase",
    "Cluster",
    "CoherentCache",
    "Collective",
    "CollectiveLibrary",
    "CommMonitor",
    "Core",
    "CovertChannel",
    "Crossbar",
    "Cuckoo",
    "DDR3_1600_8x8",
    "DDR4_1600_1x8",
    "DDR4_2400_8x8",
    "DDR5_4400_4x8",
    "DRAMInterface",
    "DataParallel",
    "DirectLinks",
    "Dma",
    "Dragonfly",
    "FatTree",
    "FlowNetwork",
    "GraphTopology",
    "GraphTrace",
    "GraphWorkload",
    "GroupedTopology",
    "HBM_2000_4H_1x64",
    "Host",
    "HostProgram",
    "InstructionCosts",
    "LlmCheckpoint",
    "Megatron",
    "MemCtrl",
    "MemSideCache",
    "MessageNetwork",
    "Multicore",
    "Nodelet",
    "NodeletHost",
    "Parent",
    "PingPong",
    "Pipeline",
    "ProgramTrace",
    "ProgramWorkload",
    "PythonModel",
    "Recsys",
    "Root",
    "SimObject",
    "SimpleMemory",
    "Spmv",
    "Star",
    "Stream",
    "Svm",
    "System",
    "Topology",
    "Torus",
    "TracePlayer",
    "Transport",
    "Workload",
]
globals().update(POLICIES | PREFETCHERS)
__all__ += POLICIES | PREFETCHERS


def __getattr__(name: str) -> type[SimObject]:
    """Returns the class that a plugin offers under this name. Only a name imports one; `*` does not."""
    entry = None if name.startswith("_") else plugins.offered("object").get(name)
    if entry is None:
        raise AttributeError(f"module 'archsim.objects' has no attribute '{name}'")
    cls: type[SimObject] = plugins.load(entry, SimObject)
    return cls
