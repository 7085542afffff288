"""For tests, archsim's own and plugins': compares a run with a golden stats.txt."""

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
    """`run` is what `archsim.run` returned, or a stats.txt, or its folder.

    With ARCHSIM_UPDATE_GOLDEN=1 in the environment, it prints what moved and rewrites the golden file instead.
    """
    __tracebackhide__ = True
    golden = Path(golden)
    if isinstance(run, Mapping):
        lines = run.lines if isinstance(run, Values) else [Line(n, v, "A statistic", "Count") for n, v in run.items()]
        dumps, text = [as_printed(run)], stats_text([lines])
    else:
        path = Path(run) / "stats.txt" if Path(run).is_dir() else Path(run)
        dumps, text = read_stats(path), read_text(path, MAX_BYTES)
    found = differences(read_stats(golden), dumps, rtol, ignore) if golden.exists() else None
    report = "it does not exist" if found is None else format_differences(found, numbered=len(dumps) > 1)
    if found == []:
        return
    if os.environ.get(UPDATE) != "1":
        raise AssertionError(f"the run does not match {golden}:\n{report}\nIf that is meant, run with {UPDATE}=1.")
    with new_file(golden, "the golden file") as staged:
        staged.write_text("".join(line for line in text.splitlines(True) if not line.startswith("host")), "utf-8")
    print(f"rewrote {golden}:\n{report}")
