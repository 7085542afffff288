"""Leaving slack links out of the sharing: the rule, against plain progressive filling, and checkpoints."""

import networkx as nx
import numpy as np
import pytest

import archsim
from archsim.net.flow.slack import find_slack_links
from archsim.objects import Cluster, GraphTopology, Host, Root
from tests.cluster.rig import US, Graph
from tests.net.test_flows import max_min_rates


def slack_links(capacities, paths, is_used=None):
    offsets = np.cumsum([0, *map(len, paths)])
    is_used = np.ones(len(paths), bool) if is_used is None else np.array(is_used)
    return find_slack_links(np.array(capacities, float), offsets, np.concatenate(paths), is_used)


@pytest.mark.parametrize(("uplink", "is_slack"), [(200, True), (199, False)])
def test_an_uplink_is_slack_if_it_is_as_wide_as_its_nics(uplink, is_slack):
    paths = [[0, 4, 2], [1, 4, 3], [0, 4, 3]]
    assert slack_links([100, 100, 100, 100, uplink], paths).tolist() == [False] * 4 + [is_slack]


def test_a_lane_that_is_never_used_fills_no_link():
    assert slack_links([100, 100, 150], [[0, 2], [1, 2]], [True, False]).tolist() == [False, True, True]


def test_the_shares_are_the_same_without_the_slack_links():
    draw = np.random.default_rng(0)
    left_out = 0
    for _ in range(300):
        capacity = draw.choice([1.0, 1, 2, 3, 4], 10)
        paths = [draw.choice(10, draw.integers(1, 5), replace=False) for _ in range(8)]
        crosses = np.array([[link in path for path in paths] for link in range(10)], float)
        weight = draw.choice([1.0, 2, 5], 8)
        active = draw.random(8) < 0.7
        kept = ~slack_links(capacity, paths)
        left_out += crosses[~kept].any(axis=1).sum()
        rates = max_min_rates(crosses[kept], capacity[kept], weight, active)
        assert rates == pytest.approx(max_min_rates(crosses, capacity, weight, active))
    assert left_out > 300


def test_a_slack_link_that_a_restore_narrows_is_shared_from_then_on(tmp_path):
    """Two flows of 1 MB move at 1 GB/s each for 0.5 ms, and then share 1 GB/s."""

    def root(middle):
        graph = nx.Graph([(0, "left"), (1, "left"), (2, "right"), (3, "right")])
        graph.add_edge("left", "right", bandwidth=middle)
        system = Cluster(hosts=[Host(nodes=4)], workload=Graph(lambda tasks: tasks.transfer([0, 1], [2, 3], "1MB")))
        system.network.topology = GraphTopology(graph=graph, bandwidth="1GB/s", latency="0s")
        return Root(system=system)

    instance = archsim.instantiate(root=root("2GB/s"))
    instance.simulate(500 * US)
    assert np.count_nonzero(instance.workloads[0].cluster.network.flows.state["left_out"].array == 0) == 4
    instance.checkpoint(tmp_path)
    instance = archsim.instantiate(tmp_path, root=root("1GB/s"))
    instance.simulate()
    assert instance.now == pytest.approx(1500 * US, abs=2)
