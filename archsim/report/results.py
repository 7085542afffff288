"""Reads the files of an output folder. Whatever is wrong with one becomes a message that names it."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from archsim.core.errors import InputError, UserError
from archsim.io.reading import is_file, read_text

MAX_BYTES = 2**30


Document: TypeAlias = dict[str, Any]  # A parsed JSON object.
_GUARDED_STARTS = ("'=", "'+", "'-", "'@")  # A sweep adds the apostrophe, so that no spreadsheet runs the cell.
FASTEST_LAYOUT = "rank 1"  # The label of that row in the summary of a run with --rank.


class Load(NamedTuple):
    """How busy one kind of resource was, as shares of the window."""

    resource: str
    mean: float
    peak: float  # The share of the busiest one.


class Summary(NamedTuple):
    """The content of summary.json."""

    rows: list[tuple[str, str]]  # The label and the text of each row that the run printed.
    loads: list[Load]
    workloads: list[str]  # Their paths.
    stopped: bool = False  # Whether the run ended before its workload did.

    @property
    def bottleneck(self) -> str | None:
        """The text of the row that names the bottleneck, or None if there is no such row."""
        return dict(self.rows).get("bottleneck")

    @property
    def resource(self) -> str | None:
        """The bottleneck's name, without the figures that follow it."""
        return re.split("[,:;]", self.bottleneck)[0] if self.bottleneck else None


def holds_sweep(folder: Path) -> bool:
    """Returns whether a folder's results are a sweep's and not a run's. If it holds both, the later one counts."""
    has_run = is_file(folder / "stats.json")
    has_sweep = is_file(folder / "sweep.json")
    if not has_run and not has_sweep:
        raise UserError(f"{folder} holds no results: a run leaves stats.json there, and a sweep sweep.json")
    if not (has_run and has_sweep):
        return has_sweep
    sweep_files = [path for path in (folder / "sweep.json", folder / "results.csv") if is_file(path)]
    return max(path.stat().st_mtime_ns for path in sweep_files) >= (folder / "stats.json").stat().st_mtime_ns


@contextlib.contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turns any error from taking a file's content apart into one message, that the file is damaged."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError, csv.Error):
        raise InputError(path, None, "the file is damaged: it is not as archsim writes it") from None


def read_document(path: Path, kind: str) -> Document:
    """Returns the content of a JSON file whose format must be `archsim-<kind>`, in version 1."""
    with reporting_damage(path):
        document: Document = json.loads(read_text(path, MAX_BYTES))
        if document["format"] != f"archsim-{kind}":
            raise ValueError
        if document["version"] != 1:
            raise InputError(path, None, f"this release reads version 1, not {document['version']}")
    return document


def read_rows(path: Path) -> tuple[list[str], list[dict[str, str]]]:
    """Returns the names of a CSV file's columns, and its rows, each by column."""
    with reporting_damage(path):
        lines = csv.reader(io.StringIO(read_text(path, MAX_BYTES)), strict=True)
        columns, *rows = ([_unguarded(cell) for cell in line] for line in lines if line)
        return columns, [dict(zip(columns, row, strict=True)) for row in rows]


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith(_GUARDED_STARTS) else cell


def read_summary(folder: Path) -> Summary:
    """Returns the summary of the run in a folder."""
    if not is_file(path := folder / "summary.json"):
        raise InputError(path, None, f"the file is missing; 'archsim -d {folder} {folder / 'config.json'}' writes it")
    document = read_document(path, "summary")
    with reporting_damage(path):
        return Summary(
            [(str(label), str(text)) for label, text in document["rows"]],
            [Load(str(load["resource"]), float(load["mean"]), float(load["peak"])) for load in document["loads"]],
            [str(workload) for workload in document["workloads"]],
            bool(document.get("stopped")),
        )
