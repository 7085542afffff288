"""The ways through a host, and what a transport adds."""

import numpy as np
import pytest

from archsim.cluster import STORAGE, cpu_node, disk_of, host_of
from archsim.core.errors import ConfigError
from tests.cluster.rig import B, L, seconds, stats, used

HOST = {
    "nodes": 2,
    "gpus_per_node": 4,
    "pcie_switches": 2,
    "pcie_bandwidth": "16GB/s",
    "memory_bandwidth": "100GB/s",
    "disks": 2,
}
STAGED = "gpu0-pcie0 pcie0-cpu cpu-memory memory-cpu"  # From GPU 0 into the host's memory, and out again.


@pytest.mark.parametrize(
    ("source", "target", "flags", "way"),
    [
        (0, 3, {}, "gpu0-nvswitch nvswitch-gpu3"),
        (0, 1, {"nvlink": False}, "gpu0-pcie0 pcie0-gpu1"),
        (0, 1, {"nvlink": False, "gpudirect": False}, f"{STAGED} cpu-pcie0 pcie0-gpu1"),
        (0, 3, {"nvlink": False}, f"{STAGED} cpu-pcie1 pcie1-gpu3"),
        (0, 3, {"nvlink": False, "shared_memory": False}, "gpu0-pcie0 pcie0-node0 node0-switch switch-node0 node0-pcie0 pcie0-cpu cpu-memory memory-cpu cpu-pcie1 pcie1-gpu3"),  # noqa: E501
        (0, 4, {}, "gpu0-pcie0 pcie0-node0 node0-switch"),
        (3, 4, {}, "gpu3-nvswitch nvswitch-gpu0 gpu0-pcie0 pcie0-node0 node0-switch"),
        (3, 4, {"nvlink": False}, "gpu3-pcie1 pcie1-cpu cpu-memory memory-cpu cpu-pcie0 pcie0-node0 node0-switch"),
        (3, 4, {"nics": 2}, "gpu3-pcie1 pcie1-nic1 nic1-switch"),
        (0, 4, {"gpudirect": False}, f"{STAGED} cpu-pcie0 pcie0-node0 node0-switch"),
        (0, 4, {"transport": "tcp"}, f"{STAGED} memory-tcp cpu-pcie0 pcie0-node0 node0-switch"),
        (0, 4, {"pcie_switches": 0}, "gpu0-cpu cpu-memory memory-cpu cpu-node0 node0-switch"),
        (host_of(0), disk_of(0), {}, "memory-cpu cpu-disk"),
        (host_of(0), host_of(1), {}, ""),
    ],
)  # fmt: skip
def test_the_way_through_the_first_host(source, target, flags, way):
    links = used(stats(lambda graph: graph.transfer(source, target, 1000), **HOST | flags))
    assert {name.replace("node0_", "") for name in links if "node0" in name} == set(way.split())


def test_a_rail_needs_no_spine_and_planes_have_none_between_them():
    values = stats(lambda graph: graph.transfer(0, 13, 1000), "ndv5")
    assert [name for name in used(values) if "leaf" in name] == ["node0_nic5-leaf5", "leaf5-node1_nic5"]
    assert not [name for name in values if "spine" in name]
    crossing = stats(lambda graph: graph.transfer(0, 13, 1000), "dgx-h100", nvlink=False)
    assert [name for name in used(crossing) if "spine" in name] == ["leaf0-spine0", "spine0-leaf5"]


def test_storage_is_behind_the_front_end():
    values = stats(lambda graph: graph.transfer(host_of(np.array([0, 8])), STORAGE, 10**9), "ndv5")
    assert not [name for name in used(values) if "nic" in name]
    assert values["iterationTime"] == pytest.approx(1e9 / B, rel=0.01)
    slow = stats(
        lambda graph: graph.transfer(host_of(np.array([0, 8])), STORAGE, 10**9), "ndv5", storage_bandwidth="1GB/s"
    )
    assert slow["iterationTime"] == pytest.approx(2, rel=0.01)


