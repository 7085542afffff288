"""The graph workloads, against networkx and against published graphs' known counts."""

import csv
import math
import random
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import archsim
from archsim.core.errors import SimulationError
from archsim.objects import Bfs, PageRank, Triangles
from archsim.stats import read_stats
from archsim.workloads.graph.bfs import is_search_tree
from archsim.workloads.graph.rmat import draw_edges, rmat
from tests.cluster.rig import short
from tests.helpers import build, shared_data

MACHINES = {
    "emu-chick": ("--nodelets", 3),
    "emu-design": ("--nodelets", 10),
    "pathfinder": ("--nodelets", 2),
    "xeon": ("--cores", 6, "--cores-per-socket", 3, "--channels", 1),
}
METHODS = ("migrate", "remote-write")


def stats(workload, machine="emu-chick", **flags):
    return short(archsim.run(machine, workload, **flags))


def table(name):
    with Path("m5out", name).open() as file:
        return {int(row["vertex"]): row for row in csv.DictReader(file)}


def as_networkx(graph):
    result = nx.empty_graph(graph.vertices)
    result.add_edges_from(zip(graph.owners().tolist(), graph.neighbours.tolist(), strict=True))
    return result


def exact_ranks(graph, damping):
    """Returns the stationary distribution of networkx's matrix of the random walk, by vertex."""
    matrix = np.eye(len(graph)) - nx.google_matrix(graph, damping).T
    matrix[0] = 1
    return dict(zip(graph, np.linalg.solve(matrix, np.eye(len(graph))[0]), strict=True))


