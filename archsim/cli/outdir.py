"""The output folder. Results are staged inside it and renamed at the end, so a failed run changes nothing."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from archsim.core.errors import UserError

MANIFEST = ".archsim-results"  # The files that the last run wrote, a line each.


class Outdir:
    def __init__(self, path: Path) -> None:
        self.name = path
        self.path = path.absolute()  # The script may change folder.

    def __enter__(self) -> Outdir:
        """Finds out before the run whether its results can be kept."""
        with self._reporting():
            self._created = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
            self.path.mkdir(parents=True, exist_ok=True)
            self._stage = Path(tempfile.mkdtemp(prefix=".staging-", dir=self.path))
            self._stage.rmdir()  # Until there is something to stage, so that a killed run leaves nothing.
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._stage, ignore_errors=True)
        for folder in self._created:
            with contextlib.suppress(OSError):
                folder.rmdir()

    @contextlib.contextmanager
    def staging(self, subfolder: str) -> Iterator[Path]:
        with self._reporting():
            yield self._stage / subfolder

    @contextlib.contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """Where to write one file that is not among a run's results. It gets its name once it is whole."""
        with self._reporting():
            self._stage.mkdir()
            yield self._stage / name
            (self._stage / name).replace(self.path / name)

    def commit(self) -> None:
        """Moves the results in, and removes those of the last run that would pass for this one's."""
        with self._reporting():
            names = sorted(str(p.relative_to(self._stage)) for p in self._stage.rglob("*") if p.is_file())
            if not names:
                return
            stale = self._earlier_results() - set(names)
            (self._stage / MANIFEST).write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
            for name in names:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                if (self.path / name).is_dir():
                    raise IsADirectoryError(0, f"{name} is a folder")
            for name in [*names, MANIFEST]:
                (self._stage / name).replace(self.path / name)
            for name in stale:
                (self.path / name).unlink()
                if Path(name).parent.name:
                    with contextlib.suppress(OSError):
                        (self.path / name).parent.rmdir()

    def _earlier_results(self) -> set[str]:
        """Those that are still as that run left them, and inside this folder."""
        manifest = self.path / MANIFEST
        if not manifest.is_file():
            return set()
        return {
            name
            for name in manifest.read_text(encoding="utf-8", errors="replace").splitlines()
            if os.path.isfile(self.path / name)  # noqa: PTH113 (it takes any text without raising)
            and (self.path / name).resolve().is_relative_to(self.path.resolve())
            and (self.path / name).stat().st_mtime <= manifest.stat().st_mtime
        }

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise UserError(f"cannot write results to {self.name}: {cause}") from None
