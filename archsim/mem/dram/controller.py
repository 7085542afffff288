"""The DRAM controller as a config script sees it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction

from archsim.config.param import Param
from archsim.config.trace_point import TracePoint
from archsim.core.errors import ConfigError
from archsim.core.simulation import Simulation
from archsim.mem.base import DRAM_BYTES, REQUEST_STATISTICS, THROUGHPUT, THROUGHPUT_BELOW_PEAK, MemoryObject
from archsim.mem.dram.interface import PAGE_POLICIES, DRAMInterface
from archsim.mem.dram.presets import DDR4_2400_8x8
from archsim.mem.dram.scheduler import Scheduler
from archsim.stats.invariants import Share
from archsim.stats.kinds import Formula, Scalar, Utilization, Window, ratio

_COMMAND_LOG = "Each DRAM command, with the tick at which it is issued"


def _bank_name(controller: MemCtrl, bank: int) -> str:
    """Returns "rank R bank B" for a bank's number within the channel."""
    rank, bank_of_rank = divmod(bank, controller.dram.banks_per_rank)
    return f"rank {rank} bank {bank_of_rank}"


def _column_command(name: str) -> TracePoint:
    """Returns the trace point of a read or a write command, which also draws its burst on the timeline."""
    return TracePoint(
        "DRAM",
        _COMMAND_LOG,
        lambda self, bank, address, tick, _: f"{name} {_bank_name(self, bank)} address {address:#x} at {tick}",
        lambda self, bank, _, __, end: ("data bus", name, end - self.simulation.ticks(self.dram.tBURST), end),
    )


def _row_command(name: str) -> TracePoint:
    """Returns the trace point of an activate or a precharge."""
    return TracePoint(
        "DRAM", _COMMAND_LOG, lambda self, bank, row, tick, _: f"{name} {_bank_name(self, bank)} row {row} at {tick}"
    )


def _bursts(window: Window) -> float:
    return window["readBursts"] + window["writeBursts"]


def _busiest_bank_share(window: Window) -> float:
    """Returns the share of the window that the row cycles of the most often activated bank take, at most 1."""
    dram = window.owner.dram
    row_cycle = window.owner.simulation.ticks(dram.tRAS + dram.tRP)
    most_activates = int(window.counters["activates"].max())
    return ratio(min(most_activates * row_cycle, window.ticks), window.ticks)


