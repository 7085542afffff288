"""A DRAM's energy, from its data sheet's currents, by the method of Micron's note TN-41-01 and of DRAMPower.

A rank always draws a standby current, which is higher while it has a row open. Each command adds what it draws beyond
that. Termination, the pins' drivers and power-down are left out, as they are in gem5 by default.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from archsim.core.arrays import Floats
from archsim.mem.dram.interface import DRAMInterface
from archsim.stats.kinds import Window


class RankEnergy(NamedTuple):
    """Joules by their cause. Each field has an entry per rank."""

    activate: Floats
    precharge: Floats
    read: Floats
    write: Floats
    refresh: Floats
    active_standby: Floats
    precharge_standby: Floats

    def total(self) -> Floats:
        """Returns each rank's joules."""
        joules: Floats = np.sum(self, axis=0)
        return joules


def rank_energy(dram: DRAMInterface, window: Window) -> RankEnergy:
    """Returns the energy of each rank, given a window of its controller's counters."""
    was_counted = not math.isnan(window["activeTicks"])  # An earlier release's checkpoint has only some counters.

    def by_rank(counter: str) -> Floats:
        counts: Floats = window.counters[counter].reshape(dram.ranks_per_channel, -1).sum(axis=1, dtype=float)
        return counts if was_counted else counts * math.nan

    watts = dram.watts
    row_open = by_rank("activeTicks") * float(dram.simulation.tick)
    refreshing = by_rank("rankRefreshes") * float(dram.tRFC)
    # A refresh is counted whole when it comes due, so part of it may lie beyond a short window.
    refreshing_within = np.minimum(refreshing, np.maximum(window.seconds - row_open, 0))
    refreshing_beyond = refreshing - refreshing_within
    active = row_open + refreshing_within
    burst_seconds = float(dram.bus_time())
    return RankEnergy(
        activate=by_rank("activates") * float(dram.tRAS) * (watts("IDD0") - watts("IDD3N")),
        precharge=by_rank("activates") * float(dram.tRP) * (watts("IDD0") - watts("IDD2N")),
        read=by_rank("bankReads") * burst_seconds * (watts("IDD4R") - watts("IDD3N")),
        write=by_rank("bankWrites") * burst_seconds * (watts("IDD4W") - watts("IDD3N")),
        refresh=refreshing_within * (watts("IDD5") - watts("IDD3N"))
        + refreshing_beyond * (watts("IDD5") - watts("IDD2N")),
        active_standby=active * watts("IDD3N"),
        precharge_standby=(window.seconds - active) * watts("IDD2N"),
    )
