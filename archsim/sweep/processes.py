"""Calls functions in forked processes, one each: none pays for Python's start, or sees what another did."""

from __future__ import annotations

import os
import pickle
import selectors
import signal
import sys
import traceback
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, NoReturn, TypeVar

from archsim.core.errors import ArchsimError
from archsim.core.host import end_with

K = TypeVar("K")
T = TypeVar("T")


class Failure(NamedTuple):
    message: str


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_processes(calls: Mapping[K, Callable[[], T]], jobs: int) -> Generator[tuple[K, T | Failure], None, None]:
    """Each call's result as it ends. Closing this ends the processes that still run."""
    waiting = iter(calls.items())
    with selectors.DefaultSelector() as running:
        try:
            while True:
                for key, call in islice(waiting, jobs - len(running.get_map())):
                    pipe, pid = _fork(call)
                    running.register(pipe, selectors.EVENT_READ, (key, pid, bytearray()))
                if not running.get_map():
                    return
                for ready, _ in running.select():
                    key, pid, answer = ready.data
                    if chunk := os.read(ready.fd, 2**20):
                        answer += chunk
                        continue
                    running.unregister(ready.fd)
                    os.close(ready.fd)
                    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                    yield key, pickle.loads(answer) if answer and not status else _death(status)
        finally:
            for left in running.get_map().values():
                with suppress(OSError):
                    os.kill(left.data[1], signal.SIGKILL)
                    os.waitpid(left.data[1], 0)
                os.close(left.fd)


def _death(status: int) -> Failure:
    cause = f"was ended by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
    return Failure(f"its process {cause}")


def _fork(call: Callable[[], object]) -> tuple[int, int]:
    sys.stdout.flush()
    sys.stderr.flush()
    parent = os.getpid()
    try:
        reading, writing = os.pipe()
        pid = os.fork()
    except OSError as error:
        raise ArchsimError(f"cannot start another process ({error.strerror}); try fewer --jobs") from None
    if not pid:
        os.close(reading)
        _answer(call, writing, parent)
    os.close(writing)
    return reading, pid


def _answer(call: Callable[[], object], pipe: int, parent: int) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # A run that took Ctrl-C would save half its statistics.
        end_with(parent)
        try:
            result = call()
        except ArchsimError as error:
            result = Failure(str(error))
        except MemoryError:
            result = Failure("this run needs more memory than the host will give it")
        except Exception as error:
            traceback.print_exc()
            result = Failure(f"{type(error).__name__}: {error}")
        with suppress(OSError):  # A log on a full disk must not hide the result, which says so.
            sys.stdout.flush()
            sys.stderr.flush()
        with os.fdopen(pipe, "wb") as file:
            pickle.dump(result, file)
        status = 0
    finally:
        os._exit(status)