def test_other_peoples_graphs_give_their_known_counts():
    with shared_data("graphs/expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        path = shared_data(f"graphs/{row['file']}")
        lowest = stats("bfs", graph=path)
        listed = stats("bfs", graph=path, source=row["first_listed_id"], method="migrate")
        found = {
            "vertices": lowest["vertices"],
            "edges": lowest["edges"],
            "triangles": stats("triangles", graph=path)["triangles"],
            "bfs_depth": lowest["depth"],
            "bfs_reach": lowest["reached"],
            "depth_from_it": listed["depth"],
            "reach_from_it": listed["reached"],
        }
        assert found == {name: int(row[name]) for name in found}, row["file"]


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("seed", range(4))
def test_results_equal_those_of_networkx(cli, machine, seed):
    draw = random.Random(f"{machine}{seed}")
    parts = [nx.gnm_random_graph(30, 90, draw), nx.star_graph(draw.randrange(1, 50)), nx.path_graph(25)]
    graph = nx.disjoint_union_all([*parts, nx.empty_graph(3)])
    graph.add_edges_from([(0, 30), (1, len(graph) - 4)][: draw.randrange(3)])
    graph = nx.relabel_nodes(graph, dict(zip(graph, draw.sample(range(10 ** (3 + 5 * seed)), len(graph)), strict=True)))
    Path("g.txt").write_text("".join(f"{a} {b}\n" for a, b in [*graph.edges, *((v, v) for v in nx.isolates(graph))]))
    source = draw.choice(list(graph)[:30])
    job = (
        "se.py",
        "--machine",
        machine,
        *MACHINES[machine],
        "--graph",
        "g.txt",
        "--threads",
        draw.choice([1, 2, 7, 500]),
    )
    traversal = "--method", METHODS[seed % 2], "--grain", draw.choice([1, 4, 100])

    assert cli(*job, "--workload", "bfs", *traversal, "--source", source).status == 0
    levels = table("levels.csv")
    distances = nx.single_source_shortest_path_length(graph, source)
    assert set(levels) == set(graph)
    assert {vertex: int(row["level"]) for vertex, row in levels.items() if row["level"]} == distances
    for vertex in set(distances) - {source}:
        parent = int(levels[vertex]["parent"])
        assert (graph.has_edge(vertex, parent), distances[parent]) == (True, distances[vertex] - 1)
    found = short(read_stats("m5out/stats.json")[0])
    assert found["edgesPerSecond"] * found["kernelTime"] == pytest.approx(graph.subgraph(distances).size())

    assert cli(*job, "--workload", "pagerank", *traversal, "--damping", 0.6, "--tolerance", 1e-9).status == 0
    ranks = {vertex: float(row["rank"]) for vertex, row in table("ranks.csv").items()}
    assert ranks == pytest.approx(exact_ranks(graph, 0.6), abs=2e-9)

    assert cli(*job, "--workload", "triangles").status == 0
    assert read_stats("m5out/stats.json")[0]["system.workload.triangles"] == sum(nx.triangles(graph).values()) // 3


@pytest.mark.parametrize(
    ("workload", "name", "value"), [("bfs", "reached", 1), ("pagerank", "iterations", 1), ("triangles", "triangles", 0)]
)
def test_a_graph_without_edges(tmp_path, workload, name, value):
    (tmp_path / "g.mtx").write_text("%%MatrixMarket matrix coordinate pattern general\n3 3 0\n")
    found = stats(workload, graph=tmp_path / "g.mtx")
    assert (found["vertices"], found["edgesPerSecond"], found[name]) == (3, 0, value)


def test_rmat_draws_each_bit_with_graph500s_chances():
    rows, columns = draw_edges(1, 3, 100_000)
    chances = np.array([[0.57, 0.19], [0.19, 0.05]])
    shares = np.bincount(8 * rows + columns).reshape(8, 8) / len(rows)
    assert shares == pytest.approx(np.kron(chances, np.kron(chances, chances)), rel=0.02, abs=0.001)


@pytest.mark.parametrize("seed", range(20))
def test_rmats_lowest_id_is_in_its_large_component(seed):
    graph = rmat(seed, 8, 1 + seed % 16)
    assert 0 in max(nx.connected_components(as_networkx(graph)), key=len)
    assert abs(np.corrcoef(graph.degrees() > 0, [vertex.bit_count() for vertex in range(256)])[0, 1]) < 0.25


@pytest.mark.parametrize(
    ("workload", "flags", "name"),
    [
        ("bfs", {"seed": 1}, "edges"),
        ("bfs", {"scale": 6}, "vertices"),
        ("bfs", {"edge_factor": 4}, "edges"),
        ("bfs", {"source": 5}, "kernelTime"),
        ("bfs", {"method": "migrate"}, "migrations"),
        ("bfs", {"grain": 4}, "spawns"),
        ("bfs", {"threads": 8}, "peakThreads"),
        ("pagerank", {"method": "migrate"}, "migrations"),
        ("pagerank", {"grain": 4}, "spawns"),
        ("pagerank", {"damping": 0.3}, "iterations"),
        ("pagerank", {"tolerance": 0.01}, "iterations"),
        ("pagerank", {"iterations": 2}, "residual"),
        ("triangles", {"threads": 8}, "peakThreads"),
    ],
)
def test_each_parameter_changes_something(workload, flags, name):
    assert stats(workload, **{"scale": 7} | flags)[name] != stats(workload, scale=7)[name]


@pytest.mark.parametrize("machine", ["emu-chick", "xeon"])
@pytest.mark.parametrize("workload", ["bfs", "pagerank"])
def test_the_default_method_is_the_faster(machine, workload):
    flags = {"scale": 9} | ({"iterations": 2, "tolerance": 0} if workload == "pagerank" else {})
    times = [stats(workload, machine, method=method, **flags)["kernelTime"] for method in METHODS]
    assert stats(workload, machine, **flags)["kernelTime"] == min(times)


def test_hubs_do_not_hold_up_a_search():
    split, whole = (stats("bfs", "pathfinder", scale=12, **flags)["kernelTime"] for flags in ({}, {"grain": 10**6}))
    assert split < whole / 2


@pytest.mark.parametrize("workload", ["bfs", "pagerank", "triangles"])
def test_fewer_threads_than_places_work_side_by_side(workload):
    one, two = (archsim.run("emu-chick", workload, scale=8, threads=threads)["simSeconds"] for threads in (1, 2))
    assert one / two > 1.6


def test_one_thread_works_alone():
    found = stats("bfs", scale=9, threads=1)
    assert found["threadLife"] == pytest.approx(found["kernelTime"], rel=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_a_level_does_not_cost_as_much_as_the_vertices(tmp_path, method):
    operations = []
    for length in (100, 1000):
        nx.write_edgelist(nx.path_graph(length), tmp_path / "path")
        found = stats("bfs", graph=tmp_path / "path", method=method)
        assert found["depth"] == length - 1
        operations.append(found["memOps"])
    assert operations[1] < 10.5 * operations[0]


def test_pagerank_needs_no_floating_point_atomics():
    times = [stats("pagerank", scale=6, params={"system.nodelet[:].float_atomics": has})["simTicks"] for has in (0, 1)]
    assert times[0] == times[1]


@pytest.mark.parametrize(
    ("workload", "array"),
    [(Bfs, "degree"), (PageRank, "degree"), (Triangles, "position")],
)
def test_a_wrong_result_is_noticed(workload, array):
    instance = build(workload(scale=6), 2)
    arrays = instance.workloads[0].process.interpreter.arrays
    (spoiled,) = (each for each in arrays if each.name.endswith(array))
    spoiled.values[:] = 0
    with pytest.raises(SimulationError, match="result is wrong"):
        instance.simulate()


def test_the_check_of_a_search_notices_any_one_wrong_word():
    graph = rmat(3, 5, 2)
    paths = nx.single_source_shortest_path(as_networkx(graph), 0)
    level = np.array([len(paths.get(vertex, [])) - 1 for vertex in range(32)])
    parent = np.array([paths.get(vertex, [-1])[-2:][0] for vertex in range(32)])
    assert is_search_tree(graph, 0, parent, level)
    for vertex, is_changed in enumerate(np.eye(32, dtype=bool)):
        assert not is_search_tree(graph, 0, parent, level + is_changed)
        assert not is_search_tree(graph, 0, parent, level - is_changed)
        assert not is_search_tree(graph, 0, np.where(is_changed, vertex or 1, parent), level)


@pytest.mark.parametrize("workload", ["bfs", "pagerank", "triangles", "gups"])
def test_a_run_can_be_restored_and_its_trace_replayed(cli, workload):
    job = "se.py", "--workload", workload, "--scale", 7, "--nodelets", 2
    assert cli("-d", "whole", *job, "--checkpoint-at", "30us").status == 0
    assert cli("-d", "rest", *job, "--restore", "whole/checkpoint").status == cli("diff", "whole", "rest").status == 0
    for path in Path("whole").glob("*.csv"):
        assert path.read_text() == Path("rest", path.name).read_text()
    assert cli("-d", "recorded", *job, "--trace-out", "run.trace").status == 0
    assert cli("-d", "replayed", "replay.py", "run.trace", "--machine", "emu-chick", "--nodelets", 2).status == 0
    recorded, replayed = (read_stats(f"{name}/stats.txt")[0] for name in ("recorded", "replayed"))
    for name in ("system.memOps", "system.migrations"):
        assert recorded[name] == replayed[name]


def test_a_run_that_is_cut_short_gives_no_result(cli):
    assert "there is no result" in cli("se.py", "--workload", "bfs", "--scale", 8, "--max-tick", "50us").out
    found = short(read_stats("m5out/stats.txt")[0])
    assert all(math.isnan(found[name]) for name in ("reached", "depth", "edgesPerSecond"))
    assert table("levels.csv") == {}


def test_doubtful_results_get_a_warning(cli):
    Path("g.txt").write_text("0 1\n" + "".join(f"5 {leaf}\n" for leaf in range(6, 300)))
    assert "reached only 2 of 297 vertices" in cli("se.py", "--workload", "bfs", "--graph", "g.txt").err
    assert cli("se.py", "--workload", "bfs", "--graph", "g.txt", "--source", 5).err == ""
    assert "has not converged" in cli("se.py", "--workload", "pagerank", "--graph", "g.txt", "--iterations", 2).err


def test_a_source_may_be_any_id_of_the_file(cli):
    huge = 10**21
    Path("g.txt").write_text(f"{huge} {huge + 1}\n{huge + 1} 4\n")
    assert cli("se.py", "--workload", "bfs", "--graph", "g.txt", "--source", huge + 1).status == 0
    assert {vertex: row["level"] for vertex, row in table("levels.csv").items()} == {4: "1", huge: "1", huge + 1: "0"}
    assert cli("-d", "again", "m5out/config.json").status == cli("diff", "m5out", "again").status == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--graph g.txt --source 2", "g.txt has no vertex 2"),
        ("--graph g.txt --scale 5", "scale applies only to the graph rmat"),
        ("--graph g.txt --edge-factor 5", "edge_factor applies only to the graph rmat"),
        ("--graph rmt", "did you mean 'rmat'"),
        ("--scale 26", "26 is too large"),
    ],
)
def test_mistakes_are_refused(cli, flags, message):
    Path("g.txt").write_text("1 3\n")
    status, _, err = cli("se.py", "--workload", "bfs", *flags.split())
    assert (status, message in err) == (2, True)


def test_a_file_called_rmat_is_not_taken_for_the_generator(cli):
    Path("rmat").write_text("1 3\n")
    job = "se.py", "--workload", "bfs", "--graph"
    assert "both a file here and a generator" in cli(*job, "rmat").err
    assert "2 vertices" in cli(*job, "./rmat").out
    assert "16 vertices" in cli(*job, "synthetic:rmat", "--scale", 4).out
