"""Locks that keep two commands out of each other's way. The system releases them when a process dies."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archsim.core.errors import UserError
from archsim.io.failures import writing


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Waits until no other command is committing to the folder. The lock is on the folder, and leaves no file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"archsim: waiting for another process, which has locked {folder}", file=sys.stderr)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def exclusive(lock_file: Path, refusal: str) -> Iterator[None]:
    """Holds the lock on a file, or raises UserError with the text `refusal` if another process has it.

    Processes that are forked meanwhile do not inherit the lock.
    """
    with writing(f"to {lock_file.parent}"):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        file = lock_file.open("a")
    with file:
        with writing(f"to {lock_file.parent}"):
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise UserError(refusal) from None
        yield
