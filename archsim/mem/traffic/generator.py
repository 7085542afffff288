"""The traffic of a TracePlayer that has no trace."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from archsim.core.random import stream_seed, words
from archsim.formats.memtrace.reader import Records
from archsim.formats.memtrace.record import RECORD

PATTERNS = ("hot-set", "linear", "random")
HOT_SHARE = 0.8  # Of hot-set's requests, which fall in the first 1/HOT_PART of the span.
HOT_PART = 512
_BATCH = 2**14


def generate(pattern: str, span: int, size: int, write_share: float, seed: int) -> Iterator[Records]:
    """Aligned requests without end, and without times."""
    blocks = np.uint64(span // size)
    for batch in count():
        place, heat, write = words(stream_seed(seed, str(batch)), 3 * _BATCH).reshape(3, _BATCH)
        if pattern == "linear":
            place = np.arange(batch * _BATCH, (batch + 1) * _BATCH, dtype=np.uint64)
        hot = (heat / 2.0**64 < HOT_SHARE) & (pattern == "hot-set")
        records = np.zeros(_BATCH, RECORD)
        records["address"] = place % np.where(hot, np.uint64(max(1, int(blocks) // HOT_PART)), blocks) * np.uint64(size)
        records["size"] = size
        records["kind"] = (write >> np.uint64(11)) / 2.0**53 < write_share
        yield records
