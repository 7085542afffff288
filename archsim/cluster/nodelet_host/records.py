"""The executor's state. It is plain data, so that a checkpoint can save it, and checkpoints hold these keys."""

from __future__ import annotations

from collections import deque
from typing import Literal, TypedDict

# What a host's kernels are for. A server runs "sum" and "update". "reduce" adds a collective's incoming chunk.
Purpose = Literal["sum", "update", "reduce", "compute"]
PURPOSES: tuple[Purpose, ...] = ("sum", "update", "reduce", "compute")
Activity = Literal[Purpose, "landing"]  # "landing" is the NIC's writing of what has arrived.


class Chunk(TypedDict, total=False):
    """A piece of one firing of a transfer."""

    firing: int
    number: int  # Its position among the firing's chunks,
    of: int  # and how many those are.
    last: bool
    bytes: int
    read: bool  # Present once its words have been read from the source's memory.
    done: bool  # Present once its words have been written, and added if they are to be.


class Stream(TypedDict):
    """A transfer's chunks on their way."""

    firing: int  # The firing that is being cut into chunks,
    size: int  # its bytes,
    chunks: int  # its number of chunks,
    next: int  # and the next of them to be read.
    unsent: deque[Chunk]  # These are being read, or wait to be sent.
    sending: Chunk | None  # This one is leaving the source.
    flying: deque[Chunk]  # These have been sent, and have not arrived.
    writing: int  # How many have arrived, and are being written.
    open: deque[Chunk]  # All that have been cut, from the oldest that is not done.


class Firing(TypedDict, total=False):
    """One firing of a computation, a sum or an update."""

    firing: int
    done: bool  # Present once its kernels have ended.


class Firings(TypedDict):
    """The firings of a computation, a sum or an update that have begun."""

    open: deque[Firing]  # From the oldest that is not done.
    stays: bool  # Whether the engine has yet to be told that the task's next firing may begin.


# What follows some work: the step's name, the task, and the chunk or the firing.
NextStep = tuple[Literal["read", "written", "done"], int, Chunk] | tuple[Literal["finish"], int, Firing]


class Ticket(TypedDict, total=False):
    """A DMA burst, or some kernels, that a host is working on."""

    left: int  # The bursts or threads that have yet to report.
    then: NextStep
    host: int  # These two are present if the work counts towards a host's time.
    kind: Activity
    bytes: int  # Present for kernels: the bytes that they sum or update.


class HostLoad(TypedDict):
    """What one host is busy with. The first five fields count its open tickets."""

    sum: int
    update: int
    reduce: int
    compute: int
    landing: int
    since: int  # The tick of the last change.
    waited: int  # Ticks in which it ran no kernel, and its memory was taking in what had arrived.
    serves: bool  # Whether it has ever summed as a server.


class ExecutorState(TypedDict):
    """All that the executor changes during a run, apart from the hosts' memories."""

    streams: dict[int, Stream]  # By task.
    firings: dict[int, Firings]  # By task.
    tickets: dict[int, Ticket]
    issued: int  # The number of the last ticket.
    checked: int  # Words that were found exactly summed.
    hosts: dict[int, HostLoad]
    ticks: dict[Activity, float]  # Over all hosts, the time that went to each purpose,
    bytes: dict[Activity, int]  # and the bytes that its kernels dealt with.


def initial_state(hosts: list[int]) -> ExecutorState:
    """Returns the state at tick 0, for the hosts with these numbers."""
    idle = HostLoad(sum=0, update=0, reduce=0, compute=0, landing=0, since=0, waited=0, serves=False)
    return ExecutorState(
        streams={},
        firings={},
        tickets={},
        issued=0,
        checked=0,
        hosts={host: idle.copy() for host in hosts},
        ticks=dict.fromkeys(PURPOSES, 0),
        bytes=dict.fromkeys(PURPOSES, 0),
    )
