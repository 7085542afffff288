"""One exchange on the machine, with the neighbour at rest, against the full rule in numpy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archsim.program import Array, kernel, phase
from archsim.workloads.svm.ring import layout
from archsim.workloads.svm.ring.exchange import NO_THRESHOLD, Exchange, FullExchange, ModelPair
from archsim.workloads.svm.ring.marks import MarkList, Marks, MarkTree
from archsim.workloads.svm.ring.sparse import ListExchange, TreeExchange
from tests.helpers import Program, build

MIX = 0.8025
BETA_GAMMA = 0.61
WAYS = ["full", "tree", "list", "bits"]
EDGES = [0, 1, 62, 63, 64, 65, 127, 128, 4095, 4096, 4097, 8191, 8192, 262_143, 262_144, 262_145]


@kernel
def mark_and_exchange(
    exchange: Exchange, changed: Marks, theirs: Marks, own: Array[int], others: Array[int], threads: int
) -> None:
    for k in range(len(own)):
        changed.mark(own[k])
    for k in range(len(others)):
        theirs.mark(others[k])
    phase("token")
    exchange.exchange(BETA_GAMMA, threads)


def marked(marks):
    """Returns the features that a set of marks holds, and checks that a tree's levels agree."""
    if isinstance(marks, MarkList):
        entries = marks.entries.values[: marks.length[0]].tolist()
        assert sorted(entries) == np.flatnonzero(marks.seen.values).tolist()
        return set(entries)
    bits = np.unpackbits(marks.words.values.view(np.uint8), bitorder="little")
    upper_bits, leaf_bits = np.split(bits, [64 * marks.leaf_level])
    if marks.leaf_level:  # Bit b of the upper levels stands for the word b + 1.
        assert np.flatnonzero(upper_bits).tolist() == np.flatnonzero(marks.words.values[1:]).tolist()
    return set(np.flatnonzero(leaf_bits).tolist())


def check(way, features, own, others, threads=3, threshold=NO_THRESHOLD):
    """Runs one exchange after the holder has changed `own` and the next cluster `others`, and checks the outcome."""
    own = sorted(own)
    others = sorted(others)
    draw = np.random.default_rng(0)
    s = draw.normal(size=features)
    w, v = s.copy(), s.copy()
    w[own] += draw.normal(size=len(own))
    v[others] += draw.normal(size=len(others))
    made = {}

    def arguments(memory):
        here, there = range(2), range(2, 5)
        pair = ModelPair(memory.striped(w, here), memory.striped(s, here), memory.striped(v, there), MIX, threshold)
        changed, fresh, theirs = (
            layout.allocate_marks(memory, way, features, places, lambda values, p=places: memory.striped(values, p))
            for places in (here, here, there)
        )
        feature_bounds = memory.local(layout.balanced_feature_bounds(np.ones(features), threads))
        marks = changed, theirs, fresh
        if way == "full":
            exchange = FullExchange(pair)
        elif way == "list":
            exchange = ListExchange(pair, *marks)
        else:
            exchange = TreeExchange(pair, *marks, feature_bounds)
        made.update(pair=pair, marks=marks)
        return exchange, changed, theirs, memory.local(np.array(own, int)), memory.local(np.array(others, int)), threads

    build(Program(mark_and_exchange, arguments), 5, machine="emu-chick").simulate()
    dx = BETA_GAMMA * (w - s)
    expected = MIX * v + (1 - MIX) * s + dx
    for array, values in zip(made["pair"][:3], (expected, expected, v + dx), strict=True):
        assert np.abs(array.values - values).max() <= 1e-12
    if way != "full":
        passed = {i for i in own if abs(dx[i]) > threshold}
        kept = set(others) - set(own) if threshold < 0 else set()
        assert [marked(marks) for marks in made["marks"]] == [set(), set(others) | passed, kept]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("features", [1, 63, 64, 65, 4096, 4097])
@pytest.mark.parametrize(("own", "others"), [(False, False), (True, False), (False, True), (True, True)])
def test_empty_and_full_records(way, features, own, others):
    check(way, features, range(features * own), range(features * others))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("threads", [1, 7])
def test_features_at_the_edges_of_words_and_levels(way, threads):
    check(way, 262_146, EDGES[::2] + EDGES[-3:], EDGES[1::2], threads)


@pytest.mark.parametrize("way", WAYS[1:])
@settings(max_examples=12)
@given(
    *[st.sets(st.sampled_from(EDGES[:-3]) | st.integers(0, 8192))] * 2,
    st.integers(1, 200),
    st.sampled_from([NO_THRESHOLD, 0.5]),
)
def test_any_changes_with_and_without_a_threshold(way, own, others, threads, threshold):
    check(way, 8193, own, others, threads, threshold)


def test_the_tree_finds_every_next_mark_in_plain_python_too():
    tree = MarkTree([0] * (4161 + 4097), 4161)
    for i in EDGES:
        tree.mark(i)
    assert [tree.next_marked(i + 1, 262_200) for i in [-1, *EDGES]] == [*EDGES, 262_200]


@pytest.mark.parametrize(("clusters", "beta", "mix"), [(2, 0.6180, 0.3820), (10, 0.8351, 0.8025)])
def test_beta_and_lambda(clusters, beta, mix):
    assert layout.beta_and_lambda(clusters) == pytest.approx((beta, mix), abs=1e-4)
