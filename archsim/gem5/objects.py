"""gem5's `m5.objects`: the memory system's classes, and a refusal for each of the others."""

from typing import NoReturn

from archsim.config.param import Param, VectorParam
from archsim.config.proxy import Parent, Self
from archsim.config.simobject import NoSuchMember, SimObject
from archsim.core.errors import ConfigError, suggestion
from archsim.gem5.base import ClockDomain, DerivedClockDomain, SrcClockDomain, VoltageDomain
from archsim.gem5.caches import (
    FIFORP,
    LRURP,
    RRIPRP,
    Cache,
    QueuedPrefetcher,
    RandomRP,
    StridePrefetcher,
    TaggedPrefetcher,
    TreePLRURP,
)
from archsim.gem5.crossbars import BaseXBar, CoherentXBar, IOXBar, L2XBar, NoncoherentXBar, SnoopFilter, SystemXBar
from archsim.gem5.dram import DRAMInterface, MemCtrl
from archsim.gem5.dram_presets import (
    DDR3_1600_8x8,
    DDR3_2133_8x8,
    DDR4_2400_4x16,
    DDR4_2400_8x8,
    DDR4_2400_16x4,
    DDR5_4400_4x8,
    DDR5_6400_4x8,
    DDR5_8400_4x8,
    HBM_2000_4H_1x64,
    LPDDR5_6400_1x16_BG_BL32,
)
from archsim.gem5.generator import PyTrafficGen
from archsim.gem5.memories import AbstractMemory, CommMonitor, MemTraceProbe, SimpleMemory
from archsim.gem5.params import NULL, Addr, AddrRange, AllMemory, MaxAddr, MaxTick
from archsim.gem5.system import Root, System

__all__ = [
    "FIFORP",
    "LRURP",
    "NULL",
    "RRIPRP",
    "AbstractMemory",
    "Addr",
    "AddrRange",
    "AllMemory",
    "BaseXBar",
    "Cache",
    "ClockDomain",
    "CoherentXBar",
    "CommMonitor",
    "DDR3_1600_8x8",
    "DDR3_2133_8x8",
    "DDR4_2400_4x16",
    "DDR4_2400_8x8",
    "DDR4_2400_16x4",
    "DDR5_4400_4x8",
    "DDR5_6400_4x8",
    "DDR5_8400_4x8",
    "DRAMInterface",
    "DerivedClockDomain",
    "HBM_2000_4H_1x64",
    "IOXBar",
    "L2XBar",
    "LPDDR5_6400_1x16_BG_BL32",
    "MaxAddr",
    "MaxTick",
    "MemCtrl",
    "MemTraceProbe",
    "NoncoherentXBar",
    "Param",
    "Parent",
    "PyTrafficGen",
    "QueuedPrefetcher",
    "RandomRP",
    "Root",
    "Self",
    "SimObject",
    "SimpleMemory",
    "SnoopFilter",
    "SrcClockDomain",
    "StridePrefetcher",
    "System",
    "SystemXBar",
    "TaggedPrefetcher",
    "TreePLRURP",
    "VectorParam",
    "VoltageDomain",
]

_NO_CPU = "archsim runs no binaries; a PyTrafficGen can stand in for a CPU, or replay its trace"
_NOT_MODELLED = "archsim has no such model"
# `import *` brings these too, so that a script that names one is told why it cannot have it.
_REFUSED = {
    _NO_CPU: """
        BaseCPU AtomicSimpleCPU TimingSimpleCPU DerivO3CPU O3CPU MinorCPU TraceCPU X86AtomicSimpleCPU X86TimingSimpleCPU
        X86O3CPU X86MinorCPU ArmAtomicSimpleCPU ArmTimingSimpleCPU ArmO3CPU ArmMinorCPU RiscvAtomicSimpleCPU
        RiscvTimingSimpleCPU RiscvO3CPU RiscvMinorCPU Process SEWorkload
    """,
    "only PyTrafficGen makes traffic": "TrafficGen MemTest GUPSGen SpatterGen",
    "the prefetchers are StridePrefetcher, TaggedPrefetcher and your own subclasses of QueuedPrefetcher": """
        AMPMPrefetcher BOPPrefetcher DCPTPrefetcher IndirectMemoryPrefetcher IrregularStreamBufferPrefetcher
        BasePrefetcher MultiPrefetcher PIFPrefetcher SBOOEPrefetcher SignaturePathPrefetcher SlimAMPMPrefetcher
        STeMSPrefetcher
    """,
    "the policies are LRURP, FIFORP, RandomRP, TreePLRURP and RRIPRP": """
        BIPRP BRRIPRP DRRIPRP LFURP LIPRP MRURP NRURP SecondChanceRP SHiPMemRP WeightedLRURP
    """,
    "there is no such preset, but a subclass of DRAMInterface can describe the devices": """
        GDDR5_4000_2x32 HBM_1000_4H_1x128 HBM_1000_4H_1x64 HMC_2500_1x32 LPDDR2_S4_1066_1x32 LPDDR3_1600_1x32
        LPDDR5_5500_1x16_8B_BL32 LPDDR5_5500_1x16_BG_BL16 LPDDR5_5500_1x16_BG_BL32 LPDDR5_6400_1x16_8B_BL32
        LPDDR5_6400_1x16_BG_BL16 WideIO_200_1x128
    """,
    _NOT_MODELLED: """
        BadAddr BaseSetAssoc Bridge CompressedTags DRAMsim3 FALRU HBMCtrl HeteroMemCtrl MemCheckerMonitor MemDelay
        MemFootprintProbe NoncoherentCache NVMInterface NVM_2400_1x64 RangeAddrMapper RubySystem SectorTags SerialLink
        SimpleMemDelay StackDistProbe SubSystem WriteAllocator
    """,
}
_REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}
__all__ += _REASONS


class _Refused(type):
    """The type of one of gem5's classes that archsim lacks. A script may name or subclass it, but not use it."""

    reason: str

    def __call__(cls, *_: object, **__: object) -> NoReturn:
        raise ConfigError(f"gem5's {cls.__mro__[-2].__name__} cannot be honoured: {cls.reason}")

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        cls()


def __getattr__(name: str) -> type:
    if name not in _REASONS:
        raise NoSuchMember(f"archsim's m5.objects has no '{name}'{suggestion(name, set(__all__) - set(_REASONS))}")
    return _Refused(name, (), {"reason": _REASONS[name]})
