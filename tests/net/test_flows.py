"""The flow model against plain weighted progressive filling, which starts from nothing at every change."""

import itertools
import random

import networkx as nx
import numpy as np
import pytest

import archsim
from archsim.objects import Cluster, GraphTopology, Host, Root
from tests.cluster.rig import B, Graph, L, seconds, short, simulation, stats, used
from tools.peers import flows as peer


def max_min_rates(crosses, capacity, weight, active):
    """Returns each flow's rate. The active flows' rates rise together, and each stops when one of its links is full."""
    rate = np.zeros(len(weight))
    rising = active.copy()
    while rising.any():
        demand = crosses @ (weight * rising)
        full_at = np.where(demand > 0, (capacity - crosses @ rate) / np.maximum(demand, 1e-99), np.inf)
        stopped = rising & (crosses[full_at.argmin()] > 0)
        rate[stopped] = weight[stopped] * full_at.min()
        rising &= ~stopped
    return rate


def oracle(crosses, capacity, weight, size, start):
    """Returns the time at which each flow has drained. `crosses` says by link and flow whether the flow uses it."""
    left = size.astype(float)
    done = np.full(len(size), np.nan)
    now = 0.0
    while np.isnan(done).any():
        active = (start <= now) & np.isnan(done)
        rate = max_min_rates(crosses, capacity, weight, active)
        time_needed = np.where(active, left / np.maximum(rate, 1e-300), np.inf)
        next_change = min(now + time_needed.min(), start[start > now].min(initial=np.inf))
        left -= rate * (next_change - now)
        done[now + time_needed <= next_change * (1 + 1e-13)] = next_change
        now = next_change
    return done


def check(graph, hosts, pairs, weight, size, start):
    """Simulates flows and compares them with the oracle. `graph` must be a tree, so that routes are not in question."""
    links = [*graph.edges, *((b, a) for a, b in graph.edges)]
    paths = [set(itertools.pairwise(nx.shortest_path(graph, a, b))) for a, b in pairs]
    crosses = np.array([[link in path for path in paths] for link in links], float)
    capacity = np.array([graph.edges[link]["rate"] for link in links])
    delay = np.array([graph.edges[link]["delay"] for link in links])
    for _, _, edge in graph.edges(data=True):
        edge.update(bandwidth=f"{edge['rate']}B/s", latency=f"{edge['delay']}ns")

    def fill(tasks):
        tasks.watch(tasks.transfer(*np.array(pairs).T, size, weight=weight, after=tasks.delay(start)))

    system = Cluster(hosts=[Host(nodes=hosts)], workload=Graph(fill), sharing_tolerance=0)
    system.network.topology = GraphTopology(graph=graph)
    instance = archsim.instantiate(root=Root(system=system))
    instance.simulate()
    log = np.sort(instance.workloads[0].task_log(), order="task")
    values = short(instance.stats())
    expected = oracle(crosses, capacity, weight, size, start) + delay @ crosses / 1e9
    assert log["end"] / 1e12 == pytest.approx(expected, rel=1e-6, abs=2e-10)
    assert values["network.bytesSent"] == values["network.bytesReceived"] == size.sum()
    assert sorted(used(values).values()) == sorted(filter(None, (crosses @ size).tolist()))
    assert max(use for name, use in values.items() if "linkUtilization" in name) <= 1 + 1e-9


@pytest.mark.parametrize("seed", range(150))
def test_random_flows_on_a_random_tree_match_the_oracle(seed):
    draw = random.Random(seed)
    round_numbers = seed % 3 == 0  # Round numbers make ties.
    hosts = draw.randint(2, 12)
    graph = nx.Graph()
    nodes = [*range(hosts), *(f"s{n}" for n in range(draw.randint(0, 4)))]
    draw.shuffle(nodes)
    for n, node in enumerate(nodes[1:], 1):
        rate = draw.choice([1, 2]) * 10**9 if round_numbers else draw.randint(10**8, 10**10)
        graph.add_edge(node, draw.choice(nodes[:n]), rate=rate, delay=draw.choice([0, 100, 5000]))
    count = draw.randint(1, 80)
    pairs = [draw.sample(range(hosts), 2) for _ in range(count)]
    weight = np.array([draw.choice([1, 1, 2] if round_numbers else [1, 10 ** draw.uniform(-1, 1)]) for _ in pairs])
    size = np.array([draw.randrange(4) * 10**6 if round_numbers else draw.randint(0, 10**7) for _ in pairs])
    check(graph, hosts, pairs, weight, size, np.array([draw.choice([0.0, draw.randrange(20) / 1000]) for _ in pairs]))


@pytest.mark.parametrize("seed", range(3))
def test_a_dense_alltoall_matches_the_oracle(seed):
    """Many links have nearly the same level here, so their order keeps changing."""
    graph = nx.Graph()
    pairs = list(itertools.permutations(range(32), 2))
    graph.add_edges_from(((host, "switch") for host in range(32)), rate=25 * 10**9, delay=1000)
    size = np.random.default_rng(seed).integers(1, 2**24, len(pairs))
    check(graph, 32, pairs, np.ones(len(pairs)), size, np.zeros(len(pairs)))


