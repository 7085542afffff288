"""The GPUs or CPUs that train, and what each has of its host."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.cluster import Layout, TaskGraph, cpu_node, host_of
from archsim.core.arrays import Ints

TIERS = ("gpu", "cpu", "ssd")
UPDATE_PASSES = 3  # Over a GPU's memory: it reads the weight and the gradient, and writes the weight.


class Workers:
    """Every GPU, or the CPU of every host. Each array has an entry for each worker."""

    def __init__(self, layout: Layout, on_gpus: bool) -> None:
        self.on_gpus = on_gpus
        if on_gpus:
            self.devices: Ints = np.arange(layout.gpus)
            self.cpus: Ints = host_of(self.devices)
        else:
            firsts = np.unique(layout.gpu_hosts, return_index=True)[1]
            self.devices = self.cpus = np.append(host_of(firsts), cpu_node(np.arange(layout.cpu_nodes)))
        self.count, numbers = len(self.devices), layout.locate(self.devices).host
        self._hosts = [layout.host(number) for number in numbers.tolist()]
        self._sharers = np.bincount(numbers)[numbers]
        self.flop_rate = np.array([host.model.single_flops if on_gpus else host.cpu_flops for host in self._hosts])
        self.memory_bandwidth = layout.of_hosts("memory_bandwidth")[numbers]
        self.disk_bandwidth = (layout.of_hosts("disks") * layout.of_hosts("disk_bandwidth"))[numbers]

    def room(self) -> NDArray[np.float64]:
        """Bytes on each tier. The workers of a host have equal shares of its memory and its disks."""
        return np.array(
            [
                (
                    host.model.memory * self.on_gpus,
                    (host.memory_size or np.inf) / sharers,
                    host.disks and host.disks * (host.disk_size or np.inf) / sharers,
                )
                for host, sharers in zip(self._hosts, self._sharers.tolist(), strict=True)
            ],
            float,
        )

    def update(self, graph: TaskGraph, which: Any, size: Any, **options: Any) -> Any:
        """These workers run the optimiser on weights in their own memory."""
        if self.on_gpus:
            return graph.compute(self.devices[which], size=UPDATE_PASSES * size, **options)
        return graph.update(self.devices[which], size, **options)
