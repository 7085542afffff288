"""The output folder, and the lists that say which of its files are a run's results and which are their report."""

from __future__ import annotations

import os
from pathlib import Path

from archsim.core.errors import ConfigError, UserError
from archsim.io.guard import RESULT
from archsim.io.staging import Staging

MANIFEST = ".archsim-results"  # The files that the last run wrote, a line each.
REPORT_MANIFEST = ".archsim-report"  # The files of the report on them.


class Outdir(Staging):
    """A run's results, or its report, on their way into the output folder."""

    def __init__(self, path: Path, role: str = RESULT) -> None:
        super().__init__(path, role, f"results to {path}")
        self.name = path  # As the user gave it.

    def __enter__(self) -> Outdir:
        """Finds out before the run whether its results can be kept."""
        self.probe()
        return self

    def commit_results(self) -> None:
        """Moves the results in, and removes the earlier results and reports that would pass for the new ones."""
        names = self.names()

        def find_stale() -> list[str]:
            earlier = unchanged_results(self.destination)
            folders = {Path(name).parent for name in (*names, *earlier)}
            reports = [str(folder / name) for folder in folders for name in report_files(self.destination / folder)]
            return [*earlier, *reports]

        self._stage_manifest(MANIFEST, names)
        try:
            self.commit(find_stale)
        except ConfigError as error:  # A model has written a file that it had not declared. The run is not lost.
            raise UserError(f"{error}. The results are in {self.name / self.rescue().name}") from None

    def commit_report(self) -> None:
        """Moves the report in, and removes what is left of the earlier report."""
        self._stage_manifest(REPORT_MANIFEST, self.names())
        self.commit(lambda: report_files(self.destination))

    def _stage_manifest(self, manifest: str, names: list[str]) -> None:
        """Adds a file that lists the new files, from which the next commit learns what is stale."""
        if names:
            with self.folder() as folder:
                (folder / manifest).write_bytes(b"".join(os.fsencode(name) + b"\n" for name in names))


def unchanged_results(folder: Path) -> list[str]:
    """Returns the files of the last run in a folder, except those that the user has changed since."""
    manifest = folder / MANIFEST
    return [name for name in _listed(manifest) if (folder / name).stat().st_mtime <= manifest.stat().st_mtime]


def report_files(folder: Path) -> list[str]:
    """Returns the files of the report in a folder. They are stale once its results change."""
    return [*_listed(folder / REPORT_MANIFEST), REPORT_MANIFEST]


def _listed(manifest: Path) -> list[str]:
    """Returns the files that a manifest lists and that still exist."""
    if not manifest.is_file():
        return []
    names = map(os.fsdecode, manifest.read_bytes().splitlines())
    return [name for name in names if os.path.isfile(manifest.parent / name)]  # noqa: PTH113 (it never raises)
