"""Moves a workload's trace to another path where its own would replace the trace of another run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from archsim.config.simobject import SimObject
from archsim.config.system import Root
from archsim.io.guard import TextFromFile, real_path
from archsim.io.notices import notify
from archsim.runtime.run_files import trace_writers
from archsim.session.controls import numbered


class RecordedPath(TextFromFile):
    """A path from an earlier run's config.json."""


class _Move(NamedTuple):
    given: str
    replacement: str


class TracePaths:
    """Chooses the `trace_out` of each workload in a script's simulations.

    A path that the script itself sets is never moved, since the script may go on to use it.
    """

    def __init__(self, outdir: Path, arguments: Sequence[str], in_sweep: bool) -> None:
        self._outdir = outdir
        values = {word.rpartition("=")[2].strip(" '\"") for word in arguments}  # As in --trace-out=FILE, or a -P.
        self._on_command_line = {*arguments, *values}
        self._in_sweep = in_sweep
        self._taken: set[Path] = set()  # By the script's earlier simulations.
        self._moves: dict[SimObject, _Move] = {}

    def place(self, root: Root, number: int) -> None:
        """Sets the paths of the traces of the script's `number`th simulation."""
        writers = [member for member in trace_writers(root.descendants()) if member.trace_out]
        for member in writers:
            given = self._given_path(member)
            path = self._path_for(given, number)
            if path != Path(given):
                member.trace_out = TextFromFile(path) if isinstance(given, TextFromFile) else str(path)
                self._moves[member] = _Move(given, member.trace_out)
                if not self._in_sweep:
                    notify(f"{given} belongs to an earlier run, so this trace goes to {path}")
        self._taken.update(real_path(member.trace_out) for member in writers)

    def _given_path(self, member: SimObject) -> str:
        """Returns a workload's `trace_out` as it was before any move for an earlier simulation."""
        path: str = member.trace_out
        move = self._moves.get(member)
        return move.given if move and path == move.replacement else path

    def _path_for(self, given: str, number: int) -> Path:
        """Returns where a trace goes: into the output folder, under a numbered name, both, or to `given`."""
        path = Path(given)
        from_file = isinstance(given, TextFromFile)
        shared_by_all_points = from_file and self._in_sweep
        holds_recorded_runs_trace = isinstance(given, RecordedPath) and os.path.lexists(path)
        if shared_by_all_points or holds_recorded_runs_trace:
            in_outdir = self._outdir / path.name
            if real_path(in_outdir) != real_path(path):
                path = in_outdir
        set_by_script = not from_file and given not in self._on_command_line
        if not set_by_script and real_path(path) in self._taken:
            path = numbered(path, number)
        return path
