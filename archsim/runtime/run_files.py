"""The files that a tree of SimObjects reads and writes, and the check that they do not clash."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.io.guard import CHECKPOINT, TRACE, TextFromFile, current_guard, real_path, replaces_input, same_file

_FIRST_LINE_OF_A_TRACE = re.compile(rb"archsim (program trace|task graph) \d+\n")


def input_files(member: SimObject) -> list[str]:
    """Returns the paths that an object's parameters name or imply. Some may be no files, but a preset's name."""
    paths: list[str] = []
    for name, parameter in member._parameters.items():
        if parameter.type.is_path and (value := getattr(member, name)):
            paths += value if isinstance(value, tuple) else [value]
    return [*paths, *getattr(member, "input_files", list)()]


def trace_writers(objects: Iterable[SimObject]) -> list[SimObject]:
    """Returns the workloads that have been asked to save a trace."""
    return [member for member in objects if member._values.get("trace_out") is not None]


def guard_files(objects: Sequence[SimObject], inputs: Iterable[str], checkpoint: Path | None) -> None:
    """Notes a simulation's inputs and claims its traces, before any of its objects is created."""
    guard = current_guard()
    inputs = list(inputs)
    for path in inputs:
        # A run may go on from a checkpoint and leave a later one in its place.
        guard.note_input(path, CHECKPOINT if Path(path) == checkpoint else None)
    writers: dict[Path, SimObject] = {}
    for member in trace_writers(objects):
        path = member.trace_out
        if not path:
            raise ConfigError(f"{member}.trace_out is empty; give it a file's name")
        if any(same_file(path, other) for other in inputs):
            raise replaces_input(path, TRACE)
        if (other := writers.setdefault(real_path(path), member)) is not member:
            raise ConfigError(f"{other} and {member} would both write their traces to {path}")
        guard.claim(path, TRACE)
        if isinstance(path, TextFromFile) and Path(path).exists() and not _is_a_trace(Path(path)):
            raise ConfigError(
                f"{member}.trace_out would replace {path}, which is not a trace that archsim wrote. The path comes "
                "from a file; to replace it, name it yourself with --trace-out"
            )


def _is_a_trace(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(_FIRST_LINE_OF_A_TRACE.fullmatch(file.readline(64)))
    except OSError:
        return False
