"""The kernel language as a program sees it: `@kernel`, `Array` and the intrinsics.

    @kernel
    def add_up(values: Array[float], total: Array[float], start: int, end: int) -> None:
        own = 0.0
        for i in range(start, end):
            own += values[i]  # Each index is a load from simulated memory.
        remote_add(total, 0, own)

A place is where threads run and words live: a nodelet, or a core. A word's home is the place that holds it.

The compiler recognises each intrinsic by identity. Its body here is what it does when a kernel is called as
plain Python: one thread, on lists or numpy arrays, with each spawned thread run to its end on the spot.
"""

from __future__ import annotations

import functools
import inspect
import random as _random
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, ParamSpec, Protocol, TypeAlias, TypeVar

from archsim.core.errors import ConfigError

P = ParamSpec("P")
R = TypeVar("R")
N = TypeVar("N", int, float)


class Array(Protocol[N]):
    """An array of 8-byte words in simulated memory: `Array[int]` or `Array[float]`."""

    def __getitem__(self, index: int, /) -> N: ...
    def __setitem__(self, index: int, value: N, /) -> None: ...
    def __len__(self) -> int: ...


class Kernel(Generic[P, R]):
    """A function that simulated threads can run. Calling it from Python runs it as plain Python."""

    def __init__(self, function: Callable[P, R]) -> None:
        if not inspect.isfunction(function) or function.__name__ == "<lambda>":
            raise ConfigError("@kernel goes on a plain function, written with def")
        self.function: FunctionType = function
        functools.update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.function(*args, **kwargs)
        return result

    def __get__(self, record: object, owner: object = None) -> Any:
        """Binds a kernel that is a method of a NamedTuple to its record, for a call from Python."""
        return functools.partial(self.function, record) if isinstance(record, tuple) else self


AnyKernel: TypeAlias = Kernel[..., Any]


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Marks a function as a kernel, which simulated threads can run. Each of its parameters needs a type."""
    return Kernel(function)


def spawn(thread: Kernel[P, R], /, *args: P.args, **kwargs: P.kwargs) -> None:
    """Starts a thread that runs the kernel `thread` with these arguments, at this thread's own place."""
    thread(*args, **kwargs)


def spawn_at(array: Array[N], index: int, thread: Kernel[P, R], /, *args: P.args, **kwargs: P.kwargs) -> None:
    """Starts a thread that runs the kernel `thread` with these arguments, at the home of `array[index]`."""
    thread(*args, **kwargs)


def parallel_range(*bounds: int, grain: int = 1, at: Array[Any] | None = None) -> range:
    """Makes a `for` loop run in parallel, as Cilk's `cilk_for` does. The bounds are those of `range`.

    Threads are spawned as a binary tree, until each has at most `grain` iterations. With `at`, the thread whose first
    iteration is i starts at the home of `at[i]`. The loop ends with a `sync`.
    """
    return range(*bounds)


def sync() -> None:
    """Waits for the threads that this one has spawned."""


def fence() -> None:
    """Waits until this thread's posted writes and updates are acknowledged."""


def lock(array: Array[int], index: int, /) -> None:
    """Takes the lock in `array[index]`, which is 0 when free. Waiters get it in order of arrival."""
    array[index] = 1


def unlock(array: Array[int], index: int, /) -> None:
    """Releases the lock in `array[index]`."""
    array[index] = 0


def barrier(array: Array[int], index: int, threads: int, /) -> None:
    """Waits until `threads` threads have reached the barrier in `array[index]`, which starts as 0."""


def fetch_add(array: Array[N], index: int, value: N, /) -> N:
    """Adds `value` to `array[index]` atomically, and returns the old value."""
    old = array[index]
    array[index] = old + value
    return old


def fetch_min(array: Array[N], index: int, value: N, /) -> N:
    """Lowers `array[index]` to at most `value` atomically, and returns the old value."""
    return swap(array, index, min(array[index], value))


def fetch_max(array: Array[N], index: int, value: N, /) -> N:
    """Raises `array[index]` to at least `value` atomically, and returns the old value."""
    return swap(array, index, max(array[index], value))


def fetch_and(array: Array[int], index: int, value: int, /) -> int:
    """Does `array[index] &= value` atomically, and returns the old value."""
    return swap(array, index, array[index] & value)


def fetch_or(array: Array[int], index: int, value: int, /) -> int:
    """Does `array[index] |= value` atomically, and returns the old value."""
    return swap(array, index, array[index] | value)


def fetch_xor(array: Array[int], index: int, value: int, /) -> int:
    """Does `array[index] ^= value` atomically, and returns the old value."""
    return swap(array, index, array[index] ^ value)


def swap(array: Array[N], index: int, value: N, /) -> N:
    """Stores `value` in `array[index]` atomically, and returns the old value."""
    old = array[index]
    array[index] = value
    return old


def compare_and_swap(array: Array[N], index: int, expected: N, value: N, /) -> N:
    """Stores `value` in `array[index]` if that has the bits of `expected`, atomically, and returns the old value."""
    old = array[index]
    if old == expected:
        array[index] = value
    return old


def remote_add(array: Array[N], index: int, value: N, /) -> None:
    """Adds `value` to `array[index]` atomically at the word's home, while the thread stays where it is."""
    array[index] += value


def remote_min(array: Array[N], index: int, value: N, /) -> None:
    """Lowers `array[index]` to at most `value`, atomically at the word's home. The thread stays where it is."""
    array[index] = min(array[index], value)


def remote_max(array: Array[N], index: int, value: N, /) -> None:
    """Raises `array[index]` to at least `value`, atomically at the word's home. The thread stays where it is."""
    array[index] = max(array[index], value)


def remote_and(array: Array[int], index: int, value: int, /) -> None:
    """Does `array[index] &= value` atomically at the word's home, while the thread stays where it is."""
    array[index] &= value


def remote_or(array: Array[int], index: int, value: int, /) -> None:
    """Does `array[index] |= value` atomically at the word's home, while the thread stays where it is."""
    array[index] |= value


def remote_xor(array: Array[int], index: int, value: int, /) -> None:
    """Does `array[index] ^= value` atomically at the word's home, while the thread stays where it is."""
    array[index] ^= value


def flush(array: Array[N], index: int, /) -> None:
    """Asks the home of `array[index]` to drop that word from any cache."""


def lowest_bit(word: int, /) -> int:
    """Returns the position of the lowest bit that is set, or 64 if none is."""
    return (word & -word).bit_length() - 1 if word else 64


def popcount(word: int, /) -> int:
    """Returns how many of a word's 64 bits are set."""
    return (int(word) % 2**64).bit_count()


def random() -> float:
    """Returns a float in [0, 1) from the thread's own random stream."""
    return _random.random()


def randrange(bound: int, /) -> int:
    """Returns an int in [0, bound) from the thread's own random stream."""
    return _random.randrange(bound)


def clock() -> int:
    """Returns the current tick."""
    return time.perf_counter_ns() * 1000


def here() -> int:
    """Returns the number of the place where the thread is."""
    return 0


def places() -> int:
    """Returns how many places the machine has."""
    return 1


def slots() -> int:
    """Returns how many threads the whole machine runs at once."""
    return 1


def phase(name: str, /) -> None:
    """Counts what this thread and its later children do from here on under `name` in the statistics."""


def notify(value: int, /) -> None:
    """Calls the workload's `notified` on the host, which takes no simulated time."""
