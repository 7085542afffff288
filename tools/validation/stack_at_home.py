"""STREAM as it would run if one of its loop's variables were on a stack that stays where the threads were spawned.

tools/validation/chick.py runs this file as a workload, to test that explanation of the Chick's slow serial spawning.
"""

import numpy as np

from archsim.program import Array, Memory, SimArray, kernel, spawn

ELEMENTS_PER_THREAD = 512


@kernel
def add(a: Array[int], b: Array[int], c: Array[int], stack: Array[int], first: int) -> None:
    """Computes one thread's elements of c = a + b. It reads the loop's step from the stack each time."""
    i = first
    end = first + ELEMENTS_PER_THREAD
    while i < end:
        c[i] = a[i] + b[i]
        i += stack[0]


@kernel
def main(a: Array[int], b: Array[int], c: Array[int], stack: Array[int]) -> None:
    """Spawns all threads on nodelet 0, which holds the stack."""
    for first in range(0, len(a), ELEMENTS_PER_THREAD):
        spawn(add, a, b, c, stack, first)


def setup(memory: Memory, threads: int = 64) -> dict[str, SimArray]:
    """Allocates the striped arrays, and a stack whose one word is the step."""
    arrays = {name: memory.striped(np.ones(threads * ELEMENTS_PER_THREAD, int)) for name in "abc"}
    return arrays | {"stack": memory.local([1])}
