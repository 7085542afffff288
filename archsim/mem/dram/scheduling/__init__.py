"""DRAM schedulers, a file each. picker.pxd is what they implement, and fcfs.pyx is the shortest."""

from archsim.mem.dram.scheduling.base import DramScheduler
from archsim.mem.part import classes_in

SCHEDULERS = classes_in(__name__, DramScheduler)
