"""STREAM's ADD, with four ways of starting its threads."""

from typing import NamedTuple, Protocol

import numpy as np

from archsim.config.param import Param
from archsim.core.errors import ConfigError
from archsim.core.host import require_memory
from archsim.program import Array, Launch, Memory, clock, kernel, places, spawn, spawn_at, sync
from archsim.workloads.micro.benchmark import Microbenchmark
from archsim.workloads.micro.stream_rows import RowVectors, place_in_rows


class Vectors(NamedTuple):
    """The arrays of c = a + b. All are striped, so element i is at the place i modulo the number of places."""

    a: Array[int]
    b: Array[int]
    c: Array[int]

    @kernel
    def add_element(self, i: int) -> None:
        """Computes c[i] = a[i] + b[i]."""
        self.c[i] = self.a[i] + self.b[i]  # The statistic lineMigrations is named by this line's number.


class AnyVectors(Protocol):
    """The three arrays in either layout."""

    def add_element(self, i: int) -> None:
        """Computes c[i] = a[i] + b[i]."""


@kernel
def add(v: AnyVectors, first: int, count: int, stride: int) -> None:
    """Computes `count` elements of c: first, first + stride, and so on."""
    for i in range(first, first + count * stride, stride):
        v.add_element(i)


@kernel
def spawn_serially(v: AnyVectors, first: int, count: int, stride: int, threads: int) -> None:
    """Spawns the threads one after another, and gives each a consecutive share of the elements that `add` names."""
    share, remainder = count // threads, count % threads
    for thread in range(threads):
        # The first `remainder` threads get one element more.
        elements_before = thread * share + min(thread, remainder)
        spawn(add, v, first + elements_before * stride, share + int(thread < remainder), stride)


@kernel
def spawn_recursively(v: AnyVectors, first: int, count: int, stride: int, threads: int) -> None:
    """Shares the elements that `add` names among the threads, which it spawns as a binary tree.

    It hands half of its threads and their elements to a child, again and again, until it is left with one thread's
    share. It then adds those elements itself.
    """
    while threads > 1:
        child_threads = threads >> 1
        child_count = count * child_threads // threads
        spawn(spawn_recursively, v, first, child_count, stride, child_threads)
        first, count, threads = first + child_count * stride, count - child_count, threads - child_threads
    add(v, first, count, stride)


@kernel
def spawn_at_places(v: Vectors, place: int, end: int, threads: int, recursive: int) -> None:
    """Starts the threads of the places from `place` up to `end`, each on only the elements at its own place.

    It runs at `place`. It first hands the later places to copies of itself there: half of those left at a time if
    `recursive`, and else one at a time. It then starts this place's share of the machine's `threads`.
    """
    while end - place > 1:
        other = (place + end) >> 1 if recursive else end - 1
        spawn_at(v.a, other, spawn_at_places, v, other, end, threads, recursive)
        end = other
    used = min(threads, places())
    # Elements are dealt round robin to all places, and threads to the `used` places.
    count, own_threads = (len(v.a) - place + places() - 1) // places(), (threads - place + used - 1) // used
    if recursive:
        spawn_recursively(v, place, count, places(), own_threads)
    else:
        spawn_serially(v, place, count, places(), own_threads)


@kernel
def main(v: Vectors, threads: int, recursive: int, remote: int) -> int:
    """Starts the threads in the way that --spawn names, and returns the ticks until all have ended."""
    start = clock()
    if remote:
        spawn_at_places(v, 0, min(threads, places()), threads, recursive)
    elif recursive:
        spawn_recursively(v, 0, len(v.a), 1, threads)
    else:
        spawn_serially(v, 0, len(v.a), 1, threads)
    sync()
    return clock() - start


@kernel
def main_in_rows(v: RowVectors, length: int, threads: int, recursive: int) -> int:
    """Does as `main` for arrays in rows, on which all threads are spawned from one place."""
    start = clock()
    if recursive:
        spawn_recursively(v, 0, length, 1, threads)
    else:
        spawn_serially(v, 0, length, 1, threads)
    sync()
    return clock() - start


