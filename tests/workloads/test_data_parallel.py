"""The papers' formulas, and times worked out by hand."""

from functools import partial

import pytest

from archsim.core.errors import ConfigError
from archsim.formats.profile import Layer
from tests.cluster.rig import B, seconds, stats, used

M = 10**9  # Bytes of the model.
run = partial(stats, "data-parallel")


def write_profile(path, layers):
    """Writes a chain of layers in PipeDream's format, and returns the path."""
    lines = [
        f"node{n} -- {layer.name} -- forward_compute_time={layer.forward * 1e3}, "
        f"backward_compute_time={layer.backward * 1e3}, activation_size={layer.activation}, "
        f"parameter_size={layer.parameters}"
        for n, layer in enumerate(layers)
    ]
    path.write_text("\n".join([*lines, *(f"\tnode{n - 1} -- node{n}" for n in range(1, len(layers))), ""]))
    return path


@pytest.fixture
def two_layers(tmp_path):
    """The deep layer's gradients take 100 ms of a link, and the front one's 10."""
    layers = [Layer("front", 0.03, 0.03, 0, 125 * 10**6, ()), Layer("deep", 0.01, 0.01, 0, 1250 * 10**6, ())]
    return partial(run, profile=write_profile(tmp_path / "two.txt", layers), nodes=2, latency="0s")


@pytest.mark.parametrize("n", [4, 8, 32])
def test_the_three_formulas_emerge(n):
    for sync in ("ring", "ps-colocated"):
        values = run(nodes=n, sync=sync, model_size=M)
        assert values["iterationTime"] == pytest.approx(2 * (n - 1) * M / (n * B), rel=0.017)
        assert values["network.bytesSent"] == values["network.bytesReceived"] == 2 * (n - 1) * M
    for k in range(2 * n + 1) if n < 32 else (0, 1, 5, 16, 31, 32, 33, 64):
        times = {"byteps": 2 * n * (n - 1) / (n * n + min(k, n) * (n - 2))} | ({"ps": max(1, n / k)} if k else {})
        for sync, expected in times.items():
            values = run(nodes=n, cpu_nodes=k, sync=sync, model_size=M)
            assert 1 - 1e-6 <= values["commTime"] / (expected * M / B) <= 1 + 1 / 64 + 0.002, (sync, k)
            assert values["network.bytesSent"] == values["network.bytesReceived"]


def test_byteps_gives_each_machine_its_share():
    n, k = 8, 3
    links, d = used(run(nodes=n, cpu_nodes=k, sync="byteps", model_size=M)), n * n + k * n - 2 * k
    assert links["switch-cpu0"] == pytest.approx(n * 2 * (n - 1) * M / d)
    assert links["switch-node0"] == pytest.approx(M + (n - 2) * (n - k) * M / d)


@pytest.mark.parametrize("slower", [{"cpu_bandwidth": "50Gb/s"}, {"params": {"system.hosts[1].sum_rate": "50Gb/s"}}])
def test_four_cpu_machines_of_half_the_speed_are_worth_two(slower):
    time = run(cpu_nodes=4, sync="byteps", model_size=M, **slower)["iterationTime"]
    assert time == pytest.approx(112 / 76 * M / B, rel=0.035)


def test_a_classic_servers_optimiser_can_be_the_bottleneck_and_bytepss_cannot():
    flags = {"cpu_nodes": 8, "model_size": M, "update_rate": "0.25GB/s"}
    assert run(sync="ps", **flags)["iterationTime"] == pytest.approx(M / 8 / 0.25e9, rel=0.01)
    assert run(sync="byteps", **flags)["iterationTime"] == pytest.approx(M / B, rel=0.017)


def test_a_host_reduces_over_its_gpus_first():
    flags = {"nodes": 4, "gpus_per_node": 4, "cpu_nodes": 4, "sync": "byteps", "model_size": M}
    linked = run(pcie_bandwidth="32GB/s", **flags)
    assert used(linked)["node0-switch"] == M
    assert used(linked)["node0_gpu1-node0_nvswitch"] == pytest.approx(1.5 * M)
    assert linked["iterationTime"] == pytest.approx(M / B, rel=0.05)
    assert run(pcie_bandwidth="16GB/s", nvlink=False, **flags)["iterationTime"] > 1.3 * M / B


@pytest.mark.parametrize("sync", ["ring", "ps-colocated"])
def test_overlap_and_priority(two_layers, sync):
    def time(**flags):
        return two_layers(sync=sync, **flags)["iterationTime"]

    assert time(overlap=False) == pytest.approx(0.08 + 0.11, rel=0.01)
    assert time() == pytest.approx(0.04 + 0.01 + 0.11, rel=0.01)
    if sync != "ring":  # The front layer's forward pass then hides behind the deep layer's partitions.
        assert time(priority=True) == pytest.approx(0.02 + 0.11, rel=0.01)
    assert time(bandwidth="1PB/s") == pytest.approx(0.08, rel=1e-4)


@pytest.mark.parametrize("flags", [{}, {"sync": "byteps", "priority": True}, {"sync": "ps", "bandwidth": "10Gb/s"}])
def test_the_default_run_is_in_its_steady_state(flags):
    few, many = (run(nodes=4, cpu_nodes=2, iterations=count, **flags)["iterationTime"] for count in (None, 30))
    assert few == pytest.approx(many, rel=1e-3)
    assert few >= run(nodes=1)["iterationTime"] * 0.99


