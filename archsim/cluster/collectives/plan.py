"""What an algorithm writes its transfers into, and the costs from which it predicts its time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from archsim.cluster.collectives.communicator import Communicator
from archsim.cluster.collectives.library import CollectiveLibrary, Protocol
from archsim.cluster.graph.buffers import PRIVATE, Use, words_in
from archsim.cluster.graph.builder import TaskGraph
from archsim.cluster.graph.tasks import TaskIds
from archsim.cluster.hardware.transport import Transport
from archsim.core.arrays import Floats, Ints

MAX_CHUNKS = 512  # Larger data goes in larger chunks, which bounds the time to simulate it.
ALL_PARTS = 2**29  # As `added_parts`: more parts than any transfer has.
RANKS_BUFFER = 2  # Stands for the buffer that the collective works on. Lowering puts the real one in its place.


class Request(NamedTuple):
    """One collective that is to run, and the software that runs it."""

    op: str
    size: int  # Bytes of the whole buffer. For an alltoall of unequal sizes, the busiest sender's.
    sizes: Ints | None  # For an alltoall of unequal sizes, a matrix of bytes by sender and receiver.
    communicator: Communicator
    library: CollectiveLibrary
    transport: Transport


class Channels(NamedTuple):
    """What NCCL's channels mean for one collective. channels.py works it out."""

    in_use: int  # Their number.
    chunks: int  # In which the data is pipelined.
    slices: int  # In which a ring's step goes, so that the next rank passes one on while the other is under way.
    busy_time: float  # Seconds that a transfer takes at least, over all its steps or chunks.
    copy_time: float  # Seconds before the first transfer.
    peer_bandwidth: float  # The most bytes per second of a direct send to another host.


