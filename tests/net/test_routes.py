import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import archsim
from archsim.core.errors import ConfigError
from archsim.machines.catalog import MACHINES
from archsim.net.topology.routes import find_routes
from archsim.objects import GraphTopology, GroupedTopology, MessageNetwork, Nodelet, Root, SimpleMemory, System
from archsim.program import Array, here, kernel
from tests.helpers import NS, Program


def hops(routes, source, destination):
    """Follows the table of next links, and returns the number of links taken."""
    count = 0
    while source != destination:
        link = routes.links[routes.next_link[source, destination]]
        assert link.source == source
        source = link.target
        count += 1
    return count


def routes_of(graph, endpoints):
    return find_routes(GraphTopology(graph=graph, bandwidth="1GB/s", latency="1ns").build(endpoints), endpoints, "net")


@given(st.integers(0, 1000), st.integers(2, 12))
def test_routes_are_shortest_paths(seed, endpoints):
    graph = nx.connected_watts_strogatz_graph(12, 4, 0.5, seed=seed)
    routes = routes_of(graph, endpoints)
    distance = nx.floyd_warshall(graph)
    assert all(hops(routes, a, b) == distance[a][b] for a in range(endpoints) for b in range(endpoints))


@given(st.integers(2, 40), st.integers(2, 9))
def test_switches_use_their_links_and_no_more(switches, links):
    graph = GroupedTopology(group_size=1, switch_links=links).build(switches)
    degrees = {graph.degree(f"switch{n}") - 1 for n in range(switches)}
    assert nx.is_connected(graph)
    if links >= switches - 1:
        assert degrees == {switches - 1}
    elif links * switches % 2:  # An odd number of ports cannot all be paired.
        assert degrees == {links - 1}
    else:
        assert degrees == {links}


@pytest.mark.parametrize(("name", "nodelets", "most"), [("emu-chick", 64, 4), ("pathfinder", 32, 3)])
def test_the_presets_have_the_published_distances(name, nodelets, most):
    routes = find_routes(MACHINES.load(name).network.topology.build(nodelets), nodelets, "net")
    assert {hops(routes, 0, b) for b in range(1, 8)} == {2}
    assert max(hops(routes, 0, b) for b in range(nodelets)) == most


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ([(0, "hub")], "no node 1"),
        ([(0, "a"), (1, "b")], "no path from node 0"),
        ([(0, 1), (1, 1)], "to itself"),
        ([(0, 1, {"latency": 5})], "edge 0-1 has the latency 5: a time needs"),
        ([(0, "a b"), (1, "a_b"), (0, 1)], "must differ"),
    ],
)
def test_a_bad_graph_is_refused(edges, cause):
    with pytest.raises(ConfigError, match=cause):
        routes_of(nx.Graph(edges), 2)


@kernel
def go(words: Array[int]) -> int:
    return words[0] + here()


def test_a_graphs_edges_set_the_time_and_the_wiring_numbers_the_nodelets():
    graph = nx.Graph([(0, "hub", {"bandwidth": "1GB/s", "latency": "7ns"})])
    graph.add_edge("hub", 1, bandwidth="4GB/s", latency="300ns")
    system = System(nodelet=[Nodelet(), Nodelet()], network=MessageNetwork(topology=graph))
    system.workload = Program(go, lambda memory: [memory.local([0], 1)])
    for nodelet in reversed(system.nodelet):
        nodelet.memory = SimpleMemory()
        nodelet.mem_side, nodelet.net_port = nodelet.memory.port, system.network.endpoints
    archsim.instantiate(root=Root(system=system)).simulate()
    values = archsim.stats.values()
    assert values["system.network.latency::mean"] == (40 + 7 + 10 + 300) * NS
    assert values["system.network.linkBytes::0-hub"] == values["system.network.linkBytes::hub-1"] == 40
    assert values["system.workload.result"] == values["system.nodelet0.loads"] == 1
