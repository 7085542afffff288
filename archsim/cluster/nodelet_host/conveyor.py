"""A transfer to or from nodelets. Chunk by chunk, it is read, sent, written, and perhaps added."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

from archsim.cluster.graph.buffers import Use
from archsim.cluster.nodelet_host.kernels import ADD
from archsim.cluster.nodelet_host.spaces import STAGES, Region

if TYPE_CHECKING:
    from archsim.cluster.nodelet_host.executor import NodeletExecutor

Chunk = dict[str, Any]  # State is plain data, for checkpoints.


class Conveyor:
    """The sender reads at most `buffers` chunks ahead, and stops while as many wait to be written."""

    def __init__(self, relay: NodeletExecutor, task: int, linked: bool) -> None:
        self._relay, self._task, self._linked = relay, task, linked
        self._regions = {region.how: region for region in relay.spaces.regions[task]}
        ends = [relay.hosts[host] for host in {r.host for r in self._regions.values()} if host in relay.hosts]
        self._chunk, self._buffers = min(host.chunk for host in ends), min(host.buffers for host in ends)

    @property
    def _state(self) -> dict[str, Any]:
        streams: dict[int, dict[str, Any]] = self._relay.state["streams"]
        if self._task not in streams:
            streams[self._task] = {"sending": None, "writing": 0} | {n: deque() for n in ("unsent", "flying", "open")}
        return streams[self._task]

    def begin(self, firing: int, size: int) -> None:
        self._state.update(firing=firing, size=size, chunks=max(1, -(-size // self._chunk)), next=0)
        self._advance()

    def read(self, chunk: Chunk) -> None:
        chunk["read"] = True
        self._advance()

    def drained(self) -> None:
        self._leave()
        self._advance()

    def arrived(self) -> None:
        state = self._state
        chunk = state["flying"].popleft()
        region = self._target(chunk)
        if region and region.host in self._relay.hosts and (span := self._span(region, chunk)):
            state["writing"] += 1
            self._relay.start_dma(region.host, True, span, ["written", self._task, chunk])
        else:
            self._land(chunk)

    def written(self, chunk: Chunk) -> None:
        self._state["writing"] -= 1
        self._land(chunk)
        self._advance()

    def done(self, chunk: Chunk) -> None:
        chunk["done"], waiting = True, self._state["open"]
        while waiting and "done" in waiting[0]:
            if waiting.popleft()["last"]:
                self._relay.engine.ended(self._task)

    def _advance(self) -> None:
        state = self._state
        while True:
            while state["next"] < state["chunks"] and len(state["unsent"]) < self._buffers:
                self._read_next()
            unsent = state["unsent"]
            if state["sending"] or state["writing"] >= self._buffers or not (unsent and "read" in unsent[0]):
                return
            state["sending"] = chunk = unsent.popleft()
            state["flying"].append(chunk)
            if self._linked:
                self._relay.engine.send(self._task, chunk["bytes"])
            else:
                self._leave()
                self.arrived()

    def _read_next(self) -> None:
        state = self._state
        number, count, size = state["next"], state["chunks"], state["size"]
        chunk = {"firing": state["firing"], "number": number, "of": count, "last": number == count - 1}
        chunk["bytes"] = size * (number + 1) // count - size * number // count
        state["next"] += 1
        state["unsent"].append(chunk)
        state["open"].append(chunk)
        region = self._regions.get(Use.READS)
        if region and region.host in self._relay.hosts and (span := self._span(region, chunk)):
            self._relay.start_dma(region.host, False, span, ["read", self._task, chunk])
        else:
            chunk["read"] = True

    def _leave(self) -> None:
        chunk, self._state["sending"] = self._state["sending"], None
        if chunk["last"]:
            self._relay.engine.left(self._task)

    def _adds(self, chunk: Chunk) -> bool:
        region = self._regions.get(Use.ADDS)
        return bool(region and chunk["firing"] % self._relay.parts[self._task] < region.count)

    def _target(self, chunk: Chunk) -> Region | None:
        regions = self._regions
        return (self._adds(chunk) and regions.get(STAGES)) or regions.get(Use.ADDS) or regions.get(Use.WRITES)

    def _land(self, chunk: Chunk) -> None:
        source, target, relay = self._regions.get(Use.READS), self._target(chunk), self._relay
        span = self._span(target, chunk) if target else range(0)
        if source and target:
            adds = target.how == Use.ADDS and self._adds(chunk)
            relay.values.move(source.host, self._span(source, chunk), target.host, span, adds)
        if target and target.how == STAGES and span:
            distance = self._span(self._regions[Use.ADDS], chunk).start - span.start
            relay.start_kernels(target.host, [(ADD, span, distance)], "reduce", ["done", self._task, chunk])
        else:
            self.done(chunk)

    def _span(self, region: Region, chunk: Chunk) -> range:
        span = self._relay.span(self._task, region, chunk["firing"])
        return span[len(span) * chunk["number"] // chunk["of"] : len(span) * (chunk["number"] + 1) // chunk["of"]]
