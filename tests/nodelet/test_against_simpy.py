"""Under load, and with no events merged, ticks, counts and values equal those of the same model written on SimPy."""

import random

import pytest

from archsim.objects import Svm
from archsim.program import (
    Array,
    barrier,
    clock,
    compare_and_swap,
    fence,
    fetch_add,
    flush,
    kernel,
    lock,
    randrange,
    remote_add,
    remote_max,
    spawn,
    spawn_at,
    swap,
    sync,
    unlock,
)
from tests.helpers import Program, build
from tools.peers.simpy_nodelets import Machine


@kernel
def errand(words: Array[int], copies: Array[int], at: int) -> None:
    remote_add(copies, at % len(copies), words[at])


@kernel
def wander(words: Array[int], copies: Array[int], gates: Array[int], threads: int) -> None:
    total = 0
    for step in range(60):
        at, action = randrange(len(words)), randrange(12)
        if action == 0:
            total += words[at]
        elif action == 1:
            words[at] = total % 100
        elif action == 2:
            total += fetch_add(words, at, 1) + swap(words, at // 2, step)
        elif action == 3:
            total += compare_and_swap(words, at, total % 3, step)
        elif action == 4:
            for k in range(at):
                remote_add(words, k, 1)
        elif action == 5:
            remote_max(words, at, clock() % 97)
            fence()
        elif action == 6:
            lock(gates, 1 + at % 3)
            words[at] += copies[at % len(copies)] % 5
            unlock(gates, 1 + at % 3)
        elif action == 7:
            spawn_at(words, at, errand, words, copies, randrange(len(words)))
        elif action == 8:
            spawn(errand, words, copies, at)
        elif action == 9:
            sync()
        elif action == 10:
            flush(words, at)
        else:
            for _ in range(at * 3):
                total += 1
        if step % 25 == 24:
            barrier(gates, 0, threads)


@kernel
def crowd(words: Array[int], copies: Array[int], gates: Array[int], threads: int) -> None:
    for thread in range(threads):
        spawn_at(words, thread % len(words), wander, words, copies, gates, threads)


def assert_same(instance):
    peer = Machine(instance)
    counts = peer.run()
    instance.simulate()
    values = instance.stats()
    assert counts == {name: values[name] for name in counts}
    arrays = instance.workloads[0].process.interpreter.arrays
    assert [words.values for words in peer.arrays] == [array.values.ravel().tolist() for array in arrays]
    assert values["system.network.bytesReceived"] == values["system.network.bytesSent"]
    assert values["system.workload.phaseMemOps::total"] == values["system.memOps"]


def crowded_machine(seed, merge_events):
    """Returns a random machine, on which threads do random operations of every kind."""
    choose = random.Random(seed).choice
    settings = {
        "nodelet.merge_events": merge_events,
        "clock": choose(["150MHz", "1GHz", "733MHz"]),
        "nodelet.cores": choose([1, 3]),
        "nodelet.threads_per_core": choose([1, 3, 64]),
        "nodelet.pipeline_depth": choose([1, 6]),
        "nodelet.time_slice": choose([40, 10_000]),
        "nodelet.context_interval": choose([0, 34]),
        "nodelet.register_interval": choose([0, 3]),
        "nodelet.memory.read_interval": choose(["0ns", "20ns"]),
        "nodelet.memory.write_interval": choose(["0ns", "9ns"]),
        "nodelet.memory.write_latency": choose(["0ns", "70ns"]),
        "nodelet.max_posted": choose([1, 5]),
        "nodelet.interleave": choose([8, 24]),
        "nodelet.costs.memory": choose([1, 5]),
        "nodelet.memory.bandwidth": choose(["8GB/s", "233MB/s"]),
        "nodelet.memory.latency": choose(["0ns", "50ns"]),
        "network.topology.group_size": choose([1, 2, 8]),
        "network.topology.switch_links": choose([2, 6]),
        "network.topology.link_bandwidth": choose(["8GB/s", "700Mb/s"]),
    }

    def arguments(memory):
        copies = memory.replicated([0] * 5, range(memory.places // 2, memory.places))
        return memory.blocked([0] * 40, block=choose([1, 3])), copies, memory.striped([0] * 4), choose([3, 30])

    return build(Program(crowd, arguments), choose([1, 2, 5, 12]), settings, channels=choose([1, 3]), seed=seed)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_on_a_random_machine(seed):
    assert_same(crowded_machine(seed, merge_events=False))


@pytest.mark.parametrize("machine", ["emu-chick", "emu-design", "pathfinder"])
def test_hogwild_on_each_preset(machine):
    assert_same(build(Svm(samples=120, epochs=2, threads=100), 10, {"nodelet.merge_events": False}, machine))
