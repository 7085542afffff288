"""Random updates, against one plain loop over the whole sequence."""

import pytest

import archsim
from archsim.core.errors import SimulationError
from archsim.objects import Gups
from tests.cluster.rig import short
from tests.helpers import build


def stats(machine="emu-chick", **flags):
    return short(archsim.run(machine, "gups", **flags))


@pytest.mark.parametrize("method", ["migrate", "remote-write"])
@pytest.mark.parametrize(("threads", "updates"), [(1, 100), (7, 1001), (64, 5)])
def test_the_threads_together_apply_one_sequence(method, threads, updates):
    instance = build(Gups(scale=6, updates=updates, threads=threads, method=method), 3)
    instance.simulate()
    (workload,) = instance.workloads
    expected = list(range(64))
    number = workload._seed
    for _ in range(updates):
        number *= 2
        if number >= 2**64:
            number ^= 2**64 + 7
        expected[number % 64] ^= number
    assert [word % 2**64 for word in workload._table.values.tolist()] == expected


@pytest.mark.parametrize("machine", ["emu-chick", "emu-design", "pathfinder", "xeon"])
def test_each_update_is_one_operation(machine):
    found = stats(machine, scale=10, threads=16)
    assert (found["updates"], found["memOps"]) == (4096, 4096 + 2 * 16)
    assert found["updatesPerSecond"] * found["kernelTime"] == pytest.approx(4096)


def test_only_atomics_that_return_a_value_migrate():
    assert stats(scale=12)["migrations"] == 0
    assert stats(scale=12, method="migrate")["migrations"] == pytest.approx(4 * 2**12 * 7 / 8, rel=0.03)


def test_the_updates_are_spread_evenly():
    found = stats(scale=14)
    uses = [found[f"nodelet{n}.memory.utilization"] for n in range(8)]
    assert max(uses) < 1.15 * min(uses)


def test_a_wrong_result_is_noticed():
    instance = build(Gups(scale=6), 2)
    instance.workloads[0]._table[3] = 0
    with pytest.raises(SimulationError, match="result is wrong"):
        instance.simulate()
