"""The SVM's other programs: samples placed by feature, hashing, plain stores, a tree of spawns, and a user's own."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archsim
from archsim.objects import Svm
from archsim.stats import read_stats
from archsim.workloads.svm.synthetic import SHAPES, Shape, row_lengths, synthesize
from tests.helpers import PROJECT, build, simulated

W = "system.workload"
SMALL = {"samples": 60, "features": 90, "non_zeros": 7, "row_skew": 0.8, "epochs": 2}
BY_FEATURE = {"sample_placement": "by-feature"}


def train(nodelets, **flags):
    """The statistics and the workload after a run."""
    instance = build(Svm(**SMALL | flags), nodelets)
    instance.simulate()
    return instance.stats(), instance.workloads[0]


@settings(max_examples=30)
@given(
    st.integers(1, 9),
    st.sampled_from(["striped", "lines", "blocked", "local", "hashed"]),
    st.sampled_from(["owner", "by-feature"]),
    st.sampled_from(["atomic", "store"]),
    st.sampled_from(["hogwild", "locked"]),
)
def test_one_thread_learns_the_same_under_every_program(nodelets, model_placement, sample_placement, update, algorithm):
    _, plain = train(1, threads=1, epochs=1)
    flags = {"model_placement": model_placement, "sample_placement": sample_placement, "update": update}
    values, varied = train(nodelets, threads=1, epochs=1, algorithm=algorithm, track_objective=True, **flags)
    assert varied.weights() == pytest.approx(plain.weights(), abs=1e-12)
    assert values[f"{W}.trackedObjective::1"] == pytest.approx(plain.objective(), rel=1e-12)


def rows_of(samples):
    return np.split(samples.index, samples.start[1:-1])


@pytest.mark.parametrize("nodelets", [1, 3, 8, 20])
def test_by_feature_a_thread_visits_each_nodelet_with_a_non_zero_once_per_pass(nodelets):
    values, svm = train(nodelets, threads=1, epochs=1, **BY_FEATURE)
    homes = [set((row % nodelets).tolist()) for row in rows_of(svm.training_set)]
    # The thread's own nodelet, 0, comes first. An update starts where the score ended, unless there is only one home.
    assert values[f"{W}.phaseMigrations::margin"] == sum(len(each - {0}) for each in homes)
    assert values[f"{W}.phaseMigrations::update"] == sum(len(each) for each in homes if len(each) > 1)
    assert values[f"{W}.phaseMemOps::margin"] == 3 * svm.training_set.non_zeros
    assert values[f"{W}.trafficOps::update_floatAtomic"] == svm.training_set.non_zeros


def test_by_feature_an_empty_sample_is_skipped(tmp_path):
    (tmp_path / "data").write_text("1\n-1 3:1\n1 2:1 5:2\n-1\n")
    runs = [
        archsim.run(dataset=tmp_path / "data", threads=1, sample_placement=placement)
        for placement in ("owner", "by-feature")
    ]
    assert runs[0][f"{W}.objective"] == pytest.approx(runs[1][f"{W}.objective"], rel=1e-12)


@pytest.mark.parametrize("update", ["atomic", "store"])
@pytest.mark.parametrize("token", ["full", "sparse"])
def test_by_feature_a_cluster_trains_within_its_own_nodelets(token, update):
    ring = {"algorithm": "hogwild++", "clusters": 3, "token": token, "update": update, "threads": 3, "epochs": 30}
    values, _ = train(6, model_placement="hashed", **ring, **BY_FEATURE)
    by_owner, _ = train(6, **ring)
    assert values[f"{W}.objective"] == pytest.approx(by_owner[f"{W}.objective"], rel=0.03)
    if token == "full":  # A cluster has two nodelets, and no marks.
        assert values[f"{W}.phaseMigrations::update"] <= 2 * values[f"{W}.samplesTrained"]


@pytest.mark.parametrize(
    ("machine", "gain"), [({"machine": "emu-chick"}, 3.5), ({"machine": "emu-design", "nodelets": 24}, 10)]
)
def test_by_feature_is_several_times_faster_on_long_rows_and_learns_as_well(machine, gain):
    default, placed = (archsim.run(dataset="news20", samples=2048, epochs=1, **machine, **f) for f in ({}, BY_FEATURE))
    assert default["simSeconds"] >= gain * placed["simSeconds"]
    assert placed[f"{W}.objective"] == pytest.approx(default[f"{W}.objective"], rel=0.01)


def test_hashing_spreads_features_whose_numbers_all_fall_on_one_nodelet(tmp_path):
    lines = (f"{(-1) ** s} " + " ".join(f"{8 * i}:1" for i in range(s % 9, 200, 9)) for s in range(64))
    (tmp_path / "data").write_text("\n".join(lines))
    for placement, lowest, highest in (("striped", 1, 1), ("hashed", 1 / 8, 1 / 4)):
        values = archsim.run(dataset=tmp_path / "data", epochs=1, model_placement=placement, **BY_FEATURE)
        updates = [values[f"system.nodelet{n}.updates"] for n in range(8)]
        assert lowest <= max(updates) / sum(updates) <= highest


def test_plain_stores_need_no_atomics_and_lose_updates():
    dense = {"samples": 64, "features": 4, "non_zeros": 4, "row_skew": 0, "threads": 64, "epochs": 1, "step": 1e-4}
    (stored, with_stores), (_, with_atomics) = (train(2, update=update, **dense) for update in ("store", "atomic"))
    assert (stored[f"{W}.atomicShare"], stored[f"{W}.trafficOps::update_write"]) == (0, 256)
    data = with_atomics.training_set
    all_updates = 1e-4 * data.label @ data.value.reshape(64, 4)
    assert with_atomics.weights() == pytest.approx(all_updates, rel=1e-3)
    assert np.abs(with_stores.weights()).sum() < 0.7 * np.abs(all_updates).sum()


@pytest.mark.parametrize("algorithm", ["hogwild", "buckwild", "minibatch", "locked"])
def test_a_tree_starts_each_shards_thread_once(algorithm):
    values, _ = train(3, threads=20, spawn="tree", algorithm=algorithm)
    threads_per_epoch = 20 + 3 + 1  # The shards', the teams', and the one that starts the teams'.
    assert (values[f"{W}.samplesTrained"], values["system.spawns"]) == (2 * 60, 2 * threads_per_epoch)


def test_a_tree_is_faster_where_starting_the_threads_is_most_of_the_work():
    job = {"machine": "pathfinder", "nodelets": 1, "samples": 1024, "threads": 1024, "non_zeros": 2, "epochs": 1}
    assert archsim.run(**job, spawn="tree")["simSeconds"] < archsim.run(**job)["simSeconds"] / 5


@pytest.mark.parametrize(
    ("flags", "threads"),
    [
        ({"machine": "emu-chick"}, 8 * 32),
        ({"machine": "emu-design"}, 8 * 128),
        ({"machine": "emu-design", "follow_slots": False}, 8 * 32),
        ({"machine": "emu-chick", "params": {"system.nodelet.threads_per_core": 8}}, 8 * 4),
        ({"machine": "pathfinder"}, 4000 // 2),
        ({"machine": "pathfinder", "non_zeros": 8, "features": 8}, 8 * 32),  # Dense rows would interfere too much.
        ({"machine": "pathfinder", "samples": 100}, 100),
        ({"machine": "xeon"}, 40),
    ],
)
def test_the_default_threads_follow_the_slots_as_far_as_the_data_bears(flags, threads):
    job = {"dataset": "rcv1", "samples": 4000, "max_tick": 1} | flags
    assert archsim.run(**job)[f"{W}.threads"] == threads


@pytest.mark.parametrize("skew", [0, 0.3, 0.9])
def test_row_skew_is_the_deviation_of_the_lengths_logarithms(skew):
    samples, _ = synthesize(Shape(3000, 5000, 60), 1.0, 4, skew)
    lengths = np.diff(samples.start)
    assert (np.log(lengths).std(), lengths.mean()) == pytest.approx((skew, 60), rel=0.04, abs=1e-9)
    assert all((np.diff(row) > 0).all() for row in rows_of(samples))
    assert np.add.reduceat(samples.value**2, samples.start[:-1]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--algorithm minibatch --sample-placement by-feature", "by-feature is for hogwild, hogwild++, locked"),
        ("--algorithm buckwild --update store", "and not for buckwild"),
        ("--loop study --update store", "and not for the study's loop"),
        ("--algorithm hogwild++ --spawn tree", "and not for hogwild++"),
        ("--algorithm hogwilde", "did you mean 'hogwild'"),
        ("--algorithm absent.py", "there is no file 'absent.py'"),
    ],
)
def test_a_choice_that_the_algorithm_lacks_is_refused(cli, flags, message):
    outcome = cli("se.py", *flags.split())
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(
    ("flags", "present", "absent"),
    [
        ("", ["--sample-placement by-feature", "floating-point atomics", "contexts of 15"], []),
        ("--sample-placement by-feature --non-zeros 200", ["floating-point atomics"], ["advice"]),
        ("--sample-placement by-feature --non-zeros 4 --nodelets 16", [], ["advice"]),
        ("--update store", [], ["floating-point atomics"]),
        ("--no-float-atomics", [], ["floating-point atomics"]),
        ("--algorithm minibatch", [], ["advice"]),
        ("-P system.nodelet.fitted_context=150B", [], ["contexts of"]),
        ("--machine xeon", [], ["advice", "assumes"]),
    ],
)
def test_the_summary_names_the_cure_and_what_the_run_assumes(cli, flags, present, absent):
    out = cli("se.py", "--samples", 512, "--epochs", 1, *flags.split()).out
    assert ([text for text in present if text not in out], [text for text in absent if text in out]) == ([], []), out


def test_a_restored_run_by_feature_equals_the_whole_one(cli):
    job = "se.py", "--samples", 200, "--epochs", 2, "--sample-placement", "by-feature", "--model-placement", "hashed"
    assert (
        cli("-d", "whole", *job, "--spawn", "tree", "--checkpoint-at", "1ms", "--checkpoint-dir", "saved").status == 0
    )
    assert cli(*job, "--spawn", "tree", "--restore", "saved").status == cli("diff", "whole", "m5out").status == 0


# A user's own algorithm.

HOGWILD = """\
from typing import NamedTuple
from archsim.program import Array, kernel, remote_add

