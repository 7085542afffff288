"""Which words a task touches. Only a host of nodelets, whose memory is simulated, has a use for that."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

WORD = 8
PRIVATE = 0  # A buffer that no other task sees.
MAX_WORDS = 2**62


class Use(IntEnum):
    READS = 0  # A transfer's source, a sum's operands, or what a computation streams through.
    WRITES = 1
    ADDS = 2  # A sum's target; or a transfer's, for its first `count` parts, after which it writes.
    CLEARS = 3  # The copy that the next iteration adds to.
    MAKES = 4  # The host's gradients of this iteration.
    CHECKS = 5  # The words must be the sum of the gradients of `count` GPUs, from `first` on.
    SPENDS = 6  # `words` is flops. On nodelets, the task's kernels then take the place of its seconds.
    HOLDS = 7  # A collective works in place here.


# Every host has its own words for a buffer. If the buffer's number is odd it has two copies, which iterations take in
# turn. Part p of a task touches block (first + step * p) modulo `blocks` of the range; 0 blocks means one a part.
USE = np.dtype(
    [
        ("start", "<i8"),
        ("words", "<i8"),
        *((name, "<i4") for name in ("task", "buffer", "blocks", "first", "step", "count")),
        ("how", "u1"),
    ]
)


def words_in(size: Any) -> Any:
    return -(-size // WORD)


def out_of_range(uses: NDArray[Any], tasks: int) -> bool:
    ends = {"start": MAX_WORDS, "words": MAX_WORDS, "task": tasks, "how": len(Use)}
    ends |= dict.fromkeys(("buffer", "blocks", "first", "count"), 2**30)
    return not all(((uses[name] >= 0) & (uses[name] < end)).all() for name, end in ends.items())
