"""The base of the DRAM schedulers."""

from typing import ClassVar

from archsim.core.simulation import Simulation
from archsim.mem.dram.burst_by_burst import BurstByBurst
from archsim.mem.dram.channel import DramChannel
from archsim.mem.dram.policy import DramPolicy
from archsim.mem.dram.scheduling.picker import Picker, ScriptedPicker


class DramScheduler(DramPolicy):
    """Chooses the burst that a DRAM controller serves next, among the reads or among the writes.

    A compiled one returns its Picker from `create`. One in Python defines `pick(candidates)`, which returns one of
    them.
    """

    abstract = True
    suffix = "Scheduler"
    controller: ClassVar[type[DramChannel]] = BurstByBurst  # The component that issues the commands.

    def create(self, simulation: Simulation) -> Picker | None:
        self.require("pick")
        return ScriptedPicker(self)
