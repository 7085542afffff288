"""Numbers a file's vertex ids from 0, in ascending order."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Ints

Ids: TypeAlias = NDArray[np.int64 | np.object_]  # They are Python's ints if any needs more than 63 bits.

_DENSE_IDS = 4  # Ids below this many times their count index a table directly.
_SLOTS_PER_ID = 4
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Knuth's multiplicative hashing.


def number_ids(listed: Ids) -> tuple[Ids, Ints]:
    """Returns the distinct ids in ascending order, and each listed id's position among them.

    `np.unique` returns the same, but on two million edges it takes as long as all the rest of reading.
    """
    if listed.dtype != np.int64:
        return np.unique(listed, return_inverse=True)
    words = listed.view(np.int64)
    return _by_table(words) if words.max() < _DENSE_IDS * len(words) else _by_hashing(words)


def _by_table(listed: Ints) -> tuple[Ints, Ints]:
    occurs = np.zeros(listed.max() + 1, bool)
    occurs[listed] = True
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[listed]


def _by_hashing(listed: Ints) -> tuple[Ints, Ints]:
    ordered = np.sort(listed)
    ids = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    bits = (_SLOTS_PER_ID * len(ids)).bit_length()
    table = np.zeros(2**bits, np.int32)
    table[_slots(ids, bits)] = np.arange(len(ids))
    numbers = table[_slots(listed, bits)].astype(np.int64)
    collided = np.flatnonzero(ids[numbers] != listed)  # Another id has taken the slot of each of these.
    numbers[collided] = np.searchsorted(ids, listed[collided])
    return ids, numbers


def _slots(ids: Ints, bits: int) -> Ints:
    """Returns each id's slot in a hash table of 2^bits slots."""
    hashes = ids.view(np.uint64) * _HASH_FACTOR
    hashes >>= np.uint64(64 - bits)
    return hashes.view(np.int64)