class Mine(NamedTuple):
    w: Array[float]
    shrink: Array[float]

    @kernel
    def step_weight(self, i: int, loss_term: float, step: float) -> None:
        remote_add(self.w, i, step * (loss_term - self.w[i] * self.shrink[i]))

def setup(training):
    return Mine(training.per_feature(0.0), training.per_feature(training.shrink))
"""
IN_ORDER = """
    @kernel
    def train(self, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
        for position in range(first, last):
            train_on_sample(self, data, loss, data.order[position], step)

def setup"""
OWN_LOOP = "from archsim.sgd import Data, Loss, train_on_sample\n" + HOGWILD.replace("\ndef setup", IN_ORDER)
JOB = "se.py", "--samples", 100, "--epochs", 3, "--target-objective", 50


@pytest.mark.parametrize("flags", ["", "--sample-placement by-feature --model-placement hashed --spawn tree"])
def test_a_file_that_spells_out_hogwild_gives_hogwilds_results(cli, flags):
    Path("mine.py").write_text(HOGWILD)
    assert cli("-d", "built-in", *JOB, *flags.split()).status == 0
    assert "mine.py" in cli(*JOB, *flags.split(), "--algorithm", "mine.py").out
    assert cli("diff", "built-in", "m5out", "--ignore", "*.lineMigrations::*").status == 0
    for name in ("traffic.txt", "convergence.csv", "model.npy"):
        assert Path("m5out", name).read_bytes() == Path("built-in", name).read_bytes()


def test_the_manuals_adagrad_equals_a_plain_loop(cli):
    page = (PROJECT / "docs" / "own-algorithms.md").read_text()
    Path("adagrad.py").write_text(page.split("```python\n")[1].split("```")[0])
    Path("data").write_text("1 1:0.5 2:1\n-1 3:2 4:0.25\n")  # The two samples share no feature, so any order will do.
    assert cli("se.py", "--dataset", "data", "--algorithm", "adagrad.py", "--epochs", 4, "--step", 0.3).status == 0
    w, squares = np.zeros(5), np.full(5, 1e-8)
    for epoch in range(4):
        for y, index, z in ((1, [1, 2], np.array([0.5, 1])), (-1, [3, 4], np.array([2, 0.25]))):
            gradient = (y * w[index] @ z < 1) * y * z - w[index]
            squares[index] += gradient**2
            w[index] += 0.3 * 0.8**epoch * gradient / np.sqrt(squares[index])
    assert np.load("m5out/model.npy") == pytest.approx(w, rel=1e-12)


def test_a_yaml_file_names_an_algorithm_beside_it_and_the_run_says_so(cli):
    Path("folder").mkdir()
    Path("folder/mine.py").write_text(HOGWILD)
    Path("folder/job.yaml").write_text("base: svm\nalgorithm: mine.py\nsamples: 20\n")
    outcome = cli("-q", "se.py", "--workload", "folder/job.yaml")
    assert (outcome.status, "running the Python file folder/mine.py" in outcome.err) == (0, True)


def test_a_checkpoint_keeps_the_default_threads_that_it_was_saved_with(cli):
    job = "se.py", "--machine", "emu-design", "--samples", 2000, "--epochs", 1
    assert cli(*job, "--no-follow-slots", "--checkpoint-at", "100us", "--checkpoint-dir", "saved").status == 0
    assert cli("-d", "restored", *job, "--restore", "saved").status == cli("diff", "m5out", "restored").status == 0
    assert read_stats("restored/stats.txt")[0][f"{W}.threads"] == 256


def test_an_algorithm_may_have_its_own_loop(cli):
    Path("mine.py").write_text(OWN_LOOP)
    outcome = cli(*JOB, "--algorithm", "mine.py")
    assert (outcome.status, "advice" in outcome.out) == (0, False)  # It cannot read samples by feature.
    (values,) = read_stats("m5out/stats.json")
    assert values[f"{W}.objective"] <= 50
    assert not math.isnan(values[f"{W}.timeToTarget"])
    assert f"{W}.phaseMemOps::draw" not in values


def test_a_run_with_an_algorithms_file_is_repeated_and_restored(cli):
    Path("mine.py").write_text(HOGWILD)
    job = *JOB, "--algorithm", "mine.py"
    assert cli("-d", "whole", *job, "--checkpoint-at", "200us", "--checkpoint-dir", "saved").status == 0
    assert cli(*job, "--restore", "saved").status == cli("diff", "whole", "m5out").status == 0
    assert "running the Python file" in cli("-d", "again", "whole/config.json").err
    assert simulated(read_stats("again/stats.json")[0]) == simulated(read_stats("whole/stats.json")[0])
    Path("mine.py").write_text(HOGWILD.replace("step * (", "2 * step * ("))
    assert "algorithm was" in cli(*job, "--restore", "saved").err


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        (HOGWILD.replace("def setup", "def set_up"), "", "mine.py: an algorithm's file needs a function setup"),
        (HOGWILD.replace("return Mine(", "return ("), "", "mine.py:12: setup() must return a NamedTuple"),
        (HOGWILD.replace("(0.0)", "(0)"), "", "Mine needs the field w, with one float for each feature"),
        (HOGWILD.replace("(0.0)", "([0.0, 0.0])"), "", "per_feature() takes one number or 2,000"),
        (HOGWILD.replace("step_weight", "step"), "", "Mine needs a @kernel step_weight, update or train"),
        (HOGWILD.replace("    @kernel\n", ""), "", "Mine.step_weight must be a @kernel"),
        (HOGWILD.replace(", step: float", ""), "", "Mine.step_weight must take (self, i, loss_term, step)"),
        (HOGWILD.replace("loss_term: float, step", "step: float, loss_term"), "", "must take (self, i, loss_term"),
        (HOGWILD.replace("self.shrink", "self.shrunk"), "", "mine.py:10: in kernel step_weight: Mine has no 'shrunk'"),
        (HOGWILD.replace("training.shrink", "training.shrunk"), "", "mine.py:13: AttributeError"),
        (OWN_LOOP, "--sample-placement by-feature", "Mine has its own train()"),
        (OWN_LOOP.replace("train_on_sample(self, data, loss,", "print("), "", "must call train_on_sample()"),
        (HOGWILD, "--update store", "and not for mine.py"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_mistake_in_an_algorithm_gets_one_message(cli, source, flags, message):
    Path("mine.py").write_text(source)
    outcome = cli(*JOB, "--algorithm", "mine.py", *flags.split())
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(("dataset", "skew"), [("webspam", 1), ("small", 3), ("covtype", 2)])
def test_row_skew_keeps_the_mean_length_where_rows_reach_their_limits(dataset, skew):
    shape = SHAPES[dataset]
    lengths = row_lengths(shape, 2000, skew, seed=1)
    assert lengths.mean() == pytest.approx(shape.non_zeros, rel=0.005)
    assert (lengths.min() >= 1, lengths.max()) == (True, shape.features)


def test_dense_rows_have_no_skew(cli):
    assert "cannot vary around 2,000" in cli("se.py", "--dataset", "epsilon", "--samples", 9, "--row-skew", 1).err
