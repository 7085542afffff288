"""A workload that makes bank conflicts."""

import numpy as np

from archsim.params import Param
from archsim.program import Array, Launch, Memory, ProgramWorkload, kernel, randrange, spawn_at


@kernel
def read(words: Array[int], reads: int) -> None:
    """Reads random words of the nodelet's own copy of `words`."""
    for _ in range(reads):
        words[randrange(len(words))]


@kernel
def main(anchors: Array[int], words: Array[int], threads: int, reads: int) -> None:
    """Spawns the readers on the nodelets in turn. Word n of `anchors` is on nodelet n."""
    for thread in range(threads):
        spawn_at(anchors, thread % len(anchors), read, words, reads)


class RandomReads(ProgramWorkload):
    """Each thread reads words of its own nodelet at random."""

    threads = Param.Int(256, "Threads that read", minimum=1)
    reads = Param.Int(100, "Reads per thread", minimum=1)

    def load(self, memory: Memory) -> Launch:
        anchors = memory.striped(np.zeros(memory.places, int))
        words = memory.replicated(np.zeros(4096, int))
        return Launch(main, anchors, words, self.threads, self.reads)
