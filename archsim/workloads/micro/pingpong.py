"""Threads that go back and forth between two nodelets."""

from archsim.config.param import Param
from archsim.program import Array, Launch, Memory, clock, kernel, remote_add, spawn, sync
from archsim.workloads.micro.benchmark import Microbenchmark


@kernel
def bounce(words: Array[int], trips: int) -> None:
    """Reads a word on nodelet 1 and one on nodelet 0 by turns, so that each read migrates, and posts their sum."""
    total = 0
    for _ in range(trips):
        total += words[1]
        total += words[0]
    remote_add(words, SUM, total)


@kernel
def main(words: Array[int], trips: int, threads: int) -> int:
    """Runs the bouncing threads, and returns the ticks that they took."""
    start = clock()
    for _ in range(threads):
        spawn(bounce, words, trips)
    sync()
    return clock() - start


VALUES = (1, 2)  # In words 0 and 1, which are on nodelets 0 and 1.
SUM = 2  # The word in which the threads sum all that they have read.
BYTES_PER_TRIP = 16  # Two words.


class PingPong(Microbenchmark):
    """Threads migrate between nodelets 0 and 1, and read a word at each."""

    threads = Param.Int(64, "Threads that go back and forth", minimum=1, maximum=2**18)
    trips = Param.Int(2000, "Round trips per thread", minimum=1, maximum=2**40)

    def load(self, memory: Memory) -> Launch:
        self._require_two_nodelets()
        self._words = memory.striped([*VALUES, 0], range(2))
        self._counted_bytes = BYTES_PER_TRIP * self.trips * self.count_threads()
        self._description = f"ping-pong, {self.trips:,} round trips"
        return Launch(main, self._words, self.trips, self.threads)

    def is_right(self) -> bool:
        return bool(self._words[SUM] == sum(VALUES) * self.trips * self.threads)
