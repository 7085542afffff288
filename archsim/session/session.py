"""What surrounds a script's simulations: the flags that every script takes, progress, and the results."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from archsim.config.overrides import apply_override
from archsim.config.system import Root, Workload
from archsim.core.errors import ConfigError, UserError
from archsim.core.simulation import ExitCause
from archsim.io.guard import RESULT, current_guard
from archsim.io.outdir import MANIFEST, Outdir
from archsim.io.staging import StagedFile
from archsim.machines.footprint import require_room_for_caches
from archsim.runtime.instance import Instance
from archsim.session.command_line import CommandLine
from archsim.session.extras import Debugging, Extras, Settings
from archsim.session.progress import Progress
from archsim.session.summary import printed, summarize
from archsim.session.trace_paths import TracePaths

_RESULTS_OF_EVERY_RUN = ("stats.txt", "stats.json", "config.ini", "config.json", "config.dot", "summary.json", MANIFEST)


class Session:
    """The first simulation writes to the output folder, the next to sim2/ in it, and so on."""

    def __init__(
        self,
        outdir: Outdir,
        command_line: CommandLine,
        quiet: bool,
        debugging: Debugging | None = None,
        in_sweep: bool = False,
    ) -> None:
        self.command_line = command_line
        self.settings: Settings | None = None  # The script's parser sets them, if it has one.
        self.started_count = 0
        self.interrupted = False
        self._trace_paths = TracePaths(outdir.destination, command_line.arguments, in_sweep)
        self._debugging = debugging or Debugging()
        self._outdir = outdir
        self._progress = None if quiet else Progress()
        self._unsaved: dict[int, Instance] = {}
        self._extras: dict[int, Extras] = {}
        self._summaries: dict[int, str] = {}
        self._timelines: list[StagedFile] = []

    def starting(self, root: Root) -> str | None:
        """Saves, and lets go of, the simulations that are over."""
        self.check_running()
        superseded = {member._simulation for member in root.descendants()}
        for number, instance in list(self._unsaved.items()):
            if instance.finished or instance in superseded:
                self._save(number)
        self.settings = self.settings or self.command_line.settings()
        if self.settings.seed is not None:
            root.seed = self.settings.seed
        for assignment in self.settings.param:
            try:
                apply_override(root, assignment)
            except ConfigError as error:
                raise UserError(str(error)) from None  # The flag is at fault, and no line of the script.
        require_room_for_caches(root)
        number = self.started_count + 1
        self._trace_paths.place(root, number)
        for name in _result_files(root):
            current_guard().claim(self._outdir.destination / _subfolder(number) / name, RESULT)
        self._extras[number] = Extras(self.settings, self._debugging, root, self._outdir.destination, number)
        if timeline := self._extras[number].staged_timeline:
            self._timelines.append(timeline)
        return self.settings.restore

    def started(self, instance: Instance) -> None:
        self.started_count += 1
        self._unsaved[self.started_count] = instance
        self._extras[self.started_count].attach(instance)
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
        for timeline in self._timelines:
            timeline.close()
        for extras in self._extras.values():
            extras.close()

    def commit(self) -> str:
        """Writes the results, and returns the summaries."""
        for number in list(self._unsaved):
            self._save(number)
        self._outdir.commit_results()
        for timeline in self._timelines:
            timeline.commit()
        return "\n\n".join(summary for _, summary in sorted(self._summaries.items()))

    def _save(self, number: int) -> None:
        if self._progress:
            self._progress.close()
        instance, subfolder = self._unsaved.pop(number), _subfolder(number)
        notes = self._extras.pop(number).finish(instance)
        with self._outdir.folder(subfolder) as folder:
            instance.write_results(folder)
            summary = summarize(instance)
            (folder / "summary.json").write_text(summary.stored(), encoding="utf-8")
        self._summaries[number] = printed(summary, instance, self._outdir.name / subfolder, notes)
        self.interrupted |= _was_interrupted(instance)


def _subfolder(number: int) -> str:
    return f"sim{number}" if number > 1 else ""


def _result_files(root: Root) -> Iterator[Path]:
    """Yields the files that a simulation will write. Each of several workloads has a folder of its own."""
    yield from map(Path, _RESULTS_OF_EVERY_RUN)
    objects = list(root.descendants())
    workloads = [member for member in objects if isinstance(member, Workload) and not member.serves_another]
    for member in objects:
        for name in member.result_files():
            yield Path(member.path(), name) if len(workloads) > 1 and member in workloads else Path(name)


def _was_interrupted(instance: Instance) -> bool:
    return bool(instance.last_exit and instance.last_exit.cause is ExitCause.INTERRUPT)
