"""Page policies, a file each. closer.pxd is what they implement, and close.pyx is the shortest."""

from archsim.mem.dram.paging.base import PagePolicy
from archsim.mem.part import classes_in

PAGE_POLICIES = classes_in(__name__, PagePolicy)
