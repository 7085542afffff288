"""The GPUs or CPUs that train a recommendation model, and what each has of its host."""

from __future__ import annotations

import numpy as np

from archsim.cluster import Layout, TaskGraph, cpu_node, host_of
from archsim.cluster.graph.tasks import TaskIds
from archsim.core.arrays import Floats, Ints
from archsim.workloads.training.models import UPDATE_PASSES
from archsim.workloads.training.tasks import TaskOptions

TIERS = ("gpu", "cpu", "ssd")  # Where a worker can hold rows, fastest first: GPU memory, host memory and disks.


class Workers:
    """Every GPU of a cluster, or the CPU of every host. Each array has an entry for each worker."""

    def __init__(self, layout: Layout, on_gpus: bool) -> None:
        self.on_gpus = on_gpus
        self.devices: Ints
        self.cpus: Ints  # The CPU of each worker's host.
        if on_gpus:
            self.devices = np.arange(layout.gpus)
            self.cpus = host_of(self.devices)
        else:
            _, first_gpu_of_host = np.unique(layout.gpu_hosts, return_index=True)
            self.cpus = np.append(host_of(first_gpu_of_host), cpu_node(np.arange(layout.cpu_nodes)))
            self.devices = self.cpus
        self.count = len(self.devices)
        host_numbers = layout.locate(self.devices).host
        self._hosts = [layout.host(number) for number in host_numbers.tolist()]
        self._workers_in_host = np.bincount(host_numbers)[host_numbers]
        self.flop_rate = np.array([host.model.single_flops if on_gpus else host.cpu_flops for host in self._hosts])
        self.memory_bandwidth = layout.of_hosts("memory_bandwidth")[host_numbers]  # Of the host's memory.
        self.disk_bandwidth = (layout.of_hosts("disks") * layout.of_hosts("disk_bandwidth"))[host_numbers]

    def capacities(self) -> Floats:
        """Returns the bytes that each worker has on each tier, which are infinite where the host sets no limit.

        The workers of a host have equal shares of its memory and its disks.
        """
        capacities = []
        for host, workers_in_host in zip(self._hosts, self._workers_in_host.tolist(), strict=True):
            gpu_memory = host.model.memory if self.on_gpus else 0
            host_memory = host.memory_size or np.inf
            disk_space = host.disks * (host.disk_size or np.inf) if host.disks else 0
            capacities.append((gpu_memory, host_memory / workers_in_host, disk_space / workers_in_host))
        return np.array(capacities, float)

    def add_update(
        self, graph: TaskGraph, workers: Ints, size: Ints | int, after: TaskIds, name: str, options: TaskOptions
    ) -> TaskIds:
        """Adds a task in which each of `workers` runs the optimiser on `size` bytes of weights in its own memory."""
        devices = self.devices[workers]
        if self.on_gpus:
            return graph.compute(devices, size=UPDATE_PASSES * size, after=after, name=name, **options)
        return graph.update(devices, size, after=after, name=name, **options)
