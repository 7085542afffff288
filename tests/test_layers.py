"""Imports point one way. import-linter checks the layers in Python files, and this does the rest."""

import re

import grimp
import networkx as nx
import pytest

from tests.helpers import PROJECT

LISTED = re.search(r"^layers = \[(.*?)\]", (PROJECT / "pyproject.toml").read_text(), re.DOTALL | re.MULTILINE)[1]
LAYER = {name: depth for depth, line in enumerate(re.findall(r'"(.*)"', LISTED)) for name in line.split(" | ")}
SOURCES = sorted(path.relative_to(PROJECT) for path in (PROJECT / "archsim").rglob("*.p[xy][dx]"))


@pytest.mark.parametrize("source", SOURCES, ids=str)
def test_cython_imports_point_one_way(source):
    text, own = (PROJECT / source).read_text(), source.parts[1]
    imported = set(re.findall(r"^\s*(?:from|c?import) archsim\.(\w+)", text, re.MULTILINE)) - {own}
    assert [name for name in imported if LAYER[name] <= LAYER[own]] == []
    assert own != "workloads" or not imported & {"nodelet", "multicore", "mem", "net"}
    assert not re.search(r"^\s*(include |from \.|from archsim c?import)", text, re.MULTILINE)


def test_every_package_has_a_layer():
    assert {path.parent.name for path in (PROJECT / "archsim").glob("*/__init__.py")} <= set(LAYER)


def test_no_two_files_import_each_other():
    """Imports for type checking and within functions count too."""
    imports = grimp.build_graph("archsim", cache_dir=None)
    graph = nx.DiGraph((m, other) for m in imports.modules for other in imports.find_modules_directly_imported_by(m))
    assert [sorted(cycle) for cycle in nx.strongly_connected_components(graph) if len(cycle) > 1] == []
