"""Parameter servers (Li et al., 2014) and BytePS's summation servers (Jiang et al., 2020)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster import Layout, TaskGraph, Use, cpu_node, host_of
from archsim.cluster.graph.buffers import words_in
from archsim.cluster.graph.tasks import WEIGHTS


class Piece(NamedTuple):
    """Gradients that are ready together."""

    block: int  # The one that completes them.
    size: int
    rounds: int  # In each, every server gets a partition of its share.
    before: int  # Bytes of the earlier pieces.

    @property
    def span(self) -> tuple[int, int]:
        """Its first word, and how many it has."""
        return words_in(self.before), words_in(self.before + self.size) - words_in(self.before)


class Servers(NamedTuple):
    devices: NDArray[Any]
    shares: NDArray[np.float64]  # Of the model. None is 0.
    update: bool  # Whether they hold the weights and run the optimiser.


def choose_servers(layout: Layout, sync: str, gpus: Any, cpu_nodes: Sequence[int]) -> Servers:
    hosts, firsts = np.unique(layout.gpu_hosts[gpus], return_index=True)
    colocated, dedicated = host_of(gpus[firsts]), cpu_node(np.array(cpu_nodes, np.int64))
    if sync == "ps-colocated":
        return Servers(colocated, np.full(len(hosts), 1 / len(hosts)), True)
    links, sums = layout.host_bandwidth(), layout.of_hosts("sum_rate")
    rates = np.minimum(links, sums)[layout.cpu_hosts[list(cpu_nodes)]]
    own = 0.0 if sync == "ps" else _own_share(len(hosts), links[hosts].min(), sums[hosts].min(), rates.sum())
    shares = np.append(np.full(len(hosts), own), (1 - len(hosts) * own) * rates / rates.sum())
    used = shares > WEIGHTS[0] * shares.max()
    return Servers(np.append(colocated, dedicated)[used], shares[used] / shares[used].sum(), sync == "ps")


def _own_share(n: int, link: float, sums: float, others: float) -> float:
    """The share x of each of n GPU machines with which they end together with the CPU machines.

    For each byte of the model, a GPU machine's link carries 1 + (n - 2) x and its CPU sums n x. The CPU machines
    take n (1 - n x), at the rate `others` in all.
    """
    if n == 1 or not others:
        return 1 / n
    by_link = (n * link - others) / (n * n * link + (n - 2) * others)
    return max(0.0, min(by_link, 1 / (n + others / sums)))


class Exchange:
    """Each host keeps one push and one pull in flight to each server, paced by that server's share."""

    def __init__(
        self,
        graph: TaskGraph,
        layout: Layout,
        gpus: Any,
        servers: Servers,
        synchronous: bool,
        replicate: bool,
        gradients: int,
        options: dict[str, Any],
    ) -> None:
        self._graph, self._gpus, self._servers, self._options = graph, gpus, servers, options
        self._synchronous, self._replicate = synchronous, replicate and len(servers.devices) > 1
        _, firsts, self._homes, self._mates = np.unique(
            layout.gpu_hosts[gpus], return_index=True, return_inverse=True, return_counts=True
        )
        self._hosts = host_of(gpus[firsts])[:, None]
        self._pushes, self._pulls = (graph.lanes((len(firsts), len(servers.devices))) for _ in range(2))
        self._local = graph.lanes((2, len(firsts)))
        self._copies = graph.lanes((2, len(gpus)))
        self._gradients, self._inboxes = gradients, graph.buffers((len(firsts), 1))
        self._sums, self._weights = graph.buffers(alternate=synchronous), graph.buffers()
        self._held = np.zeros(len(servers.devices))  # Words of the pieces so far, at each server.
        self.applied: list[Any] = []

    def add(self, piece: Piece, ready: Any, priority: int) -> Any:
        """Returns a task for each GPU, which ends when that has the piece back."""
        graph, devices, shares = self._graph, self._servers.devices, self._servers.shares
        options = {**self._options, "parts": piece.rounds, "priority": priority}
        sizes = np.diff(np.rint(np.append(0, np.cumsum(shares)) * piece.size))
        paced = {**options, "weight": shares / shares.max()}
        slices = -(-piece.size // self._mates[self._homes])
        scattered = self._in_hosts("reduce-scatter", piece, ready, options)
        out = graph.transfer(self._gpus, host_of(self._gpus), slices, lane=self._copies[0], name="copy out", **options)
        graph.follow(out, scattered)
        staged = graph.delay(np.zeros(len(self._hosts)), name="staged", **options)
        graph.follow(staged[self._homes], out)
        push = graph.transfer(self._hosts, devices, sizes, lane=self._pushes, name="push", **paced)
        graph.follow(push, staged[:, None])
        bounds = piece.span[0] + np.rint(np.append(0, np.cumsum(shares)) * piece.span[1])
        at_worker, at_server = (bounds[:-1], np.diff(bounds)), (self._held, np.diff(bounds))
        self._held = self._held + np.diff(bounds)
        graph.use(push, Use.READS, self._gradients, *at_worker)
        graph.use(push, Use.WRITES, self._inboxes, *at_server)
        answer = self._serve(push, sizes, at_server, options)
        pull = graph.transfer(devices, self._hosts, sizes, lane=self._pulls, name="pull", **paced)
        graph.follow(pull, answer)
        graph.use(pull, Use.READS, self._sums, *at_server)
        graph.use(pull, Use.WRITES, self._gradients, *at_worker)
        pulled = graph.delay(np.zeros(len(self._hosts)), name="pulled", **options)
        graph.follow(pulled[:, None], pull)
        back = graph.transfer(host_of(self._gpus), self._gpus, slices, lane=self._copies[1], name="copy in", **options)
        graph.follow(back, pulled[self._homes])
        return self._in_hosts("allgather", piece, back, options)

    def _serve(self, push: Any, sizes: Any, span: tuple[Any, Any], options: dict[str, Any]) -> Any:
        """An asynchronous server applies each push by itself, and answers it at once."""
        graph, devices = self._graph, self._servers.devices
        summed = graph.sum(np.broadcast_to(devices, push.shape), sizes, **options)
        graph.follow(summed, push)
        owners = devices if self._synchronous else np.broadcast_to(devices, push.shape)
        done = graph.update(owners, sizes * self._servers.update, name="server's update", **options)
        graph.follow(done, summed)
        graph.use(summed, Use.READS, self._inboxes, *span)
        graph.use(summed, Use.ADDS, self._sums, *span)
        if self._synchronous:
            graph.use(done, Use.CLEARS, self._sums, *span)
        if self._servers.update:
            for how, buffer in ((Use.READS, self._sums), (Use.READS, self._weights), (Use.WRITES, self._weights)):
                graph.use(done, how, buffer, *span)
        if self._replicate:
            copied = graph.transfer(owners, np.roll(devices, -1), sizes, name="replicate", **options)
            graph.follow(copied, done)
            done = copied
        self.applied.append(done)
        return done

    def _in_hosts(self, op: str, piece: Piece, before: Any, options: dict[str, Any]) -> Any:
        """The collective among each host's GPUs. Returns a task for each GPU, with a piece for each round."""
        graph, inward = self._graph, op == "allgather"
        tasks = graph.delay(np.zeros(len(self._gpus)), name=op, **options)
        (graph.follow if inward else graph.wait)(tasks, before)
        for host in np.flatnonzero(self._mates > 1).tolist():
            own = self._homes == host
            joint = graph.collective(op, self._gpus[own], piece.size, lane=self._local[int(inward), host], **options)
            graph.follow(joint, tasks[own])
            tasks[own] = joint
        return tasks
