"""GPUs as data."""

import csv
from pathlib import Path

import pytest

from archsim.objects import Host
from archsim.stats import read_stats
from tests.cluster.rig import seconds
from tests.helpers import PROJECT

SHEETS = list(csv.DictReader((PROJECT / "tools/validation/measurements/gpus.csv").read_text().splitlines()))
JOB = "cluster.py", "--workload", "data-parallel", "--model", "mlp", "--precision", "fp16", "--nodes", 1


@pytest.mark.parametrize("sheet", SHEETS, ids=lambda sheet: sheet["name"])
def test_a_shipped_gpu_has_its_published_rates(sheet):
    host = Host(gpu=sheet["name"], gpu_efficiency=1, nvlink_bandwidth="gpu")
    assert host.model.memory == int(sheet["memory_gb"]) * 2**30
    assert host.model.memory_bandwidth == float(sheet["memory_bandwidth_gb_s"]) * 1e9
    assert host.model.half_flops == float(sheet["dense_16bit_tflops"]) * 1e12
    assert host.nvlink_bandwidth == int(sheet["nvlink_gb_s_a_direction"]) * 10**9


def test_a_users_gpu_gives_its_roofline_and_its_nvlink(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("base: H100\nhalf_flops: 2e15\nmemory_bandwidth: 8TB/s\nnvlink_bandwidth: 1TB/s\n")
    job = {"machine": "hgx-h100", "gpu": path, "gpu_efficiency": 0.5}
    assert seconds(lambda graph: graph.compute(0, flops=1e15), **job) == 1
    assert seconds(lambda graph: graph.compute(0, size="16TB"), **job) == 2
    assert seconds(lambda graph: graph.transfer(0, 1, "800GB"), **job) == 1


def test_a_machines_file_finds_its_gpu_beside_it_and_the_run_can_be_repeated(cli):
    Path("site").mkdir()
    Path("site/slow.yaml").write_text("base: A100\nmemory_bandwidth: 10GB/s\n")
    Path("site/machine.yaml").write_text("base: star\ngpu: slow.yaml\n")
    assert cli("-d", "usual", *JOB).status == cli(*JOB, "--machine", "site/machine.yaml").status == 0
    usual, slow = (read_stats(f"{name}/stats.txt")[0]["system.workload.iterationTime"] for name in ("usual", "m5out"))
    assert slow > 10 * usual
    assert cli("-d", "again", "m5out/config.json").status == cli("diff", "again", "m5out").status == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: H100\nhalf_flop: 1e15\n", "gpu.yaml:2: GpuSheet has no parameter 'half_flop'"),
        ("base: H100\nmemory: lots\n", "gpu.yaml:2: memory = 'lots'"),
        ("base: H1000\n", "gpu.yaml:1: there is no gpu 'H1000'; did you mean 'H100'?"),
    ],
)
def test_a_mistake_in_a_gpus_file_has_its_line(cli, text, message):
    Path("gpu.yaml").write_text(text)
    status, _, err = cli(*JOB, "--gpu", "gpu.yaml")
    assert (status, message in err) == (2, True), err


def test_a_plain_machine_keeps_its_nvlink_and_says_that_the_gpu_has_another(cli):
    job = "cluster.py", "--gpus-per-node", 2, "--gpu", "B200"
    assert "is 300 GB/s, and the B200 has 900 GB/s" in cli(*job).err
    assert cli(*job, "--nvlink-bandwidth", "gpu").err == cli("cluster.py", "--gpus-per-node", 2).err == ""
