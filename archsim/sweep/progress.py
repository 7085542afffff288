"""Shows a sweep's progress on standard error."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress


class SweepProgress:
    """Counts the points that end: with a bar on a terminal, or else with a line each. `quiet` shows only failures."""

    def __init__(self, total: int, quiet: bool = False) -> None:
        self._total = total
        self._quiet = quiet
        self._ended = 0
        self._bar: rich.progress.Progress | None = None
        if total and not quiet and sys.stderr.isatty():
            self._bar = _new_bar()
            self._bar.start()
            self._task = self._bar.add_task("points", total=total)

    def count(self, label: str, failure: str | None = None) -> None:
        """Counts one point that has ended. `failure` is the cause, if it failed."""
        self._ended += 1
        status = "ok" if failure is None else f"failed: {failure}"
        line = f"[{self._ended}/{self._total}] {label}: {status}"
        if self._bar:
            if failure is not None:
                self._bar.console.print(line, markup=False, highlight=False, emoji=False)
            self._bar.update(self._task, completed=self._ended, refresh=True)
        elif failure is not None or not self._quiet:
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        """Removes the bar."""
        if self._bar:
            self._bar.stop()


def _new_bar() -> rich.progress.Progress:
    """Returns a bar that starts no thread and replaces no stream, so that the process can still fork."""
    from rich import console, progress

    return progress.Progress(
        *progress.Progress.get_default_columns(),
        progress.MofNCompleteColumn(),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
