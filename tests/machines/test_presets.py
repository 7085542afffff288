import pytest

from archsim.core.errors import ConfigError
from archsim.machines.catalog import MACHINES
from archsim.objects import GroupedTopology, InstructionCosts, Nodelet, SimpleMemory, Svm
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


# For a class and its path in a machine, another value for each of its parameters.
CHANGES = {
    (Nodelet, "nodelet"): {
        "float_atomics": False,
        "clock": "100MHz",
        "cores": 2,
        "threads_per_core": 3,
        "pipeline_depth": 3,
        "time_slice": 50,
        "context_interval": 90,
        "register_interval": 30,
        "interleave": 8,
        "merge_events": False,
    },
    (SimpleMemory, "nodelet.memory"): {"latency": "1us", "bandwidth": "100MB/s"}
    | dict.fromkeys(("read_interval", "write_interval", "write_latency"), "3us"),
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
ELSEWHERE = {"workload", "costs", "max_posted", "fitted_context", "size", "endpoints_are_nodes"}
ELSEWHERE |= {"instruction_energy", "byte_energy", "range", "blocking"}


def ticks(settings):
    """Returns the ticks that a small SVM takes on five nodelets of the Chick, with these settings."""
    base = {"network.topology.group_size": 1, "nodelet.threads_per_core": 4}
    return run(Svm(samples=60, epochs=1), 5, base | settings, "emu-chick", channels=2)["simTicks"]


@pytest.mark.parametrize(("cls", "path"), CHANGES)
def test_every_parameter_changes_the_time(cls, path):
    assert set(cls._parameters) - ELSEWHERE == set(CHANGES[cls, path])
    unchanged = ticks({})
    assert [name for name, value in CHANGES[cls, path].items() if ticks({f"{path}.{name}": value}) == unchanged] == []


# For each of the InstructionCosts, a statement with one bytecode of that kind.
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
        """Returns the instructions that a kernel gains when the cost goes from 1 to 11."""
        source = "\n@kernel\ndef idle() -> None: pass\n@kernel\ndef main(a: Array[int], n: int, x: float) -> None:\n "
        counts = []
        for price in (1, 11):
            program = Program(define(source + statement)["main"], lambda memory: (memory.local([0]), 1, 1.0))
            instance = build(program, 1, {f"nodelet.costs.{cost}": price})
            instance.simulate()
            counts.append(instance.stats()["simInsts"])
        return counts[1] - counts[0]

    assert extra(STATEMENTS[cost]) - extra("pass") == 10
