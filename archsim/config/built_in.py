"""The module of each of archsim's own SimObject classes, so that a run imports only the classes that it names.

The registry, the catalogs and `archsim.objects` all find a class here. A new class needs a row in one of the two
tables, unless it is a prefetcher or a policy. tests/test_imports.py notices a missing row.
"""

from importlib import import_module
from typing import Any

# What `archsim.objects` exports, besides the prefetchers and the policies.
_EXPORTED = {
    "AddrRange": "archsim.mem.address_range",
    "Allocation": "archsim.cluster.allocation",
    "Bfs": "archsim.workloads.graph.bfs",
    "Chakra": "archsim.workloads.chakra.workload",
    "Chase": "archsim.workloads.micro.chase",
    "Cluster": "archsim.cluster.system",
    "CoherentCache": "archsim.multicore.parts",
    "Collective": "archsim.workloads.micro.collective",
    "CollectiveLibrary": "archsim.cluster.collectives.library",
    "CommMonitor": "archsim.mem.traffic.monitor",
    "Core": "archsim.multicore.parts",
    "CovertChannel": "archsim.workloads.micro.covert.workload",
    "Crossbar": "archsim.net.topology.base",
    "Cuckoo": "archsim.workloads.micro.hashing.workload",
    "DDR3_1600_8x8": "archsim.mem.dram.presets",
    "DDR4_1600_1x8": "archsim.mem.dram.presets",
    "DDR4_2400_8x8": "archsim.mem.dram.presets",
    "DDR5_4400_4x8": "archsim.mem.dram.presets",
    "DDR5_6400_4x8": "archsim.mem.dram.presets",
    "DRAMInterface": "archsim.mem.dram.interface",
    "DataParallel": "archsim.workloads.training.data_parallel",
    "DirectLinks": "archsim.net.topology.base",
    "Dma": "archsim.nodelet.dma",
    "Dragonfly": "archsim.net.topology.data_centre",
    "Factorization": "archsim.workloads.factorization.workload",
    "FatTree": "archsim.net.topology.data_centre",
    "FlowNetwork": "archsim.net.flow.network",
    "GpuSheet": "archsim.cluster.hardware.gpus",
    "GraphTopology": "archsim.net.topology.base",
    "GraphTrace": "archsim.cluster.workload",
    "GraphWorkload": "archsim.cluster.workload",
    "GroupedTopology": "archsim.net.topology.base",
    "Gups": "archsim.workloads.micro.gups",
    "HBM_2000_4H_1x64": "archsim.mem.dram.presets",
    "Host": "archsim.cluster.hardware.host",
    "HostProgram": "archsim.cluster.nodelet_host.program",
    "InstructionCosts": "archsim.program.costs",
    "Jobs": "archsim.cluster.jobs",
    "LPDDR5_6400_1x16_BG_BL32": "archsim.mem.dram.presets",
    "Llm": "archsim.workloads.training.llm.workload",
    "LlmCheckpoint": "archsim.workloads.training.checkpointing.workload",
    "Megatron": "archsim.workloads.training.megatron",
    "MemCtrl": "archsim.mem.dram.controller",
    "MemSideCache": "archsim.mem.cache.cache",
    "MemXBar": "archsim.mem.crossbar.crossbar",
    "MessageNetwork": "archsim.net.message.network",
    "Multicore": "archsim.multicore.multicore",
    "Nodelet": "archsim.nodelet.nodelet",
    "NodeletHost": "archsim.cluster.nodelet_host.host",
    "PageRank": "archsim.workloads.graph.pagerank",
    "Parent": "archsim.config.proxy",
    "PingPong": "archsim.workloads.micro.pingpong",
    "Pipeline": "archsim.workloads.training.pipeline",
    "PlannedPipeline": "archsim.workloads.training.pipeline_planning",
    "ProgramTrace": "archsim.program.trace.workload",
    "ProgramWorkload": "archsim.program.workload",
    "PythonModel": "archsim.runtime.python_model",
    "Recsys": "archsim.workloads.training.recsys.workload",
    "Root": "archsim.config.system",
    "SimObject": "archsim.config.simobject",
    "SimpleMemory": "archsim.mem.simple_memory",
    "Sites": "archsim.net.topology.sites",
    "Spmv": "archsim.workloads.micro.spmv",
    "Stack": "archsim.workloads.training.models.stacks",
    "Star": "archsim.net.topology.data_centre",
    "Stream": "archsim.workloads.micro.stream",
    "Svm": "archsim.workloads.svm.workload",
    "System": "archsim.config.system",
    "Topology": "archsim.net.topology.base",
    "Torus": "archsim.net.topology.data_centre",
    "TracePlayer": "archsim.mem.traffic.player",
    "TrafficGen": "archsim.mem.traffic.generator",
    "TrafficPhase": "archsim.mem.traffic.generator",
    "Transport": "archsim.cluster.hardware.transport",
    "Triangles": "archsim.workloads.graph.triangles",
    "Workload": "archsim.config.system",
}
# The bases and the machines that `archsim.objects` does not export.
_UNEXPORTED = {
    "AnyHost": "archsim.cluster.hardware.host",
    "CachePart": "archsim.mem.part",
    "ChannelMachine": "archsim.machines.channel",
    "ClusterMachine": "archsim.machines.cluster",
    "ClusterWorkload": "archsim.cluster.workload",
    "DetailedHost": "archsim.cluster.run.executor",
    "DramPolicy": "archsim.mem.dram.policy",
    "FactorizationOptions": "archsim.workloads.factorization.options",
    "CheckpointFlags": "archsim.workloads.training.checkpointing.flags",
    "CheckpointedTraining": "archsim.workloads.training.checkpointing.training",
    "FactorizationTraining": "archsim.workloads.factorization.training",
    "Counting": "archsim.runtime.counting",
    "GraphBenchmark": "archsim.workloads.graph.benchmark",
    "KernelFile": "archsim.workloads.kernel_file",
    "LlmFlags": "archsim.workloads.training.llm.flags",
    "MeasuredTraining": "archsim.workloads.training.checkpointing.flags",
    "Machine": "archsim.machines.machine",
    "MachineOfChannels": "archsim.machines.channel",
    "MemoryObject": "archsim.mem.base",
    "Microbenchmark": "archsim.workloads.micro.benchmark",
    "MulticoreMachine": "archsim.machines.multicore",
    "NodeletCluster": "archsim.machines.nodelet_cluster",
    "NodeletMachine": "archsim.machines.nodelets",
    "Options": "archsim.workloads.svm.options",
    "Part": "archsim.mem.part",
    "PhasedSource": "archsim.mem.traffic.generator",
    "Place": "archsim.program.workload",
    "SvmTraining": "archsim.workloads.svm.training",
    "TrafficSource": "archsim.mem.traffic.source",
    "TrainingJob": "archsim.workloads.training.job",
    "TimedKernel": "archsim.workloads.timed_kernel",
    "Traversal": "archsim.workloads.graph.benchmark",
    "UniformTopology": "archsim.net.topology.data_centre",
}
_MODULE_OF = _EXPORTED | _UNEXPORTED
# These packages find their own classes. Each has a dict of them by name, in the attribute that is given here.
_PARTS = {
    "archsim.mem.replacement": "POLICIES",
    "archsim.mem.prefetch": "PREFETCHERS",
    "archsim.mem.dram.scheduling": "SCHEDULERS",
    "archsim.mem.dram.mapping": "MAPPINGS",
    "archsim.mem.dram.paging": "PAGE_POLICIES",
}


