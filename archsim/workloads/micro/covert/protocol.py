"""A sender and a receiver that share no data, only a cache and the time.

Each bit takes three slots of time:

                    0: the receiver prepares     1: for a 1, the sender       2: the receiver reads a 1 if
    Prime+Probe     fills a set                  touches lines of that set    one of its own lines is now slow
    Flush+Reload    flushes a shared line        touches that line            that line is now fast
    Evict+Time      fills a set                  runs a routine in that set   the routine was slower than for a 0
"""

from typing import NamedTuple

from archsim.program import Array, barrier, clock, flush, kernel, notify, randrange, spawn, sync
from archsim.workloads.micro.covert.timing import (
    TRIALS,
    Lines,
    count_slow_reads,
    count_ways,
    least_read_time,
    time_read,
    touch,
    wait_until,
)

PRIME_PROBE, FLUSH_RELOAD, EVICT_TIME = range(3)

SLOTS_PER_BIT = 3
SEND_SLOT = 1
MEASURE_SLOT = 2
SPARE_READS = 3  # A slot has the time of this many more pairs of reads, for the bookkeeping between two bits.
PREAMBLE_BITS = 2  # Zeros before the message. The last shows the receiver what a 0 measures.

# What the threads report to the simulator.
HIT_TIME = 0  # Ticks of a read that hits.
MISS_TIME = 1  # Ticks of a read that misses.
WAYS = 2  # Lines that fill a set.
PERIOD = 3  # After each bit, the mean ticks per bit so far.
SENT = 4  # Each bit of the message.
MEASURED = 5  # For each bit, the receiver's slow reads, or for Evict+Time the routine's ticks.
RECEIVED = 6  # Each bit as the receiver understood it.
REPORT_KINDS = 8  # Above all of these.

OTHER_SET = 584  # An offset in words: 4 KiB + 512 + 64 bytes, which is another set for any usual size of line and way.
# The words of the two barriers around Evict+Time's routine, in a third set.
ROUTINE_STARTS = 2 * OTHER_SET
ROUTINE_ENDS = ROUTINE_STARTS + 1
PARTIES = 2  # The sender and the receiver.


class ChannelSettings(NamedTuple):
    """What the sender and the receiver have agreed on."""

    technique: int  # PRIME_PROBE, FLUSH_RELOAD or EVICT_TIME.
    bits: int  # Length of the message.
    touched_lines: int  # Lines that the sender uses for a 1.
    probe_in_reverse: bool
    max_ways: int  # Most lines that the receiver tries, to fill a set.
    period: int  # Ticks per bit, or 0 for the receiver to choose.
    noise_threads: int


@kernel
def report(kind: int, value: int) -> None:
    """Notifies the simulator of a value, packed with its kind, such as SENT."""
    notify(value * REPORT_KINDS + kind)


@kernel
def receiver(own: Lines, senders: Lines, noise: Array[int], channel: ChannelSettings) -> None:
    """Calibrates itself, starts the sender and any noise, and receives the message. It is the main thread."""
    # Calibration: what a hit and a miss take, how many lines fill a set, and how long a slot must be.
    began = clock()
    hit, miss = least_read_time(own, False), least_read_time(own, True)
    two_reads = (clock() - began) // TRIALS  # A hit and a miss, with the instructions around them.
    margin = max((miss - hit) // 2, 2)  # A read is slow above hit + margin. Rounding moves a time by a tick.
    ways = 0 if channel.technique == FLUSH_RELOAD else count_ways(own, channel.max_ways, hit + margin)
    primed_lines = 1 if channel.technique == FLUSH_RELOAD else (ways if ways else channel.max_ways)
    ample_slot = (max(primed_lines, channel.touched_lines) + SPARE_READS) * two_reads  # Even if every read misses.
    slot = channel.period // SLOTS_PER_BIT if channel.period else ample_slot
    report(HIT_TIME, hit)
    report(MISS_TIME, miss)
    report(WAYS, ways)

    start = clock() + ample_slot + SLOTS_PER_BIT * PREAMBLE_BITS * slot  # The tick at which bit 0 starts.
    spawn(sender, senders, channel, start, slot)
    for _ in range(channel.noise_threads):
        spawn(make_noise, noise, start, start + SLOTS_PER_BIT * channel.bits * slot)

    measured_for_zero = 0
    for n in range(-PREAMBLE_BITS, channel.bits):
        wait_until(start + SLOTS_PER_BIT * n * slot)
        prepare(own, channel.technique, primed_lines)
        wait_until(start + (SLOTS_PER_BIT * n + MEASURE_SLOT) * slot)
        if channel.technique == PRIME_PROBE:
            measured = count_slow_reads(own, primed_lines, channel.probe_in_reverse, hit + margin)
            is_one = measured > 0
        elif channel.technique == FLUSH_RELOAD:
            measured = int(time_read(own, 0) > hit + margin)
            is_one = measured == 0
        else:
            measured = time_routine(own)
            is_one = measured > measured_for_zero + margin
        if n < 0:
            measured_for_zero = measured
            continue
        report(MEASURED, measured)
        report(RECEIVED, int(is_one))
        # A period that is too short cannot be kept, so report the one achieved.
        report(PERIOD, max(SLOTS_PER_BIT * slot, (clock() - start) // (n + 1)))
    sync()


@kernel
def prepare(own: Lines, technique: int, primed_lines: int) -> None:
    """Readies the cache for the next bit: flushes the shared line, or else fills the set with the receiver's lines."""
    if technique == FLUSH_RELOAD:
        flush(own.words, own.first)
    else:
        touch(own, primed_lines, 0)


@kernel
def sender(lines: Lines, channel: ChannelSettings, start: int, slot: int) -> None:
    """Sends the preamble and then a random message, whose bit 0 starts at the tick `start`. A slot is `slot` ticks.

    The message has as many ones as zeros, so a receiver that guesses is wrong half the time.
    """
    ones_left = channel.bits // 2
    if channel.technique == EVICT_TIME:
        touch(lines, channel.touched_lines, 0)
    for n in range(-PREAMBLE_BITS, channel.bits):
        bit = 0
        if n >= 0:
            bit = int(randrange(channel.bits - n) < ones_left)
            ones_left -= bit
            report(SENT, bit)
        wait_until(start + (SLOTS_PER_BIT * n + SEND_SLOT) * slot)
        if channel.technique == EVICT_TIME:
            run_routine(lines, channel.touched_lines, bit)
        elif bit:
            touch(lines, channel.touched_lines, 0)


@kernel
def run_routine(lines: Lines, count: int, bit: int) -> None:
    """Runs the sender's routine that Evict+Time times: it reads the evicted set for a 1, and another set for a 0.

    Two barriers with the receiver mark its start and its end.
    """
    barrier(lines.words, ROUTINE_STARTS, PARTIES)
    touch(lines, count, (1 - bit) * OTHER_SET)  # With no branch, only the cache makes a 1 slower than a 0.
    barrier(lines.words, ROUTINE_ENDS, PARTIES)


@kernel
def time_routine(lines: Lines) -> int:
    """Lets the sender run its routine, and returns the ticks that the routine took."""
    barrier(lines.words, ROUTINE_STARTS, PARTIES)
    start = clock()
    barrier(lines.words, ROUTINE_ENDS, PARTIES)
    return clock() - start


@kernel
def make_noise(words: Array[int], start: int, end: int) -> None:
    """Reads random words from the tick `start` until the tick `end`, as other programs on the machine would."""
    wait_until(start)
    while clock() < end:
        words[randrange(len(words))]
