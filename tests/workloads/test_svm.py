import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.svm import LinearSVC

from archsim.core.errors import ConfigError
from archsim.formats.libsvm import read_libsvm
from archsim.objects import Svm
from archsim.workloads.svm.synthetic import SHAPES, Shape, synthesize
from tests.helpers import build, run, shared_data

W = "system.workload"


def load(path, width=None):
    matrix, labels = load_svmlight_file(str(path), zero_based=True)
    matrix.resize(matrix.shape[0], width or matrix.shape[1])
    return matrix, np.where(labels == labels.max(), 1, -1)


def numpy_objective(matrix, labels, w):
    return w @ w / 2 + np.maximum(0, 1 - labels * (matrix @ w)).sum()


def train(cli, *flags):
    assert cli("-q", "se.py", *flags).status == 0
    return json.loads(Path("m5out/stats.json").read_text())["dumps"][-1], np.load("m5out/model.npy")


# The optima are liblinear's, with the hinge loss, C = 1 and no bias.
@pytest.mark.parametrize(
    ("train_name", "test_name", "optimum", "accuracy"),
    [("a9a.train.gz", "a9a.test.gz", 11_433.8, 0.8498), ("cocoa.train", "cocoa.test", 228.13, 0.9783)],
)
def test_64_threads_reach_liblinears_optimum(cli, train_name, test_name, optimum, accuracy):
    training, test = shared_data(f"libsvm/{train_name}"), shared_data(f"libsvm/{test_name}")
    values, w = train(cli, "--dataset", training, "--test", test, "--threads", 64)
    assert optimum * 0.9999 < values[f"{W}.objective"] < optimum * 1.02
    assert values[f"{W}.testAccuracy"] == pytest.approx(accuracy, abs=0.005)
    assert values[f"{W}.objective"] == pytest.approx(numpy_objective(*load(training), w), rel=1e-12)
    matrix, labels = load(test, len(w))
    assert values[f"{W}.testAccuracy"] == np.mean((matrix @ w > 0) == (labels > 0))


def test_races_harm_what_is_learnt():
    sofia = shared_data("libsvm/sofia.train")
    one, many = (run(Svm(dataset=sofia, threads=n), 8, machine="emu-chick")[f"{W}.objective"] for n in (1, 512))
    assert one == pytest.approx(3.3, rel=0.25)  # The same rule run serially in numpy, in another order.
    assert many > 2 * one


def test_a_file_grouped_by_label_reaches_the_optimum_that_liblinear_finds(cli):
    draw = np.random.RandomState(0)
    dense = draw.randn(800, 30) * (draw.rand(800, 30) < 0.3) / 3
    labels = np.sign(dense @ draw.randn(30) + draw.randn(800) / 2)
    dense, labels = dense[np.argsort(labels)], np.sort(labels)
    dump_svmlight_file(dense, labels, "data")
    best = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-6, max_iter=10**6, random_state=0).fit(dense, labels)
    values, w = train(cli, "--dataset", "data", "--threads", 16)
    assert values[f"{W}.objective"] == pytest.approx(numpy_objective(dense, labels, w), rel=1e-12)
    assert values[f"{W}.objective"] == pytest.approx(numpy_objective(dense, labels, best.coef_[0]), rel=0.02)
    assert (values[f"{W}.samples"], values[f"{W}.features"]) == dense.shape
    assert values[f"{W}.nonZeros"] == np.count_nonzero(dense)
    assert values[f"{W}.trainAccuracy"] == np.mean((dense @ w > 0) == (labels > 0))
    assert values[f"{W}.testAccuracy"] is None


def test_one_thread_follows_the_rule_exactly_in_a_new_order_each_epoch(tmp_path):
    draw = np.random.RandomState(1)
    dense = draw.randn(40, 12) * (draw.rand(40, 12) < 0.4)
    dump_svmlight_file(dense, np.sign(draw.randn(40)), str(tmp_path / "data"))
    orders = []

    class Watched(Svm):
        def notified(self, value):
            super().notified(value)
            orders.append(arrays["data.order"][:40].copy())

    workload = Watched(dataset=tmp_path / "data", threads=1, epochs=3, decay=0.5)
    instance = build(workload, 3)
    arrays = {array.name: array.values for array in workload.process.interpreter.arrays}
    instance.simulate()

    w, step, degree = np.zeros(12), 0.5 / (dense**2).sum(axis=1).mean(), np.count_nonzero(dense, axis=0)
    for epoch, order in enumerate(orders):
        assert sorted(order) == list(range(40))
        for sample in order:
            entries = slice(*arrays["data.start"][sample : sample + 2])
            y, i, z = arrays["data.label"][sample], arrays["data.feature"][entries], arrays["data.value"][entries]
            w[i] += step * 0.5**epoch * ((y * (w[i] @ z) < 1) * y * z - w[i] / degree[i])
    assert arrays["model.w"] == pytest.approx(w, abs=1e-12)
    assert len({tuple(order) for order in orders}) == 3


