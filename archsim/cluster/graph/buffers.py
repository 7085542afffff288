"""Which words of memory a task touches.

Only a host that is simulated in detail, such as a node of nodelets, has a use for this. The others ignore it.
"""

from __future__ import annotations

from enum import IntEnum
from typing import TypeVar

import numpy as np

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints, Rows

WORD = 8  # Bytes.
PRIVATE = 0  # The number of a buffer that no other task sees.
MAX_WORDS = 2**62
MAX_INDEX = 2**30  # A buffer's number, and a use's `blocks`, `first` and `count`, are below this.

_Size = TypeVar("_Size", int, Ints)


class Use(IntEnum):
    """What a task does with a range of words. `count`, `first` and `words` are fields of USE."""

    READS = 0  # A transfer's source, a sum's operands, or what a computation streams through.
    WRITES = 1
    ADDS = 2  # A sum's target. A transfer adds its first `count` parts to the words, and writes the later ones.
    CLEARS = 3  # Zeroes the copy that the next iteration adds to.
    MAKES = 4  # Writes the host's gradients of this iteration.
    CHECKS = 5  # The words must be the sum of the gradients of `count` GPUs, from GPU `first` on.
    SPENDS = 6  # `words` is a number of flops. The task's kernels then take the place of its seconds.
    HOLDS = 7  # A collective works in place here.


# A row of the table of uses: one task touches one range of words.
#
# Every host has its own words for a buffer. A buffer with an odd number has two copies, which iterations take in turn.
# The range is split into equal blocks, and part p of the task touches block (first + step * p) % blocks. For example,
# with blocks=4, first=1 and step=-1, the parts touch blocks 1, 0, 3, 2, 1, ..., as a rank of a ring does.
USE = np.dtype(
    [
        ("start", "<i8"),  # The range's first word in the buffer.
        ("words", "<i8"),  # The range's length.
        ("task", "<i4"),
        ("buffer", "<i4"),
        ("blocks", "<i4"),  # 0 for one block per part.
        ("first", "<i4"),
        ("step", "<i4"),
        ("count", "<i4"),  # For ADDS and CHECKS.
        ("how", "u1"),  # A Use.
    ]
)


def words_in(size: _Size) -> _Size:
    """Returns the number of words that hold `size` bytes, rounding up."""
    return ceil_div(size, WORD)


def has_use_out_of_range(uses: Rows, tasks: int) -> bool:
    """Returns whether any field of a table of uses is negative or too large, in a graph of this many tasks."""
    limits = {
        "start": MAX_WORDS,
        "words": MAX_WORDS,
        "task": tasks,
        "buffer": MAX_INDEX,
        "blocks": MAX_INDEX,
        "first": MAX_INDEX,
        "count": MAX_INDEX,
        "how": len(Use),
    }
    return any(((uses[field] < 0) | (uses[field] >= limit)).any() for field, limit in limits.items())
