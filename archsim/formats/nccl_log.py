"""Reads the output of NVIDIA's nccl-tests, of any version since 2019, as it lies among the rest of a job's output.

    # Collective test starting: all_reduce_perf
    # nThread 1 nGpus 1 minBytes 8 maxBytes 17179869184 step: 2(factor) ...
    #  Rank  0 Group  0 Pid 441581 on node01 device  0 [0000:9d:00] NVIDIA H100 80GB HBM3
    #       size         count      type   redop    root     time   algbw   busbw  #wrong     time ...
        33554432       8388608     float     sum      -1   182.90  183.46  321.05       0   181.62 ...
    # Avg bus bandwidth    : 443.1

A *run* is one execution of one of its programs, and a file may hold several. Older versions name neither the program
nor the group, and their columns redop and root may be missing or blank. A row's first time is the one out of place.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_BYTES = 2**26
MAX_LINE = 1024  # Characters. What follows them in a line is not read.

# archsim's names for the programs, without their ending _perf.
OPS = {
    "all_reduce": "allreduce",
    "all_gather": "allgather",
    "reduce_scatter": "reduce-scatter",
    "alltoall": "alltoall",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    "sendrecv": "sendrecv",
}

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
# What launchers put before each line: Open MPI's tag, Slurm's label, a pod's name in brackets, or a time stamp.
_PREFIX = re.compile(r"^(\s*(\[[^\]]*\](<std\w+>)?:?|\d{4}-\d\d-\d\d[T ][\d:.,]+Z?:?|\d+:(?=\s|$)))+")
_DEBUG_MESSAGE = re.compile(r"(\[[\d :-]+\] )?(?<!\S)\S+:\d+:\d+ \[\d+\] (\S+ )?NCCL [A-Z]+.*")
_VERSION = re.compile(r"#\s*nccl-tests version")
_PROGRAM = re.compile(r"#\s*Collective test starting:\s*(\w+?)(_perf\w*)?\s*$")
_SETTINGS = re.compile(r"#\s*nThread\s+\d")
_RANK = re.compile(
    r"#\s*Rank\s+\d+\s+(Group\s+(?P<group>\d{1,9})\s+)?Pid\s+\d+\s+on\s+(?P<host>\S+)\s+device\s+\d+\s+\[\S*\](?P<gpu>.*)"
)
_HEADER = re.compile(r"#\s*size\s+count\s+type\b")
_END = re.compile(r"#\s*Avg bus bandwidth")
_NUMBER = r"\d{1,15}(\.\d{0,9})?(e[-+]\d\d)?"
_RATE = r"\d{1,9}\.\d{1,9}"
_START_OF_ROW = r"(?P<size>\d{1,18})\s+\d+(\s+[a-z]\w*){0,2}(\s+-?\d+)?"  # With the count, type, redop and root.
_BEGUN_ROW = re.compile(rf"{_START_OF_ROW}$")
_ROW = re.compile(rf"{_START_OF_ROW}\s+(?P<time>{_NUMBER})\s+(?P<algbw>{_RATE})\s+(?P<busbw>{_RATE})\s+\S")
_SIGN_OF_A_LOG = re.compile(r"# *(nccl-tests version|nThread \d|Collective test starting|size +count +type)")


class Rank(NamedTuple):
    """One line of a run's list of devices."""

    host: str
    group: int  # Ranks of different groups run separate collectives at the same time.
    gpu: str  # Such as "NVIDIA H100 80GB HBM3".


class Row(NamedTuple):
    """One size's result, out of place."""

    line: int
    size: int  # Bytes.
    microseconds: float
    algorithm_bandwidth: float  # In GB/s, as is the next.
    bus_bandwidth: float


@dataclass
class Run:
    """What a log says of one run."""

    line: int  # At which it begins.
    program: str | None = None  # Such as "all_reduce", if the log names it.
    ranks: list[Rank] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    finished: bool = False
    stage: int = 0  # How far through _STAGES its lines have come.

    @property
    def hosts(self) -> list[str]:
        """The names of the hosts of its ranks, in order."""
        return list(dict.fromkeys(rank.host for rank in self.ranks))


# The lines that open a run, in their order. One that comes out of this order begins the next run.
_STAGES = (_VERSION, _PROGRAM, _SETTINGS, _HEADER)


def is_log(text: str) -> bool:
    """Returns whether a file's text has any of the lines with which nccl-tests begins a run."""
    return bool(_SIGN_OF_A_LOG.search(text))


def parse_log(text: str) -> list[Run]:
    """Returns the runs in a log. Lines that nccl-tests did not write are passed over."""
    runs: list[Run] = []
    for number, line in _own_lines(text):
        stage = next((position for position, opening in enumerate(_STAGES, 1) if opening.match(line)), 0)
        if stage and (not runs or stage <= runs[-1].stage or runs[-1].finished):
            runs.append(Run(number))
        if not runs:
            continue
        run = runs[-1]
        run.stage = stage or run.stage
        if program := _PROGRAM.match(line):
            run.program = program[1]
        elif rank := _RANK.match(line):
            run.ranks.append(Rank(rank["host"], int(rank["group"] or 0), rank["gpu"].strip()))
        elif (row := _ROW.match(line)) and not run.finished:
            run.rows.append(Row(number, int(row["size"]), float(row["time"]), float(row["algbw"]), float(row["busbw"])))
        elif _END.match(line):
            run.finished = True
    return runs


def _own_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields each line with its number, without a launcher's prefix and without NCCL's debug messages.

    nccl-tests prints a row's size before it measures, so debug messages may cut a row in two. The halves are joined.
    """
    first_half = ""
    for number, whole_line in enumerate(text.split("\n"), 1):
        line = _PREFIX.sub("", _COLOUR.sub("", whole_line[:MAX_LINE]))
        has_message = " NCCL " in line and (message := _DEBUG_MESSAGE.search(line))
        line = (line[: message.start()] if has_message and message else line).strip()
        if has_message and _BEGUN_ROW.match(line):
            first_half = line
        elif first_half and _ROW.match(f"{first_half} {line}") and not _ROW.match(line):
            yield number, f"{first_half} {line}"
            first_half = ""
        elif line:
            yield number, line
