"""Progress on standard error: the workload's milestones, and a bar on a terminal or a line now and then."""

from __future__ import annotations

import sys
import time
from functools import partial
from typing import TYPE_CHECKING

from archsim.config.system import Workload
from archsim.config.units import brief_seconds
from archsim.runtime.instance import Instance

if TYPE_CHECKING:
    import rich.progress

SECONDS_BETWEEN_REDRAWS = 0.1
SECONDS_BETWEEN_LINES = 10.0


class Progress:
    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._bar: rich.progress.Progress | None = None

    def follow(self, instance: Instance) -> None:
        instance.on_poll = partial(
            self._poll, instance, {workload: len(workload.log(0)) for workload in instance.workloads}
        )
        self._shown_at = time.monotonic()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _poll(self, instance: Instance, logged: dict[Workload, int]) -> None:
        for workload, count in logged.items():
            for line in workload.log(count):
                logged[workload] += 1
                self._print(line)
        if time.monotonic() - self._shown_at < (SECONDS_BETWEEN_REDRAWS if self._terminal else SECONDS_BETWEEN_LINES):
            return
        shares = [workload.progress() for workload in logged]
        share = min((s for s in shares if s is not None), default=None)
        simulated = f"{brief_seconds(float(instance.now * instance.tick))} simulated"
        if self._terminal:
            self._draw(share, simulated)
        else:
            self._print(simulated if share is None else f"{share:.0%} done, {simulated}")

    def _print(self, line: str) -> None:
        if self._bar:
            self._bar.console.print(line, markup=False, highlight=False, emoji=False)
        else:
            print(line, file=sys.stderr, flush=True)
        self._shown_at = time.monotonic()

    def _draw(self, share: float | None, simulated: str) -> None:
        if self._bar is None:
            import rich.console
            import rich.progress

            console = rich.console.Console(stderr=True)
            self._bar = rich.progress.Progress(
                console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
            )
            self._task = self._bar.add_task(simulated, total=None if share is None else 1.0)
            self._bar.start()
        self._bar.update(self._task, completed=share, description=simulated, refresh=True)
        self._shown_at = time.monotonic()
