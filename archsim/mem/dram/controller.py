"""The DRAM controller as a config script sees it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction

from archsim.config.param import Param
from archsim.config.trace_point import TracePoint
from archsim.config.units import brief_seconds, show_time
from archsim.core.errors import ConfigError
from archsim.core.simulation import Simulation
from archsim.mem.base import DRAM_BYTES, REQUEST_STATISTICS, THROUGHPUT, THROUGHPUT_BELOW_PEAK, MemoryObject
from archsim.mem.dram.channel import COMMAND_WINDOWS, DramChannel
from archsim.mem.dram.energy import rank_energy
from archsim.mem.dram.interface import DRAMInterface
from archsim.mem.dram.mapping.base import AddressMapping
from archsim.mem.dram.paging.base import PagePolicy
from archsim.mem.dram.presets import DDR4_2400_8x8
from archsim.mem.dram.scheduling.base import DramScheduler
from archsim.stats.invariants import Share
from archsim.stats.kinds import Formula, Limit, Scalar, Utilization, Window, ratio

_COMMAND_LOG = "Each DRAM command, with the tick at which it is issued"

_LONG_WAIT = 4  # In changes of a row. With shorter waits, more requests in flight still raise the bandwidth much.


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


def _longer_part_of_row_cycle(dram: DRAMInterface) -> Limit:
    return Limit(dram, "tRAS" if dram.tRAS >= dram.tRP else "tRP")


def _energy_by_cause(window: Window) -> dict[str, float] | None:
    if not window.owner.dram.VDD:
        return None
    return {cause: joules.sum() for cause, joules in rank_energy(window.owner.dram, window)._asdict().items()}


class MemCtrl(MemoryObject):
    """A DRAM channel and its controller, which has a read queue, and a write queue that drains in batches."""

    dram = Param.Object(DRAMInterface)(DDR4_2400_8x8(), "The channel's DRAM devices")
    mem_sched_policy = DramScheduler.parameter("first-ready", "Policy that chooses the next burst")
    read_buffer_size = Param.Int(
        64, "Bursts that the read queue holds", minimum=1, maximum=4096, timing=True, better="higher"
    )
    write_buffer_size = Param.Int(
        128, "Bursts that the write queue holds", minimum=1, maximum=4096, timing=True, better="higher"
    )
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
    min_reads_per_switch = Param.Int(
        1, "Fewest reads between two drains, while reads wait", minimum=1, maximum=4096, timing=True
    )
    command_bus = Param.Bool(False, "Whether commands contend for a bus that takes one per tCK")
    command_window = Param.Latency(
        None,
        "Time over which the command bus's limit is kept; tCK if not given",
        maximum="1us",
        timing=False,
        better="neither",
    )
    stagger_refresh = Param.Bool(True, "Whether the ranks refresh in turn, and not all at once")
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
        Formula("energyByCause", "Energy from the devices' currents", "Joule", _energy_by_cause),
        THROUGHPUT,
        Utilization(
            "utilization",
            "Share of the time with data on the bus; a burst counts from its command on",
            "Ratio",
            lambda w: ratio(w["busyTicks"], w.ticks),
            "DRAM buses",
            set_by=lambda controller, *_: Limit(controller.dram, "tBURST"),
        ),
        Utilization(
            "bankUtilization",
            "The busiest bank's activates, at tRAS + tRP each, as a share of the time",
            "Ratio",
            _busiest_bank_share,
            "busiest DRAM bank",
            set_by=lambda controller, *_: _longer_part_of_row_cycle(controller.dram),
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
        return float(self.dram.burst_size / self.dram.bus_time())

    def bursts_off_the_bus(self, values: Mapping[str, float]) -> float:
        return values.get(f"{self}.mergedWrBursts", 0) + values.get(f"{self}.servicedByWrQ", 0)

    def cause_of_waits(self, values: Mapping[str, float]) -> str | None:
        """Names the devices' timing if reads queued far longer than a change of rows takes, and on average one did."""
        wait = values.get(f"{self}.avgQLat", math.nan) / values["simFreq"]
        reads = values.get(f"{self}.readBursts", 0)
        if not (wait > _LONG_WAIT * (self.dram.tRP + self.dram.tRCD) and wait * reads >= values["simSeconds"]):
            return None
        return (
            f"DRAM timing: reads queued for {brief_seconds(wait)} in {self}, whose bus was only "
            f"{values[f'{self}.utilization']:.0%} busy; another addr_mapping may use more banks at once"
        )

    def joules(self, window: Window) -> float:
        if self.dram.VDD:
            return float(rank_energy(self.dram, window).total().sum())
        return float(window["bytesMoved"] * self.dram.byte_energy)

    def charges_transfers(self) -> bool:
        return True

    def needs_request_origin(self) -> bool:
        return False

    def dram_cycle_time(self) -> Fraction:
        return self.dram.tCK

    def validate(self) -> None:
        if self.write_low_thresh_perc > self.write_high_thresh_perc:
            raise ConfigError(f"{self}.write_low_thresh_perc is more than write_high_thresh_perc")
        if self.command_bus:
            self._check_command_window()
        elif self.command_window is not None:
            raise ConfigError(f"{self}.command_window does not apply, since command_bus is off")

    def create(self, simulation: Simulation) -> DramChannel:
        dram = self.dram
        for name in ("tBURST_MIN", "tCK") if self.command_bus else ("tBURST_MIN",):
            if simulation.ticks(getattr(dram, name)) == 0:
                raise ConfigError(f"{dram}.{name.removesuffix('_MIN')} is shorter than root.tick")
        scheduler = DramScheduler.coerce(self.mem_sched_policy)
        assert isinstance(scheduler, DramScheduler)
        self._channel = scheduler.controller(
            simulation.queue,
            times={name: simulation.ticks(time) for name, time in dram.times().items()},
            bus_ticks=simulation.ticks(dram.bus_time()),
            burst_bytes=dram.burst_size,
            ranks=dram.ranks_per_channel,
            banks_per_rank=dram.banks_per_rank,
            groups_per_rank=dram.bank_groups_per_rank or 1,
            activation_limit=dram.activation_limit or 1,
            activate_cycles=dram.activate_cycles,
            max_accesses=dram.max_accesses_per_row,
            command_window=simulation.ticks(self._command_window()) if self.command_bus else 0,
            staggers_refresh=self.stagger_refresh,
            entries=(self.read_buffer_size, self.write_buffer_size),
            high_writes=self._writes_at(self.write_high_thresh_perc),
            low_writes=self._writes_at(self.write_low_thresh_perc),
            min_writes=self.min_writes_per_switch,
            min_reads=self.min_reads_per_switch,
            frontend=simulation.ticks(self.static_frontend_latency),
            backend=simulation.ticks(self.static_backend_latency),
        )
        return self._channel

    def init(self) -> None:
        self._channel.attach(
            AddressMapping.held_by(self.dram, "addr_mapping")._component,
            PagePolicy.held_by(self.dram, "page_policy")._component,
            DramScheduler.held_by(self, "mem_sched_policy")._component,
        )

    def startup(self) -> None:
        self._channel.start()

    def restored(self) -> None:
        self._channel.restored()

    def _command_window(self) -> Fraction:
        return self.dram.tCK if self.command_window is None else self.command_window

    def _check_command_window(self) -> None:
        """Raises ConfigError unless a window takes a command, and no command is booked more windows ahead than fit."""
        dram = self.dram
        if self._command_window() < dram.tCK:
            raise ConfigError(f"{self}.command_window is less than tCK, {show_time(dram.tCK)}")
        between_activates = max(dram.tRRD, dram.tRRD_L, dram.tXAW / (dram.activation_limit or 1))
        waits = [time for name, time in dram.times().items() if name not in ("tREFI", "tRFC")]
        least = sum(waits, dram.banks_per_rank * between_activates) / COMMAND_WINDOWS
        if self._command_window() < least:
            raise ConfigError(f"{self}.command_window must be at least {float(least * 10**9):.3g}ns with these times")

    def _writes_at(self, percent: int) -> int:
        """Returns the queued writes at which the write queue is this full, rounded up and at least 1."""
        return max(1, math.ceil(Fraction(self.write_buffer_size * percent, 100)))
