"""The software between a task and the links: what a message costs, and which way it may go."""

from __future__ import annotations

from typing import Any

import numpy as np

from archsim.config.param import Param
from archsim.config.simobject import SimObject


class Transport(SimObject):
    """How hosts send. By default it costs nothing."""

    parameter_only = True

    transport = Param.Choice(["rdma", "tcp"])("rdma", "tcp goes through the host's memory and its kernel")
    gpudirect = Param.Bool(True, "Whether a GPU reaches a NIC or a GPU on its own PCIe switch without host memory")
    shared_memory = Param.Bool(True, "Whether processes on one host talk through its memory, or through its NIC")
    stripes = Param.Int(
        None, "NICs that share a transfer; none for all of a CPU's, or a GPU's own", minimum=1, maximum=64
    )
    nics_per_gpu = Param.Int(
        None,
        "Most NICs that a GPU counts as its own; none for its share of those on its PCIe switch",
        minimum=1,
        maximum=64,
        timing=True,
    )
    link_efficiency = Param.Float(
        1, "Share of a back-end link's bandwidth that headers leave", minimum=0.01, maximum=1, timing=True
    )
    message_overhead = Param.Latency("0s", "Time for which the sender prepares a message to another host", maximum="1s")
    short_limit = Param.DataSize("8KiB", "Largest message that goes without a rendezvous", timing=True)
    rendezvous = Param.Latency("0s", "Time for a longer message's sender to hear that there is room", maximum="1s")
    pinning = Param.Choice(["preregistered", "per-use"])("preregistered", "When RDMA's buffers are pinned", timing=True)
    pin_bandwidth = Param.Bandwidth("20GB/s", "Rate at which per-use buffers are pinned")
    tcp_overhead = Param.Latency("20us", "What TCP adds to a message's overhead", maximum="1s")
    tcp_bandwidth = Param.Bandwidth("5GB/s", "Rate at which a host's kernel can send, and receive, by TCP")

    def overhead(self, size: Any) -> Any:
        """Seconds before a message of this size enters the network."""
        if self.transport == "tcp":
            return float(self.message_overhead + self.tcp_overhead) + 0 * size
        pinned = size / float(self.pin_bandwidth) if self.pinning == "per-use" else 0
        return float(self.message_overhead) + np.where(size > self.short_limit, float(self.rendezvous) + pinned, 0)
