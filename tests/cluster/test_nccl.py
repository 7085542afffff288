"""NCCL's rules: its choices, its channels and its NICs, against figures worked out by hand from its tables."""

import re

import pytest

from archsim.core.errors import ConfigError
from tests.cluster.rig import seconds, stats, used

US = 1e-6
GIB = 2**30
NVLINK = 360e9  # What an H100's NVLink leaves for data.
NIC = 48e9
NO_COPIES = {"system.collectives.channel_bandwidth": None}


def choice(cli, machine, nodes, gpus, op, size):
    job = "--machine", machine, "--nodes", nodes, "--gpus-per-node", gpus, "--op", op, "--size", size
    return re.search(r"\nalgorithm +(.*) protocol", cli("cluster.py", *job).out)[1]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (("hgx-h100", 1, 8, "allreduce", "1KiB"), "ring, ll"),
        (("hgx-h100", 1, 8, "allreduce", "1GiB"), "nvls, simple"),
        (("hgx-h100", 1, 4, "allreduce", "1GiB"), "ring, simple"),
        (("hgx-a100", 1, 8, "allreduce", "1GiB"), "ring, simple"),
        (("hgx-a100", 1, 8, "allgather", "8MiB"), "ring, ll128"),
        (("hgx-h100", 8, 8, "allreduce", "1KiB"), "tree, ll"),
        (("hgx-h100", 2, 8, "allreduce", "1GiB"), "nvls-tree, simple"),
        (("hgx-h100", 8, 8, "allreduce", "16GiB"), "ring, simple"),
        (("hgx-h100", 32, 1, "allgather", "256KiB"), "pat, simple"),
        (("hgx-h100", 32, 2, "allgather", "1KiB"), "ring, ll"),
        (("hgx-h100", 1, 8, "alltoall", "128KiB"), "direct, ll"),
        (("hgx-h100", 1, 8, "alltoall", "256KiB"), "direct, simple"),
        (("dgx-h100", 1, 8, "allreduce", "1GiB"), "nvls, simple"),
    ],
)
def test_auto_chooses_as_nccl_does(cli, case, expected):
    assert choice(cli, *case) == expected


def test_the_choice_does_not_depend_on_a_sites_latencies(cli):
    job = "cluster.py", "--machine", "hgx-h100", "--nodes", 4, "--size", "1GiB"
    assert "ring, simple" in cli(*job).out
    assert "ring, simple" in cli(*job, "--nic-latency", "1ms").out


def test_ll128_needs_nvlink_and_gpudirect(cli):
    job = "cluster.py", "--machine", "hgx-a100", "--op", "allgather", "--size", "8MiB"
    assert "ll128" in cli(*job).out
    assert "ll128" not in cli(*job, "--no-gpudirect").out + cli(*job, "--no-nvlink").out


@pytest.mark.parametrize(
    ("flags", "microseconds"),
    [
        ({"nodes": 1, "algorithm": "ring", "protocol": "ll"}, 6.6 + 14 * 0.6),
        ({"nodes": 1, "algorithm": "ring", "protocol": "ll128"}, 14 + 14 * 1.9),
        ({"nodes": 1, "algorithm": "ring", "protocol": "simple"}, 8.4 + 14 * 3.4),
        ({"nodes": 1, "algorithm": "nvls"}, 25),
        ({"nodes": 8, "algorithm": "nvls-tree"}, 25 + 41.8 * 3),
        ({"nodes": 8, "algorithm": "tree", "protocol": "ll128"}, 14 + 14 * 1.25 + 6 * 8.5),
        ({"nodes": 8, "gpus_per_node": 1, "algorithm": "ring", "protocol": "ll"}, 6.6 + 14 * 5),
        ({"nodes": 8, "gpus_per_node": 1, "algorithm": "ring", "protocol": "simple"}, 8.4 + 14 * 14 * 1.4),
        ({"nodes": 8, "gpus_per_node": 1, "algorithm": "pat", "op": "allgather"}, 8 + 4 * 3 + 2.8 * 8),
    ],
)
def test_an_empty_collective_takes_the_latency_of_nccls_table(flags, microseconds):
    flags = dict(flags)
    params = {"system.collectives.protocol": flags.pop("protocol", "auto")}
    time = seconds("collective", "hgx-h100", size=0, latency="0s", params=params, **flags)
    assert time == pytest.approx(microseconds * US)


