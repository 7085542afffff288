"""Prefetchers, a file each. predictor.pxd is what they implement, and next_line.pyx is the shortest."""

from archsim.mem.part import classes_in
from archsim.mem.prefetch.base import Prefetcher

PREFETCHERS = classes_in(__name__, Prefetcher)
