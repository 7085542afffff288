"""A workload that makes bank conflicts."""

import numpy as np

from archsim.params import Param
from archsim.program import Array, Launch, Memory, ProgramWorkload, kernel, randrange, spawn_at


@kernel
def read(words: Array[int], reads: int) -> None:
    for _ in range(reads):
        words[randrange(len(words))]


@kernel
def main(anchors: Array[int], words: Array[int], threads: int, reads: int) -> None:
    for thread in range(threads):
        spawn_at(anchors, thread % len(anchors), read, words, reads)


class RandomReads(ProgramWorkload):
    """Each thread reads words of its own nodelet at random."""

    threads = Param.Int(256, "Threads", minimum=1)
    reads = Param.Int(100, "Reads a thread", minimum=1)

    def load(self, memory: Memory) -> Launch:
        anchors, words = memory.striped(np.zeros(memory.places, int)), memory.replicated(np.zeros(4096, int))
        return Launch(main, anchors, words, self.threads, self.reads)
