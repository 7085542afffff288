"""What surrounds a script's simulations: the flags that every script takes, progress, and the results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from archsim.cli.outdir import Outdir
from archsim.cli.progress import Progress
from archsim.cli.summary import summarize
from archsim.config import units
from archsim.config.instance import Instance
from archsim.config.overrides import apply_override
from archsim.config.system import Root
from archsim.core.errors import UserError, excerpt
from archsim.core.simulation import ExitCause


class Settings(NamedTuple):
    """The flags that every script takes. They apply to each simulation that it instantiates."""

    seed: int | None = None
    overrides: Sequence[str] = ()
    max_tick: str | None = None


class Session:
    """The first simulation writes to the output folder, the next to sim2/ in it, and so on."""

    def __init__(self, outdir: Outdir, quiet: bool, default_settings: Callable[[], Settings] = Settings) -> None:
        self.settings: Settings | None = None  # The script's parser sets them, if it has one.
        self.started_count = 0
        self.interrupted = False
        self._default_settings = default_settings
        self._outdir = outdir
        self._progress = None if quiet else Progress()
        self._unsaved: dict[int, Instance] = {}
        self._summaries: dict[int, str] = {}

    def starting(self, root: Root) -> None:
        """Saves, and lets go of, the simulations that are over."""
        self.check_running()
        superseded = {member._simulation for member in root.descendants()}
        for number, instance in list(self._unsaved.items()):
            if instance.finished or instance in superseded:
                self._save(number)
        self.settings = self.settings or self._default_settings()
        if self.settings.seed is not None:
            root.seed = self.settings.seed
        for assignment in self.settings.overrides:
            apply_override(root, assignment)
        self._max_tick = parse_tick("--max-tick", self.settings.max_tick, root)

    def started(self, instance: Instance) -> None:
        self.started_count += 1
        self._unsaved[self.started_count] = instance
        instance.max_tick = self._max_tick
        if self._progress:
            self._progress.follow(instance)

    def check_running(self, instance: Instance | None = None) -> None:
        """A script that simulates in a loop must outlive neither Ctrl-C nor --max-tick."""
        if any(map(_was_interrupted, self._unsaved.values())):
            raise KeyboardInterrupt
        if instance and instance.last_exit and not instance.finished and instance.now == instance.max_tick:
            raise SystemExit

    def close(self) -> None:
        if self._progress:
            self._progress.close()

    def commit(self) -> str:
        """Writes the results, and returns the summaries."""
        for number in list(self._unsaved):
            self._save(number)
        self._outdir.commit()
        return "\n\n".join(summary for _, summary in sorted(self._summaries.items()))

    def _save(self, number: int) -> None:
        self.close()
        instance, subfolder = self._unsaved.pop(number), f"sim{number}" if number > 1 else ""
        with self._outdir.staging(subfolder) as folder:
            instance.save(folder)
        self._summaries[number] = summarize(instance, self._outdir.name / subfolder)
        self.interrupted |= _was_interrupted(instance)


def _was_interrupted(instance: Instance) -> bool:
    return bool(instance.last_exit and instance.last_exit.cause is ExitCause.INTERRUPT)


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
