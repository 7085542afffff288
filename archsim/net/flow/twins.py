"""Finds the lanes whose flows might be folded: *twins*, which have the same path."""

import numpy as np

from archsim.core.arrays import AnyArray, Ints
from archsim.core.random import words as random_words

NO_TWINS = 0
_HASH_STREAM = 0  # Any fixed random stream will do.


def number_twins(offsets: Ints, hops: AnyArray, link_count: int) -> AnyArray:
    """Returns for each lane a number from 1 that it shares with its twins, or NO_TWINS if it has none.

    Lane n has the links hops[offsets[n]:offsets[n + 1]]. The numbers go by a hash of the path, so whoever folds two
    flows must still compare their paths.
    """
    if not len(hops):
        return np.zeros(0, np.uint32)
    hashes = np.add.reduceat(random_words(_HASH_STREAM, link_count)[hops.astype(np.intp)], offsets[:-1])
    _, path_of_lane, lanes_on_path = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.where(lanes_on_path[path_of_lane] > 1, path_of_lane + 1, NO_TWINS).astype(np.uint32)
