"""One job's part of a cluster, which the job sees as a cluster of its own."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from archsim.cluster.graph.devices import DEVICES_PER_KIND, OF_A_GPU, DeviceKind, kinds_and_numbers
from archsim.cluster.hardware.layout import NO_HOST, Layout, Locations
from archsim.core.arrays import Floats, Ints

_ARRAYS_BY_HOST = ("kinds", "nics", "_gpu_counts", "in_detail", "own_nics", "first_nic", "first_link", "lacks_a_nic")


class AllocatedLayout(Layout):
    """Some of a cluster's GPUs and CPU machines, numbered from 0 in the order in which they are given.

    For example, with two GPUs in each host, the GPUs [6, 7, 2, 3] make the cluster's hosts 3 and 1 the job's hosts 0
    and 1. The links, and the hosts' names and parameters, remain those of the whole cluster.
    """

    def __init__(self, whole: Layout, gpus: Ints, cpu_hosts: Ints) -> None:
        vars(self).update(vars(whole))
        self._whole = whole
        self._gpus_in_whole = gpus
        self._cpu_nodes_in_whole = np.searchsorted(whole.cpu_hosts, cpu_hosts)
        self._hosts_in_whole = np.array([*dict.fromkeys(whole.gpu_hosts[gpus].tolist()), *cpu_hosts], np.int64)
        self._own_host = np.full(len(whole.kinds), NO_HOST)  # By a host's number in the whole cluster.
        self._own_host[self._hosts_in_whole] = np.arange(len(self._hosts_in_whole))

        for name in _ARRAYS_BY_HOST:
            setattr(self, name, getattr(whole, name)[self._hosts_in_whole])
        self.names = [whole.names[host] for host in self._hosts_in_whole.tolist()]
        self.gpu_hosts = self._own_host[whole.gpu_hosts[gpus]]
        self.cpu_hosts = self._own_host[cpu_hosts]
        self.gpus = len(gpus)
        self.cpu_nodes = len(cpu_hosts)

    @property
    def whole(self) -> Layout:
        return self._whole

    @property
    def has_whole_hosts(self) -> bool:
        """Whether the job has all GPUs of each of its hosts, host by host and in their own order."""
        in_order = [np.flatnonzero(self._whole.gpu_hosts == host) for host in self._hosts_in_whole.tolist()]
        return np.array_equal(self._gpus_in_whole, np.concatenate(in_order))

    def in_whole(self, devices: ArrayLike) -> Ints:
        kinds, numbers = kinds_and_numbers(devices)
        named_by_gpu = np.isin(kinds, OF_A_GPU)
        numbers[named_by_gpu] = self._gpus_in_whole[numbers[named_by_gpu]]
        is_cpu_node = kinds == DeviceKind.CPU_NODE
        numbers[is_cpu_node] = self._cpu_nodes_in_whole[numbers[is_cpu_node]]
        return kinds * DEVICES_PER_KIND + numbers

    def locate(self, devices: ArrayLike) -> Locations:
        locations = self._whole.locate(self.in_whole(devices))
        return locations._replace(host=np.where(locations.host == NO_HOST, NO_HOST, self._own_host[locations.host]))

    def host_bandwidth(self) -> Floats:
        return self._whole.host_bandwidth()[self._hosts_in_whole]

    def has_one_link_per_nic(self) -> bool:
        return self._whole.has_one_link_per_nic()

    has_one_link_a_nic = has_one_link_per_nic
