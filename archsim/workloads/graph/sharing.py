"""Kernels that share a step's tasks among a given number of threads, and that add up what the places have counted."""

from typing import NamedTuple, Protocol

import numpy as np

from archsim.program import Array, Memory, fetch_add, kernel, parallel_range, places, remote_add
from archsim.program.memory import SimArray

LINE = 8  # Words in a cache line. Each place has a line of an array of counters, so that cores do not share lines.


class Step(Protocol):
    """Tasks that can run in parallel. Task t belongs to place t mod places(), as word t of a striped array does."""

    def first(self, place: int) -> int:
        """Returns the first task of a place."""

    def end(self, place: int) -> int:
        """Returns a bound that all tasks of a place are below."""

    def run(self, task: int, place: int) -> None:
        """Carries out one task of a place."""


class Body(Protocol):
    """The body of a parallel loop over all vertices, or over all edges."""

    def handle(self, item: int, place: int) -> None:
        """Handles one vertex or edge. It may use the counters of `place`."""


class ByWord(NamedTuple):
    """The loop for nodelets. Each item is a task, which starts at the home of the item's words."""

    items: int
    body: Body

    @kernel
    def first(self, place: int) -> int:
        return place

    @kernel
    def end(self, place: int) -> int:
        return self.items

    @kernel
    def run(self, task: int, place: int) -> None:
        self.body.handle(task, place)


class ByLine(NamedTuple):
    """The loop for a multicore. A task is the items whose words share a cache line, so one core writes that line."""

    items: int
    body: Body

    @kernel
    def first(self, place: int) -> int:
        return place

    @kernel
    def end(self, place: int) -> int:
        return (self.items + LINE - 1) // LINE

    @kernel
    def run(self, task: int, place: int) -> None:
        for item in range(LINE * task, min(LINE * task + LINE, self.items)):
            self.body.handle(item, place)


class Workers(NamedTuple):
    """The threads that carry out steps. The threads of a place take its tasks one by one, from a shared counter."""

    threads: int  # On the whole machine.
    homes: Array[int]  # Word p is at place p. It only says where to spawn.
    next_task: Array[int]  # Counters.
    total: Array[int]  # One word, at place 0.

    @kernel
    def run(self, step: Step) -> None:
        """Carries out all tasks of a step. With fewer threads than places, a thread serves several places in turn."""
        for first_place in parallel_range(min(self.threads, places()), grain=1, at=self.homes):
            for place in range(first_place, places(), self.threads):
                first = step.first(place)
                end = step.end(place)
                if first < end:
                    # Each thread starts with a task of its own, and the counter hands out the later ones.
                    threads_here = max(1, (self.threads - place + places() - 1) // places())
                    first_shared = first + threads_here * places()
                    self.next_task[LINE * place] = first_shared
                    for own_task in parallel_range(first, min(first_shared, end), places(), grain=1):
                        task = own_task
                        while task < end:
                            step.run(task, place)
                            task = fetch_add(self.next_task, LINE * place, places())

    @kernel
    def collect(self, counters: Array[int]) -> int:
        """Returns the sum of each place's first counter, and clears those counters."""
        for place in parallel_range(places(), grain=1, at=self.homes):
            self.hand_in(counters, LINE * place)
        total: int = self.take_total()
        return total

    @kernel
    def hand_in(self, counters: Array[int], index: int) -> None:
        """Moves one count to the total."""
        count = counters[index]
        if count != 0:
            counters[index] = 0
            remote_add(self.total, 0, count)

    @kernel
    def take_total(self) -> int:
        """Returns the sum of the counts that were handed in, and clears it."""
        total = self.total[0]
        self.total[0] = 0
        return total


def place_counters(memory: Memory, kind: type = int) -> SimArray:
    """Allocates an array of counters that start as 0. Those of place p are the line from word LINE * p on."""
    return memory.blocked(np.zeros(LINE * memory.places, kind), block=LINE)


def place_workers(memory: Memory, threads: int) -> Workers:
    """Allocates what `threads` threads need to share their tasks."""
    return Workers(threads, memory.striped(np.arange(memory.places)), place_counters(memory), memory.local([0]))
