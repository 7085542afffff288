"""Replacement policies, a file each. ranking.pxd is what they implement, and fifo.pyx is the shortest."""

from archsim.mem.part import classes_in
from archsim.mem.replacement.base import ReplacementPolicy

POLICIES = classes_in(__name__, ReplacementPolicy)
