"""Runs one point's script, with its output in a log, and finds out which files it reads."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from archsim.core.errors import ArchsimError
from archsim.io.log import Log
from archsim.session.command_line import CommandLine
from archsim.session.run import find_script, run_script
from archsim.sweep.arguments import with_outputs_in
from archsim.sweep.inputs import Digests, OpenedFiles

LOG = "log.txt"
RESULTS_WITH_PATHS = ("config.json", "config.ini", LOG)  # The results that hold the paths of other files.
_MAX_QUOTED_CHARACTERS = 400
_STDIN, _STDOUT, _STDERR = range(3)


class Job(NamedTuple):
    """A point that is due to run."""

    command: list[str]  # The script and its arguments.
    inputs: Digests
    folder: Path  # Where its results are staged.


def run_job(command: Sequence[str], folder: Path) -> Digests:
    """Runs a point's script into a folder, and returns the files that it read. It needs a process of its own."""
    folder = folder.absolute()
    capture_output(folder / LOG)
    opened = OpenedFiles(folder, hashing=True)
    outcome = run_script(point_command_line(command, folder), folder, quiet=True, in_sweep=True)
    if outcome.interrupted:
        raise ArchsimError("the script was interrupted")
    if outcome.status:
        raise ArchsimError(f"the script exited with {outcome.status}{last_output(folder / LOG)}")
    if not (folder / "stats.json").is_file():
        raise ArchsimError("the script wrote no statistics")
    return dict(opened.digests)


def point_command_line(command: Sequence[str], folder: Path) -> CommandLine:
    """Returns a script with its arguments, changed so that all its output files go into a point's folder."""
    return CommandLine(find_script(command[0]), with_outputs_in(folder, command[1:]))


def capture_output(log: Path) -> None:
    """Sends all that this process and its children print to a file, and gives them an empty standard input."""
    sys.stdout = sys.stderr = Log(log, "the log", line_buffering=True)
    os.dup2(sys.stdout.fileno(), _STDOUT)
    os.dup2(sys.stdout.fileno(), _STDERR)
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)


def last_output(log: Path) -> str:
    """Returns ': ' and the last line of the captured output, to end a message with. It is '' if there is none."""
    sys.stdout.flush()
    line = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
    return f": {line[:_MAX_QUOTED_CHARACTERS]}" if line else ""
