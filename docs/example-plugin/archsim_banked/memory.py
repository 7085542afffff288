"""Declares the banked memory's parameters and statistics. banks.pyx has its timing."""

from archsim.params import Param, Scalar
from archsim.plugin import MemoryObject, Simulation, TracePoint
from archsim_banked.banks import Banks


class BankedMemory(MemoryObject):
    """A memory with consecutive words in consecutive banks, each of which serves one request at a time."""

    size = Param.MemorySize("1GiB", "Capacity of the memory")
    banks = Param.Int(8, "Number of banks", minimum=1, maximum=1024)
    access_time = Param.Latency("700ns", "Time for which a request occupies its bank")

    statistics = (
        Scalar("accesses", "Requests served", "Count"),
        Scalar("conflicts", "Requests refused because their bank was busy", "Count"),
    )
    trace_points = (TracePoint("Conflict", "Each refusal", lambda self, bank, *_: f"bank {bank} is busy"),)

    def capacity(self) -> int:
        return self.size

    def create(self, simulation: Simulation) -> Banks:
        return Banks(simulation.queue, self.banks, simulation.ticks(self.access_time))
