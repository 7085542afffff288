"""Kernels that share a step's tasks among a given number of threads, and that add up what the places have counted."""

from typing import NamedTuple, Protocol

import numpy as np

from archsim.program import Array, Memory, fetch_add, kernel, parallel_range, places, remote_add


class Step(Protocol):
    """Tasks that can run in parallel. Task t belongs to place t mod places(), as word t of a striped array does."""

    def first(self, place: int) -> int:
        """Returns the first task of a place."""

    def end(self, place: int) -> int:
        """Returns a bound that all tasks of a place are below."""

    def run(self, task: int) -> None:
        """Carries out one task."""


class Workers(NamedTuple):
    """The threads that carry out steps. The threads of a place take its tasks one by one, from a shared counter."""

    threads: int  # On the whole machine.
    next_task: Array[int]  # A word at each place.
    total: Array[int]  # One word, at place 0.

    @kernel
    def run(self, step: Step) -> None:
        """Carries out all tasks of a step. With fewer threads than places, a thread serves several places in turn."""
        for first_place in parallel_range(min(self.threads, places()), grain=1, at=self.next_task):
            for place in range(first_place, places(), self.threads):
                first = step.first(place)
                end = step.end(place)
                if first < end:
                    # Each thread starts with a task of its own, and the counter hands out the later ones.
                    threads_here = max(1, (self.threads - place + places() - 1) // places())
                    first_shared = first + threads_here * places()
                    self.next_task[place] = first_shared
                    for own_task in parallel_range(first, min(first_shared, end), places(), grain=1):
                        task = own_task
                        while task < end:
                            step.run(task)
                            task = fetch_add(self.next_task, place, places())

    @kernel
    def collect(self, counters: Array[int]) -> int:
        """Returns the sum of a counter at each place, and clears the counters."""
        for place in parallel_range(places(), grain=1, at=counters):
            self.hand_in(counters, place)
        return self.take_total()

    @kernel
    def hand_in(self, counters: Array[int], place: int) -> None:
        """Moves one place's count to the total."""
        count = counters[place]
        if count != 0:
            counters[place] = 0
            remote_add(self.total, 0, count)

    @kernel
    def take_total(self) -> int:
        """Returns the sum of the counts that were handed in, and clears it."""
        total = self.total[0]
        self.total[0] = 0
        return total


def place_workers(memory: Memory, threads: int) -> Workers:
    """Allocates what `threads` threads need to share their tasks."""
    return Workers(threads, memory.striped(np.zeros(memory.places, int)), memory.local([0]))
