"""For tests, archsim's own and plugins': compares a run with a golden stats.txt."""

import os
from collections.abc import Sequence
from pathlib import Path

from archsim.stats.diff import differences, format_differences
from archsim.stats.reader import as_printed, read_stats
from archsim.stats.recorder import Values
from archsim.stats.writer import stats_text

__all__ = ["assert_matches_golden"]
UPDATE = "ARCHSIM_UPDATE_GOLDEN"


def assert_matches_golden(
    run: Values | str | Path, golden: str | Path, *, rtol: float = 0.0, ignore: Sequence[str] = ()
) -> None:
    """`run` is what `archsim.run` returned, or a folder of results.

    With ARCHSIM_UPDATE_GOLDEN=1 in the environment, it prints what moved and rewrites the golden file instead.
    """
    __tracebackhide__ = True
    golden = Path(golden)
    dumps = [as_printed(run)] if isinstance(run, Values) else read_stats(Path(run) / "stats.txt")
    found = differences(read_stats(golden), dumps, rtol, ignore) if golden.exists() else None
    report = "it does not exist" if found is None else format_differences(found, numbered=len(dumps) > 1)
    if found == []:
        return
    if os.environ.get(UPDATE) != "1":
        raise AssertionError(f"the run does not match {golden}:\n{report}\nIf that is meant, run with {UPDATE}=1.")
    text = stats_text([run.lines]) if isinstance(run, Values) else (Path(run) / "stats.txt").read_text("utf-8")
    golden.parent.mkdir(parents=True, exist_ok=True)
    golden.write_text("".join(line for line in text.splitlines(True) if not line.startswith("host")), "utf-8")
    print(f"rewrote {golden}:\n{report}")
