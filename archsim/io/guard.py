"""Keeps a command's outputs from replacing its inputs, or each other.

Whatever reads a file notes it with `note_input`. Whatever will write one claims it with `claim`, before the
simulation starts, so that a clash wastes no run. `Staging.commit` asks again before it renames anything.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from archsim.core.errors import ConfigError
from archsim.io.failures import writing

# The roles that several writers share. A role says what an output is, in the words of a message.
RESULT = "one of the run's results"
CHECKPOINT = "the checkpoint"
TRACE = "the trace"


class TextFromFile(str):
    """A parameter's value that comes from a YAML file, a CSV cell or a config.json.

    Such files are passed around, so a path in one does not count as named by the user who runs it.
    """


class Guard:
    """The files that one command reads and writes, by their real paths."""

    def __init__(self) -> None:
        self._inputs: dict[Path, str | None] = {}  # Each with the role of the output that may replace it.
        self._outputs: dict[Path, str] = {}  # Each with its role.
        self._output_folders: dict[Path, str] = {}  # Each with the role of an output below it.
        self._written: set[Path] = set()
        self._writable: set[Path] = set()  # The folders in which a write has been tried.
        self.cleanup = ExitStack()  # For staged files that a failed simulation would leave behind.

    def note_input(self, path: str | Path, successor: str | None = None) -> None:
        """Protects a file from all outputs, except one in the role `successor`, which is its next version.

        A file that this command has itself written needs no protection: a script may record a trace, replay it,
        and record it again.
        """
        real = real_path(path)
        if real in self._written or not os.path.isfile(real):  # noqa: PTH113 (it never raises)
            return
        for output, role in self._outputs.items():
            if role != successor and same_file(output, real):
                raise replaces_input(path, role)
        self._inputs[real] = successor

    def claim(self, path: str | Path, role: str, device_allowed: bool = False) -> None:
        """Reserves a path for an output, or raises an error that says why the output cannot go there."""
        real = real_path(path)
        with writing(f"{role} to {path}"):
            if real.is_dir():
                raise ConfigError(f"{path} cannot be {role}: it is a folder, not a regular file")
            if os.path.exists(path) and not real.is_file():  # noqa: PTH110 (a pipe's real path does not exist)
                if device_allowed:
                    return
                raise ConfigError(f"{path} cannot be {role}: it is not a regular file")
            self.require_replaceable(path, role)
            self.require_writable(real.parent)
        self._outputs[real] = role
        self._output_folders.update(dict.fromkeys(real.parents, role))

    def require_replaceable(self, path: str | Path, role: str) -> None:
        """Raises an error if the path is an input, or belongs to an output in another role."""
        real = real_path(path)
        if self._is_input(real, role):
            raise replaces_input(path, role)
        if self._outputs.get(real, role) != role:
            raise ConfigError(f"{path} would be both {self._outputs[real]} and {role}; give one of them another name")
        if real in self._output_folders:
            raise ConfigError(f"{path} would be both {role} and the folder of {self._output_folders[real]}")
        for folder in real.parents:
            if folder in self._outputs:
                raise ConfigError(f"{folder} would be both {self._outputs[folder]} and the folder of {role}")

    def require_writable(self, folder: Path) -> None:
        """Raises OSError unless files can be made in a folder, or in its nearest ancestor that exists.

        It tries a write, since permissions alone do not tell of a full or read-only disk.
        """
        existing = real_path(next(path for path in (folder, *folder.parents) if path.exists()))
        if existing not in self._writable:
            Path(tempfile.mkdtemp(prefix=".staging-", dir=existing)).rmdir()
            self._writable.add(existing)

    def is_in_use(self, path: Path, role: str) -> bool:
        """Returns whether the command reads or writes the file, which must then not be removed as stale.

        `role` is that of the files that are being committed. One that was claimed in that role and not written, as
        a run that stops early leaves out its chart, is stale after all.
        """
        real = real_path(path)
        return real in self._written or self._outputs.get(real, role) != role or self._is_input(real, None)

    def note_written(self, path: Path) -> None:
        """Records that this command has written a file, which it may then read and write again."""
        self._written.add(real_path(path))

    def _is_input(self, real: Path, role: str | None) -> bool:
        """Returns whether a file is an input, or an imported module, that an output in this role may not replace."""
        if not real.exists():
            return False
        inputs = [path for path, successor in self._inputs.items() if successor is None or successor != role]
        if real.suffix == ".py":
            inputs += _imported_files()
        if real.stat().st_nlink == 1:  # Without hard links, only a path of the same name can be the same file.
            inputs = [path for path in inputs if path.name.casefold() == real.name.casefold()]
        return any(same_file(path, real) for path in inputs)


_current: ContextVar[Guard] = ContextVar("guard")


def current_guard() -> Guard:
    """Returns the guard of the command in progress. Outside a command, each caller gets an empty one."""
    return _current.get(None) or Guard()


@contextmanager
def guarding() -> Iterator[Guard]:
    """Makes one guard serve all that happens inside. A command that runs within another shares the outer one's."""
    guard = current_guard()
    token = _current.set(guard)
    outer_cleanup = guard.cleanup
    try:
        with ExitStack() as guard.cleanup:
            yield guard
    finally:
        guard.cleanup = outer_cleanup
        _current.reset(token)


def real_path(path: str | Path) -> Path:
    """Returns a path with its symbolic links followed. Unlike `Path.resolve`, it accepts a circle of links."""
    return Path(os.path.realpath(path))


def same_file(one: str | Path, other: str | Path) -> bool:
    """Returns whether two paths lead to one existing file, also through links."""
    try:
        return Path(one).samefile(other)
    except OSError:
        return False


def replaces_input(path: str | Path, role: str) -> ConfigError:
    """Returns the error for an output that would replace one of the run's inputs."""
    return ConfigError(f"{path} is one of the run's inputs, and {role} would replace it; write somewhere else")


def _imported_files() -> list[Path]:
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    return [real_path(file) for file in files if isinstance(file, str)]
