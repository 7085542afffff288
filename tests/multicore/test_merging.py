"""The multicore's merged events against its separate ones. tests/nodelet/test_merging.py has the restores."""

from statistics import mean

import networkx as nx
import pytest

import archsim
from archsim.machines.catalog import MACHINES
from archsim.objects import GraphTopology, Svm
from tests.helpers import Program, simulated
from tests.multicore.test_multicore import after, build, run


def test_merging_saves_more_than_half_of_the_events():
    def events(merge_events):
        instance = build(Svm(dataset="rcv1", samples=200, epochs=1), merge_events=merge_events)
        instance.simulate()
        return instance.queue.executed

    assert events(True) < events(False) / 2


@pytest.mark.parametrize("plan", [(-1, 0, 2, 0), (1, 1, 0, 0), (2, 1, 0, 0), (2, 1, 4, 1), (2, 0, 4, 1)])
def test_a_lone_miss_takes_exactly_the_same_time_and_moves_the_same_bytes(plan):
    def outcome(merge_events):
        program = Program(after, lambda m: (m.striped([0] * 6), m.local([0]), m.local([0]), *plan))
        values = run(program, 6, merge_events=merge_events)
        return program.array(2)[0], values["simTicks"], values["network.bytesSent"], values["coherenceBytesBetween"]

    assert outcome(True) == outcome(False)


@pytest.mark.parametrize("cores", [2, 8])
def test_hogwild_takes_the_same_time_to_two_percent_over_some_seeds(cores):
    def seconds(merge_events):
        flags = {"cores": cores, "cores_per_socket": 2, "samples": 600, "epochs": 1, "merge_events": merge_events}
        return mean(archsim.run("xeon", seed=seed, **flags)["simSeconds"] for seed in range(3))

    assert seconds(True) == pytest.approx(seconds(False), rel=0.02)


def test_nothing_is_merged_if_messages_between_sockets_cross_several_links():
    def outcome(merge_events):
        machine = MACHINES.load("xeon")
        machine.network.topology = GraphTopology(graph=nx.path_graph(3), bandwidth="8GB/s", latency="40ns")
        flags = {"cores": 3, "cores_per_socket": 1, "samples": 60, "epochs": 1, "merge_events": merge_events}
        return simulated(archsim.run(machine, **flags))

    assert outcome(True) == outcome(False)
