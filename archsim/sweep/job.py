"""One point's run. The command line hands in how a script is run; this keeps its output and sees what it reads."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from archsim.core.errors import ArchsimError
from archsim.io.log import Log
from archsim.sweep.inputs import Reads

LOG = "log.txt"
NAMING_FILES = ("config.json", "config.ini", LOG)  # The results that hold the paths of other files.
RunScript = Callable[[list[str], Path], int]  # From a script with its arguments, and a folder, to an exit status.
Digests = dict[str, str]  # Files' SHA-256, by name.


class Inspection(NamedTuple):
    """What is known of a point once its script has reached the first `instantiate`."""

    words: list[str]
    inputs: list[str]
    seed: int


class Job(NamedTuple):
    words: list[str]
    inputs: Digests
    folder: Path


def run_job(run: RunScript, words: list[str], folder: Path) -> Digests:
    """Returns the files that it read. It takes over the process."""
    folder = folder.absolute()
    capture_output(folder / LOG)
    reads = Reads(folder, hashing=True)
    if status := run(words, folder):
        raise ArchsimError(f"the script exited with {status}{last_output(folder / LOG)}")
    if not (folder / "stats.json").is_file():
        raise ArchsimError("the script wrote no statistics")
    return dict(reads.files)


def capture_output(log: Path) -> None:
    sys.stdout = sys.stderr = Log(log, "the log", line_buffering=True)
    os.dup2(sys.stdout.fileno(), 1)
    os.dup2(sys.stdout.fileno(), 2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def last_output(log: Path) -> str:
    """The end of a message."""
    sys.stdout.flush()
    line = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
    return f": {line[:400]}" if line else ""