class MemCtrl(MemoryObject):
    """A DRAM channel: first-ready, first-come-first-served, with a write queue that drains in batches."""

    dram = Param.Object(DRAMInterface)(DDR4_2400_8x8(), "The channel's DRAM devices")
    read_buffer_size = Param.Int(64, "Bursts that the read queue holds", minimum=1, maximum=4096, timing=True)
    write_buffer_size = Param.Int(128, "Bursts that the write queue holds", minimum=1, maximum=4096, timing=True)
    write_high_thresh_perc = Param.Int(
        85, "Fill of the write queue, in per cent, at which a drain starts", minimum=0, maximum=100, timing=True
    )
    write_low_thresh_perc = Param.Int(
        50,
        "Fill of the write queue, in per cent, at which a drain starts if no read waits",
        minimum=0,
        maximum=100,
        timing=True,
    )
    min_writes_per_switch = Param.Int(16, "Fewest writes that a drain serves", minimum=1, maximum=4096, timing=True)
    static_frontend_latency = Param.Latency("10ns", "Time added to every response", maximum="1s")
    static_backend_latency = Param.Latency(
        "10ns", "Time added to the response to a read from the devices", maximum="1s"
    )

    statistics = (
        *REQUEST_STATISTICS,
        Scalar("readBursts", "Bursts read from the devices", "Count"),
        Scalar("writeBursts", "Bursts written to the devices", "Count"),
        Scalar("servicedByWrQ", "Read bursts that the write queue served", "Count"),
        Scalar("mergedWrBursts", "Write bursts that merged with a queued write", "Count"),
        Scalar("queuedWrites", "Bursts that are in the write queue now", "Count"),
        Scalar("bytesMoved", DRAM_BYTES.description, "Byte", DRAM_BYTES),
        Scalar("readRowHits", "Read bursts that were not the first since their row opened", "Count"),
        Scalar("writeRowHits", "Write bursts that were not the first since their row opened", "Count"),
        Formula(
            "rowHitRate",
            "Row hits / bursts",
            "Ratio",
            lambda w: ratio(w["readRowHits"] + w["writeRowHits"], _bursts(w)),
        ),
        Scalar("activates", "Rows opened", "Count"),
        Scalar("refreshes", "Refreshes that came due, over all ranks", "Count"),
        Scalar("turnarounds", "Times that the bus turned from reads to writes, or back", "Count"),
        Scalar("numRetries", "Times that a request was refused, because its queue was full", "Count"),
        Formula(
            "avgQLat",
            "Mean time from queueing a read burst to its column command",
            "Tick",
            lambda w: ratio(w["totQLat"], w["readBursts"]),
        ),
        THROUGHPUT,
        Utilization(
            "utilization",
            "Share of the time with data on the bus; a burst counts from its command on",
            "Ratio",
            lambda w: ratio(w["busyTicks"], w.ticks),
            "DRAM buses",
        ),
        Utilization(
            "bankUtilization",
            "The busiest bank's activates, at tRAS + tRP each, as a share of the time",
            "Ratio",
            _busiest_bank_share,
            "busiest DRAM bank",
        ),
    )

    invariants = (Share("utilization"), Share("bankUtilization"), Share("rowHitRate"), THROUGHPUT_BELOW_PEAK)

    trace_points = (
        _column_command("RD"),
        _column_command("WR"),
        _row_command("ACT"),
        _row_command("PRE"),
        TracePoint(
            "DRAM",
            _COMMAND_LOG,
            lambda self, bank, _, tick, __: f"REF rank {bank // self.dram.banks_per_rank} at {tick}",
        ),
    )

    def capacity(self) -> int:
        return self.dram.size

    def peak_bandwidth(self) -> float:
        return float(self.dram.burst_size / self.dram.tBURST)

    def bursts_off_the_bus(self, values: Mapping[str, float]) -> float:
        return values.get(f"{self}.mergedWrBursts", 0) + values.get(f"{self}.servicedByWrQ", 0)

    def charges_transfers(self) -> bool:
        return True

    def needs_request_origin(self) -> bool:
        return False

    def dram_cycle_time(self) -> Fraction:
        return self.dram.tCK

    def validate(self) -> None:
        if self.write_low_thresh_perc > self.write_high_thresh_perc:
            raise ConfigError(f"{self}.write_low_thresh_perc is more than write_high_thresh_perc")

    def create(self, simulation: Simulation) -> Scheduler:
        dram = self.dram
        if simulation.ticks(dram.tBURST) == 0:
            raise ConfigError(f"{dram}.tBURST is shorter than root.tick")
        return Scheduler(
            simulation.queue,
            times={name: simulation.ticks(time) for name, time in dram.times().items()},
            burst_bytes=dram.burst_size,
            row_bytes=dram.row_size,
            ranks=dram.ranks_per_channel,
            banks_per_rank=dram.banks_per_rank,
            groups_per_rank=dram.bank_groups_per_rank,
            activation_limit=dram.activation_limit,
            page_policy=PAGE_POLICIES.index(dram.page_policy),
            max_accesses=dram.max_accesses_per_row,
            entries=(self.read_buffer_size, self.write_buffer_size),
            high_writes=self._writes_at(self.write_high_thresh_perc),
            low_writes=self._writes_at(self.write_low_thresh_perc),
            min_writes=self.min_writes_per_switch,
            frontend=simulation.ticks(self.static_frontend_latency),
            backend=simulation.ticks(self.static_backend_latency),
        )

    def _writes_at(self, percent: int) -> int:
        """Returns the queued writes at which the write queue is this full, rounded up and at least 1."""
        return max(1, math.ceil(Fraction(self.write_buffer_size * percent, 100)))
