"""Maps the devices of a task graph to Chakra's ranks, and its transfers to sends between ranks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.cluster import Layout
from archsim.cluster.graph.devices import DEVICES_PER_KIND, DeviceKind
from archsim.cluster.graph.tasks import TaskKind, TaskTables

MAX_PARALLEL_SENDS = 8  # The most sends that may stand for one transfer's weight.
MIN_IMPROVEMENT = 0.03  # More parallel sends are used only if they lower the weights' relative error by this much.


class Stripe(NamedTuple):
    """A pair of ranks that carries a share of a transfer."""

    sender: int
    receiver: int


def kind_of(device: int) -> int:
    """Returns a device's DeviceKind."""
    return device // DEVICES_PER_KIND


class Placement:
    """Gives each device of a task graph its rank. The GPUs are the first ranks, and the CPU machines follow.

    A host's CPU and disks belong to the rank of the GPU that names them: host_of(3) and disk_of(3) are on rank 3.
    `ranks` is the number of ranks.
    """

    def __init__(self, graph: TaskTables, layout: Layout) -> None:
        gpus_used, cpu_nodes_used = graph.needs()
        self._layout = layout
        # A replay puts only the ranks after all GPUs on CPU machines, so with any of those, idle GPUs need ranks too.
        self._gpu_ranks = layout.gpus if cpu_nodes_used else gpus_used
        self.ranks = max(self._gpu_ranks + cpu_nodes_used, 1)

    def rank_of(self, device: int) -> int:
        """Returns the rank that a device belongs to. The device must not be the shared storage, which has none."""
        kind, index = divmod(device, DEVICES_PER_KIND)
        return self._gpu_ranks + index if kind == DeviceKind.CPU_NODE else index

    def host_index(self, device: int) -> int:
        """Returns the position, among the cluster's hosts, of the host that a device is in."""
        kind, index = divmod(device, DEVICES_PER_KIND)
        hosts = self._layout.cpu_hosts if kind == DeviceKind.CPU_NODE else self._layout.gpu_hosts
        return int(hosts[index])

    def stripes(self, source: int, target: int) -> list[Stripe]:
        """Returns the pairs of ranks that carry a transfer between two devices of different ranks.

        That is usually one pair. But a host's memory sends to another host's over all its NICs, and a rank has only
        its GPU's NIC, so several of the host's ranks share such a transfer.
        """
        senders = [self.rank_of(source)]
        receivers = [self.rank_of(target)]
        involves_gpu = DeviceKind.GPU in (kind_of(source), kind_of(target))
        if not involves_gpu and self.host_index(source) != self.host_index(target):
            senders = self._one_rank_per_nic(source)
            receivers = self._one_rank_per_nic(target)
        count = max(len(senders), len(receivers))
        return [Stripe(senders[n % len(senders)], receivers[n % len(receivers)]) for n in range(count)]

    def _one_rank_per_nic(self, device: int) -> list[int]:
        """Returns evenly spaced GPU ranks of a device's host, one for each NIC that the host stripes a transfer over.

        On a CPU machine, and on a host that uses one NIC, this is only the device's own rank.
        """
        host = self.host_index(device)
        gpu_ranks: list[int] = np.flatnonzero(self._layout.gpu_hosts[: self._gpu_ranks] == host).tolist()
        count = min(len(gpu_ranks), int(self._layout.nics[host]))
        if self._layout.transport.stripes:
            count = min(count, self._layout.transport.stripes)
        if count <= 1:
            return [self.rank_of(device)]
        return [gpu_ranks[n * len(gpu_ranks) // count] for n in range(count)]


def parallel_sends_by_weight(graph: TaskTables) -> dict[float, int]:
    """Returns, for each weight of the graph's transfers, how many parallel sends stand for such a transfer.

    Transfers share a link in proportion to their weights, and Chakra's sends share it equally. So this looks for
    small counts that are nearly proportional to the weights: 2 and 3 sends for the weights 1 and 1.5.
    """
    weights = np.unique(graph.tasks["weight"][graph.tasks["kind"] == TaskKind.TRANSFER])
    if len(weights) == 0:
        return {}
    best_counts = np.ones(len(weights))
    least_error = np.inf
    for sends_of_heaviest in range(1, MAX_PARALLEL_SENDS + 1):
        counts = np.maximum(np.rint(sends_of_heaviest * weights / weights.max()), 1)
        effective_weights = counts / sends_of_heaviest * weights.max()
        error = np.abs(np.log(effective_weights / weights)).max()
        if error < least_error - MIN_IMPROVEMENT:
            best_counts = counts
            least_error = error
    return dict(zip(weights.tolist(), best_counts.astype(int).tolist(), strict=True))
