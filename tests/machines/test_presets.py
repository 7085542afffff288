import pytest

from archsim.core.errors import ConfigError
from archsim.machines.catalog import MACHINES
from archsim.objects import GroupedTopology, InstructionCosts, Nodelet, SimpleMemory, Svm
from archsim.program import Array, kernel, spawn
from tests.helpers import Program, build, define, run


@pytest.mark.parametrize(
    ("name", "cores", "megahertz", "channels", "bandwidth"),
    [("emu-chick", 1, 150, 1, 1600), ("emu-design", 4, 300, 1, 2133), ("pathfinder", 24, 220, 8, 4266)],
)
def test_a_preset_has_the_published_shape(name, cores, megahertz, channels, bandwidth):
    nodelet = MACHINES.load(name).build().nodelet[7]
    memories = [connection.port.owner for connection in nodelet.mem_side.connections]
    assert (nodelet.cores, nodelet.threads_per_core, nodelet.clock) == (cores, 64, megahertz * 10**6)
    assert [memory.bandwidth for memory in memories] == [bandwidth * 10**6] * channels


def test_the_chick_stops_at_64_nodelets_unless_told_otherwise():
    machine = MACHINES.load("emu-chick")
    machine.nodelets = 65
    with pytest.raises(ConfigError, match="at most 64"):
        machine.build()
    machine.max_nodelets, machine.cores = 65, 3
    assert [nodelet.cores for nodelet in machine.build().nodelet] == [3] * 65


@kernel
def add(a: Array[int], b: Array[int], c: Array[int], first: int, stride: int) -> None:
    for k in range(first, len(a), stride):
        c[k] = a[k] + b[k]


@kernel
def stream(a: Array[int], b: Array[int], c: Array[int], threads: int) -> None:
    for first in range(threads):
        spawn(add, a, b, c, first, threads)


@kernel
def bounce(words: Array[int]) -> None:
    for _ in range(2000):
        words[1]
        words[0]


@kernel
def pingpong(words: Array[int], threads: int) -> None:
    for _ in range(threads):
        spawn(bounce, words)


# The four measurements (Hein et al., IPDPSW 2018) from which the preset's derived parameters were set.
@pytest.mark.parametrize(("threads", "megabytes"), [(1, 7), (64, 144)])
def test_the_chick_streams_as_measured(threads, megabytes):
    program = Program(stream, lambda memory: [*(memory.local([0] * 50_000) for _ in range(3)), threads])
    seconds = run(program, 1, machine="emu-chick")["simSeconds"]
    assert 24 * 50_000 / seconds == pytest.approx(megabytes * 1e6, rel=0.03)


@pytest.mark.parametrize(("threads", "millions"), [(1, 0.6), (64, 8.8)])
def test_the_chick_migrates_as_measured(threads, millions):
    values = run(Program(pingpong, lambda memory: [memory.striped([0, 0]), threads]), 8, machine="emu-chick")
    assert values["system.migrations"] / values["simSeconds"] == pytest.approx(millions * 1e6, rel=0.03)


CHANGES = {
    (Nodelet, "nodelet"): {
        "float_atomics": False,
        "clock": "100MHz",
        "cores": 2,
        "threads_per_core": 3,
        "pipeline_depth": 3,
        "time_slice": 50,
        "context_interval": 90,
        "interleave": 8,
    },
    (SimpleMemory, "nodelet.memory"): {"latency": "1us", "bandwidth": "100MB/s"},
    (GroupedTopology, "network.topology"): {
        "group_size": 2,
        "port_bandwidth": "100MB/s",
        "port_latency": "1us",
        "link_bandwidth": "100MB/s",
        "link_latency": "2us",
        "switch_links": 2,
    },
}
# These have tests of their own, since HogWild! does not feel them.
ELSEWHERE = {"workload", "costs", "max_posted", "size"}


def ticks(settings):
    base = {"network.topology.group_size": 1, "nodelet.threads_per_core": 4}
    return run(Svm(samples=60, epochs=1), 5, base | settings, "emu-chick", channels=2)["simTicks"]


@pytest.mark.parametrize(("cls", "path"), CHANGES)
def test_every_parameter_changes_the_time(cls, path):
    assert set(cls._parameters) - ELSEWHERE == set(CHANGES[cls, path])
    unchanged = ticks({})
    assert [name for name, value in CHANGES[cls, path].items() if ticks({f"{path}.{name}": value}) == unchanged] == []


STATEMENTS = {
    "integer": "n + 1",
    "multiply": "n * 3",
    "divide": "n // 3",
    "floating": "x * x",
    "function": "math.sqrt(x)",
    "branch": "if n: pass",
    "memory": "a[0]",
    "spawn": "spawn(idle)",
}


@pytest.mark.parametrize("cost", InstructionCosts._parameters)
def test_each_cost_prices_its_own_bytecodes(cost):
    def extra(statement):
        source = "\n@kernel\ndef idle() -> None: pass\n@kernel\ndef main(a: Array[int], n: int, x: float) -> None:\n "
        counts = []
        for price in (1, 11):
            program = Program(define(source + statement)["main"], lambda memory: (memory.local([0]), 1, 1.0))
            instance = build(program, 1, {f"nodelet.costs.{cost}": price})
            instance.simulate()
            counts.append(instance.stats()["simInsts"])
        return counts[1] - counts[0]

    assert extra(STATEMENTS[cost]) - extra("pass") == 10
