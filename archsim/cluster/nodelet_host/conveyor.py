"""A transfer to or from nodelets. Chunk by chunk, it is read, sent, written, and perhaps added."""

from __future__ import annotations

from collections import deque

from archsim.cluster.graph.buffers import Use
from archsim.cluster.nodelet_host.kernels import ADD
from archsim.cluster.nodelet_host.program import KernelCall
from archsim.cluster.nodelet_host.records import Chunk, Stream
from archsim.cluster.nodelet_host.spaces import STAGES, Region, Spaces, share_of_words
from archsim.cluster.nodelet_host.values import Values
from archsim.cluster.nodelet_host.work import HostWork
from archsim.cluster.run.engine import Engine
from archsim.core.arithmetic import ceil_div


class Conveyor:
    """Carries out one task that is a transfer. If it `crosses_links`, the engine's network carries its chunks.

    The sender reads at most a host's `buffers` chunks ahead, and stops while as many wait to be written.
    """

    def __init__(
        self, task: int, crosses_links: bool, spaces: Spaces, values: Values, work: HostWork, engine: Engine
    ) -> None:
        self._task = task
        self._crosses_links = crosses_links
        self._spaces = spaces
        self._values = values
        self._work = work
        self._engine = engine
        self._regions = {region.how: region for region in spaces.regions[task]}
        ends = [work.hosts[region.host] for region in self._regions.values() if region.host in work.hosts]
        self._chunk_bytes = min(host.chunk for host in ends)
        self._max_in_hand = min(host.max_in_hand for host in ends)

    def begin(self, firing: int, size: int) -> None:
        """Starts a firing of `size` bytes."""
        stream = self._stream()
        stream["firing"] = firing
        stream["size"] = size
        stream["chunks"] = max(1, ceil_div(size, self._chunk_bytes))
        stream["next"] = 0
        self._advance()

    def read(self, chunk: Chunk) -> None:
        """Learns that a chunk has been read from the source's memory."""
        chunk["read"] = True
        self._advance()

    def drained(self) -> None:
        """Learns that the chunk that was being sent has left the source."""
        self._end_sending()
        self._advance()

    def arrived(self) -> None:
        """Learns that the oldest chunk in flight has reached the target, and has the target's NIC write it."""
        stream = self._stream()
        chunk = stream["flying"].popleft()
        target = self._target(chunk)
        if target and (words := self._words_on_nodelets(target, chunk)):
            stream["writing"] += 1
            self._work.start_write(target.host, words, ("written", self._task, chunk))
        else:
            self._land(chunk)

    def written(self, chunk: Chunk) -> None:
        """Learns that a chunk has been written to the target's memory."""
        self._stream()["writing"] -= 1
        self._land(chunk)
        self._advance()

    def done(self, chunk: Chunk) -> None:
        """Learns that a chunk is in its place. A firing ends once its last chunk, and all before that, are."""
        chunk["done"] = True
        open_chunks = self._stream()["open"]
        while open_chunks and "done" in open_chunks[0]:
            if open_chunks.popleft()["last"]:
                self._engine.ended(self._task)

    def _stream(self) -> Stream:
        """Returns this transfer's part of the executor's state."""
        streams = self._work.state["streams"]
        if self._task not in streams:
            streams[self._task] = Stream(
                firing=0,
                size=0,
                chunks=0,
                next=0,
                unsent=deque(),
                sending=None,
                flying=deque(),
                writing=0,
                open=deque(),
            )
        return streams[self._task]

    def _advance(self) -> None:
        """Reads ahead as far as the buffers allow, and sends each chunk that has been read, one at a time."""
        stream = self._stream()
        unsent = stream["unsent"]
        while True:
            while stream["next"] < stream["chunks"] and len(unsent) < self._max_in_hand:
                self._read_next()
            next_is_read = bool(unsent) and "read" in unsent[0]
            if stream["sending"] or stream["writing"] >= self._max_in_hand or not next_is_read:
                return
            chunk = unsent.popleft()
            stream["sending"] = chunk
            stream["flying"].append(chunk)
            if self._crosses_links:
                self._engine.send(self._task, chunk["bytes"])
            else:
                self._end_sending()
                self.arrived()

    def _read_next(self) -> None:
        """Cuts the next chunk off the firing, and has the source's NIC read it."""
        stream = self._stream()
        number = stream["next"]
        count = stream["chunks"]
        size = stream["size"] * (number + 1) // count - stream["size"] * number // count
        chunk = Chunk(firing=stream["firing"], number=number, of=count, last=number == count - 1, bytes=size)
        stream["next"] += 1
        stream["unsent"].append(chunk)
        stream["open"].append(chunk)
        source = self._regions.get(Use.READS)
        if source and (words := self._words_on_nodelets(source, chunk)):
            self._work.start_read(source.host, words, ("read", self._task, chunk))
        else:
            chunk["read"] = True

    def _end_sending(self) -> None:
        """Frees the sender for the next chunk, and after a firing's last chunk for the next firing."""
        stream = self._stream()
        chunk = stream["sending"]
        stream["sending"] = None
        if chunk and chunk["last"]:
            self._engine.left(self._task)

    def _is_added(self, chunk: Chunk) -> bool:
        """Returns whether a chunk is added to the target's words. An allreduce adds only in its first steps."""
        region = self._regions.get(Use.ADDS)
        return region is not None and chunk["firing"] % self._spaces.parts[self._task] < region.count

    def _target(self, chunk: Chunk) -> Region | None:
        """Returns where a chunk is written. On nodelets, one that is to be added goes to a staging buffer first."""
        if STAGES in self._regions and self._is_added(chunk):
            return self._regions[STAGES]
        return self._regions.get(Use.ADDS) or self._regions.get(Use.WRITES)

    def _land(self, chunk: Chunk) -> None:
        """Gives the target a chunk's values. If they are only staged, it starts the kernel that adds them."""
        source = self._regions.get(Use.READS)
        target = self._target(chunk)
        words = self._words(target, chunk) if target else range(0)
        if source and target:
            adds = target.how == Use.ADDS and self._is_added(chunk)
            self._values.move(source.host, self._words(source, chunk), target.host, words, adds)
        if target and target.how == STAGES and words:
            distance = self._words(self._regions[Use.ADDS], chunk).start - words.start
            calls = [KernelCall(ADD, words, distance)]
            self._work.start_kernels(target.host, calls, "reduce", ("done", self._task, chunk))
        else:
            self.done(chunk)

    def _words(self, region: Region, chunk: Chunk) -> range:
        """Returns the words of a region that belong to a chunk."""
        return share_of_words(self._spaces.words_of(self._task, region, chunk["firing"]), chunk["number"], chunk["of"])

    def _words_on_nodelets(self, region: Region, chunk: Chunk) -> range:
        """Returns a chunk's words if the region is on nodelets. Another host's memory takes no time, so has none."""
        return self._words(region, chunk) if region.host in self._work.hosts else range(0)
