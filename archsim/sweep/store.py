"""A sweep's output folder: sweep.json, results.csv, and a folder for each point."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from archsim.io.locks import exclusive
from archsim.io.outdir import report_files, unchanged_results
from archsim.io.reading import file_digest
from archsim.io.staging import Staging, remove_abandoned
from archsim.sweep.inputs import Digests
from archsim.sweep.job import LOG, RESULTS_WITH_PATHS
from archsim.sweep.table import Row, Statistics, read_findings, read_tabulated

TABLE = "results.csv"
RECEIPT = "point.json"  # A folder without it holds no finished point.
PREVIOUS = "previous"  # In a point's folder: its last results, if the point has failed since.
ROLE = "one of the sweep's results"


class _Receipt(TypedDict):
    """The content of point.json, by which a later sweep tells whether the point must run again."""

    key: str  # A digest of archsim's code, the command, and the inputs that were known before the run.
    command: list[str]
    read: Digests  # Every file that the run read.
    files: list[str]  # Every file that it wrote.
    statistics: str | None  # The digest of stats.json.


class Store:
    """The output folder of a sweep. Its methods take a point by its name.

    A point runs in a staging folder, its attempt, so that its old results stay until the new ones are whole.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._attempts: dict[str, Staging] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other sweeps out. At the end, it drops the attempts that were neither accepted nor rejected."""
        refusal = f"another sweep is running in {self.path}; wait, or name another with -d"
        with exclusive(self.path / ".sweep-lock", refusal):
            for folder in self.path.glob("points/*"):
                remove_abandoned(folder)
            try:
                yield
            finally:
                for attempt in self._attempts.values():
                    attempt.close()

    def folder(self, point: str) -> Path:
        """Returns the folder of a point's finished results."""
        return self.path.absolute() / "points" / point

    def has_results(self) -> bool:
        """Returns whether any point, of this sweep or an earlier one, has finished here."""
        return any(self.path.glob(f"points/*/{RECEIPT}"))

    def is_current(self, point: str, key: str, digest_of: Callable[[str], str | None]) -> bool:
        """Returns whether a point's results are whole, have this key, and come from files that are unchanged."""
        folder = self.folder(point)
        try:
            receipt = self._receipt(point)
            return (
                receipt["key"] == key
                and all(digest_of(name) == digest for name, digest in receipt["read"].items())
                and all((folder / name).is_file() for name in receipt["files"])
                and file_digest(folder / "stats.json") == receipt["statistics"]
                and bool(self.findings(point))
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return False

    def attempt(self, point: str) -> Staging:
        """Returns the staging folder into which a point runs."""
        if point not in self._attempts:
            self._attempts[point] = Staging(self.folder(point), ROLE, f"results to {self.path / 'points' / point}")
        return self._attempts[point]

    def log(self, point: str) -> str:
        """Returns what the point's attempt has printed."""
        path = self.attempt(point).path / LOG
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""

    def with_final_paths(self, point: str, text: str) -> str:
        """Returns a text in which the attempt's files have the paths that they will get in the point's folder."""
        attempt = self.attempt(point)
        return text.replace(f"/{attempt.path.relative_to(attempt.destination)}", "")

    def accept(self, point: str, key: str, command: list[str], read: Digests) -> None:
        """Makes the attempt the point's results, with a receipt."""
        with self.attempt(point) as attempt:
            with attempt.folder() as staged:
                for name in attempt.names():
                    if name.endswith(RESULTS_WITH_PATHS):
                        text = (staged / name).read_bytes().decode("latin-1")  # Which keeps every byte as it is.
                        (staged / name).write_bytes(self.with_final_paths(point, text).encode("latin-1"))
                statistics = file_digest(staged / "stats.json")
                receipt = _Receipt(key=key, command=command, read=read, files=attempt.names(), statistics=statistics)
                (staged / RECEIPT).write_bytes(_json_bytes(receipt))
            attempt.commit(lambda: [*self._result_files(point), *self._previous_files(point)])

    def reject(self, point: str, cause: str) -> None:
        """Keeps the log of a failed attempt, with the cause of its failure.

        The point's old results would pass for this sweep's, so they move to a subfolder.
        """
        has_old_results = (self.folder(point) / RECEIPT).is_file()
        with self.attempt(point) as attempt:
            if not has_old_results and not attempt.names():
                return
            with attempt.folder() as staged:
                log = self.with_final_paths(point, self.log(point))
                (staged / LOG).write_text(f"{log}failed: {cause}\n", encoding="utf-8", errors="backslashreplace")
            if has_old_results:
                attempt.commit(lambda: [*self._result_files(point), *self._previous_files(point)], keep_old_in=PREVIOUS)
            else:
                attempt.commit(lambda: self._result_files(point))

    def statistics(self, point: str, wanted: Sequence[str]) -> Statistics:
        """Returns the statistics of a finished point that belong in the table, with those that are `wanted`."""
        return read_tabulated(self.folder(point) / "stats.json", wanted)

    def findings(self, point: str) -> Row:
        """Returns the bottleneck and the utilisations of a finished point."""
        return read_findings(self.folder(point) / "summary.json")

    def write_table(self, table: str, description: Mapping[str, object]) -> None:
        """Replaces results.csv and sweep.json, in one step."""
        with Staging(self.path, ROLE, f"results to {self.path}") as staging:
            with staging.folder() as staged:
                (staged / TABLE).write_bytes(table.encode(errors="backslashreplace"))
                (staged / "sweep.json").write_bytes(_json_bytes(description))
            staging.commit(lambda: report_files(self.path))

    def _receipt(self, point: str) -> _Receipt:
        receipt: _Receipt = json.loads((self.folder(point) / RECEIPT).read_bytes())
        return receipt

    def _result_files(self, point: str) -> list[str]:
        """Returns the files that archsim wrote into a point's folder. The user's own are not among them."""
        folder = self.folder(point)
        try:
            listed = list(map(str, self._receipt(point)["files"]))
        except (OSError, ValueError, KeyError, TypeError):
            listed = []
        return [RECEIPT, *listed, *unchanged_results(folder), *report_files(folder)]

    def _previous_files(self, point: str) -> list[str]:
        folder = self.folder(point)
        return [str(path.relative_to(folder)) for path in (folder / PREVIOUS).rglob("*")]


def _json_bytes(document: Mapping[str, object]) -> bytes:
    return json.dumps(document, indent=1).encode() + b"\n"
