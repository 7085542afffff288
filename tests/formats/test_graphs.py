"""The readers of Matrix Market files and edge lists."""

import gzip
import io

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archsim.core.errors import InputError
from archsim.formats.graphs import graph as graph_module
from archsim.formats.graphs import read_graph
from archsim.formats.graphs.numbering import number_ids
from archsim.io import reading

EDGES = {(1, 2), (2, 3), (1, 3), (3, 7)}
LIST = "2 1\n2 3\n3 1\n3 7\n"
BANNER = "%%MatrixMarket matrix coordinate pattern general\n"
MATRIX = f"{BANNER}7 7 4\n{LIST}"


def read(folder, content):
    path = folder / "graph.dat"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_graph(path)


def edges_of(graph):
    pairs = list(zip(graph.ids[graph.owners()].tolist(), graph.ids[graph.neighbours].tolist(), strict=True))
    assert pairs == sorted({*pairs, *((second, first) for first, second in pairs)})
    return {(first, second) for first, second in pairs if first <= second}


def rows(template, header=""):
    return header + "".join(template.format(*line.split(), n=n) + "\n" for n, line in enumerate(LIST.splitlines()))


def savetxt():
    text = io.StringIO()
    np.savetxt(text, sorted(EDGES))
    return text.getvalue()


