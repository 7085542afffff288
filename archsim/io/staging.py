"""New files are written into a hidden folder, and get their names together once all of them are whole."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from archsim.core.errors import ConfigError
from archsim.io.failures import writing
from archsim.io.guard import current_guard, real_path
from archsim.io.locks import folder_lock

PREFIX = ".staging-"
S = TypeVar("S", bound="Staging")


class Staging:
    """Files on their way into `destination`. Those that are not committed vanish when it is closed.

    `role` is what the guard knows the files as, and `description` completes the message "cannot write ...".
    """

    def __init__(self, destination: Path, role: str, description: str) -> None:
        self.destination = destination.absolute()  # A script may change folder.
        self._role = role
        self._description = description
        self._guard = current_guard()
        self._root = self.destination / f"{PREFIX}{secrets.token_hex(8)}"
        self.path = self._root / "new"  # Where the new files are written.
        self._old = self._root / "old"  # Where a commit moves the files that it replaces.
        self._made_folders = [folder for folder in self._root.parents if not folder.exists()]
        self._holds_old_files = False  # True if a failed commit could not even put them back.

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Removes the files that were not committed, and any folder that was made for them and is now empty."""
        if not self._holds_old_files:
            shutil.rmtree(self._root, ignore_errors=True)
        for folder in self._made_folders:
            with suppress(OSError):
                folder.rmdir()

    def probe(self) -> None:
        """Makes the destination, and finds out whether it can be written."""
        with writing(self._description):
            self.destination.mkdir(parents=True, exist_ok=True)
            self._guard.require_writable(self.destination)

    @contextmanager
    def folder(self, subfolder: str = "") -> Iterator[Path]:
        """Yields the folder to write the new files into, and reports a write that fails."""
        with writing(self._description):
            self.destination.mkdir(parents=True, exist_ok=True)
            (self.path / subfolder).mkdir(parents=True, exist_ok=True)
            yield self.path / subfolder

    def names(self) -> list[str]:
        """Returns the files staged so far, relative to the destination."""
        return sorted(str(path.relative_to(self.path)) for path in self.path.rglob("*") if path.is_file())

    def commit(self, find_stale: Callable[[], Iterable[str]] = tuple, keep_old_in: str | None = None) -> None:
        """Gives the staged files their names, and removes the old files that `find_stale` lists.

        This is the one function through which archsim replaces or removes a user's file. It holds the folder's
        lock, so two commands never mix their files. It refuses to replace an input or another output of the
        command, and leaves such a file where it is if it is stale. If anything fails, the old files stay.
        With `keep_old_in`, the replaced and the stale files move to that new subfolder.
        """
        names = self.names()
        if not names:
            return
        with writing(self._description), folder_lock(self.destination):
            for name in names:
                self._require_replaceable(self.destination / name)
            listed = {os.path.normpath(name) for name in find_stale()}
            stale = [name for name in listed - set(names) if self._may_remove(name)]
            replaced = [name for name in names if os.path.lexists(self.destination / name)]
            if len(names) == 1:  # Such as a checkpoint. Flushing all of a run's results would add 70 ms to each run.
                _flush_to_disk(self.path / names[0])
            self._exchange(names, [*replaced, *stale])
            for name in stale:
                self._remove_empty_folders(name)
            if keep_old_in and self._old.exists():
                self._old.rename(self.destination / keep_old_in)
        for name in names:
            self._guard.note_written(self.destination / name)

    def rescue(self) -> Path:
        """Keeps files that cannot be committed in a new, visible folder of the destination, and returns it."""
        folder = self.destination / self._root.name.replace(PREFIX, "unsaved-")
        with writing(self._description):
            return self.path.rename(folder)

    def _require_replaceable(self, path: Path) -> None:
        if path.exists() and not path.is_file():
            raise ConfigError(f"cannot write {self._description}: {path.name} is not a regular file")
        self._guard.require_replaceable(path, self._role)

    def _may_remove(self, name: str) -> bool:
        """Returns whether a stale name is a file inside the destination that the command does not use.

        A list of stale files is itself read from a file, so it may name anything.
        """
        path = self.destination / name
        if Path(name).is_absolute() or ".." in Path(name).parts:
            return False
        if not os.path.isfile(path):  # noqa: PTH113 (it takes any text without raising)
            return False
        inside = real_path(path).is_relative_to(real_path(self.destination))
        return inside and not self._guard.is_in_use(path, self._role)

    def _exchange(self, new: list[str], old: list[str]) -> None:
        """Moves all old files out before any new one comes in, so that even a kill leaves no mixture."""
        if len({*new, *old}) == 1:
            old = []  # One rename replaces a single file, which a reader then never finds missing.
        moves = [(self.destination / name, self._old / name) for name in old]
        moves += [(self.path / name, self.destination / name) for name in new]
        for _, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
        done: list[tuple[Path, Path]] = []
        try:
            for source, target in moves:
                source.replace(target)
                done.append((source, target))
        except BaseException:
            if len(moves) > 1:
                self._undo(moves[: len(done) + 1])  # Ctrl-C may have come just after the last rename.
            raise

    def _undo(self, moves: list[tuple[Path, Path]]) -> None:
        """Reverses those of the moves that have happened."""
        try:
            for source, target in reversed(moves):
                if os.path.lexists(target) and not os.path.lexists(source):
                    target.replace(source)
        except OSError:
            self._holds_old_files = True
            raise

    def _remove_empty_folders(self, name: str) -> None:
        with suppress(OSError):
            for folder in Path(name).parents[:-1]:
                (self.destination / folder).rmdir()


class StagedFile(Staging):
    """One file on its way to `path`. If that is a symbolic link, the file that it leads to is replaced."""

    def __init__(self, path: str | Path, role: str) -> None:
        current_guard().claim(path, role)
        self._name = real_path(path).name
        super().__init__(real_path(path).parent, role, f"{role} to {path}")

    @contextmanager
    def file(self) -> Iterator[Path]:
        """Yields the path to write to, and reports a write that fails."""
        with self.folder() as folder:
            yield folder / self._name


@contextmanager
def new_file(path: str | Path, role: str) -> Iterator[Path]:
    """Yields a path to write to. What is written there takes the place of `path` if the block ends well."""
    with StagedFile(path, role) as staged:
        with staged.file() as file:
            yield file
        staged.commit()


def remove_abandoned(destination: Path) -> None:
    """Removes the new files that killed commands have left. The caller knows that none is still at work there."""
    for root in destination.glob(f"{PREFIX}*"):
        if not (root / "old").exists():  # If it does, the kill came during a commit, and old results are in it.
            shutil.rmtree(root, ignore_errors=True)


def _flush_to_disk(path: Path) -> None:
    """Writes a file through to the disk, so that a power cut after its rename leaves the old file or the new."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
