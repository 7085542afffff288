# mypy: disable-error-code="assignment, misc"
"""gem5's SimpleMemory and CommMonitor, and the statistics that all of its memories have."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import ClassVar

from archsim.config.param import Declare, Param
from archsim.config.parameter import ValueType
from archsim.config.proxy import Derived
from archsim.core.errors import ConfigError
from archsim.gem5.base import ClockedObject, Gem5Object, only, statistic, without_effect
from archsim.gem5.util.convert import parse_memory_bandwidth
from archsim.mem import simple_memory
from archsim.mem.address_range import RangeParam
from archsim.mem.traffic import monitor
from archsim.stats.kinds import Formula, Window, ratio

_TICKS_PER_SECOND = 10**12
_NO_HISTOGRAMS = "a monitor has only the histograms of latency"
_NO_VALUES = "memories hold no values"

Count = Callable[[Window], float]
SIZE_OF_RANGE = Derived("the size of its range", lambda memory: memory.range.size())


def _whole_ticks_per_byte(value: object) -> Fraction:
    """Returns a bandwidth as gem5 rounds it."""
    rate = parse_memory_bandwidth(value)
    if not 0 < rate <= 2 * _TICKS_PER_SECOND:
        raise ValueError("gem5 keeps whole ticks per byte, so a bandwidth is above 0 and at most about 1TB/s")
    return Fraction(_TICKS_PER_SECOND, max(round(_TICKS_PER_SECOND / rate), 1))


def memory_statistics(read: Count, written: Count) -> Iterator[Formula]:
    """Yields the statistics of gem5's AbstractMemory, given the bytes that requests have read and written."""

    def total(name: str, unit: str, description: str, compute: Count) -> Formula:
        return statistic(name, unit, description, lambda window: {"total": compute(window)})

    yield total("bytesRead", "Byte", "Bytes that requests read", read)
    yield total("bytesWritten", "Byte", "Bytes that requests wrote", written)
    yield total("numReads", "Count", "Read requests", lambda w: w["readReqs"])
    yield total("numWrites", "Count", "Write requests", lambda w: w["writeReqs"])
    yield total("bwRead", "(Byte/Second)", "Bytes read per second", lambda w: ratio(read(w), w.seconds))
    yield total("bwWrite", "(Byte/Second)", "Bytes written per second", lambda w: ratio(written(w), w.seconds))
    yield total("bwTotal", "(Byte/Second)", "Both together", lambda w: ratio(read(w) + written(w), w.seconds))


class AbstractMemory(ClockedObject):
    """The base of what has a range of addresses."""

    abstract = True

    range = RangeParam("128MiB", "Addresses that it holds")
    null = without_effect(False, _NO_VALUES)
    in_addr_map = only(True, "every memory takes requests")
    kvm_map = without_effect(True, _NO_VALUES)
    conf_table_reported = without_effect(True, "no operating system runs")


class SimpleMemory(AbstractMemory, simple_memory.SimpleMemory):
    """A memory with a latency and a bandwidth."""

    bandwidth = Declare(ValueType("RATE", _whole_ticks_per_byte, lambda rate: f"{float(rate)}B/s", timing=True))(
        "12.8GiB/s", "Bytes that the memory moves per second"
    )
    latency_var = only("0ns", "the latency is fixed")
    latency = "30ns"
    size = SIZE_OF_RANGE
    blocking = True

    statistics = (*memory_statistics(lambda w: w["bytesMoved"] - w["bytesWritten"], lambda w: w["bytesWritten"]),)


class MemTraceProbe(Gem5Object):
    """Has the CommMonitor whose child it is write a trace."""

    trace_file = Param.String(None, "Name of the trace among the results; PATH.trc if not given")
    trace_compress = Param.Bool(True, "Whether the trace is compressed, and its name ends in .gz")

    def validate(self) -> None:
        if not isinstance(self._parent, CommMonitor) or self._parent.probe() is not self:
            raise ConfigError(f"{self}: a MemTraceProbe can only be the one probe of a CommMonitor")

    def file_name(self) -> str:
        """Returns the name of the trace."""
        name = self.trace_file or f"{self.path()}.trc"
        return f"{name.removesuffix('.gz')}.gz" if self.trace_compress else name


class CommMonitor(Gem5Object, monitor.CommMonitor):
    """Measures the requests on a wire."""

    port_names: ClassVar[Mapping[str, str]] = {
        "cpu_side_port": "cpu_side",
        "mem_side_port": "mem_side",
        "slave": "cpu_side",
        "master": "mem_side",
    }

    disable_latency_hists = Param.Bool(False, "Whether latencies are left unmeasured")
    sample_period = without_effect("1ms", _NO_HISTOGRAMS)
    disable_addr_dists = only(True, _NO_HISTOGRAMS)
    disable_bandwidth_hists = without_effect(False, _NO_HISTOGRAMS)
    disable_burst_length_hists = without_effect(False, _NO_HISTOGRAMS)
    disable_itt_dists = without_effect(False, _NO_HISTOGRAMS)
    disable_outstanding_hists = without_effect(False, _NO_HISTOGRAMS)
    disable_transaction_hists = without_effect(False, _NO_HISTOGRAMS)
    latencies = Derived("not disable_latency_hists", lambda self: not self.disable_latency_hists)
    record = Derived("whether it has a MemTraceProbe", lambda self: self.probe() is not None)
    trace_file = Derived("its MemTraceProbe's", lambda self: self.probe() and self.probe().file_name())

    statistics = (
        statistic("totalReadBytes", "Byte", "Bytes read", lambda w: w["bytesRead"]),
        statistic("totalWrittenBytes", "Byte", "Bytes written", lambda w: w["bytesWritten"]),
        statistic(
            "averageReadBandwidth", "(Byte/Second)", "Bytes read per second", lambda w: ratio(w["bytesRead"], w.seconds)
        ),
        statistic(
            "averageWriteBandwidth",
            "(Byte/Second)",
            "Bytes written per second",
            lambda w: ratio(w["bytesWritten"], w.seconds),
        ),
    )

    def probe(self) -> MemTraceProbe | None:
        """Returns the child that asks for a trace, if it has one."""
        return next((child for child in self.children() if isinstance(child, MemTraceProbe)), None)
