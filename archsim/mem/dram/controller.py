"""The DRAM controller as a config script sees it."""

from __future__ import annotations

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

_LOG = "Each DRAM command, with the tick at which it is issued"


def _where(self: MemCtrl, bank: int) -> str:
    return "rank {} bank {}".format(*divmod(bank, self.dram.banks_per_rank))


def _column(name: str) -> TracePoint:
    return TracePoint(
        "DRAM",
        _LOG,
        lambda self, bank, address, tick, _: f"{name} {_where(self, bank)} address {address:#x} at {tick}",
        lambda self, bank, _, __, end: ("data bus", name, end - self.simulation.ticks(self.dram.tBURST), end),
    )


def _row(name: str) -> TracePoint:
    return TracePoint("DRAM", _LOG, lambda self, bank, row, tick, _: f"{name} {_where(self, bank)} row {row} at {tick}")


def _bursts(w: Window) -> float:
    return w["readBursts"] + w["writeBursts"]


def _busiest_bank(w: Window) -> float:
    cycle = w.owner.simulation.ticks(w.owner.dram.tRAS + w.owner.dram.tRP)
    return ratio(min(int(w.counters["activates"].max()) * cycle, w.ticks), w.ticks)


class MemCtrl(MemoryObject):
    """A DRAM channel: first-ready, first-come-first-served, with a write queue that drains in batches."""

    dram = Param.Object(DRAMInterface)(DDR4_2400_8x8(), "The devices")
    read_buffer_size = Param.Int(64, "Bursts of the read queue", minimum=1, maximum=4096, timing=True)
    write_buffer_size = Param.Int(128, "Bursts of the write queue", minimum=1, maximum=4096, timing=True)
    write_high_thresh_perc = Param.Int(85, "Per cent of it at which it drains", minimum=0, maximum=100, timing=True)
    write_low_thresh_perc = Param.Int(50, "The same while no read waits", minimum=0, maximum=100, timing=True)
    min_writes_per_switch = Param.Int(16, "Fewest writes that a drain serves", minimum=1, maximum=4096, timing=True)
    static_frontend_latency = Param.Latency("10ns", "Added to every answer", maximum="1s")
    static_backend_latency = Param.Latency("10ns", "Added to the answer of a read from the devices", maximum="1s")

    statistics = (
        *REQUEST_STATISTICS,
        Scalar("readBursts", "Bursts read from the devices", "Count"),
        Scalar("writeBursts", "Bursts written to the devices", "Count"),
        Scalar("servicedByWrQ", "Bursts read from the write queue instead", "Count"),
        Scalar("mergedWrBursts", "Bursts that merged with a queued write instead", "Count"),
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
            _busiest_bank,
            "busiest DRAM bank",
        ),
    )

    invariants = (Share("utilization"), Share("bankUtilization"), Share("rowHitRate"), THROUGHPUT_BELOW_PEAK)

    trace_points = (
        _column("RD"),
        _column("WR"),
        _row("ACT"),
        _row("PRE"),
        TracePoint(
            "DRAM", _LOG, lambda self, bank, _, tick, __: f"REF rank {bank // self.dram.banks_per_rank} at {tick}"
        ),
    )

    def capacity(self) -> int:
        return self.dram.size

    def peak_bandwidth(self) -> float:
        return float(self.dram.burst_size / self.dram.tBURST)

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
        return max(1, -(-self.write_buffer_size * percent // 100))
