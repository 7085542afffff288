"""What an algorithm writes its transfers into, and the costs from which it predicts its time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from archsim.cluster.collectives.communicator import Communicator
from archsim.cluster.collectives.library import CollectiveLibrary, Protocol
from archsim.cluster.graph.buffers import PRIVATE, Use, words_in
from archsim.cluster.graph.builder import TaskGraph
from archsim.cluster.hardware.transport import Transport
from archsim.core.arrays import Ints

ALL = 2**29  # Parts, for `carry`.
MAX_CHUNKS = 512  # Larger data goes in larger chunks, which bounds the host's time.


class CollectivePlan:
    """One run of a collective, as a graph whose devices are ranks."""

    def __init__(
        self,
        op: str,
        size: int,
        sizes: Any,
        communicator: Communicator,
        library: CollectiveLibrary,
        protocol: Protocol,
        transport: Transport,
    ) -> None:
        self.op, self.size, self.sizes, self.communicator = op, size, sizes, communicator
        self.library, self.protocol, self.transport = library, protocol, transport
        self.graph = TaskGraph()
        self.launch_time = float(library.launch_time)
        self.words: int | None = None  # Of a rank's buffer, if any host has a use for them.
        self.places_all = False  # Whether `carry` has been given every transfer's place in it.

    def send(self, sources: Any, targets: Any, size: Any, parts: int = 1, efficiency: float = 1) -> Any:
        homes, protocol = np.array(self.communicator.homes), self.protocol
        latency = np.where(homes[sources] == homes[targets], protocol.inside_latency, protocol.network_latency)
        efficiency *= protocol.efficiency
        return self.graph.transfer(sources, targets, size, parts=parts, latency=latency, efficiency=efficiency)

    def carry(self, sends: Any, adds: Any, block: Any = None, of: int = 1, **turns: Any) -> None:
        """The receiver adds that many parts to its own. They are of a `block` of the buffer, if that is known."""
        if self.words is None:
            return
        buffer, start, words = PRIVATE, 0, words_in(self.graph.sizes_of(sends))
        if block is not None:
            buffer, start, self.places_all = 2, self.words * block // of, True
            words = self.words * (block + 1) // of - start
        self.graph.use(sends, Use.READS, buffer, start, words, **turns)
        self.graph.use(sends, Use.ADDS if adds else Use.WRITES, buffer, start, words, count=adds, **turns)

    def chunks(self, size: float) -> int:
        return int(min(max(1, -(-size // self.library.chunk_size)), MAX_CHUNKS))

    # For predictions: seconds.

    def inside(self, size: float) -> float:
        return size / (self.communicator.inside_bandwidth * self.protocol.efficiency)

    def outside(self, size: float, messages: int = 1) -> float:
        """For messages that share a NIC. Their overheads overlap."""
        if self.communicator.hosts == 1:
            return 0
        wire = messages * size / (self.communicator.network_bandwidth * self.protocol.efficiency)
        return float(self.transport.overhead(size)) + wire

    @property
    def network_latency(self) -> float:
        return self.communicator.network_latency + self.protocol.network_latency if self.communicator.hosts > 1 else 0

    def step(self, size: float) -> float:
        """A step in which every rank sends this much to one that may be anywhere."""
        communicator = self.communicator
        across = self.network_latency + self.outside(
            size, -(-communicator.size // (communicator.hosts * communicator.rails))
        )
        return max(across, self.protocol.inside_latency + self.inside(size))


class Algorithm(NamedTuple):
    ops: Sequence[str]
    build: Callable[[CollectivePlan], None]
    predict: Callable[[CollectivePlan], float]  # It only chooses the algorithm and the protocol; results are simulated.
    why_infeasible: Callable[[CollectivePlan], str | None] = lambda plan: None


def shares(total: int, *shape: int) -> Ints:
    """Whole numbers that sum to `total`, as equal as can be."""
    count = int(np.prod(shape))
    each, longer = divmod(total, max(count, 1))
    return (each + (np.arange(count) < longer)).reshape(shape)