@pytest.mark.parametrize(
    ("machine", "flags", "bus_bandwidth"),
    [
        ("hgx-h100", {"nodes": 1}, 476e9),
        ("hgx-h100", {"nodes": 1, "gpus_per_node": 4}, 360e9),
        ("hgx-h100", {"nodes": 1, "gpus_per_node": 4, "algorithm": "nvls"}, 306e9),
        ("hgx-h100", {"nodes": 1, "op": "allgather", "algorithm": "nvls"}, 306e9 * 7 / 8),
        ("hgx-h100", {"nodes": 1, "gpu": "H800", "algorithm": "ring"}, 160e9),
        ("hgx-h200", {"nodes": 1, "algorithm": "ring"}, 360e9),
        ("hgx-a100", {"nodes": 1}, 240e9),
        ("hgx-b200", {"nodes": 1, "algorithm": "ring"}, 720e9),
        ("hgx-h100", {"nodes": 4, "gpus_per_node": 1}, NIC),
        ("hgx-h100", {"nodes": 4, "gpus_per_node": 2}, 2 * NIC),
        ("hgx-h100", {"nodes": 4, "algorithm": "ring"}, 8 * NIC),
        ("hgx-h100", {"nodes": 4, "gpus_per_node": 1, "op": "allgather", "algorithm": "pat"}, 0.75 * NIC),
        ("nvl72", {"algorithm": "ring"}, 720e9),
    ],
)
def test_a_large_collective_reaches_the_bandwidth_of_nccls_table(machine, flags, bus_bandwidth):
    values = stats("collective", machine, size="64GiB", **flags)
    assert values["busBandwidth"] == pytest.approx(bus_bandwidth, rel=0.012)


@pytest.mark.parametrize(("protocol", "cap"), [("ll", 141e9), ("ll128", 0.92 * NVLINK)])
def test_a_protocol_keeps_to_its_cap(protocol, cap):
    params = {"system.collectives.protocol": protocol}
    values = stats("collective", "hgx-h100", nodes=1, size="16GiB", algorithm="ring", params=params)
    assert values["busBandwidth"] == pytest.approx(cap, rel=0.002)


@pytest.mark.parametrize(("gpus", "channels"), [(1, 4), (2, 8), (4, 16), (8, 16)])
def test_slow_channels_set_a_rings_pace_by_their_number(gpus, channels):
    params = {"system.collectives.channel_bandwidth": "1GB/s"}
    values = stats("collective", "hgx-h100", gpus_per_node=gpus, size="64GiB", algorithm="ring", params=params)
    assert values["busBandwidth"] == pytest.approx(channels * 1e9, rel=0.002)


def test_channels_hold_a_flow_back_only_while_its_link_would_be_faster():
    def time(share):
        params = {"system.collectives.max_channels": 1}  # One channel moves 24 GB/s, and a NIC 48.
        job = {"gpus_per_node": 1, "size": "48GB", "algorithm": "ring", "faults": f"node0_nic0={share}"}
        return seconds("collective", "hgx-h100", params=params, **job)

    assert [time("100%"), time("50%"), time("25%")] == pytest.approx([2, 2, 4], rel=1e-3)


def test_simple_copies_a_block_before_it_sends():
    size = 32 * 2**20
    job = {"nodes": 1, "gpus_per_node": 2, "op": "allgather", "size": size}
    sending = (8.4 + 3.4) * US + size / 2 / NVLINK
    assert seconds("collective", "hgx-h100", params=NO_COPIES, **job) == pytest.approx(sending)
    assert seconds("collective", "hgx-h100", **job) == pytest.approx(sending + size / 2 / (24 * 24e9))


