"""A memory channel with a latency and a bandwidth."""

from archsim.config.param import Param
from archsim.config.trace_point import TracePoint
from archsim.core.component import Command
from archsim.core.simulation import Simulation
from archsim.mem.base import DRAM_BYTES, REQUEST_STATISTICS, THROUGHPUT, THROUGHPUT_BELOW_PEAK, MemoryObject
from archsim.mem.channel import Channel
from archsim.stats.invariants import Share
from archsim.stats.kinds import Scalar, Utilization, ratio


class SimpleMemory(MemoryObject):
    """Moves one request's bytes at a time, first come, first served, and answers a fixed time later."""

    size = Param.MemorySize("8GiB", "Capacity", minimum="64B")
    latency = Param.Latency("50ns", "Time from the end of a request's transfers to its response")
    bandwidth = Param.Bandwidth("1.6GB/s", "Rate of the transfers")
    read_interval = Param.Latency("0s", "Least time for which a read occupies it. An atomic is a read and a write")
    write_interval = Param.Latency("0s", "The same for a write")
    write_latency = Param.Latency("0s", "What a write or an atomic adds to the latency")

    statistics = (
        *REQUEST_STATISTICS,
        Scalar("bytesMoved", DRAM_BYTES.description, "Byte", DRAM_BYTES),
        Scalar("busyTicks", "Time spent on requests", "Tick"),
        THROUGHPUT,
        Utilization(
            "utilization",
            "Share of the time spent on requests",
            "Ratio",
            lambda w: ratio(w["busyTicks"], w.ticks),
            "memory channels",
        ),
    )

    invariants = (Share("utilization"), THROUGHPUT_BELOW_PEAK)

    trace_points = (
        TracePoint(
            "Memory",
            "Each request as it arrives, and when its bytes will move",
            lambda _, command, address, start, end: f"{Command(command).name} {address:#x} moves from {start} to {end}",
            lambda _, command, address, start, end: ("transfers", Command(command).name, start, end),
        ),
    )

    def capacity(self) -> int:
        return self.size

    def peak_bandwidth(self) -> float:
        return float(self.bandwidth)

    def create(self, simulation: Simulation) -> Channel:
        read, write = simulation.ticks(self.read_interval), simulation.ticks(self.write_interval)
        latency, extra = simulation.ticks(self.latency), simulation.ticks(self.write_latency)
        intervals, latencies = [read, write, read + write, 0], [latency, latency + extra, latency + extra, latency]
        return Channel(simulation.queue, simulation.rate(1 / self.bandwidth), intervals, latencies)
