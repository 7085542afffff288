"""Tells archsim's own two kinds of trace from other files, without importing the models that replay them."""

import os
from pathlib import Path

from archsim.core.errors import InputError
from archsim.io.reading import read_chunks

PROGRAM_TRACE_MAGIC = b"archsim program trace "
TASK_GRAPH_MAGIC = b"archsim task graph "


def is_program_trace(path: str | Path) -> bool:
    """Returns whether a file starts as a program trace does."""
    return _starts_with(path, PROGRAM_TRACE_MAGIC)


def is_task_graph(path: str | Path) -> bool:
    """Returns whether a file starts as a task graph does."""
    return _starts_with(path, TASK_GRAPH_MAGIC)


def _starts_with(path: str | Path, magic: bytes) -> bool:
    """Returns whether a file's content starts with some bytes. A pipe's never does, since a look would consume it."""
    try:
        return os.path.isfile(path) and next(read_chunks(path), b"").startswith(magic)  # noqa: PTH113 (takes any text)
    except InputError:
        return False
