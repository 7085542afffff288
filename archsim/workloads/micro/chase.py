"""Pointer chasing: each thread sums a linked list, whose elements are a value and then the next element's index."""

import numpy as np

from archsim.config.param import Param
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints
from archsim.core.host import require_memory
from archsim.core.random import words
from archsim.program import Array, Launch, Memory, clock, here, kernel, places, spawn, spawn_at, sync
from archsim.workloads.micro.benchmark import Microbenchmark

NEXT = 1  # The word of an element that points to the next element.
END = -1  # The pointer that ends a list.


@kernel
def sum_list(pool: Array[int], heads: Array[int], sums: Array[int], thread: int) -> None:
    """Follows one thread's list from its head, and stores the sum of its values in sums[thread]."""
    total, element = 0, heads[thread]
    while element != END:
        total += pool[element]
        element = pool[element + NEXT]
    sums[thread] = total


@kernel
def start_local_threads(pool: Array[int], heads: Array[int], sums: Array[int]) -> None:
    """Spawns a thread for each list whose word of `heads` is at this place."""
    for thread in range(here(), len(heads), places()):
        spawn(sum_list, pool, heads, sums, thread)


@kernel
def main(pool: Array[int], heads: Array[int], sums: Array[int]) -> int:
    """Starts the threads of every place, and returns the ticks until all have ended.

    It runs at place 0, and counts down to it. So the threads that start there do not compete with it for the core
    while it still has other places to start. With fewer lists than places, the last places get no thread.
    """
    start = clock()
    for place in range(min(places(), len(heads)) - 1, -1, -1):
        spawn_at(heads, place, start_local_threads, pool, heads, sums)
    sync()
    return clock() - start


WORDS_PER_ELEMENT = 2
BYTES_PER_ELEMENT = 16
_SIMULATOR_BYTES_PER_ELEMENT = 72
# By default, a thread's list is long enough for a steady state: it has so many elements, and so many blocks.
ELEMENTS_PER_THREAD = 2048
BLOCKS_PER_THREAD = 32
MAX_ELEMENTS_FOR_BLOCKS = 2**22  # Large blocks raise the default no further than this.


def shuffle_by_blocks(seed: int, blocks: int, block: int) -> Ints:
    """Returns the numbers of all elements in a random order that keeps each block of `block` elements together.

    Three blocks of two elements might give [5, 4, 0, 1, 3, 2].
    """
    block_order = np.argsort(words(seed, blocks))
    order_within_blocks = np.argsort(words(seed + 1, blocks * block).reshape(blocks, block))
    return np.ravel(block_order[:, None] * block + order_within_blocks)


class Chase(Microbenchmark):
    """Each thread sums its part of a linked list of 16-byte elements, shuffled within blocks and between them."""

    block = Param.Int(64, "List elements per block; a block is on one nodelet", minimum=1, maximum=2**26)
    elements = Param.Int(
        None,
        "Elements of the whole list, rounded up to equally many blocks per place; if not given, enough for a steady "
        "state",
        minimum=1,
        maximum=2**29,
    )

    def load(self, memory: Memory) -> Launch:
        threads = self.count_threads()
        blocks = self._count_blocks(threads, memory.places)
        elements = blocks * self.block
        require_memory(_SIMULATOR_BYTES_PER_ELEMENT * elements, f"{self}, with {elements:,} elements,")

        # The list's nth element starts at the word addresses[n] of the pool, and has the value n.
        seed = self.simulation.stream(f"{self}.list")
        addresses = WORDS_PER_ELEMENT * shuffle_by_blocks(seed, blocks, self.block)
        pool = np.empty(WORDS_PER_ELEMENT * elements, np.int64)
        pool[addresses] = np.arange(elements)
        pool[addresses + NEXT] = np.roll(addresses, -1)
        # That makes a circle, which is broken just before each thread's first element.
        firsts = np.arange(threads) * elements // threads
        lasts = firsts - 1  # For thread 0 this is -1, the whole list's last element.
        pool[addresses[lasts] + NEXT] = END

        self._expected_sums = np.add.reduceat(np.arange(elements), firsts)
        self._sums = memory.striped(np.zeros(threads, int))
        self._counted_bytes = BYTES_PER_ELEMENT * elements
        self._description = f"pointer chasing, {elements:,} elements in blocks of {self.block:,}"
        placed_pool = memory.blocked(pool, block=WORDS_PER_ELEMENT * self.block)
        heads = memory.striped(addresses[firsts])
        return Launch(main, placed_pool, heads, self._sums)

    def is_right(self) -> bool:
        return bool((self._sums.values == self._expected_sums).all())

    def _count_blocks(self, threads: int, place_count: int) -> int:
        """Returns how many blocks the list has: equally many at each place, and at least an element per thread."""
        steady_elements = max(
            ELEMENTS_PER_THREAD * threads,
            min(BLOCKS_PER_THREAD * self.block * threads, MAX_ELEMENTS_FOR_BLOCKS),
            self.beyond_caches // BYTES_PER_ELEMENT,
        )
        least_elements = max(self.elements or steady_elements, threads)
        return ceil_div(least_elements, self.block * place_count) * place_count