@pytest.mark.parametrize(("nodelets", "threads"), [(1, 1), (3, 2), (3, 7), (4, 500)])
def test_each_sample_is_visited_once_an_epoch_however_it_is_sharded(nodelets, threads):
    values = run(Svm(samples=101, non_zeros=5, epochs=2, threads=threads), nodelets)
    assert values[f"{W}.phaseMemOps::draw"] == 2 * 101 * 7
    assert values[f"{W}.phaseMemOps::margin"] == 2 * 101 * 5 * 3
    assert sum(values[f"system.nodelet{n}.updates"] for n in range(nodelets)) == 2 * 101 * 5


def test_each_epoch_records_its_objective_and_time():
    two, three = (run(Svm(samples=200, epochs=epochs), 2) for epochs in (2, 3))
    assert three[f"{W}.epochObjective::2"] == two[f"{W}.objective"] != three[f"{W}.objective"]
    assert three[f"{W}.epochSeconds::2"] == pytest.approx(two["simSeconds"], rel=1e-3)
    assert three[f"{W}.epochSeconds::1"] < three[f"{W}.epochSeconds::2"] < three[f"{W}.epochSeconds::3"]


@pytest.mark.parametrize(
    "change",
    [
        {"dataset": "covtype"},
        {"samples": 99},
        {"features": 500},
        {"non_zeros": 9},
        {"zipf": 0},
        {"threads": 3},
        {"step": 0.1},
        {"decay": 0.5},
    ],
    ids=str,
)
def test_every_parameter_changes_the_objective(change):
    base = {"samples": 100, "epochs": 2}
    assert run(Svm(**base | change))[f"{W}.objective"] != run(Svm(**base))[f"{W}.objective"]


def test_test_indices_beyond_the_training_width_are_ignored(cli):
    Path("train").write_text("1 1:1\n-1 2:1\n")
    Path("test").write_text("1 1:1 9:-50\n-1 2:1 3:50\n-1 7:1\n1 8:1\n")
    values, w = train(cli, "--dataset", "train", "--test", "test")
    assert (len(w), values[f"{W}.testAccuracy"]) == (3, 0.75)


def test_a_file_with_a_shapes_name_is_not_mistaken_for_it(cli):
    Path("small").write_text("1 1:1\n-1 2:1\n")
    assert "write ./small or synthetic:small" in cli("se.py", "--dataset", "small").err
    Path("mine.yaml").write_text("base: svm\ndataset: small\n")
    for flags in (["--dataset", "./small"], ["--workload", "mine.yaml"]):
        assert train(cli, *flags)[0][f"{W}.samples"] == 2
    assert train(cli, "--dataset", "synthetic:small", "--max-tick", 0)[0][f"{W}.samples"] == 4000


def test_a_step_that_diverges_is_called_out(cli):
    assert "lower the step" in cli("se.py", "--samples", 300, "--step", 1e6).out


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"dataset": "news2O"}, "did you mean 'news20'"),
        ({"dataset": __file__, "samples": 5}, "samples shapes synthetic data"),
        ({"test": __file__}, "does not apply to the synthetic"),
        ({"features": 10}, "non_zeros is 24, but there are 10 features"),
        ({"samples": 10**14}, "GiB of host memory"),
        ({"threads": 2**21}, "needs a max_threads"),
    ],
)
def test_what_cannot_be_trained_is_refused(parameters, cause):
    with pytest.raises(ConfigError, match=cause):
        build(Svm(**parameters))


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_has_rows_of_unit_length_with_distinct_features(name):
    shape = SHAPES[name]._replace(samples=200)
    samples, test = synthesize(shape, 1.0, 0)
    index, value = samples.index.reshape(200, shape.non_zeros), samples.value.reshape(200, -1)
    assert (np.diff(index) > 0).all()
    assert 0 <= index.min() <= index.max() < shape.features == samples.features == test.features
    assert np.linalg.norm(value, axis=1) == pytest.approx(1)
    assert 0.3 < np.mean(samples.label > 0) < 0.7


@pytest.mark.parametrize("zipf", [0, 1, 2])
def test_popularity_follows_zipfs_law(zipf):
    samples, _ = synthesize(Shape(100_000, 10, 1), zipf, 0)
    weights = 1 / np.arange(1, 11) ** zipf
    assert np.bincount(samples.index) / 100_000 == pytest.approx(weights / weights.sum(), abs=0.005)


def test_100_rows_of_the_news20_shape_hold_about_as_many_features_as_real_ones():
    synthetic = len(np.unique(synthesize(SHAPES["news20"]._replace(samples=100), 1.0, 0)[0].index))
    real = len(np.unique(read_libsvm(shared_data("libsvm/news20-100rows.gz")).samples.index))
    assert real == 30_718
    assert synthetic == pytest.approx(real, rel=0.2)
