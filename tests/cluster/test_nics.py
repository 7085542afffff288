"""Which NICs a GPU and a collective use, and which links cap them."""

import re

import pytest

from archsim.core.errors import ConfigError
from tests.cluster.rig import seconds, stats, used

NET = {"bandwidth": "1GB/s", "latency": "0s"}
NODE = {"gpus_per_node": 4, "nics": 4, "pcie_switches": 4, **NET}


def sending_nics(values, node=0):
    """Returns the numbers of a node's NICs that sent any bytes into the network."""
    return sorted(
        int(found[1]) for name in used(values) if (found := re.match(rf"node{node}_nic(\d+)-(leaf|sw)", name))
    )


def test_one_gpu_a_node_is_as_fast_as_measured():
    """nccl-tests measured 20,609 us."""
    time = seconds("collective", "dgx-h100", nodes=10, gpus_per_node=1, op="allgather", size="1GiB")
    assert time == pytest.approx(20.609e-3, rel=0.03)


@pytest.mark.parametrize("machine", ["dgx-h100", "ndv4"])
@pytest.mark.parametrize("gpus", [1, 2, 4])
@pytest.mark.parametrize("op", ["allgather", "alltoall"])
def test_each_gpu_brings_one_nic(machine, gpus, op):
    values = stats("collective", machine, nodes=3, gpus_per_node=gpus, op=op)
    assert sending_nics(values) == list(range(0, 8, 8 // gpus))


@pytest.mark.parametrize(("switches", "nics"), [(0, [0, 1, 2, 3]), (1, [0, 1, 2, 3]), (2, [0, 1]), (4, [0])])
def test_a_gpu_stripes_only_over_the_nics_on_its_pcie_switch(switches, nics):
    assert sending_nics(stats("collective", nodes=2, nics=4, pcie_switches=switches)) == nics


def test_the_printed_formula_counts_the_nics_in_use(cli):
    job = "--workload", "data-parallel", "--model-size", "1GB"
    out = cli("cluster.py", "--machine", "hgx-h100", "--gpus-per-node", 1, *job).out
    assert f"by formula       {1e3 / (50 * 0.96):.2f} ms" in out


@pytest.mark.parametrize(
    ("group", "nics", "rings"),
    [
        (range(7), 4, 3),
        (range(1, 8), 4, 3),
        (range(5), 4, 1),
        ([0, 1, 2, 3, 4, 5, 8, 9, 10], 4, 2),
        ([0, 1, 2, 4, 5, 6, 8, 9, 10], 2, 2),  # In each host, two ranks share a NIC and the third has its own.
        ([0, 2, 4, 5], 2, 1),  # Equally many ranks, but the second host's share a NIC.
        ([5, 0, 7, 2, 4, 1, 3], 4, 3),
    ],
)
def test_the_host_with_fewest_nics_sets_the_number_of_rings(group, nics, rings):
    def fill(graph):
        graph.collective("allreduce", list(group), "84MB", algorithm="ring")

    ranks = len(group)
    time = seconds(fill, nodes=3, **NODE | {"nics": nics, "pcie_switches": nics})
    assert time == pytest.approx(2 * (ranks - 1) / ranks * 84e-3 / rings, rel=2e-3)


def test_a_tree_on_uneven_hosts_crosses_between_them_once_each_way():
    values = stats(lambda graph: graph.collective("allreduce", range(7), "84MB", algorithm="tree"), nodes=2, **NODE)
    assert sending_nics(values) == [0, 1, 2]
    assert values["iterationTime"] == pytest.approx(84e-3 / 3, rel=0.02)


@pytest.mark.parametrize("ranks", [2, 5, 6, 7, 8, 13])
def test_a_tree_scatters_as_fast_as_its_root_can_send(ranks):
    job = {"nodes": ranks, "size": ranks * 10**6, "algorithm": "tree", **NET}
    assert seconds("collective", op="scatter", **job) == pytest.approx((ranks - 1) * 1e-3)


@pytest.mark.parametrize(("machine", "rates"), [("dgx-h100", [200, 400, 450, 900]), ("ndv4", [100, 250, 300, 600])])
def test_a_faster_nvlink_is_faster_in_proportion(machine, rates):
    times = [seconds("collective", machine, nodes=1, size="8GiB", nvlink_bandwidth=f"{rate}GB/s") for rate in rates]
    assert [time * rate for time, rate in zip(times, rates, strict=True)] == pytest.approx(
        [times[0] * rates[0]] * 4, rel=0.02
    )


def test_a_gpus_bandwidth_is_a_rate_or_a_share():
    job = {"machine": "dgx-h100", "nodes": 1}
    assert seconds("collective", **job) == seconds("collective", **job, gpu_bandwidth="450GB/s")
    assert seconds("collective", **job, gpu_bandwidth="50 %") == seconds("collective", **job, gpu_bandwidth="225GB/s")
    for wrong in ("120%", "0%", "3/0", "fast"):
        with pytest.raises(ConfigError, match="gpu_bandwidth = "):
            seconds("collective", **job, gpu_bandwidth=wrong)


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        (("--bandwidth", "800Gb/s"), "pcie_bandwidth caps a NIC's 96 GB/s at 63 GB/s"),
        (("--gpu-bandwidth", "345GB/s", "--nvlink-bandwidth", "900GB/s"), "caps NVLink's 900 GB/s at 345 GB/s"),
    ],
)
def test_a_bandwidth_that_a_slower_link_caps_is_named(cli, flags, warning):
    assert cli("cluster.py", "--machine", "hgx-h100").err == ""
    _, out, err = cli("cluster.py", "--machine", "hgx-h100", *flags)
    assert warning in out
    assert warning in err
