"""`archsim.run_sweep`: a sweep in one call, whose rows go straight into a data frame."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from archsim.core.errors import UserError
from archsim.io.guard import guarding
from archsim.io.scratch import Scratch
from archsim.sweep.driver import Sweep
from archsim.sweep.plan import SEED, SweepPlan, canonical, split_values
from archsim.sweep.plan_file import Request, make_plan, split_flags
from archsim.sweep.sensitivity import DEFAULT_FACTOR
from archsim.sweep.table import Row


@guarding()
def run_sweep(
    script: str | os.PathLike[str],
    flags: str | Sequence[object] = (),
    *,
    vary: Mapping[str, Iterable[object]] | None = None,
    cases: Mapping[str, str | Sequence[object]] | None = None,
    tie: Mapping[str, str] | None = None,
    baseline: str | Mapping[str, object] | None = None,
    repeats: int | None = None,
    sensitivity: bool | float = False,
    minimize: str | None = None,
    maximize: str | None = None,
    columns: str | Sequence[str] = (),
    outdir: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    quiet: bool = True,
) -> list[dict[str, object]]:
    """Runs a sweep as `archsim sweep` does, and returns the rows of its results.csv.

        rows = archsim.run_sweep("se.py", "--samples 200", vary={"nodelets": [4, 8]}, repeats=3)
        pandas.DataFrame(rows).groupby("nodelets")["speedup"].mean()

    The `flags` that all points share, and each case's, are a text as on a command line or a list of words. A number
    for `sensitivity` is its factor. In the rows, varied values are the objects that were given, results are numbers,
    and a gap is None. Without an `outdir`, nothing is kept on disk.
    """
    varied = {name: _list_of(name, values) for name, values in (vary or {}).items()}
    named_baseline = (
        [f"{name}={_text_of(value)}" for name, value in baseline.items()]
        if isinstance(baseline, Mapping)
        else [baseline]
    )
    request = Request(
        command=[os.fspath(script), *_words_of(flags)],
        vary=[(name, list(map(_text_of, values))) for name, values in varied.items()],
        cases=[(str(name), _words_of(words)) for name, words in (cases or {}).items()],
        tie=list((tie or {}).items()),
        repeats=None if repeats is None else str(repeats),
        baseline=[text for text in named_baseline if text is not None],
        minimize=minimize,
        maximize=maximize,
        columns=split_values(columns) if isinstance(columns, str) else columns,
        sensitivity=None if sensitivity is False else DEFAULT_FACTOR if sensitivity is True else sensitivity,
    )
    plan, comparison = make_plan(request)
    with Scratch() if outdir is None else nullcontext(Path(outdir)) as folder:
        sweep = Sweep(plan, comparison, folder, is_temporary=outdir is None)
        sweep.run(jobs, scheduler, quiet)
    given = {canonical(name): {_text_of(value): value for value in values} for name, values in varied.items()}
    return [_with_given_values(row, plan, given) for row in sweep.results().rows()]


def _list_of(name: str, values: Iterable[object]) -> list[object]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise UserError(f"vary takes a list of values for {name}, not {values!r}")
    return list(values)


def _text_of(value: object) -> str:
    """Returns a value as a command line has it."""
    if isinstance(value, (list, tuple)):
        return ",".join(map(_text_of, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _words_of(flags: str | Sequence[object]) -> list[str]:
    return split_flags(flags) if isinstance(flags, str) else list(map(str, flags))


def _with_given_values(row: Row, plan: SweepPlan, given: Mapping[str, Mapping[str, object]]) -> dict[str, object]:
    """Returns a row whose varied values are the caller's own objects. Seeds, and tied whole numbers, become numbers."""
    cells: dict[str, object] = dict(row)
    for name in plan.columns():
        cells[name] = given.get(canonical(name), {}).get(str(row[name]), row[name])
    for name in (SEED, *plan.tied_columns()):
        if (text := str(row[name])).isdecimal():
            cells[name] = int(text)
        elif not text:
            cells[name] = None
    return cells
