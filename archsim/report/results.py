"""Reads the files of an output folder. Whatever is wrong with one becomes a message that names it."""

from __future__ import annotations

import contextlib
import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from archsim.core.errors import InputError, UserError
from archsim.io.reading import is_file, read_text

MAX_BYTES = 2**30


class Summary(NamedTuple):
    rows: list[tuple[str, str]]
    loads: list[tuple[str, float, float]]  # A resource, its mean and its peak.
    workloads: list[str]

    @property
    def bottleneck(self) -> str | None:
        return dict(self.rows).get("bottleneck")


def holds_sweep(folder: Path) -> bool:
    """If it holds both a run and a sweep, the later one counts."""
    run, *sweep = (
        (folder / name).stat().st_mtime_ns if is_file(folder / name) else 0
        for name in ("stats.json", "sweep.json", "results.csv")
    )
    if not run and not sweep[0]:
        raise UserError(f"{folder} holds no results: a run leaves stats.json there, and a sweep sweep.json")
    return bool(sweep[0]) and max(sweep) >= run


@contextlib.contextmanager
def understanding(path: Path) -> Iterator[None]:
    """Around code that takes a file's content apart."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError, csv.Error):
        raise InputError(path, None, "the file is damaged: it is not as archsim writes it") from None


def read_document(path: Path, kind: str) -> dict[str, Any]:
    with understanding(path):
        document: dict[str, Any] = json.loads(read_text(path, MAX_BYTES))
        if document["format"] != f"archsim-{kind}":
            raise ValueError
        if document["version"] != 1:
            raise InputError(path, None, f"this release reads version 1, not {document['version']}")
    return document


def read_rows(path: Path) -> tuple[list[str], list[dict[str, str]]]:
    """A CSV file's columns and rows, without the apostrophe that keeps a spreadsheet from running a cell."""
    with understanding(path):
        lines = csv.reader(io.StringIO(read_text(path, MAX_BYTES)), strict=True)
        guarded = "'=", "'+", "'-", "'@"
        columns, *rows = ([cell[cell.startswith(guarded) :] for cell in line] for line in lines if line)
        return columns, [dict(zip(columns, row, strict=True)) for row in rows]


def read_summary(folder: Path) -> Summary:
    if not is_file(path := folder / "summary.json"):
        raise InputError(path, None, f"the file is missing; 'archsim -d {folder} {folder / 'config.json'}' writes it")
    document = read_document(path, "summary")
    with understanding(path):
        return Summary(
            [(str(label), str(text)) for label, text in document["rows"]],
            [(str(load["resource"]), float(load["mean"]), float(load["peak"])) for load in document["loads"]],
            [str(workload) for workload in document["workloads"]],
        )
