"""Calls functions in parallel, each in a forked process of its own, so that a crash fails only that call.

A process pool schedules the calls. A worker that dies would break the whole pool, so the workers run no call
themselves: each forks a child for the call, and waits for it.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn, TypeVar

from archsim.core.errors import ArchsimError
from archsim.core.process_pool import FORK, obey_parent, process_pool

K = TypeVar("K")
T = TypeVar("T")

# In a worker, all the pool's calls. They arrive by the fork, so a call need not be something that pickle can send.
# A call's result may be of any type, and `in_processes` gives it back to a caller who knows which.
_calls: list[Callable[[], Any]] = []


class Failure(NamedTuple):
    """Stands in for the result of a call that raised an exception, or whose process died."""

    message: str


def usable_cores() -> int:
    """Returns the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_processes(calls: Mapping[K, Callable[[], T]], jobs: int) -> Generator[tuple[K, T | Failure], None, None]:
    """Makes up to `jobs` calls at once, and yields each one's key and result as it ends.

    Closing the generator ends the calls that still run.
    """
    if not calls:
        return
    prepare = partial(_prepare_worker, list(calls.values()))
    with _reporting_failed_forks(), process_pool(min(jobs, len(calls)), prepare) as pool:
        keys = {pool.submit(_call_by_index, index): key for index, key in enumerate(calls)}
        for future in as_completed(keys):
            yield keys.pop(future), future.result()


def in_own_process(call: Callable[[], T]) -> T | Failure:
    """Makes one call in a forked process, and returns its result. The calling process must have only one thread."""
    with _reporting_failed_forks():
        receiver, sender = FORK.Pipe(duplex=False)
        child = FORK.Process(target=_call_and_send, args=(call, sender, os.getpid()))
        child.start()
    sender.close()  # Only then does the child's death end the pipe.
    with receiver:
        try:
            result: T | Failure = receiver.recv()
        except (EOFError, OSError):
            child.join()
            return _failure_by_exit(child.exitcode or 0)
    child.kill()  # It would wait for any thread that a script has left running.
    child.join()
    return result


@contextmanager
def _reporting_failed_forks() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ArchsimError(f"cannot start another process ({error.strerror}); try fewer --jobs") from None


def _prepare_worker(calls: Sequence[Callable[[], object]]) -> None:
    _calls[:] = calls
    signal.signal(signal.SIGTERM, _end_worker)


def _end_worker(*_signal_and_frame: object) -> NoReturn:
    """Ends a worker after its child, so that no call still writes files once the pool has shut down."""
    for child in multiprocessing.active_children():
        child.kill()
        child.join()
    os._exit(1)


def _call_by_index(index: int) -> Any:
    return in_own_process(_calls[index])


def _call_and_send(call: Callable[[], object], sender: Connection, parent: int) -> None:
    obey_parent(parent)  # A run that took Ctrl-C itself would save half its statistics as a result.
    try:
        result = call()
    except ArchsimError as error:
        result = Failure(str(error))
    except MemoryError:
        result = Failure("this run needs more memory than the host will give it")
    except Exception as error:
        traceback.print_exc()
        result = Failure(f"{type(error).__name__}: {error}")
    with suppress(OSError):  # A log on a full disk must not hide the result, which reports the full disk.
        sys.stdout.flush()
        sys.stderr.flush()
    sender.send(result)


def _failure_by_exit(exit_code: int) -> Failure:
    """Describes a process that ended without a result. A negative code is the signal that ended it."""
    if exit_code < 0:
        return Failure(f"its process was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})")
    return Failure(f"its process exited with {exit_code}")
