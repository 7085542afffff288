"""All that the threads know of the machine, they learn here, from the clock."""

from typing import NamedTuple

from archsim.program import Array, clock, flush, kernel

TRIALS = 8


class Lines(NamedTuple):
    """Words a stride apart, which fall in one set of a cache whose ways are no larger than the stride."""

    words: Array[int]
    stride: int
    first: int


@kernel
def word_of(lines: Lines, n: int) -> int:
    """In the order 0, 1, 3, 2, 4, 5, 7, 6, in which no stride recurs for a prefetcher to follow."""
    return lines.first + (n ^ n >> 1 & 1) * lines.stride


@kernel
def wait_until(tick: int) -> None:
    while clock() < tick:
        pass


@kernel
def touch(lines: Lines, count: int, offset: int) -> None:
    for n in range(count):
        lines.words[word_of(lines, n) + offset]


@kernel
def time_read(lines: Lines, n: int) -> int:
    word = word_of(lines, n)
    start = clock()
    lines.words[word]
    return clock() - start


@kernel
def least_time(lines: Lines, flushed: bool) -> int:
    """Of a read of the first line: a miss's if it is flushed each time, and else a hit's."""
    least = 1 << 62
    for _ in range(TRIALS):
        if flushed:
            flush(lines.words, lines.first)
        least = min(least, time_read(lines, 0))
    return least


@kernel
def count_slow(lines: Lines, count: int, reverse: bool, threshold: int) -> int:
    slow = 0
    for n in range(count):
        if time_read(lines, count - 1 - n if reverse else n) > threshold:
            slow += 1
    return slow


@kernel
def count_ways(lines: Lines, most: int, threshold: int) -> int:
    """How many of the lines stay cached together; 0 if even `most` + 1 never read slowly."""
    for count in range(1, most + 2):
        touch(lines, count, 0)
        if count_slow(lines, count, False, threshold) and count_slow(lines, count, False, threshold):
            for n in range(count):  # A leftover line would cause misses that the sender did not.
                flush(lines.words, word_of(lines, n))
            return count - 1
    return 0