def load(name: str) -> Any:
    """Imports and returns archsim's own class of this name, or returns None if archsim has none."""
    if name in _MODULE_OF:
        # The class is missing if it is named while its own module is still being imported.
        return getattr(import_module(_MODULE_OF[name]), name, None)
    return _parts().get(name)


def load_all() -> None:
    """Imports all of archsim's own classes, which takes most of a second."""
    for module in (*_MODULE_OF.values(), *_PARTS):
        import_module(module)


def exported_names() -> list[str]:
    """Returns the names that `archsim.objects` exports."""
    return [*_EXPORTED, *_parts()]


def is_exported(name: str) -> bool:
    """Returns whether `archsim.objects` exports a name. For a name in the table, it imports nothing."""
    return name in _EXPORTED or name in _parts()


def is_instance(member: object, name: str) -> bool:
    """Returns what `isinstance` would for the class of this name in the tables, without importing that class."""
    module = _MODULE_OF[name]
    return any(cls.__name__ == name and cls.__module__ == module for cls in type(member).__mro__)


def _parts() -> dict[str, type]:
    """Imports the prefetchers and the policies, and returns them by name."""
    parts: dict[str, type] = {}
    for package, attribute in _PARTS.items():
        parts |= getattr(import_module(package), attribute, {})  # It is missing while the package is being imported.
    return parts