@pytest.mark.parametrize(("text", "ids"), [(LIST, [1, 2, 3, 7]), (MATRIX, [1, 2, 3, 4, 5, 6, 7])])
@pytest.mark.parametrize(
    "save",
    [
        str,
        str.upper,
        str.rstrip,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: "\n% A comment\n" + text.replace("\n", "\n\n# 5 6\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\t\t").replace("\n", " \t\n  "),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: text.replace(" ", ",").replace("\n", ",,\n") + ",,,\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text, ids, save):
    graph = read(tmp_path, save(text))
    assert (graph.ids.tolist(), edges_of(graph)) == (ids, EDGES)


@pytest.mark.parametrize(
    "text",
    [
        rows("{0},{1}", "from,to\n"),
        rows('"{0}";"{1}";"0,5"', '"Source";"Target";"Weight"\n'),
        rows('"{0}" , "{1}" ', '"from" , "to" \n'),
        rows("{0}, {1}, 2020-01-01 10:00", "a, b, time\n"),
        rows("{0}\t{1}\tknows well", "First node\tSecond node\tKind\n"),
        rows("{n},{0},{1}", ",source,target\n"),
        rows("0.5,{1},{0}", "weight,dst,src\n"),
        rows("{0} {1}\t1\t12345678{n}"),
        rows("{0}\t{1}\t0,5"),
        rows("{0}|{1}|-1"),
        rows("{0} {1} {{'weight': 1, 'colour': 'red'}}"),
        rows("{0} {1}  # edge {n}, of 4"),
        rows("{0}.0,{1}.0"),
        rows("{0} {1}\n{1} {0}\n{0} {0}"),
        "2,1,0.5\n2,3,\n3,1,1\n3,7,\n",
        savetxt(),
        rows("{0}e+00 {1}.0E0"),
        rows("{0};{1}", "sep=;\n"),
        rows("{0},{1}", "Friends of the club,\n\nSource,Target\n"),
        rows("{0} {1} -1.5e-3", BANNER.replace("pattern general", "real symmetric") + "7 7 4\n"),
        rows("{0} {1} 0 1", BANNER.replace("pattern general", "complex hermitian") + "7 7 4\n"),
        MATRIX[1:],
    ],
)
def test_further_columns_and_headers(tmp_path, text):
    assert edges_of(read(tmp_path, text)) == EDGES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "dat: the file holds no edges"),
        ("# nothing\nsource,target\n", ":2: the file holds no edges"),
        (b"\x89PNG\0\0\0\n", ":1: this is not a text file"),
        (LIST + "5\n", ":5: expected 2 columns"),
        (LIST + "5 6 7\n", ":5: expected 2 columns"),
        ("5\n", ":1: an edge is two vertex ids"),
        (LIST + "5 -6\n", ":5: a vertex id is '-6'"),
        (LIST + "1.000 2\n", ":5: a vertex id is '1.000'"),
        (LIST + "1.23457E+11 2\n", ":5: a vertex id is '1.23457E"),
        (LIST + "9" * 5000 + " 2\n", ":5: .* more than 40 digits"),
        (LIST + '"5"6 7\n', ":5: a quoted field does not end at a separator"),
        (LIST + " {}\n", ":5: expected 2 columns"),
        ("1,2,3\n4,,5\n", ":2: a vertex id is missing"),
        ("1\t2\t3\n4\t\t5\n", ":2: expected 3 columns"),
        ("#REF!,2\n" + LIST, ":1: a vertex id is '#REF!'"),
        (LIST + "#N/A 2\n", ":5: a vertex id is '#N/A'"),
        ("about 2,1\n2,3\n", ":1: a vertex id is 'about'"),
        ("l 2\n" + LIST, ":1: a vertex id is 'l'"),
        ("ann bob\nbob eve\n", ":2: 'bob eve' is not an edge"),
        (rows('"{n}" {0} {1}', '"from" "to"\n'), ":2: there are 3 columns, but the header"),
        (rows("{n},{0},{1}", "id,a,b\n"), ":2: .* leaves the edges' ends in doubt"),
        ("0,1,1\n1,0,0\n1,0,0\n", ":1: this looks like a dense adjacency matrix"),
        ("1 " * 20, ":1: there are 20 columns"),
        ("% bip unweighted\n" + LIST, ":1: the graph is bipartite"),
        (rows("{0} {1} 0.5", "7 7 4\n"), ":1: this looks like a matrix's size line"),
        (LIST + MATRIX, ":5: a Matrix Market banner must come before"),
        (MATRIX + MATRIX, ":7: a second banner"),
        (BANNER, "dat: the file ends before the size line"),
        (BANNER + LIST, ":2: expected the size line"),
        (MATRIX.replace("3 7\n", "3 8\n"), r":6: the entry \(3, 8\) is outside"),
        (MATRIX.replace("3 7\n", "0 7\n"), r":6: the entry \(0, 7\) is outside"),
        (MATRIX.replace("7 7 4", "7 7 5"), ":2: the size line declares 5 entries, but the file has 4"),
        (MATRIX.replace("7 7 4", "7 7 3"), ":6: there are more entries than the 3"),
        (MATRIX.replace("7 7 4", "7 8 4"), ":2: .* needs a square matrix"),
        (MATRIX.replace("7 7 4", "0 0 0"), ":2: the matrix has no rows"),
        (MATRIX.replace("7 7 4", f"{10**12} {10**12} 4"), ":2: a graph has at most 67,108,864 vertices"),
        (MATRIX.replace("7 7 4", f"7 7 {10**12}"), ":2: a graph has at most 268,435,456 edges"),
        (MATRIX.replace("coordinate", "array"), ":1: this is a dense 'array' matrix"),
        (MATRIX.replace("pattern", "real"), ":3: an entry of a 'real' matrix has 3 numbers, not 2"),
        (rows("{0} {1} x", BANNER.replace("pattern", "real") + "7 7 4\n"), ":3: the value is 'x'"),
        (MATRIX.replace("pattern", "patern"), ":1: the field 'patern'"),
        (MATRIX.replace("general", "upper"), ":1: the symmetry 'upper'"),
        (MATRIX.replace(" general", ""), ":1: the banner must go on"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_first_line_that_may_be_counts_gets_a_warning(tmp_path, capsys):
    assert edges_of(read(tmp_path, "7 4\n" + LIST)) == {*EDGES, (4, 7)}
    assert ":1: '7 4' is read as an edge" in capsys.readouterr().err


def test_a_long_file_gives_the_line_of_a_fault_and_stops_at_the_limit(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=":100001: a vertex id is 'x'"):
        read(tmp_path, LIST * 25_000 + "x 1\n")
    monkeypatch.setattr(graph_module, "MAX_EDGES", 1000)
    with pytest.raises(InputError, match="at most 1,000 edges"):
        read(tmp_path, LIST * 25_000 + "x 1\n")


@pytest.mark.parametrize("spacing", [1, 1000, 2**40 + 1])
def test_ids_are_numbered_as_numpy_numbers_them(spacing):
    listed = np.random.default_rng(0).integers(0, 20_000, 10_000) * spacing
    for ours, theirs in zip(number_ids(listed), np.unique(listed, return_inverse=True), strict=True):
        assert ours.tolist() == theirs.tolist()


IDS = st.integers(0, 12) | st.integers(2**63 - 2, 2**63 + 1) | st.integers(0, 10**25)


@settings(max_examples=60)
@given(st.lists(st.tuples(IDS, IDS), min_size=1), st.sampled_from(" \t,;"), st.sampled_from([16, 2**18]))
def test_any_ids_give_the_graph_that_networkx_builds(tmp_path_factory, pairs, separator, chunk_bytes):
    expected = nx.Graph(pairs)
    expected.remove_edges_from(list(nx.selfloop_edges(expected)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "CHUNK_BYTES", chunk_bytes)
        graph = read(tmp_path_factory.getbasetemp(), "".join(f"{a}{separator}{b}\n" for a, b in pairs))
    assert graph.ids.tolist() == sorted(expected)
    assert edges_of(graph) == {tuple(sorted(edge)) for edge in expected.edges}
    assert [graph.number_of(vertex) for vertex in sorted(expected)] == list(range(len(expected)))
