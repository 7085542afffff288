"""A sweep's output folder: sweep.json, results.csv, and a folder for each point."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from archsim.io.locks import exclusive
from archsim.io.outdir import report_files, unchanged_results
from archsim.io.reading import file_digest
from archsim.io.staging import Staging, remove_abandoned
from archsim.sweep.job import LOG, NAMING_FILES, Digests

RECEIPT = "point.json"  # A folder without it holds no finished point.
PREVIOUS = "previous"  # In a point's folder: its last results, if the point has failed since.
ROLE = "one of the sweep's results"
Statistics = dict[str, float | None]
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NUMBERED_PART = re.compile(r"\d\.")


class Store:
    """A point runs in a staging folder, so its old results stay until the new ones are whole."""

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
        return self.path.absolute() / "points" / point

    def has_results(self) -> bool:
        return any(self.path.glob(f"points/*/{RECEIPT}"))

    def is_current(self, point: str, key: str, digest_of: Callable[[str], str | None]) -> bool:
        folder = self.folder(point)
        try:
            receipt = json.loads((folder / RECEIPT).read_bytes())
            return bool(
                receipt["key"] == key
                and all(digest_of(name) == digest for name, digest in receipt["read"].items())
                and all((folder / name).is_file() for name in receipt["files"])
                and file_digest(folder / "stats.json") == receipt["statistics"]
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

    def final_names(self, point: str, text: str) -> str:
        """Returns a text in which the attempt's files have the names that they will get."""
        attempt = self.attempt(point)
        return text.replace(f"/{attempt.path.relative_to(attempt.destination)}", "")

    def accept(self, point: str, key: str, words: list[str], read: Digests) -> None:
        """Makes the attempt the point's results."""
        with self.attempt(point) as attempt:
            with attempt.folder() as staged:
                for path in (staged / name for name in attempt.names() if name.endswith(NAMING_FILES)):
                    path.write_bytes(self.final_names(point, path.read_bytes().decode("latin-1")).encode("latin-1"))
                statistics = file_digest(staged / "stats.json")
                receipt = {"key": key, "command": words, "read": read, "files": attempt.names()}
                (staged / RECEIPT).write_bytes(_json({**receipt, "statistics": statistics}))
            attempt.commit(lambda: [*self._results(point), *self._previous(point)])

    def reject(self, point: str, cause: str) -> None:
        """Keeps the attempt's log, with the cause of its failure.

        The point's old results would pass for this sweep's, so they move to a subfolder.
        """
        finished = (self.folder(point) / RECEIPT).is_file()
        with self.attempt(point) as attempt:
            if not finished and not attempt.names():
                return
            with attempt.folder() as staged:
                log = self.final_names(point, self.log(point))
                (staged / LOG).write_text(f"{log}failed: {cause}\n", encoding="utf-8", errors="backslashreplace")
            if finished:
                attempt.commit(lambda: [*self._results(point), *self._previous(point)], keep_old_in=PREVIOUS)
            else:
                attempt.commit(lambda: self._results(point))

    def statistics(self, point: str) -> Statistics:
        dumps = json.loads((self.folder(point) / "stats.json").read_bytes())["dumps"]
        return {name: value for name, value in (dumps[-1] if dumps else {}).items() if _is_tabulated(name)}

    def write_table(
        self,
        heads: Sequence[str],
        rows: Sequence[tuple[Sequence[str], Statistics]],
        description: Mapping[str, Any] | None = None,
    ) -> None:
        """Each row is a text for each head, and statistics. A new description arrives together with its table."""
        names = list(dict.fromkeys(name for _, statistics in rows for name in statistics))
        text = io.StringIO()
        table = csv.writer(text)
        table.writerow(map(_as_text, [*heads, *(f"{name} (statistic)" if name in heads else name for name in names)]))
        table.writerows([*map(_as_text, cells), *map(statistics.get, names)] for cells, statistics in rows)
        with Staging(self.path, ROLE, f"results to {self.path}") as staging:
            with staging.folder() as staged:
                (staged / "results.csv").write_bytes(text.getvalue().encode(errors="backslashreplace"))
                if description is not None:
                    (staged / "sweep.json").write_bytes(_json(description))
            staging.commit(lambda: report_files(self.path))

    def _results(self, point: str) -> list[str]:
        """Returns the files that archsim wrote into a point's folder. The user's own are not among them."""
        folder = self.folder(point)
        try:
            listed = list(map(str, json.loads((folder / RECEIPT).read_bytes())["files"]))
        except (OSError, ValueError, KeyError, TypeError):
            listed = []
        return [RECEIPT, *listed, *unchanged_results(folder), *report_files(folder)]

    def _previous(self, point: str) -> list[str]:
        folder = self.folder(point)
        return [str(path.relative_to(folder)) for path in (folder / PREVIOUS).rglob("*")]


def _is_tabulated(name: str) -> bool:
    """Not the host's, and not those whose number grows with the machine."""
    path, _, element = name.partition("::")
    if path.count(".") < 2 or path.startswith("system.workload."):
        return not name.startswith("host")
    return element in ("", "total", "mean") and not _NUMBERED_PART.search(path)


def _as_text(cell: str) -> str:
    is_formula = cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _json(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document, indent=1).encode() + b"\n"
