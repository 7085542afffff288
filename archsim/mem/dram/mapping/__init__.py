"""Address mappings, a file each. decoder.pxd is what they implement, and ro_ra_ba_co_ch.pyx is the shortest."""

from archsim.mem.dram.mapping.base import AddressMapping
from archsim.mem.part import classes_in

MAPPINGS = classes_in(__name__, AddressMapping)
