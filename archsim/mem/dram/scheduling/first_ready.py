"""The default scheduler."""

from archsim.core.simulation import Simulation
from archsim.mem.dram.bank_by_bank import BankByBank
from archsim.mem.dram.scheduling.base import DramScheduler


class FirstReadyScheduler(DramScheduler):
    """Issues the column command that can go earliest, or the oldest on a tie, while every bank opens its next row.

    It commits to no burst ahead of time, so it has a controller of its own and no Picker.
    """

    stateless = True
    controller = BankByBank

    def create(self, simulation: Simulation) -> None:
        return None