@pytest.mark.parametrize("case", [peer.Case("", 8, "allreduce"), peer.Case("", 64, "alltoall", unequal=True)])
def test_simgrid_gives_the_same_time(case):
    if not peer.has_simgrid():
        pytest.skip("SimGrid is not installed; Debian has it as python3-simgrid")
    assert peer.on_archsim(case) == pytest.approx(peer.on_simgrid(case)[1], rel=1e-8)


def test_the_times_that_simgrid_published():
    flags = {"nodes": 64, "bandwidth": "25GB/s", "size": "256MiB"}
    assert seconds("collective", algorithm="ring", **flags) == pytest.approx(0.021391292, rel=1e-7)
    assert seconds("collective", op="alltoall", **flags) == pytest.approx(0.010571646, rel=1e-7)


def test_links_are_full_duplex_and_pieces_follow_each_other_without_a_gap():
    both = seconds(lambda graph: graph.transfer(np.array([0, 1]), np.array([1, 0]), 10**6, parts=10))
    assert both == pytest.approx(10**6 / B + 2 * L)


@pytest.mark.parametrize("shared", [False, True])
def test_windows_count_what_has_moved_so_far_and_add_up(shared):
    targets = [2, 2] if shared else [2, 3]
    instance = simulation(lambda graph: graph.transfer([0, 1], targets, 10**6))
    instance.simulate(20 * 10**6)
    first = short(instance.dump_stats())
    instance.reset_stats()
    instance.simulate()
    assert used(first)["node0-switch"] == pytest.approx(20e-6 * B / targets.count(2), abs=1)
    assert first["network.linkUtilization::switch-node2"] == pytest.approx(1, abs=1e-5)
    assert used(first)["node0-switch"] + used(instance.stats())["node0-switch"] == 10**6


@pytest.mark.parametrize("taper", [1, 2, 4])
@pytest.mark.parametrize(("nodes", "leaf_size"), [(16, 4), (64, 4)])
def test_a_sprayed_fat_tree_has_the_bisection_of_its_taper(taper, nodes, leaf_size):
    def across(graph):
        graph.transfer(np.arange(nodes), (np.arange(nodes) + nodes // 2) % nodes, 10**6)

    flags = {"nodes": nodes, "leaf_size": leaf_size, "taper": taper}
    sprayed = seconds(across, "fat-tree", routing="spray", **flags)
    assert sprayed == pytest.approx(taper * 10**6 / B + (4 if nodes == 16 else 6) * L)
    hashed = [seconds(across, "fat-tree", seed=seed, **flags) for seed in range(8)]
    assert min(hashed) >= sprayed * (1 - 1e-9)
    assert taper == 4 or len(set(hashed)) > 1


def test_spraying_equals_a_flow_on_every_spine():
    """Each spine is a plane of its own here, and a flow is cut into one for each."""
    draw = np.random.default_rng(1)
    sources = draw.integers(0, 12, 40)
    sizes = draw.integers(1, 10**6, 40) * 4
    targets = (sources + draw.integers(1, 12, 40)) % 12
    # u and d are a host's links up and down, and U and D are those between a leaf and a spine.
    links = [(kind, n) for kind in "ud" for n in range(12)]
    links += [(kind, leaf, spine) for kind in "UD" for leaf in range(3) for spine in range(4)]
    paths = [
        {("u", a), ("d", b)} | ({("U", a // 4, spine), ("D", b // 4, spine)} if a // 4 != b // 4 else set())
        for a, b in zip(sources, targets, strict=True)
        for spine in range(4)
    ]
    crosses = np.array([[link in path for path in paths] for link in links], float)
    capacity = np.array([B if len(link) == 2 else B / 2 for link in links])
    expected = oracle(crosses, capacity, np.ones(160), np.repeat(sizes // 4, 4), np.zeros(160)).max()
    flags = {"nodes": 12, "leaf_size": 4, "taper": 2, "routing": "spray", "latency": "0s"}
    assert seconds(lambda graph: graph.transfer(sources, targets, sizes), "fat-tree", **flags) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("machine", "flags", "target", "hops"),
    [
        ("torus", {"nodes": 64}, 1, 1),
        ("torus", {"nodes": 64}, 3, 1),
        ("torus", {"nodes": 64}, 2 + 8 + 32, 6),
        ("torus", {"nodes": 12, "dimensions": [12]}, 7, 5),
        ("dragonfly", {"nodes": 96}, 3, 2),
        ("dragonfly", {"nodes": 96}, 31, 3),
        ("dragonfly", {"nodes": 96}, 95, 5),
        ("fat-tree", {"nodes": 32}, 15, 2),
        ("fat-tree", {"nodes": 32}, 16, 4),
        ("fat-tree", {"nodes": 1024}, 256, 6),
    ],
)
def test_routes_have_the_fewest_hops(machine, flags, target, hops):
    values = stats(lambda graph: graph.transfer(0, target, 1000), machine, **flags)
    assert len(used(values)) == hops
    assert values["iterationTime"] == pytest.approx(1000 / B + hops * L)
