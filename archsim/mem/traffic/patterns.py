"""The traffic of a TracePlayer that has no trace."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from archsim.core.arrays import Rows
from archsim.core.random import stream_seed, words
from archsim.formats.memtrace.record import RECORD

PATTERNS = ("hot-set", "linear", "random")
HOT_SHARE = 0.8  # The share of hot-set's requests that fall in the hot set, the first 1/HOT_PART of the span.
HOT_PART = 512
_BATCH = 2**14


def generate(pattern: str, span: int, size: int, write_share: float, seed: int) -> Iterator[Rows]:
    """Yields endless batches of records without times: aligned requests of `size` bytes within `span` bytes."""
    blocks = np.uint64(span // size)
    hot_blocks = np.uint64(max(1, span // size // HOT_PART))
    for batch in count():
        # Each request takes three random 64-bit words.
        block_draws, hot_draws, write_draws = words(stream_seed(seed, str(batch)), 3 * _BATCH).reshape(3, _BATCH)
        if pattern == "linear":
            block = np.arange(batch * _BATCH, (batch + 1) * _BATCH, dtype=np.uint64) % blocks
        elif pattern == "hot-set":
            block = block_draws % np.where(hot_draws / 2.0**64 < HOT_SHARE, hot_blocks, blocks)
        else:
            block = block_draws % blocks
        uniform = (write_draws >> np.uint64(11)) / 2.0**53  # From the top 53 bits, so it is always below 1.
        records = np.zeros(_BATCH, RECORD)
        records["address"] = block * np.uint64(size)
        records["size"] = size
        records["kind"] = uniform < write_share  # True is Kind.STORE, and False is Kind.LOAD.
        yield records
