"""What the common flags add to a simulation: limits, checkpoints, periodic dumps, debug output, a timeline."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from archsim.config import units
from archsim.config.system import Root
from archsim.core.errors import UserError, excerpt
from archsim.io.guard import CHECKPOINT, current_guard
from archsim.io.log import Log
from archsim.io.staging import StagedFile
from archsim.runtime.checkpoint import archive
from archsim.runtime.instance import Instance
from archsim.runtime.tracing import Timeline

TIMELINE_SPANS = 200_000
DEBUG_OUTPUT = "the debug output"


class Settings(NamedTuple):
    """The flags that every script takes. They apply to each simulation that it instantiates."""

    seed: int | None = None
    param: Sequence[str] = ()
    max_tick: str | None = None
    checkpoint_at: str | None = None
    checkpoint_dir: str | None = None
    restore: str | None = None
    stats_period: str | None = None
    timeline: str | None = None
    timeline_start: str | None = None
    timeline_spans: int | None = None


class Debugging(NamedTuple):
    """archsim's own --debug-* flags."""

    flags: Sequence[str] = ()
    start: str | None = None
    end: str | None = None
    file: str | None = None  # Relative to the output folder.


class Extras:
    """For one simulation. All that can be checked is checked here, before that simulation is built."""

    def __init__(self, settings: Settings, debugging: Debugging, root: Root, outdir: Path, number: int) -> None:
        self._settings, self._debugging = settings, debugging
        texts = {**settings._asdict(), "debug_start": debugging.start, "debug_end": debugging.end}
        names = ("max_tick", "checkpoint_at", "stats_period", "timeline_start", "debug_start", "debug_end")
        self._ticks = {name: parse_tick(f"--{name.replace('_', '-')}", texts[name], root) for name in names}
        if self._ticks["stats_period"] == 0:
            raise UserError("--stats-period must be at least a tick")
        if not settings.timeline and (settings.timeline_start or settings.timeline_spans):
            raise UserError("--timeline-start and --timeline-spans need --timeline")
        if not debugging.flags and any(debugging[1:]):
            raise UserError("--debug-start, --debug-end and --debug-file need --debug-flags")

        self._checkpoint_dir: Path | None = None
        self._timeline_file: Path | None = None
        self._debug_file: Path | None = None
        self.staged_timeline: StagedFile | None = None  # The session commits it with the results.
        if settings.checkpoint_dir or settings.checkpoint_at:
            self._checkpoint_dir = numbered(Path(settings.checkpoint_dir or outdir / "checkpoint"), number).absolute()
            current_guard().claim(self._checkpoint_dir / archive.NAME, CHECKPOINT)
        if settings.timeline:
            self._timeline_file = numbered(Path(settings.timeline), number).absolute()
            self.staged_timeline = StagedFile(numbered(Path(settings.timeline), number), "the timeline")
        if debugging.file:
            self._debug_file = numbered(outdir / debugging.file, number).absolute()
            current_guard().claim(self._debug_file, DEBUG_OUTPUT, device_allowed=True)
        self._timeline = Timeline(settings.timeline_spans or TIMELINE_SPANS)
        self._checkpointed: int | None = None
        self._out: TextIO | None = None

    def attach(self, instance: Instance) -> None:
        ticks = self._ticks
        for name in ("max_tick", "checkpoint_at"):
            if (tick := ticks[name]) is not None and tick < instance.now:
                raise UserError(f"--{name.replace('_', '-')} is before the restored checkpoint's tick {instance.now}")
        if instance.finished:
            ended = "the workload had ended before the checkpoint, so these are its results, whatever the timing is now"
            print(f"archsim: {ended}", file=sys.stderr)
        instance.max_tick = ticks["max_tick"]
        if ticks["stats_period"]:
            instance.periodic_dump(ticks["stats_period"])
        if (tick := ticks["checkpoint_at"]) is not None:
            if instance.max_tick is not None and tick > instance.max_tick:
                raise UserError("--checkpoint-at is after --max-tick, so no checkpoint would be written")
            instance.at(tick, lambda: self._checkpoint(instance), last=True)
        if self._timeline_file:
            instance.tracer.record(self._timeline, ticks["timeline_start"] or 0)
        if self._debugging.flags:
            instance.tracer.debug(self._debugging.flags, self._open, ticks["debug_start"] or 0, ticks["debug_end"])

    def finish(self, instance: Instance) -> list[tuple[str, str]]:
        """Returns rows for the summary."""
        self.close()
        notes = []
        if self._checkpoint_dir and self._ticks["checkpoint_at"] is None:
            self._checkpoint(instance)
        if self._checkpointed is not None:
            notes.append(("checkpoint", f"{self._checkpoint_dir}, at tick {self._checkpointed}"))
        elif self._checkpoint_dir:
            print(f"archsim: no checkpoint was written: the run ended at tick {instance.now}", file=sys.stderr)
        if self.staged_timeline:
            with self.staged_timeline.file() as staged:
                staged.write_text(self._timeline.text(), encoding="utf-8")
            cut = self._timeline.full_at
            ending = "" if cut is None else f", cut off at tick {cut} by --timeline-spans {self._timeline.limit}"
            notes.append(("timeline", f"{self._timeline_file}{ending}"))
        return notes

    def close(self) -> None:
        if self._out:
            self._out.close()

    def _checkpoint(self, instance: Instance) -> None:
        assert self._checkpoint_dir
        instance.checkpoint(self._checkpoint_dir)
        self._checkpointed = instance.now

    def _open(self) -> TextIO:
        if self._debug_file is None:
            return sys.stdout
        self._out = Log(self._debug_file, DEBUG_OUTPUT)
        return self._out


def numbered(path: Path, number: int) -> Path:
    """Returns the name of a file for a script's nth simulation, which must not replace the first one's."""
    return path if number == 1 else path.with_name(f"{path.stem}-sim{number}{path.suffix}")


def parse_tick(flag: str, text: str | None, root: Root) -> int | None:
    """A number of ticks, or a time."""
    if text is None:
        return None
    try:
        ticks = units.parse_time(text) // root.tick if text[-1:].isalpha() else units.parse_int(text)
    except ValueError:
        ticks = -1
    if ticks < 0:
        raise UserError(f"{flag} takes a number of ticks from 0 up, or a time such as 5ms, not {excerpt(text)}")
    return ticks
