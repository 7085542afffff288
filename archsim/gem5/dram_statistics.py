"""The statistics of gem5's MemCtrl and DRAMInterface, in gem5's units."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from archsim.gem5.base import statistic
from archsim.gem5.memories import memory_statistics
from archsim.mem.dram.energy import rank_energy
from archsim.stats.kinds import Formula, Window, ratio

_PICOJOULES_PER_JOULE = 1e12
_MILLIWATTS_PER_WATT = 1e3
_BYTES_PER_MEGABYTE = 1e6
_PER_CENT = 100
# For each of gem5's names, the field of RankEnergy.
_CAUSES = {
    "actEnergy": "activate",
    "preEnergy": "precharge",
    "readEnergy": "read",
    "writeEnergy": "write",
    "refreshEnergy": "refresh",
    "actBackEnergy": "active_standby",
    "preBackEnergy": "precharge_standby",
}


def _counter(name: str, unit: str, description: str, counter: str | None = None) -> Formula:
    """Returns a statistic that shows a counter, which by default has the same name."""
    return statistic(name, unit, description, lambda window: window[counter or name])


def _by_bank(counter: str, window: Window) -> dict[str, float]:
    return {str(bank): count for bank, count in enumerate(window.counters[counter].tolist())}


def _bytes(bursts: str, window: Window) -> float:
    return int(window[bursts] * window.owner.burst_size)


def _megabytes_per_second(bursts: str, window: Window) -> float:
    return ratio(_bytes(bursts, window) / _BYTES_PER_MEGABYTE, window.seconds)


def _peak(window: Window) -> float:
    return float(window.owner.burst_size / window.owner.bus_time()) / _BYTES_PER_MEGABYTE


def _per_cent_of_peak(bursts: str, window: Window) -> float:
    return _PER_CENT * _megabytes_per_second(bursts, window) / _peak(window)


def _access_ticks(window: Window) -> float:
    """Returns the time from queueing a read burst to the end of its data, summed over the bursts."""
    dram = window.owner
    return window["totQLat"] + window["readBursts"] * int(dram.simulation.ticks(dram.tCL + dram.tBURST))


def _hit_rate(*directions: str) -> partial[float]:
    def compute(names: tuple[str, ...], window: Window) -> float:
        hits = sum(window[f"{name}RowHits"] for name in names)
        return _PER_CENT * ratio(hits, sum(window[f"{name}Bursts"] for name in names))

    return partial(compute, directions)


def _picojoules(rank: int, cause: str | None, window: Window) -> float:
    energy = rank_energy(window.owner, window)
    return float((getattr(energy, cause) if cause else energy.total())[rank]) * _PICOJOULES_PER_JOULE


def _milliwatts(rank: int, window: Window) -> float:
    return ratio(_picojoules(rank, None, window) / _PICOJOULES_PER_JOULE, window.seconds) * _MILLIWATTS_PER_WATT


def rank_statistics(rank: int) -> Iterator[Formula]:
    """Yields the statistics of one rank's energy."""
    for name, cause in _CAUSES.items():
        description = f"The rank's energy for {cause.replace('_', ' ')}, in pJ"
        yield statistic(f"rank{rank}.{name}", "Joule", description, partial(_picojoules, rank, cause))
    yield statistic(f"rank{rank}.totalEnergy", "Joule", "The rank's energy, in pJ", partial(_picojoules, rank, None))
    yield statistic(f"rank{rank}.averagePower", "Watt", "The rank's mean power, in mW", partial(_milliwatts, rank))


CONTROLLER_STATISTICS = (
    _counter("readBursts", "Count", "Read bursts taken, with those that the write queue served", "readBurstsTaken"),
    _counter("writeBursts", "Count", "Write bursts taken, with those that merged", "writeBurstsTaken"),
    _counter("bytesReadSys", "Byte", "Bytes that requests read", "bytesOfReads"),
    _counter("bytesWrittenSys", "Byte", "Bytes that requests wrote", "bytesOfWrites"),
    statistic("avgRdBWSys", "(Byte/Second)", "Bytes read per second", lambda w: ratio(w["bytesOfReads"], w.seconds)),
    statistic(
        "avgWrBWSys", "(Byte/Second)", "Bytes written per second", lambda w: ratio(w["bytesOfWrites"], w.seconds)
    ),
)

INTERFACE_STATISTICS = (
    *memory_statistics(lambda w: w["bytesOfReads"], lambda w: w["bytesOfWrites"]),
    _counter("readBursts", "Count", "Bursts read from the devices"),
    _counter("writeBursts", "Count", "Bursts written to the devices"),
    statistic("perBankRdBursts", "Count", "Bursts read from a bank", partial(_by_bank, "bankReads")),
    statistic("perBankWrBursts", "Count", "Bursts written to a bank", partial(_by_bank, "bankWrites")),
    _counter("totQLat", "Tick", "Time from queueing a read burst to its column command, summed"),
    statistic("totMemAccLat", "Tick", "Time from queueing a read burst to the end of its data, summed", _access_ticks),
    statistic("avgQLat", "Tick", "totQLat per read burst", lambda w: ratio(w["totQLat"], w["readBursts"])),
    statistic(
        "avgMemAccLat", "Tick", "totMemAccLat per read burst", lambda w: ratio(_access_ticks(w), w["readBursts"])
    ),
    _counter("readRowHits", "Count", "Read bursts that found their row open"),
    _counter("writeRowHits", "Count", "Write bursts that found their row open"),
    statistic("readRowHitRate", "Ratio", "Row hits among the read bursts, in per cent", _hit_rate("read")),
    statistic("writeRowHitRate", "Ratio", "Row hits among the write bursts, in per cent", _hit_rate("write")),
    statistic("pageHitRate", "Ratio", "Row hits among all bursts, in per cent", _hit_rate("read", "write")),
    statistic("dramBytesRead", "Byte", "Bytes read from the devices", partial(_bytes, "readBursts")),
    statistic("dramBytesWritten", "Byte", "Bytes written to the devices", partial(_bytes, "writeBursts")),
    statistic(
        "avgRdBW", "(Byte/Second)", "Reads of the devices, in MB/s", partial(_megabytes_per_second, "readBursts")
    ),
    statistic(
        "avgWrBW", "(Byte/Second)", "Writes to the devices, in MB/s", partial(_megabytes_per_second, "writeBursts")
    ),
    statistic("peakBW", "(Byte/Second)", "The data bus's peak, in MB/s", _peak),
    statistic("busUtilRead", "Ratio", "avgRdBW in per cent of the peak", partial(_per_cent_of_peak, "readBursts")),
    statistic("busUtilWrite", "Ratio", "avgWrBW in per cent of the peak", partial(_per_cent_of_peak, "writeBursts")),
    statistic(
        "busUtil",
        "Ratio",
        "Both together, in per cent of the peak",
        lambda w: _per_cent_of_peak("readBursts", w) + _per_cent_of_peak("writeBursts", w),
    ),
)
