"""Moves a workload's trace to another path where its own would replace the trace of another run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from archsim.config.simobject import SimObject
from archsim.config.system import Root
from archsim.io.guard import TextFromFile, real_path
from archsim.io.notices import notify
from archsim.runtime.run_files import trace_writers
from archsim.session.extras import numbered


class RecordedPath(TextFromFile):
    """A path from an earlier run's config.json."""


class TracePaths:
    """A path that the script itself passes is never moved, since the script may go on to use it."""

    def __init__(self, outdir: Path, arguments: Sequence[str], in_sweep: bool) -> None:
        self._outdir = outdir
        self._typed = {word.rpartition("=")[2].strip(" '\"") for word in arguments} | set(arguments)
        self._in_sweep = in_sweep
        self._taken: set[Path] = set()  # By the script's earlier simulations.
        self._moved: dict[SimObject, tuple[str, str]] = {}  # The path that was given, and the one in its place.

    def place(self, root: Root, number: int) -> None:
        """Sets the paths for the script's nth simulation."""
        writers = [member for member in trace_writers(root.descendants()) if member.trace_out]
        for member in writers:
            given, moved = self._moved.get(member, ("", ""))
            if member.trace_out != moved:
                given = member.trace_out
            path = self._path_for(given, number)
            if path != Path(given):
                member.trace_out = TextFromFile(path) if isinstance(given, TextFromFile) else str(path)
                self._moved[member] = given, member.trace_out
                if not self._in_sweep:
                    notify(f"{given} belongs to an earlier run, so this trace goes to {path}")
        self._taken.update(real_path(member.trace_out) for member in writers)

    def _path_for(self, given: str, number: int) -> Path:
        path = Path(given)
        from_file = isinstance(given, TextFromFile)
        if (from_file and self._in_sweep) or (isinstance(given, RecordedPath) and os.path.lexists(path)):
            in_outdir = self._outdir / path.name
            if real_path(in_outdir) != real_path(path):
                path = in_outdir
        if (from_file or given in self._typed) and real_path(path) in self._taken:
            path = numbered(path, number)
        return path