def test_cpus_stripe_over_all_nics_and_gpus_over_their_own():
    def takes(source, target, **flags):
        """Returns a transfer's time, as a share of its time on one link."""
        values = stats(lambda graph: graph.transfer(source, target, 10**6 + 1), nodes=2, nics=4, **flags)
        assert values["network.bytesReceived"] == 10**6 + 1
        return (values["iterationTime"] - 2 * L) * B / 10**6

    assert takes(host_of(0), host_of(1)) == pytest.approx(1 / 4, rel=1e-4)
    assert takes(host_of(0), host_of(1), stripes=1) == takes(0, 4, gpus_per_node=4) == pytest.approx(1, rel=1e-4)
    assert takes(0, 1, stripes=2) == takes(0, 2, gpus_per_node=2) == pytest.approx(1 / 2, rel=1e-4)


@pytest.mark.parametrize(
    ("size", "flags", "extra"),
    [
        (8192, {"message_overhead": "3us", "rendezvous": "5us", "pinning": "per-use"}, 3e-6),
        (8193, {"message_overhead": "3us", "rendezvous": "5us"}, 8e-6),
        (10**6, {"pinning": "per-use", "pin_bandwidth": "10GB/s"}, 1e-4),
        (10**6, {"link_efficiency": 0.5}, 10**6 / B),
        (10**6, {"transport": "tcp", "tcp_bandwidth": "6.25GB/s", "tcp_overhead": "7us"}, 7e-6 + 10**6 / B),
    ],
)
def test_a_transports_costs(size, flags, extra):
    assert seconds(lambda graph: graph.transfer(0, 1, size), **flags) == pytest.approx(size / B + 2 * L + extra)


@pytest.mark.parametrize("rate", [B / 4, 4 * B])
def test_a_cpu_machines_link_is_its_own(rate):
    def gather(graph):
        graph.transfer(np.arange(8), cpu_node(0), 10**6)

    assert seconds(gather, cpu_nodes=1, cpu_bandwidth=f"{rate}B/s") == pytest.approx(8e6 / rate + 2 * L)


def test_computation_follows_the_roofline_and_the_rates():
    assert seconds(lambda graph: graph.compute(0, "1ms", flops=156e9, size=10**6)) == pytest.approx(2e-3)
    assert seconds(lambda graph: graph.compute(0, flops=1, size=2039 * 10**6)) == pytest.approx(1e-3)
    assert seconds(lambda graph: graph.compute(np.arange(2), "1ms"), stragglers=[1], slowdown=3) == pytest.approx(3e-3)

    def serve(graph):
        graph.sum(host_of(0), 10**6)
        graph.update(host_of(0), 10**6)

    assert seconds(serve, sum_rate="1GB/s", update_rate="0.5GB/s") == pytest.approx(3e-3)


@pytest.mark.parametrize(("offered", "left"), [(0.2, 0.8), (1, 0.5)])
def test_background_traffic_takes_what_it_offers_up_to_a_fair_share(offered, left):
    values = stats(lambda graph: graph.transfer(0, 1, 10**9), nodes=2, background=offered)
    assert values["iterationTime"] == pytest.approx(1e9 / (left * B), rel=0.005)
    assert values["network.bytesSent"] == values["network.bytesReceived"]


@pytest.mark.parametrize(
    ("device", "cause"),
    [
        (8, r"test_hosts.py:\d+\) cannot run: the cluster has no gpu\(8\): it has 8 GPUs"),
        (cpu_node(0), "it has 0 CPU nodes"),
        (disk_of(1), "that host has no disk"),
        (STORAGE, "no front end"),
        (host_of(-1), "not a device"),
    ],
)
def test_a_missing_device_is_named(device, cause):
    with pytest.raises(ConfigError, match=cause):
        stats(lambda graph: graph.transfer(0, device, 1))
