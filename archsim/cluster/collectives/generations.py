"""What NCCL assumes of each generation of NVIDIA's GPUs. The figures are those of NCCL 2.30.7, in bytes per second.

A cap is a bus bandwidth that NCCL's kernels do not exceed, however fast the links are. channels.py defines the search
channel, to which most caps apply.
"""

from typing import NamedTuple

_GB = 1e9


class ByHosts(NamedTuple):
    """A rate in GB/s that depends on the number of hosts."""

    one: float
    two: float
    more: float

    def on(self, hosts: int) -> float:
        """Returns the bytes per second for a collective on so many hosts."""
        return self[min(hosts, len(self)) - 1] * _GB


class Generation(NamedTuple):
    """NCCL's figures for one generation."""

    search_channel_rate: float  # The part of NVLink's rate that one search channel takes within a host.
    ll_cap: ByHosts  # Of all channels together. Between hosts it follows the CPU, and these are Intel's.
    ring_ll128_cap: ByHosts
    tree_cap: ByHosts
    tree_ll128_cap: ByHosts
    simple_allreduce_factor: float  # By which a ring's allreduce between hosts has longer hops under Simple.
    has_nvls: bool
    # A generation without NVLS has Hopper's figures here, for a user who asks for that algorithm by name.
    nvls_efficiency: float = 0.85
    nvls_channel_share: float = 1 / 6  # The most of NVLink's rate that goes to one GPU's slice: 60 of 360 GB/s.
    nvls_channels: int = 16
    nvls_tree_cap: ByHosts = ByHosts(float("inf"), 57.7, 45.5)  # Of each NIC.


GENERATIONS = {
    "volta": Generation(
        search_channel_rate=20 * _GB,
        ll_cap=ByHosts(39, 39, 20.4),
        ring_ll128_cap=ByHosts(20, 20, 20),
        tree_cap=ByHosts(26.5, 18.5, 10),
        tree_ll128_cap=ByHosts(20, 20, 20),
        simple_allreduce_factor=1.9,
        has_nvls=False,
    ),
    "ampere": Generation(
        search_channel_rate=20 * _GB,
        ll_cap=ByHosts(87.7, 39, 20.4),
        ring_ll128_cap=ByHosts(20, 20, 20),
        tree_cap=ByHosts(24, 23.6, 17.8),
        tree_ll128_cap=ByHosts(20, 20, 20),
        simple_allreduce_factor=1.4,
        has_nvls=False,
    ),
    "hopper": Generation(
        search_channel_rate=30 * _GB,
        ll_cap=ByHosts(141, 39, 20.4),
        ring_ll128_cap=ByHosts(36.7, 36.7, 36.7),
        tree_cap=ByHosts(38.7, 41.4, 36),
        tree_ll128_cap=ByHosts(36.7, 36.7, 29),
        simple_allreduce_factor=1.4,
        has_nvls=True,
    ),
    "blackwell": Generation(
        search_channel_rate=45 * _GB,
        ll_cap=ByHosts(282, 39, 20.4),
        ring_ll128_cap=ByHosts(40, 40, 40),
        tree_cap=ByHosts(70, 42.8, 24),
        tree_ll128_cap=ByHosts(55.6, 31.67, 20),
        simple_allreduce_factor=1.4,
        has_nvls=True,
        nvls_efficiency=0.74,
        nvls_channel_share=1 / 8,
        nvls_channels=24,
        nvls_tree_cap=ByHosts(float("inf"), 96, 80),
    ),
}
