"""Timed reads, from which the threads learn all that they know of the machine."""

from typing import NamedTuple

from archsim.program import Array, clock, flush, kernel

TRIALS = 8  # Reads of which the fastest is taken as the time of a hit or a miss.
_LONGER_THAN_ANY_READ = 1 << 62


class Lines(NamedTuple):
    """Cache lines a stride apart, which fall in one set of a cache whose ways are no larger than the stride."""

    words: Array[int]
    stride: int  # In words.
    first: int  # The index of a word in line 0.


@kernel
def word_of(lines: Lines, n: int) -> int:
    """Returns the index of a word in the nth line.

    Lines are taken in the order 0, 1, 3, 2, 4, 5, 7, 6, in which no stride recurs for a prefetcher to follow.
    """
    return lines.first + (n ^ ((n >> 1) & 1)) * lines.stride  # Where bit 1 of n is set, bit 0 is flipped.


@kernel
def wait_until(tick: int) -> None:
    """Spins, without touching memory, until the clock reaches a tick."""
    while clock() < tick:
        pass


@kernel
def touch(lines: Lines, count: int, offset: int) -> None:
    """Reads the first `count` lines, only to bring them into the cache. An `offset` in words moves all of them."""
    for n in range(count):
        lines.words[word_of(lines, n) + offset]


@kernel
def time_read(lines: Lines, n: int) -> int:
    """Reads the nth line, and returns the ticks that the read took."""
    word = word_of(lines, n)
    start = clock()
    lines.words[word]
    return clock() - start


@kernel
def least_read_time(lines: Lines, flushed: bool) -> int:
    """Returns the ticks of the fastest of several reads of line 0: a miss's if it is `flushed` first, else a hit's."""
    least = _LONGER_THAN_ANY_READ
    for _ in range(TRIALS):
        if flushed:
            flush(lines.words, lines.first)
        least = min(least, time_read(lines, 0))
    return least


@kernel
def count_slow_reads(lines: Lines, count: int, reverse: bool, threshold: int) -> int:
    """Reads the first `count` lines, forwards or in reverse, and returns how many took more than `threshold` ticks."""
    slow = 0
    for n in range(count):
        if time_read(lines, count - 1 - n if reverse else n) > threshold:
            slow += 1
    return slow


@kernel
def count_ways(lines: Lines, max_ways: int, threshold: int) -> int:
    """Returns how many of the lines stay cached together, which is the ways of their set.

    It takes one more line at a time, until reading them all is slow twice in a row. It returns 0 if even
    `max_ways` + 1 lines never are. A read is slow if it takes more than `threshold` ticks.
    """
    for count in range(1, max_ways + 2):
        touch(lines, count, 0)
        if count_slow_reads(lines, count, False, threshold) and count_slow_reads(lines, count, False, threshold):
            for n in range(count):  # A leftover line would cause misses that the sender did not.
                flush(lines.words, word_of(lines, n))
            return count - 1
    return 0