def test_a_straggler_sets_the_pace_unless_the_servers_are_asynchronous(two_layers):
    def rate(**flags):
        return two_layers(nodes=4, cpu_nodes=1, sync="ps", bandwidth="1PB/s", stragglers=[2], **flags)["throughput"]

    assert rate() == pytest.approx(4 / 0.16, rel=1e-3)
    assert rate(consistency="bounded") == pytest.approx(4 / 0.16, rel=1e-3)
    assert rate(consistency="async") == pytest.approx(3 / 0.08 + 1 / 0.16, rel=1e-3)


@pytest.mark.parametrize("staleness", [0, 3])
def test_a_bound_is_how_far_a_worker_leads(two_layers, staleness):
    flags = {"consistency": "bounded", "staleness": staleness, "stragglers": [1], "slowdown": 4, "bandwidth": "1PB/s"}
    values = two_layers(cpu_nodes=1, sync="ps", **flags)
    fast, slow = (values[f"gpuUtilization::gpu{n}"] * values["simSeconds"] / 0.08 / (1 + 3 * n) for n in (0, 1))
    assert staleness <= fast - slow + 1e-6 <= staleness + 1


def test_a_replica_adds_a_servers_share_to_its_link():
    links = used(run(nodes=4, cpu_nodes=2, sync="ps", model_size=M, replicate=True))
    assert links["cpu0-switch"] == links["switch-cpu0"] == 4 * M / 2 + M / 2


def test_only_the_periods_with_two_servers_replicate():
    job = {"nodes": 4, "cpu_nodes": 2, "sync": "ps", "model_size": M, "servers": [1, 2], "resize_at": [2]}
    replicated, plain = run(**job, replicate=True), run(**job)
    assert replicated["periodTime::0"] == plain["periodTime::0"]
    assert replicated["periodTime::2"] > plain["periodTime::2"]


@pytest.mark.parametrize(("sync", "moved"), [("ps", 1 / 2), ("byteps", 0)])
def test_a_resize_moves_only_weights_that_change_hands(sync, moved):
    values = run(nodes=4, cpu_nodes=2, sync=sync, model_size=M, servers=[1, 2], resize_at=[2], latency="0s")
    assert values["changeTime::2"] == pytest.approx(moved * M / B)
    for start, k in ((0, 1), (2, 2)):
        alone = run(nodes=4, cpu_nodes=k, sync=sync, model_size=M, latency="0s")["iterationTime"]
        assert values[f"periodTime::{start}"] == pytest.approx(alone)
    assert values["iterationTime"] == values["periodTime::2"]


@pytest.mark.parametrize(
    ("flags", "sent"),
    [
        ({"sync": "ps"}, 1 / 6),  # The workers send each of the two survivors half of the lost third.
        ({"sync": "ps", "replicate": True}, 1 / 6 + 1 / 2),  # The heir passes half on, and the replicas are renewed.
        ({"sync": "byteps"}, 0),
    ],
)
def test_recovery_from_a_failed_server(flags, sent):
    job = {"nodes": 4, "model_size": M, "latency": "0s", **flags}
    values = run(cpu_nodes=3, fail_at=2, fail_server=1, detection_time="0.5s", **job)
    assert values["changeTime::2"] == pytest.approx(0.5 + sent * M / B)
    assert values["iterationTime"] == pytest.approx(run(cpu_nodes=2, **job)["iterationTime"])
    assert used(values)["switch-cpu1"] == pytest.approx(2 * used(run(cpu_nodes=3, **job))["switch-cpu1"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"model": "gpt3"}, "gpt3 does not fit a GPU of 85.9 GB: its weights and gradients take 1.397 TB"),
        ({"sync": "ps"}, "needs CPU machines"),
        ({"sync": "ps", "cpu_nodes": 1, "fail_at": 1}, "no parameter server is left at iteration 1"),
        ({"sync": "byteps", "fail_at": 1}, "CPU machine 0 is no server"),
        ({"sync": "byteps", "servers": [3]}, "wants 3 CPU machines"),
        ({"sync": "byteps", "servers": [0, 0]}, "one entry fewer"),
        ({"sync": "byteps", "replicate": True}, "replicate does not apply"),
        ({"sync": "ps", "cpu_nodes": 1, "replicate": True}, "needs a second server"),
        ({"sync": "ps", "cpu_nodes": 2, "servers": [1, 1], "resize_at": [2], "replicate": True}, "a second server"),
        ({"consistency": "async"}, "consistency does not apply"),
        ({"model_size": 1, "model": "bert"}, "give one"),
        ({"model_size": 1, "stragglers": [0]}, "computes nothing"),
        ({"stragglers": [8]}, "the GPUs are 0 to 7"),
        ({"slowdown": 3}, "there are no stragglers"),
    ],
)
def test_a_mistake_is_refused(flags, cause):
    with pytest.raises(ConfigError, match=cause):
        run(**flags)


def test_bounded_staleness_is_measured_once_the_workers_have_drifted_apart():
    job = {"nodes": 4, "cpu_nodes": 4, "sync": "ps", "model": "resnet50", "partitions": 8, "consistency": "bounded"}
    short, long = (seconds("data-parallel", **job, stragglers=[0], slowdown=1.06, iterations=n) for n in (16, 200))
    assert short == pytest.approx(long, rel=0.002)
