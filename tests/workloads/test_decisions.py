"""The choices that a training workload makes while it builds its graph, as it reports them."""

import json

import pytest

import archsim
from archsim.machines.catalog import MACHINES
from archsim.objects import DataParallel, LlmCheckpoint, Megatron, Pipeline, Recsys, Root


def decisions(workload, nodes=4, cpu_nodes=0, gpu="A100", machine="star"):
    """A workload's decisions, which must come through JSON unchanged."""
    recipe = MACHINES.load(machine)
    recipe.host.nodes = nodes
    recipe.host.gpu = gpu
    recipe.cpu_nodes = cpu_nodes
    system = recipe.build()
    system.workload = workload
    archsim.instantiate(root=Root(system=system))
    found = workload.decisions()
    assert repr(json.loads(json.dumps(found))) == repr(found)
    return found


def test_each_period_has_its_servers_and_their_shares():
    first, second = decisions(DataParallel(sync="ps", model_size="1MB", fail_at=2, fail_server=1), cpu_nodes=3)
    assert (first["start"], first["cpu_nodes"], first["shares"]) == (0, [0, 1, 2], pytest.approx([1 / 3] * 3))
    assert (second["start"], second["cpu_nodes"], second["shares"]) == (2, [0, 2], [0.5, 0.5])
    assert second["servers"] == first["servers"][::2]


def test_a_ring_has_no_servers():
    assert decisions(DataParallel(model_size="1MB")) == [{"start": 0, "cpu_nodes": [], "servers": [], "shares": []}]


@pytest.mark.parametrize("gpu", ["A100", "H100"])
def test_a_pipeline_has_its_stages_and_no_times(gpu):
    stages = decisions(Pipeline(model="mlp", replicas="straight"), nodes=8, gpu=gpu)
    assert stages == [{"layers": [layer], "replicas": 1} for layer in range(8)]


@pytest.mark.parametrize("gpu", ["A100", "H100"])
def test_megatron_has_its_shape_and_its_split_and_no_times(gpu):
    shape = {"layers": 4, "hidden": 1024, "heads": 8}
    found = decisions(Megatron(**shape, pipeline_parallel=2), gpu=gpu)
    assert found == shape | {"batch": 512, "tensor_parallel": 1, "pipeline_parallel": 2, "data_parallel": 2}


def test_a_checkpoint_has_its_size_and_its_phases():
    found = decisions(LlmCheckpoint(parameters=1e9, batch=8, mode="async"), nodes=1, machine="ndv5")
    assert (found["checkpoint_bytes"], found["phases"]) == (14e9, ["stall", "drain", "restore"])
    assert found["training"]["data_parallel"] == 8


def test_recsys_has_its_placement():
    found = decisions(Recsys(tables=2, dimension=9, embedding_size=2 * 400 * 40, batch=8, tier="cpu"))
    assert (found["workers"], found["rows_held"]) == ("gpus", [[0, 100, 0]] * 4)
