"""A sender and a receiver that share no data, only a cache and the time.

Each bit takes three slots: the receiver prepares a set, the sender touches it for a 1, and the receiver measures.
"""

from typing import NamedTuple

from archsim.program import Array, barrier, clock, flush, kernel, notify, randrange, spawn, sync
from archsim.workloads.micro.covert.timing import (
    Lines,
    count_slow,
    count_ways,
    least_time,
    time_read,
    touch,
    wait_until,
)

PRIME_PROBE, FLUSH_RELOAD, EVICT_TIME = range(3)
HIT_TIME, MISS_TIME, WAYS, PERIOD, SENT, MEASURED, RECEIVED = range(7)  # What the threads tell the host.
NEWS = 8
PREAMBLE = 2  # Zeros before the message. The last shows the receiver what a 0 measures.
ELSEWHERE = 584  # Words: 4 KiB + 512 + 64 bytes, which is another set for any usual size of line and way.


class Setup(NamedTuple):
    technique: int
    bits: int
    touched: int  # Lines that the sender uses for a 1.
    reverse: bool
    most_ways: int
    period: int  # 0 to choose one.
    noise_threads: int


@kernel
def tell(what: int, value: int) -> None:
    notify(value * NEWS + what)


@kernel
def routine(lines: Lines, count: int, bit: int) -> None:
    """What Evict+Time times: it uses the evicted set for a 1, and another for a 0. Barriers mark its ends."""
    barrier(lines.words, 2 * ELSEWHERE, 2)
    touch(lines, count, (1 - bit) * ELSEWHERE)
    barrier(lines.words, 2 * ELSEWHERE + 1, 2)


@kernel
def time_routine(lines: Lines) -> int:
    barrier(lines.words, 2 * ELSEWHERE, 2)
    start = clock()
    barrier(lines.words, 2 * ELSEWHERE + 1, 2)
    return clock() - start


@kernel
def sender(lines: Lines, setup: Setup, start: int, slot: int) -> None:
    """The message is random, and has as many ones as zeros, so a receiver that guesses is wrong half the time."""
    ones = setup.bits // 2
    if setup.technique == EVICT_TIME:
        touch(lines, setup.touched, 0)
    for n in range(-PREAMBLE, setup.bits):
        bit = 0
        if n >= 0:
            bit = int(randrange(setup.bits - n) < ones)
            ones -= bit
            tell(SENT, bit)
        wait_until(start + (3 * n + 1) * slot)
        if setup.technique == EVICT_TIME:
            routine(lines, setup.touched, bit)
        elif bit:
            touch(lines, setup.touched, 0)


@kernel
def background(words: Array[int], start: int, end: int) -> None:
    wait_until(start)
    while clock() < end:
        words[randrange(len(words))]


@kernel
def receiver(own: Lines, senders: Lines, noise: Array[int], setup: Setup) -> None:
    hit, miss = least_time(own, False), least_time(own, True)
    margin = max((miss - hit) // 2, 2)  # Rounding moves a time by a tick.
    ways = 0 if setup.technique == FLUSH_RELOAD else count_ways(own, setup.most_ways, hit + margin)
    primed = 1 if setup.technique == FLUSH_RELOAD else ways if ways else setup.most_ways
    unhurried = 2 * (max(primed, setup.touched) + 1) * (hit + miss)  # For any one step, even if it all misses.
    slot = setup.period // 3 if setup.period else unhurried
    tell(HIT_TIME, hit)
    tell(MISS_TIME, miss)
    tell(WAYS, ways)

    start = clock() + unhurried + 3 * PREAMBLE * slot
    spawn(sender, senders, setup, start, slot)
    for _ in range(setup.noise_threads):
        spawn(background, noise, start, start + 3 * setup.bits * slot)

    usual = 0
    for n in range(-PREAMBLE, setup.bits):
        wait_until(start + 3 * n * slot)
        if setup.technique == FLUSH_RELOAD:
            flush(own.words, own.first)
        else:
            touch(own, primed, 0)
        wait_until(start + (3 * n + 2) * slot)
        if setup.technique == PRIME_PROBE:
            measured = count_slow(own, primed, setup.reverse, hit + margin)
            one = measured > 0
        elif setup.technique == FLUSH_RELOAD:
            measured = int(time_read(own, 0) > hit + margin)
            one = measured == 0
        else:
            measured = time_routine(own)
            one = measured > usual + margin
        if n < 0:
            usual = measured
            continue
        tell(MEASURED, measured)
        tell(RECEIVED, int(one))
        tell(PERIOD, max(3 * slot, (clock() - start) // (n + 1)))  # A period that is too short cannot be kept.
    sync()
