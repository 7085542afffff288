"""Builds the first release of archsim, and runs it beside the present code, so that speeds are ratios of one run."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

from archsim.stats import read_stats

COMMIT = "1f8c40e"
PROJECT = Path(__file__).resolve().parents[2]
TURN_TAKER = Path(__file__).with_name("turn_taker.py")
FIRST_TURN_TICKS = 10**6
TURN_SECONDS = 0.1  # Short beside the host's slow spells, and long beside the time to refill its caches.

Environment = Mapping[str, str]
# The threads that numpy starts would add their idle spinning to the processor's time.
PRESENT: Environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}


class ProgramCase(NamedTuple):
    """A workload of kernels on a preset, with the parameters of each."""

    machine: str
    machine_flags: Mapping[str, object]
    workload: str  # The name of its class.
    workload_flags: Mapping[str, object]


class Command(NamedTuple):
    """What one whole `archsim` command took, and the statistics that it wrote."""

    seconds: float  # By the clock on the wall.
    values: dict[str, float]


@cache
def released() -> Environment:
    """Returns the environment in which Python imports the release. It is built once, under build/."""
    folder = PROJECT / "build" / f"release-{COMMIT}-{sys.implementation.cache_tag}"
    if not folder.exists():
        print(f"Building release {COMMIT} in {folder}", file=sys.stderr)
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            source, target = Path(scratch, "source.tar"), Path(scratch, "installed")
            subprocess.run(["git", "archive", "--prefix=archsim/", "-o", source, COMMIT], cwd=PROJECT, check=True)
            # Like the present code, it gets bytecode only if the environment lets Python write that.
            install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", str(target), str(source)]
            subprocess.run([sys.executable, "-m", "pip", *install], check=True)
            target.rename(folder)
    return {**PRESENT, "PYTHONPATH": str(folder)}


def run_command(environment: Environment, arguments: Sequence[str]) -> Command:
    """Runs `archsim` in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        begun = time.perf_counter()
        command = [sys.executable, "-m", "archsim", "-q", *arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True, stderr=subprocess.DEVNULL)
        return Command(time.perf_counter() - begun, read_stats(Path(folder, "m5out", "stats.txt"))[-1])


def operation_rates(case: ProgramCase, environments: Sequence[Environment]) -> list[float]:
    """Returns the memory operations per second of the processor, in each environment, without the set-up.

    The processes simulate the same stretch of time in turn, so that the host's slow spells fall on all alike.
    """
    command = [sys.executable, str(TURN_TAKER), json.dumps(case._asdict())]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
            for environment in environments
        ]
        for process in processes:
            _take_turn(process, 1)  # None is timed while another still sets itself up.
        totals = [0.0] * len(processes)
        ticks = FIRST_TURN_TICKS
        while True:
            seconds, operations = zip(*(_take_turn(process, ticks) for process in processes), strict=True)
            totals = [total + turn for total, turn in zip(totals, seconds, strict=True)]
            if all(operations):
                return [count / total for count, total in zip(operations, totals, strict=True)]
            if max(seconds) < TURN_SECONDS:
                ticks *= 2


def _take_turn(process: subprocess.Popen[str], ticks: int) -> tuple[float, int | None]:
    """Has a process simulate some ticks. Returns the seconds that this took, and its operations if it has ended."""
    assert process.stdin and process.stdout
    print(ticks, file=process.stdin, flush=True)
    seconds, operations = json.loads(process.stdout.readline())
    return seconds, operations
