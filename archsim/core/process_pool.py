"""The standard library's process pool, set up so that none of its processes outlives the command."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager

from archsim.core.errors import ArchsimError
from archsim.core.host import end_with

FORK = multiprocessing.get_context("fork")  # A forked process does not pay for Python's start and the imports.


@contextmanager
def process_pool(workers: int | None = None, prepare: Callable[[], None] | None = None) -> Iterator[Executor]:
    """Yields a pool of forked processes, by default one per core. Each calls `prepare` before its first task.

    If an exception such as Ctrl-C leaves the block, the processes end at once, in the middle of their tasks.
    """
    earlier_children = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, FORK, initializer=_start_worker, initargs=(os.getpid(), prepare)) as pool:
        try:
            yield pool
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - earlier_children:
                worker.terminate()  # Shutting the pool down would wait for the tasks that have started.
            if isinstance(error, BrokenExecutor):
                raise ArchsimError("a worker process was killed, perhaps for want of memory") from None
            raise


def obey_parent(parent: int) -> None:
    """Leaves Ctrl-C to the parent process, and makes this process end when the parent ends or terminates it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    end_with(parent)


def _start_worker(parent: int, prepare: Callable[[], None] | None) -> None:
    obey_parent(parent)
    if prepare:
        prepare()
