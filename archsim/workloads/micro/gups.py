"""Random updates, as in HPC Challenge's RandomAccess: each random number is XORed into the word that it indexes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from archsim.config.param import Param
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints
from archsim.program import Array, Launch, Memory, clock, fetch_xor, kernel, parallel_range, places, remote_xor
from archsim.stats.kinds import Formula, ratio
from archsim.workloads.micro.benchmark import Microbenchmark

# The random numbers are polynomials over GF(2). Each is x times the one before, modulo x^64 + x^2 + x + 1.
POLYNOMIAL = 0b111
_X = 0b10
_WORD_BITS = 64

BYTES_PER_UPDATE = 8
UPDATES_PER_WORD = 4
MIN_DEFAULT_SCALE = 20
MAX_DEFAULT_UPDATES = 2**21
_CHECK_LANES = 4093  # The check draws so many parts of the sequence side by side.
_BILLION = 1e9


class Shares(NamedTuple):
    """Each thread's part of the one sequence of random numbers."""

    before: Array[int]  # The number before the thread's first.
    length: Array[int]


@kernel
def update(table: Array[int], number: int, count: int, migrates: bool) -> None:
    """Applies the `count` random numbers that follow `number`."""
    mask = len(table) - 1
    for _ in range(count):
        number = (number << 1) ^ ((number >> 63) & POLYNOMIAL)
        if migrates:
            fetch_xor(table, number & mask, number)
        else:
            remote_xor(table, number & mask, number)


@kernel
def main(table: Array[int], shares: Shares, migrates: bool) -> int:
    """Starts the threads of every place, and returns the ticks until all have ended."""
    start = clock()
    threads = len(shares.length)
    for place in parallel_range(min(places(), threads), grain=1, at=shares.length):
        for thread in parallel_range(place, threads, places(), grain=1):
            update(table, shares.before[thread], shares.length[thread], migrates)
    return clock() - start


def _next(numbers: Ints) -> Ints:
    """Returns the random number that follows each of these."""
    return (numbers << 1) ^ ((numbers >> 63) & POLYNOMIAL)


def _times(numbers: Ints, factor: int) -> Ints:
    """Returns the product of each polynomial with one other."""
    product = np.zeros_like(numbers)
    for bit in range(_WORD_BITS):
        if factor >> bit & 1:
            product ^= numbers
        numbers = _next(numbers)
    return product


def split_sequence(seed: int, updates: int, parts: int) -> tuple[Ints, Ints]:
    """Splits the `updates` numbers after `seed` evenly. Returns the number before each part, and the parts' lengths."""
    length, longer_parts = divmod(updates, parts)
    lengths = length + (np.arange(parts) < longer_parts)
    skipped = np.cumsum(lengths) - lengths
    before = np.full(parts, seed, np.uint64).view(np.int64)
    power = np.array([_X])  # Multiplying by it skips 2^bit numbers.
    for bit in range(updates.bit_length()):
        has_bit = skipped >> bit & 1 == 1
        before[has_bit] = _times(before[has_bit], int(power[0]))
        power = _times(power, int(power[0]))
    return before, lengths


class Gups(Microbenchmark):
    """Random updates of a striped table, as in HPC Challenge's RandomAccess. It counts 8 bytes per update."""

    scale = Param.Int(
        None,
        f"The table has 2^scale words; if not given, {MIN_DEFAULT_SCALE}, or more to exceed the caches",
        minimum=1,
        maximum=30,
    )
    updates = Param.Int(
        None,
        f"Updates by all threads; if not given, {UPDATES_PER_WORD} per word and at most {MAX_DEFAULT_UPDATES:,}",
        minimum=1,
        maximum=2**40,
    )
    method = Param.Choice(["migrate", "remote-write"])(
        "remote-write", "Whether an update is an atomic to which the thread migrates, or a posted remote XOR"
    )

    statistics = (
        Formula("updates", "Updates that the kernel makes in all", "Count", lambda window: window.owner.update_count),
        Formula(
            "updatesPerSecond",
            "Updates per second of kernelTime",
            "(Count/Second)",
            lambda window: ratio(window.owner.update_count, window.owner.seconds),
        ),
    )

    @property
    def update_count(self) -> int:
        """The number of updates in the whole run."""
        return self.updates or min(UPDATES_PER_WORD * len(self._table), MAX_DEFAULT_UPDATES)

    def load(self, memory: Memory) -> Launch:
        scale_beyond_caches = (ceil_div(self.beyond_caches, BYTES_PER_UPDATE) - 1).bit_length()
        words = 2 ** (self.scale or max(MIN_DEFAULT_SCALE, scale_beyond_caches))
        memory.require_room(words, "words in the table")
        self._table = memory.striped(np.arange(words))
        # From 1, the sequence starts with millions of numbers that have few bits set, and so favour word 0.
        self._seed = self.simulation.stream(f"{self}.updates") | 1
        self._thread_count = min(self.count_threads(), self.update_count)
        before, counts = split_sequence(self._seed, self.update_count, self._thread_count)

        self._counted_bytes = BYTES_PER_UPDATE * self.update_count
        kind = "atomics that return a value" if self.method == "migrate" else "remote XORs"
        self._description = f"{self.update_count:,} random updates of {words:,} words by {kind}"
        shares = Shares(memory.striped(before), memory.striped(counts))
        return Launch(main, self._table, shares, self.method == "migrate")

    def is_right(self) -> bool:
        expected = np.arange(len(self._table))
        numbers, lengths = split_sequence(self._seed, self.update_count, _CHECK_LANES)
        for done in range(lengths.max()):
            numbers = _next(numbers)
            applied = numbers[lengths > done]
            np.bitwise_xor.at(expected, applied & (len(expected) - 1), applied)
        return bool((self._table.values == expected).all())

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        rows = super().summary(values)
        if self.result is not None:
            rows.insert(1, ("updates", f"{values[f'{self}.updatesPerSecond'] / _BILLION:.4g} billion/s (GUPS)"))
        return rows
