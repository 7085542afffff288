"""Maps the devices of a task graph to Chakra's ranks."""

from __future__ import annotations

import numpy as np

from archsim.cluster import Layout
from archsim.cluster.graph.devices import SPAN, DeviceKind
from archsim.cluster.graph.tasks import TaskKind, TaskTables

MOST_FLOWS = 8  # That stand for one transfer's weight.
WEIGHT_TOLERANCE = 0.03


class Placement:
    """The GPUs are the first ranks, and the CPU machines follow.

    A host's CPU and disks belong to the rank of the GPU that names them, and the shared storage to none.
    """

    def __init__(self, graph: TaskTables, layout: Layout) -> None:
        gpus, cpu_nodes = graph.needs()
        self._layout = layout
        self._gpus = layout.gpus if cpu_nodes else gpus  # A replay puts only the ranks after all GPUs on CPUs.
        self.ranks = max(self._gpus + cpu_nodes, 1)

    def rank_of(self, device: int) -> int | None:
        kind, number = divmod(device, SPAN)
        if kind == DeviceKind.STORAGE:
            return None
        return self._gpus + number if kind == DeviceKind.CPU_NODE else number

    def host_number(self, device: int) -> int:
        kind, number = divmod(device, SPAN)
        return int((self._layout.cpu_hosts if kind == DeviceKind.CPU_NODE else self._layout.gpu_hosts)[number])

    def stripes(self, source: int, target: int) -> list[tuple[int, int]]:
        """Returns the sender and the receiver of each stripe of a transfer between two ranks.

        A host sends to another over all its NICs, and a rank has only its GPU's. So the host's ranks share the work.
        """
        senders, receivers = [self.rank_of(source) or 0], [self.rank_of(target) or 0]
        if min(source, target) >= SPAN and self.host_number(source) != self.host_number(target):
            senders = self._rank_per_nic(source) or senders
            receivers = self._rank_per_nic(target) or receivers
        ways = max(len(senders), len(receivers))
        return [(senders[n % len(senders)], receivers[n % len(receivers)]) for n in range(ways)]

    def _rank_per_nic(self, device: int) -> list[int]:
        """Returns nothing for a CPU machine, which is one rank, and for a host that uses one NIC."""
        host = self.host_number(device)
        gpus: list[int] = np.flatnonzero(self._layout.gpu_hosts[: self._gpus] == host).tolist()
        ways = min(len(gpus), int(self._layout.nics[host]), self._layout.transport.stripes or len(gpus))
        return [gpus[n * len(gpus) // ways] for n in range(ways)] if ways > 1 else []


def flows_by_weight(graph: TaskTables) -> dict[float, int]:
    """Returns how many equal sends stand for a transfer of each weight. Links are shared equally among sends."""
    weights = np.unique(graph.tasks["weight"][graph.tasks["kind"] == TaskKind.TRANSFER])
    if not len(weights):
        return {}
    best, least_error = np.ones(len(weights)), np.inf
    for most in range(1, MOST_FLOWS + 1):
        counts = np.maximum(np.rint(most * weights / weights.max()), 1)
        error = np.abs(np.log(counts / most * weights.max() / weights)).max()
        if error < least_error - WEIGHT_TOLERANCE:
            best, least_error = counts, error
    return dict(zip(weights.tolist(), best.astype(int).tolist(), strict=True))