def test_slices_hide_a_rings_latency_behind_its_bytes():
    job = {"nodes": 10, "gpus_per_node": 1, "op": "allgather", "size": "48MB", "latency": "0s", "params": NO_COPIES}
    step = 4.8e6 / NIC
    assert seconds("collective", "hgx-h100", **job) == pytest.approx((8.4 + 14) * US + 9 * step)
    slow = seconds("collective", "hgx-h100", nic_latency="86us", **job)  # A slice now takes half a step and 100 us.
    assert slow == pytest.approx(8.4 * US + 9 * (step / 2 + 100 * US) + step / 2)


def nics_in_use(values):
    return sorted({name.partition("-")[0] for name in used(values) if re.match(r"node0_nic\d-leaf", name)})


@pytest.mark.parametrize(("gpus", "size", "nics"), [(8, "1GiB", 8), (4, "1GiB", 4), (8, "1KiB", 1)])
def test_each_gpu_brings_its_nic_and_a_small_message_takes_one(gpus, size, nics):
    assert len(nics_in_use(stats("collective", "hgx-h100", gpus_per_node=gpus, size=size, algorithm="ring"))) == nics


def test_any_ranks_on_any_hosts_go_at_the_pace_of_the_emptiest_host():
    group = [23, 0, 9, 1, 17, 2, 3, 12, 20, 21]  # Host 1 has two of them.
    time = seconds(lambda graph: graph.collective("allreduce", group, "96GB", algorithm="ring"), "hgx-h100", nodes=3)
    assert time == pytest.approx(2 * 9 / 10 * 96e9 / (2 * NIC), rel=2e-3)


@pytest.mark.parametrize("op", ["allreduce", "allgather", "reduce-scatter", "alltoall", "broadcast", "sendrecv"])
@pytest.mark.parametrize("gpus", [1, 8])
def test_a_faster_link_is_faster(op, gpus):
    job = {"nodes": 4, "gpus_per_node": gpus, "op": op, "size": "4GiB", "pcie_bandwidth": "128GB/s"}
    times = [seconds("collective", "hgx-h100", bandwidth=f"{rate}Gb/s", **job) for rate in (100, 400, 800)]
    assert times[0] > 1.5 * times[1] > 1.5 * 1.04 * times[2]


def test_an_nvlink_domain_keeps_its_traffic_off_the_nics():
    values = stats("collective", "nvl72", op="alltoall", size="72GB")
    assert nics_in_use(values) == []
    assert values["iterationTime"] == pytest.approx(71e9 / 720e9, rel=2e-3)
    assert used(values)["node17_port3-node17_nvswitch"] == 71e9


def test_two_nvlink_domains_meet_through_their_nics():
    job = {"nodes": 4, "nvlink_domain": 2, "op": "alltoall", "size": "16GB"}
    values = stats("collective", "nvl72", params=NO_COPIES, **job)
    assert used(values)["node0_nic0-leaf0"] == 8e9
    assert values["iterationTime"] == pytest.approx(8e9 / NIC, rel=2e-3)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"algorithm": "pat", "op": "allgather"}, "one member in each host"),
        ({"algorithm": "nvls"}, "between hosts it needs a network of one switch"),
        ({"algorithm": "nvls-tree", "gpus_per_node": 1}, "needs an NVSwitch"),
        ({"params": {"system.collectives.rules": "plain"}}, "channel_bandwidth does not apply"),
        ({"nvlink": False, "nvlink_domain": 2}, "nvlink_domain does not apply"),
    ],
)
def test_what_cannot_run_is_refused(flags, cause):
    with pytest.raises(ConfigError, match=cause):
        seconds("collective", "hgx-h100", **flags)