CHECKED_AT_ONCE = 8192  # Elements of the result. So few stay in the host's cache, and need no new memory.
ELEMENTS_PER_THREAD = 2048  # By default, for a steady state.
BYTES_PER_ELEMENT = 24  # Two words read and one written.
_SIMULATOR_BYTES_PER_ELEMENT = 48


class Stream(Microbenchmark):
    """c[i] = a[i] + b[i] on striped integers, counted as 24 bytes per element."""

    spawn = Param.Choice(["serial", "recursive", "serial-remote", "recursive-remote"])(
        None,
        "How threads are spawned: by a loop or as a tree. The remote ways give a thread only its own nodelet's "
        "elements, which on a multicore is false sharing. If not given, serial-remote on nodelets, and else serial",
    )
    layout = Param.Choice(["striped", "rows"])(
        "striped", "How the arrays lie: striped by word, or in a row per nodelet that each access looks up"
    )
    elements = Param.Int(
        None, f"Elements of each array; {ELEMENTS_PER_THREAD:,} per thread if not given", minimum=1, maximum=2**31 - 1
    )

    def load(self, memory: Memory) -> Launch:
        in_rows = self.layout == "rows"
        way = self.spawn or ("serial-remote" if self._places[0].migrates and not in_rows else "serial")
        remote = way.endswith("remote")
        if remote and in_rows:
            raise ConfigError(f"{self}.layout: rows is for the serial and recursive ways, and this is {way}")
        threads = self.count_threads()
        # A remote way leaves out the elements of any place that gets no thread.
        used_places = min(threads, memory.places) if remote else memory.places
        length = self.elements
        if length is None:
            # The arrays are striped over all places, so they grow by as much as is left out. With threads on 2 of 8
            # places, they are 4 times as long as the elements that are to be added.
            elements_to_add = self._steady_elements(threads)
            length = elements_to_add * memory.places // used_places
        if remote:  # `spawn_at` names a place by an element there, so each place needs one.
            length = max(length, memory.places)
        require_memory(_SIMULATOR_BYTES_PER_ELEMENT * length, f"{self}, with {length:,} elements,")

        self._is_added = np.arange(length) % memory.places < used_places
        added = int(self._is_added.sum())
        self._counted_bytes = BYTES_PER_ELEMENT * added
        self._description = f"STREAM on {added:,} elements, spawned {way}"
        if self._places[0].migrates and memory.places > 1 and not remote and not in_rows:
            self._remark = "to compare with the rates that were measured on the Chick, add --layout rows"
        if in_rows:
            self._description += ", in rows"
            rows = place_in_rows(memory, np.arange(length), 2 * np.arange(length))
            self._a, self._b, self._c = rows.a.words, rows.b.words, rows.c.words
            return Launch(main_in_rows, rows, length, threads, way == "recursive")
        self._a = memory.striped(np.arange(length))
        self._b = memory.striped(2 * np.arange(length))
        self._c = memory.striped(np.zeros(length, int))
        return Launch(main, Vectors(self._a, self._b, self._c), threads, way.startswith("recursive"), remote)

    def is_right(self) -> bool:
        a, b, c = (array.values[: len(self._is_added)] for array in (self._a, self._b, self._c))  # Rows are padded.
        parts = (slice(first, first + CHECKED_AT_ONCE) for first in range(0, len(c), CHECKED_AT_ONCE))
        return all(np.array_equal(c[part], (a[part] + b[part]) * self._is_added[part]) for part in parts)

    def _steady_elements(self, threads: int) -> int:
        """Returns how many elements keep the threads busy for long enough, and are too many for any cache."""
        return max(ELEMENTS_PER_THREAD * threads, self.beyond_caches // BYTES_PER_ELEMENT)
