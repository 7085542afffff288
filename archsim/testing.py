"""Compares a run with a golden stats.txt, in archsim's own tests and in those of plugins."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from archsim.io.reading import read_text
from archsim.io.staging import new_file
from archsim.stats.diff import differences, format_differences
from archsim.stats.kinds import Line
from archsim.stats.reader import MAX_BYTES, as_printed, read_stats
from archsim.stats.recorder import Values
from archsim.stats.writer import stats_text

__all__ = ["assert_matches_golden"]
UPDATE = "ARCHSIM_UPDATE_GOLDEN"


def assert_matches_golden(
    run: Mapping[str, float] | str | Path, golden: str | Path, *, rtol: float = 0.0, ignore: Sequence[str] = ()
) -> None:
    """Raises AssertionError, listing the differences, unless a run's statistics match the golden file.

    `run` is what `archsim.run` returned, or a stats.txt, or its folder. `rtol` is the relative difference allowed,
    and `ignore` has globs for the statistics to leave out.

    With ARCHSIM_UPDATE_GOLDEN=1 in the environment, it prints what moved and rewrites the golden file instead.
    """
    __tracebackhide__ = True
    golden = Path(golden)
    dumps, text = _dumps_and_text(run)
    if golden.exists():
        found = differences(read_stats(golden), dumps, rtol, ignore)
        if not found:
            return
        report = format_differences(found, numbered=len(dumps) > 1)
    else:
        report = "it does not exist"
    if os.environ.get(UPDATE) != "1":
        raise AssertionError(f"the run does not match {golden}:\n{report}\nIf that is meant, run with {UPDATE}=1.")
    repeatable = [line for line in text.splitlines(keepends=True) if not line.startswith("host")]
    with new_file(golden, "the golden file") as staged:
        staged.write_text("".join(repeatable), "utf-8")
    print(f"rewrote {golden}:\n{report}")


def _dumps_and_text(run: Mapping[str, float] | str | Path) -> tuple[list[dict[str, float]], str]:
    """Returns a run's dumps with the digits that stats.txt has, and the text of that file."""
    if not isinstance(run, Mapping):
        path = Path(run) / "stats.txt" if Path(run).is_dir() else Path(run)
        return read_stats(path), read_text(path, MAX_BYTES)
    if isinstance(run, Values):
        lines = run.lines
    else:
        lines = [Line(name, value, "A statistic", "Count") for name, value in run.items()]
    return [as_printed(run)], stats_text([lines])
