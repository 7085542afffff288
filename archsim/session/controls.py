"""Applies the common flags to a simulation: a limit, checkpoints, periodic dumps, debug output and a timeline."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TextIO

from archsim.config.system import Root
from archsim.core.errors import UserError
from archsim.io.guard import CHECKPOINT, current_guard
from archsim.io.log import Log
from archsim.io.staging import StagedFile
from archsim.runtime.instance import Instance
from archsim.runtime.tracing import Timeline
from archsim.session.settings import DEFAULT_TIMELINE_SPANS, Debugging, Settings, parse_tick
from archsim.session.table import Row

DEBUG_OUTPUT = "the debug output"


class Controls:
    """What the common flags ask of one simulation, the script's `number`th.

    The constructor checks the flags and claims their files, so that a mistake is found before anything is built.
    """

    def __init__(self, settings: Settings, debugging: Debugging, root: Root, outdir: Path, number: int) -> None:
        self._max_tick = parse_tick("--max-tick", settings.max_tick, root)
        self._checkpoint_at = parse_tick("--checkpoint-at", settings.checkpoint_at, root)
        self._stats_period = parse_tick("--stats-period", settings.stats_period, root)
        self._timeline_start = parse_tick("--timeline-start", settings.timeline_start, root) or 0
        self._debug_start = parse_tick("--debug-start", debugging.start, root) or 0
        self._debug_end = parse_tick("--debug-end", debugging.end, root)
        if self._stats_period == 0:
            raise UserError("--stats-period must be at least a tick")
        if not settings.timeline and (settings.timeline_start or settings.timeline_spans):
            raise UserError("--timeline-start and --timeline-spans need --timeline")
        if not debugging.flags and (debugging.start or debugging.end or debugging.file):
            raise UserError("--debug-start, --debug-end and --debug-file need --debug-flags")

        self._checkpoint_dir: Path | None = None
        self._checkpoint_written_at: int | None = None
        if settings.checkpoint_dir or settings.checkpoint_at:
            from archsim.runtime.checkpoint import archive

            self._checkpoint_dir = numbered(Path(settings.checkpoint_dir or outdir / "checkpoint"), number).absolute()
            current_guard().claim(self._checkpoint_dir / archive.NAME, CHECKPOINT)

        self._timeline = Timeline(settings.timeline_spans or DEFAULT_TIMELINE_SPANS)
        self._timeline_file: Path | None = None
        self.staged_timeline: StagedFile | None = None  # The session commits it with the results.
        if settings.timeline:
            timeline_file = numbered(Path(settings.timeline), number)
            self._timeline_file = timeline_file.absolute()
            self.staged_timeline = StagedFile(timeline_file, "the timeline")

        self._debug_flags = debugging.flags
        self._debug_file: Path | None = None
        self._debug_log: Log | None = None
        if debugging.file:
            self._debug_file = numbered(outdir / debugging.file, number).absolute()
            current_guard().claim(self._debug_file, DEBUG_OUTPUT, device_allowed=True)

    def attach(self, instance: Instance) -> None:
        """Sets the limit, and starts the dumps and the tracing, of a simulation that has just been built."""
        for flag, tick in (("--max-tick", self._max_tick), ("--checkpoint-at", self._checkpoint_at)):
            if tick is not None and tick < instance.now:
                raise UserError(f"{flag} is before the restored checkpoint's tick {instance.now}")
        instance.max_tick = self._max_tick
        if self._stats_period:
            instance.periodic_dump(self._stats_period)
        if self._checkpoint_at is not None:
            if self._max_tick is not None and self._checkpoint_at > self._max_tick:
                raise UserError("--checkpoint-at is after --max-tick, so no checkpoint would be written")
            instance.at(self._checkpoint_at, lambda: self._write_checkpoint(instance), last=True)
        if self._timeline_file:
            instance.tracer.record(self._timeline, self._timeline_start)
        if self._debug_flags:
            instance.tracer.debug(self._debug_flags, self._open_debug_output, self._debug_start, self._debug_end)

    def finish(self, instance: Instance) -> list[Row]:
        """Writes the files that are due at the simulation's end. Returns the summary's rows on the files."""
        self.close()
        rows = []
        if self._checkpoint_dir and self._checkpoint_at is None:
            self._write_checkpoint(instance)
        if self._checkpoint_written_at is not None:
            rows.append(("checkpoint", f"{self._checkpoint_dir}, at tick {self._checkpoint_written_at}"))
        elif self._checkpoint_dir:
            print(f"archsim: no checkpoint was written: the run ended at tick {instance.now}", file=sys.stderr)
        if self.staged_timeline:
            with self.staged_timeline.file() as staged:
                staged.write_text(self._timeline.text(), encoding="utf-8")
            note = str(self._timeline_file)
            if self._timeline.full_at is not None:
                note += f", cut off at tick {self._timeline.full_at} by --timeline-spans {self._timeline.limit}"
            rows.append(("timeline", note))
        return rows

    def close(self) -> None:
        """Closes the file of the debug output."""
        if self._debug_log:
            self._debug_log.close()

    def _write_checkpoint(self, instance: Instance) -> None:
        assert self._checkpoint_dir
        instance.checkpoint(self._checkpoint_dir)
        self._checkpoint_written_at = instance.now

    def _open_debug_output(self) -> TextIO:
        if self._debug_file is None:
            return sys.stdout
        self._debug_log = Log(self._debug_file, DEBUG_OUTPUT)
        return self._debug_log


def numbered(path: Path, number: int) -> Path:
    """Returns a file's name for a script's `number`th simulation: t.json for the first, then t-sim2.json and so on."""
    return path if number == 1 else path.with_name(f"{path.stem}-sim{number}{path.suffix}")
