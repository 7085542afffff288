"""The tasks by which workers push their gradients to servers, and pull the answers back.

A *piece* is gradients that are ready together, and it goes to the servers in equal *rounds*; see pieces.py.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.cluster import Layout, TaskGraph, Use, host_of
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Floats, Ints
from archsim.workloads.training.sync.pieces import Piece
from archsim.workloads.training.sync.servers import Servers
from archsim.workloads.training.tasks import TaskOptions, add_joins


class _Words(NamedTuple):
    """The ranges of a buffer that hold a piece, with one range for each server's share."""

    starts: Floats
    counts: Floats


class ServerExchange:
    """Adds the tasks that take each piece of gradients from the GPUs to the servers, and back.

        reduce-scatter among a host's GPUs -> copy to the host's memory -> push to each server
        -> sum and update there -> pull -> copy to the GPUs -> allgather among them

    Each task has a part for each of the piece's rounds, and follows the task before it round by round, so the steps
    overlap. A host keeps one push and one pull in flight to each server, weighted by that server's share.
    """

    def __init__(
        self,
        graph: TaskGraph,
        layout: Layout,
        gpus: Ints,
        servers: Servers,
        synchronous: bool,
        replicate: bool,
        gradient_buffer: int,
        options: TaskOptions,
    ) -> None:
        self._graph = graph
        self._gpus = gpus
        self._servers = servers
        self._synchronous = synchronous
        self._replicate = replicate and len(servers.devices) > 1
        self._options = options
        self.applied: list[Ints] = []  # For each piece so far, the tasks that end when the servers have applied it.

        # Here the hosts of `gpus` are numbered from 0.
        _, first_in_host, self._host_of_gpu, self._gpus_per_host = np.unique(
            layout.gpu_hosts[gpus], return_index=True, return_inverse=True, return_counts=True
        )
        self._host_count = len(first_in_host)
        # A column, so that tasks between hosts and servers form an array by host and server.
        self._host_cpus: Ints = host_of(gpus[first_in_host])[:, None]

        self._push_lanes = graph.lanes((self._host_count, len(servers.devices)))
        self._pull_lanes = graph.lanes((self._host_count, len(servers.devices)))
        self._scatter_lanes = graph.lanes(self._host_count)
        self._gather_lanes = graph.lanes(self._host_count)
        self._copy_out_lanes = graph.lanes(len(gpus))
        self._copy_in_lanes = graph.lanes(len(gpus))

        # Buffers matter only on hosts of nodelets. A server has an inbox for each host that pushes to it.
        self._gradient_buffer = gradient_buffer
        self._inboxes = graph.buffers((self._host_count, 1))
        self._sum_buffer = graph.buffers(alternate=synchronous)
        self._weight_buffer = graph.buffers()
        self._words_so_far = np.zeros(len(servers.devices))  # That the earlier pieces take at each server.

    def add_piece(self, piece: Piece, ready: Ints, priority: int) -> Ints:
        """Adds the whole exchange of one piece, which each GPU begins after its task in `ready`.

        Returns a task for each GPU, which ends when the GPU has the servers' answer.
        """
        options: TaskOptions = {**self._options, "parts": piece.rounds, "priority": priority}
        staged = self._copy_to_hosts(piece, ready, options)
        pulls = self._push_and_pull(piece, staged, options)
        return self._copy_to_gpus(piece, pulls, options)

    def _copy_to_hosts(self, piece: Piece, ready: Ints, options: TaskOptions) -> Ints:
        """Sums the piece over each host's GPUs, into the host's memory. Returns the task that ends this, by host."""
        graph = self._graph
        begun = add_joins(graph, len(self._gpus), "reduce-scatter", options, after=ready)
        scattered = self._collective_in_each_host("reduce-scatter", piece, begun, self._scatter_lanes, options)
        sizes = self._slice_sizes(piece)
        copies = graph.transfer(
            self._gpus, host_of(self._gpus), sizes, lane=self._copy_out_lanes, name="copy out", **options
        )
        graph.follow(copies, scattered)
        staged = add_joins(graph, self._host_count, "staged", options)
        graph.follow(staged[self._host_of_gpu], copies)
        return staged

    def _push_and_pull(self, piece: Piece, staged: Ints, options: TaskOptions) -> Ints:
        """Sends each server its share of the piece, and fetches its answer. Returns the pulls, by host and server."""
        graph = self._graph
        servers = self._servers.devices
        shares = self._servers.shares
        weights = shares / shares.max()
        # Rounding the boundaries between shares, and not each size, keeps the total exact.
        boundaries = np.append(0, np.cumsum(shares))
        sizes = np.diff(np.rint(boundaries * piece.size))
        word_boundaries = piece.first_word + np.rint(boundaries * piece.words)
        word_counts = np.diff(word_boundaries)
        at_worker = _Words(word_boundaries[:-1], word_counts)
        at_server = _Words(self._words_so_far, word_counts)
        self._words_so_far = self._words_so_far + word_counts

        pushes: Ints = graph.transfer(
            self._host_cpus, servers, sizes, weight=weights, lane=self._push_lanes, name="push", **options
        )
        graph.follow(pushes, staged[:, None])
        graph.use(pushes, Use.READS, self._gradient_buffer, *at_worker)
        graph.use(pushes, Use.WRITES, self._inboxes, *at_server)

        applied = self._sum_and_update(pushes, sizes, at_server, options)
        self.applied.append(applied)

        pulls: Ints = graph.transfer(
            servers, self._host_cpus, sizes, weight=weights, lane=self._pull_lanes, name="pull", **options
        )
        graph.follow(pulls, applied)
        graph.use(pulls, Use.READS, self._sum_buffer, *at_server)
        graph.use(pulls, Use.WRITES, self._gradient_buffer, *at_worker)
        return pulls

    def _sum_and_update(self, pushes: Ints, sizes: Floats, words: _Words, options: TaskOptions) -> Ints:
        """Adds the servers' work on the pushes, and returns the tasks after which the servers may answer.

        A synchronous server updates once, when it has summed the pushes of all hosts, so the tasks are by server. An
        asynchronous server applies and answers each push by itself, so they are by host and server. With replication,
        a server answers only once it has copied the update to the next server.
        """
        graph = self._graph
        servers = self._servers
        server_of_push = np.broadcast_to(servers.devices, pushes.shape)
        sums = graph.sum(server_of_push, sizes, **options)
        graph.follow(sums, pushes)
        updaters = servers.devices if self._synchronous else server_of_push
        # A summation server's update takes no time, and only waits for the sums.
        update_sizes = sizes if servers.run_optimiser else 0
        updates: Ints = graph.update(updaters, update_sizes, name="server's update", **options)
        graph.follow(updates, sums)

        graph.use(sums, Use.READS, self._inboxes, *words)
        graph.use(sums, Use.ADDS, self._sum_buffer, *words)
        if self._synchronous:
            graph.use(updates, Use.CLEARS, self._sum_buffer, *words)
        if servers.run_optimiser:
            graph.use(updates, Use.READS, self._sum_buffer, *words)
            graph.use(updates, Use.READS, self._weight_buffer, *words)
            graph.use(updates, Use.WRITES, self._weight_buffer, *words)

        if not self._replicate:
            return updates
        copies: Ints = graph.transfer(updaters, servers.backups, sizes, name="replicate", **options)
        graph.follow(copies, updates)
        return copies

    def _copy_to_gpus(self, piece: Piece, pulls: Ints, options: TaskOptions) -> Ints:
        """Spreads the answer from each host's memory to all its GPUs. Returns the task that ends this, by GPU."""
        graph = self._graph
        pulled = add_joins(graph, self._host_count, "pulled", options)
        graph.follow(pulled[:, None], pulls)
        sizes = self._slice_sizes(piece)
        copies = graph.transfer(
            host_of(self._gpus), self._gpus, sizes, lane=self._copy_in_lanes, name="copy in", **options
        )
        graph.follow(copies, pulled[self._host_of_gpu])
        begun = add_joins(graph, len(self._gpus), "allgather", options)
        graph.follow(begun, copies)
        return self._collective_in_each_host("allgather", piece, begun, self._gather_lanes, options)

    def _slice_sizes(self, piece: Piece) -> Ints:
        """Returns the bytes that each GPU copies to or from its host, whose GPUs share the piece equally."""
        gpus_in_own_host: Ints = self._gpus_per_host[self._host_of_gpu]
        return ceil_div(piece.size, gpus_in_own_host)

    def _collective_in_each_host(self, op: str, piece: Piece, begun: Ints, lanes: Ints, options: TaskOptions) -> Ints:
        """Adds a collective among the GPUs of each host that has several, following their tasks in `begun`.

        Returns a task for each GPU: its host's collective or, if the GPU is alone in its host, its task in `begun`.
        """
        ends = begun.copy()
        for host in np.flatnonzero(self._gpus_per_host > 1).tolist():
            in_host = self._host_of_gpu == host
            collective = self._graph.collective(op, self._gpus[in_host], piece.size, lane=lanes[host], **options)
            self._graph.follow(collective, begun[in_host])
            ends[in_host] = collective
        return ends
