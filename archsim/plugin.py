"""The base classes and helpers for writing a new model or machine. docs/extending.md shows how to use them."""

from archsim.config.trace_point import TracePoint
from archsim.core.build import extensions
from archsim.core.component import Command, Component
from archsim.core.errors import ConfigError
from archsim.core.packet import Packet
from archsim.core.responder import Responder
from archsim.core.simulation import Simulation
from archsim.machines.machine import Machine
from archsim.mem.base import DRAM_BYTES, TRANSFERS, MemoryObject
from archsim.mem.dram.mapping.base import AddressMapping
from archsim.mem.dram.paging.base import PagePolicy
from archsim.mem.dram.scheduling.base import DramScheduler
from archsim.mem.prefetch.base import Prefetcher
from archsim.mem.prefetch.predictor import Outcome
from archsim.mem.replacement.base import ReplacementPolicy
from archsim.runtime.python_model import PythonModel, Wire

__all__ = [
    "DRAM_BYTES",
    "TRANSFERS",
    "AddressMapping",
    "Command",
    "Component",
    "ConfigError",
    "DramScheduler",
    "Machine",
    "MemoryObject",
    "Outcome",
    "Packet",
    "PagePolicy",
    "Prefetcher",
    "PythonModel",
    "ReplacementPolicy",
    "Responder",
    "Simulation",
    "TracePoint",
    "Wire",
    "extensions",
]