class CollectivePlan:
    """One run of a collective, as a task graph whose devices are ranks.

    An algorithm's `build` fills `graph`, mostly through `send`. Its `predict` uses the methods that estimate times.
    """

    def __init__(self, request: Request, protocol: Protocol, channels: Channels | None = None) -> None:
        self.op, self.size, self.sizes, self.communicator, self.library, self.transport = request
        self.protocol = protocol
        self.channels = channels
        self.busy_time = channels.busy_time if channels else 0
        # Seconds before the first transfer. An algorithm may add more.
        self.launch_time = (
            float(self.library.launch_time) + protocol.start_time + (channels.copy_time if channels else 0)
        )
        self.least_times: list[
            tuple[TaskIds, Floats | float]
        ] = []  # Some transfers, and the seconds of all their parts.
        self.words: int | None = None  # Words in a rank's buffer, if some host is simulated in detail.
        self.tracks_blocks = False  # Whether the algorithm has said where in that buffer its transfers read and write.

    # For building.

    @cached_property
    def graph(self) -> TaskGraph:
        """The transfers so far. Most plans only predict, and never have a graph."""
        return TaskGraph()

    def send(
        self, sources: Ints | int, targets: Ints | int, size: Ints | int, parts: int = 1, efficiency: float = 1
    ) -> TaskIds:
        """Adds transfers between ranks, with the protocol's latency and efficiency. The arguments broadcast."""
        host_of_rank = np.array(self.communicator.host_of_rank)
        within_host = host_of_rank[sources] == host_of_rank[targets]
        latency = np.where(within_host, self.protocol.inside_latency, self.protocol.network_latency)
        efficiency *= self.protocol.efficiency
        sends = self.graph.transfer(sources, targets, size, parts=parts, latency=latency, efficiency=efficiency)
        self.take_at_least(sends, self.busy_time)
        return sends

    def take_at_least(self, sends: TaskIds, seconds: Floats | float) -> None:
        """Says how long the senders' kernels need for these transfers. A part that drains sooner waits for them."""
        if np.any(seconds):
            self.least_times.append((sends, seconds))

    def use_section(
        self, sends: TaskIds, added_parts: int, section: Ints | int, section_count: int, **rotation: ArrayLike
    ) -> None:
        """Tells hosts simulated in detail which of `section_count` equal sections of the buffer each transfer carries.

        The receiver adds the first `added_parts` parts to its own words, and overwrites its words with the others.
        By default the parts go through the section from start to end. `rotation` gives another order, by the fields
        blocks, first and step of `buffers.USE`. If no host is simulated in detail, this does nothing.
        """
        if self.words is None:
            return
        self.tracks_blocks = True
        start = self.words * section // section_count
        end = self.words * (section + 1) // section_count
        self._use_words(sends, added_parts, RANKS_BUFFER, start, end - start, **rotation)

    def use_private_words(self, sends: TaskIds, added_parts: int) -> None:
        """Tells hosts simulated in detail to move each transfer's bytes between private words, not the buffer's.

        That costs the same as `use_section`, for an algorithm that does not track which block goes where.
        """
        if self.words is not None:
            self._use_words(sends, added_parts, PRIVATE, 0, words_in(self.graph.sizes_of(sends)))

    def _use_words(
        self, sends: TaskIds, added_parts: int, buffer: int, start: Ints | int, words: Ints | int, **rotation: ArrayLike
    ) -> None:
        """Has each sender read a range of words, and each receiver add to the same range or write it.

        One transfer can do both: under ADDS, its first `added_parts` parts add, and its later parts write. So one
        transfer serves both laps of a ring's allreduce.
        """
        at_receiver = Use.ADDS if added_parts else Use.WRITES
        self.graph.use(sends, Use.READS, buffer, start, words, **rotation)
        self.graph.use(sends, at_receiver, buffer, start, words, count=added_parts, **rotation)

    @property
    def slices(self) -> int:
        """The parts of each step of a ring. A host that is simulated in detail takes a step whole."""
        return self.channels.slices if self.channels and self.words is None else 1

    def chunk_count(self, size: float) -> int:
        """Returns the number of chunks in which `size` bytes are pipelined."""
        if self.channels:
            return self.channels.chunks
        rounded_up = -(-size // self.library.chunk_size)
        return int(min(max(1, rounded_up), MAX_CHUNKS))

    # For predicting. All times are seconds on an idle cluster.

    def time_within_host(self, size: float) -> float:
        """Estimates the time for a rank to send `size` bytes within its host, without the latency."""
        return size / (self.communicator.inside_bandwidth * self.protocol.efficiency)

    def time_through_nic(self, size: float, messages: int = 1) -> float:
        """Estimates the time for one NIC to send some messages of `size` bytes each, without the latency.

        The messages' overheads overlap, so only one counts. A group within one host uses no NIC, and gets 0.
        """
        if self.communicator.hosts == 1:
            return 0
        on_the_wire = messages * size / (self.communicator.network_bandwidth * self.protocol.efficiency)
        return float(self.transport.overhead(size)) + on_the_wire

    @property
    def inside_latency(self) -> float:
        """The latency of a hop within a host, with the protocol's."""
        return self.communicator.inside_latency + self.protocol.inside_latency

    @property
    def network_latency(self) -> float:
        """The latency of a hop between hosts, with the protocol's. It is 0 for a group within one host."""
        if self.communicator.hosts == 1:
            return 0
        return self.communicator.network_latency + self.protocol.network_latency

    def step_time(self, size: float) -> float:
        """Estimates the time of a step in which every rank sends `size` bytes to a rank that may be in any host."""
        communicator = self.communicator
        ranks_per_nic = math.ceil(communicator.size / (communicator.hosts * communicator.rails))
        between_hosts = self.network_latency + self.time_through_nic(size, messages=ranks_per_nic)
        within_host = self.inside_latency + self.time_within_host(size)
        return max(between_hosts, within_host)


class Algorithm(NamedTuple):
    """One way to carry out some collectives."""

    ops: Sequence[str]  # The operations that it has.
    build: Callable[[CollectivePlan], None]  # Adds the transfers to a plan of two or more ranks.
    predict: Callable[[CollectivePlan], float]  # Estimates seconds. That only guides the choice; results are simulated.
    why_infeasible: Callable[[CollectivePlan], str | None] = lambda plan: None  # Says why it cannot run, if so.


def phase_count(op: str) -> int:
    """Returns how often an operation passes over the data: an allreduce is a reduce-scatter and then an allgather."""
    return 2 if op == "allreduce" else 1


def ceil_log2(count: int) -> int:
    """Returns the number of doublings that take 1 to at least `count`."""
    return (count - 1).bit_length()


def split_evenly(total: int, *shape: int) -> Ints:
    """Splits `total` into an array of this shape, as equally as whole numbers allow.

    For example, split_evenly(10, 4) is [3, 3, 2, 2].
    """
    count = math.prod(shape)
    each, left_over = divmod(total, max(count, 1))
    result = np.full(count, each, np.int64)
    result[:left_over] += 1
    return result.reshape(shape)
