"""Matrix factorisation learns what a plain loop learns, at the cost that counting by hand gives."""

import math
from pathlib import Path

import numpy as np
import pytest

from archsim.objects import Factorization
from archsim.stats import read_stats
from tests.helpers import build, run, simulated

W = "system.workload"
SMALL = {"users": 30, "items": 20, "ratings": 200, "epochs": 2}
COMMAND = ("se.py", "--workload", "factorization")
NO_FLOAT_ATOMICS = {"nodelet[:].float_atomics": "false"}


def trained(nodelets=4, machine="emu-chick", settings=(), seed=0, **flags):
    """Returns a workload that has run, and its statistics."""
    workload = Factorization(**{**SMALL, **flags})
    instance = build(workload, nodelets, settings, machine, seed=seed)
    instance.simulate()
    return workload, instance.stats()


def laid_out(workload):
    """Returns the user's row, the item's row and the rating for each rating, as the shards list them."""
    layout = workload._layout
    used = np.concatenate([np.arange(bounds[0], bounds[-1]) for bounds in layout.shards.values])
    users, items = layout.problem.rows.values.reshape(-1, 2)[used].T
    return users, items, layout.problem.rating.values[used], used


@pytest.mark.parametrize(
    ("rank", "carry", "update", "settings"),
    [
        (8, 8, "store", {}),
        (3, 8, "atomic", {}),
        (11, 4, "store", {}),
        (5, 1, "store", {}),
        (9, 8, "atomic", NO_FLOAT_ATOMICS),
    ],
)
def test_one_thread_equals_a_plain_loop(rank, carry, update, settings):
    flags = {"rank": rank, "carry": carry, "update": update, "step": 0.05, "decay": 0.5, "regularizer": 0.1}
    workload, values = trained(threads=1, settings=settings, **flags)
    data = workload.training_set
    mean = data.value.mean()
    by_value = {value - mean: n for n, value in enumerate(data.value)}
    order = [by_value[value] for value in laid_out(workload)[2]]
    assert sorted(order) == list(range(len(data)))

    _, p, q = workload.first_model()
    p, q = p.copy(), q.copy()
    for step in (0.05, 0.025):
        for u, i, r in zip(data.user[order], data.item[order], data.value[order], strict=True):
            e = r - mean - p[u] @ q[i]
            p[u], q[i] = p[u] + step * (e * q[i] - 0.1 * p[u]), q[i] + step * (e * p[u] - 0.1 * q[i])
    np.testing.assert_allclose(workload.model().users, p, atol=1e-12)
    np.testing.assert_allclose(workload.model().items, q, atol=1e-12)
    for name, part in (("trainRmse", data), ("testRmse", workload.test_set)):
        errors = part.value - mean - (p @ q.T)[part.user, part.item]
        assert values[f"{W}.{name}"] == pytest.approx(math.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(("rank", "carry", "threads"), [(8, 8, 4), (3, 8, 2), (20, 8, 11), (4, 1, 8)])
def test_operations_and_migrations_have_closed_forms(rank, carry, threads):
    workload, values = trained(rank=rank, carry=carry, threads=threads)
    pieces = math.ceil(rank / carry)
    starting = 2 * min(threads, 4) + 2 * threads  # A row of the shards' bounds, and each shard's two bounds.
    assert values["system.memOps"] == 2 * (200 * (3 + 5 * rank + (pieces - 1) * carry) + starting)

    users, items, _, positions = laid_out(workload)
    assert (workload._layout.problem.rating.homes(positions) == users % 4).all()
    apart = users % 4 != items % 4
    ends_a_shard = np.isin(positions + 1, np.concatenate([bounds[1:] for bounds in workload._layout.shards.values]))
    assert values["system.migrations"] == 2 * ((4 * pieces - 2) * apart.sum() - (apart & ends_a_shard).sum())
    assert values[f"{W}.ratingsPerSecond"] == pytest.approx(2 * 200 / values[f"{W}.epochSeconds::2"])


@pytest.mark.parametrize("rank", [8, 20])
def test_no_context_reaches_200_bytes(rank):
    # With one thread, nodelet 0 sends only the contexts that carry a piece, which are the largest.
    _, values = trained(rank=rank, threads=1)
    assert values["system.nodelet3.avgContextSize"] < values["system.nodelet0.avgContextSize"] < 200


@pytest.mark.parametrize("machine", ["emu-chick", "emu-design", "pathfinder", "xeon"])
def test_the_planted_model_is_recovered(cli, machine):
    outcome = cli(*COMMAND, "--machine", machine, "--users", 120, "--items", 90, "--ratings", 6000, "--rank", 4)
    values = read_stats("m5out/stats.txt")[0]
    assert 0.9 * 0.25 < values[f"{W}.testRmse"] < 1.3 * 0.25 < 0.8 < values[f"{W}.baselineTestRmse"]
    assert values[f"{W}.threads"] >= 40
    assert "synthetic" in outcome.out
    assert "warning" not in outcome.out


def test_synthetic_ratings_are_of_low_rank_skewed_and_held_out():
    workload, _ = trained(users=8, items=8, ratings=58, planted_rank=2, noise=0, zipf=0)
    matrix = np.full((8, 8), np.nan)
    for part in (workload.training_set, workload.test_set):  # The 58 and the 6 fill the matrix only if all differ.
        matrix[part.user, part.item] = part.value
    assert np.linalg.matrix_rank(matrix - 3, tol=1e-9) == 2

    workload, _ = trained(users=5000, items=100, ratings=4000, epochs=1, rank=1)
    counts = np.bincount(workload.training_set.item)
    popularity = 1 / np.sqrt(np.arange(1, 101))
    assert counts[:10].sum() / 4000 == pytest.approx(popularity[:10].sum() / popularity.sum(), rel=0.1)


def test_each_parameter_changes_something():
    changes = {
        "users": 31, "items": 21, "ratings": 201, "planted_rank": 2, "noise": 0, "zipf": 0, "rank": 7, "threads": 3,
        "epochs": 3, "step": 0.01, "decay": 0.5, "regularizer": 0, "update": "atomic", "carry": 2, "seed": 1,
    }  # fmt: skip
    errors = [trained(**flags)[1][f"{W}.trainRmse"] for flags in [{}, *({name: changes[name]} for name in changes)]]
    assert len(set(errors)) == len(errors)
    assert simulated(trained()[1]) == simulated(trained()[1])


def test_the_default_threads_follow_the_slots_and_the_sharing():
    sparse = {"users": 3000, "items": 3000, "ratings": 3000, "epochs": 1, "rank": 1, "zipf": 0}
    assert trained(nodelets=2, **sparse)[1][f"{W}.threads"] == 2 * 64
    full = {"users": 10, "items": 10, "ratings": 90, "zipf": 0}  # Two ratings share a row with a chance of about 0.2.
    assert trained(**full)[1][f"{W}.threads"] == 8


@pytest.mark.parametrize("machine", ["emu-chick", "xeon"])
def test_a_restored_run_ends_the_same(cli, machine):
    job = (*COMMAND, "--machine", machine, "--users", 40, "--items", 30, "--epochs", 3, "--rank", 10)
    assert cli("-d", "whole", *job).status == 0
    middle = read_stats("whole/stats.txt")[0]["simTicks"] // 2
    assert cli("-d", "saved", *job, "--checkpoint-at", int(middle)).status == 0
    assert cli("-d", "rest", *job, "--restore", "saved/checkpoint").status == 0
    assert cli("diff", "whole", "rest").status == 0
    assert Path("whole/factors.npz").read_bytes() == Path("rest/factors.npz").read_bytes()


def write_stars(scale=1):
    """Writes ratings of 1 to 5 stars, times `scale`, to a training file and a test file, and returns the test rows."""
    draw = np.random.default_rng(0)
    stars = np.clip(np.rint(3.4 + draw.normal(size=(50, 1)) @ draw.normal(size=(1, 40))), 1, 5) * scale
    rows = [(f"u{cell // 40}", f"{100 + cell % 40}", stars.flat[cell]) for cell in draw.permutation(2000)[:1300]]
    for name, part in (("train.dat", rows[:1200]), ("test.dat", [*rows[1200:], ("stranger", "100", 5 * scale)])):
        Path(name).write_text("".join(f"{user}::{item}::{rating}::978300760\n" for user, item, rating in part))
    return rows[1200:]


def test_a_file_of_stars_is_learnt_on_any_scale_and_the_result_file_predicts_it(cli):
    errors = []
    for scale in (20, 1):
        test = write_stars(scale)
        outcome = cli(*COMMAND, "--dataset", "train.dat", "--test", "test.dat")
        values = read_stats("m5out/stats.json")[0]
        errors.append(values[f"{W}.testRmse"] / scale)
    assert errors[0] == pytest.approx(errors[1])
    assert errors[1] < 0.6 * values[f"{W}.baselineTestRmse"]
    sizes = [values[f"{W}.{name}"] for name in ("ratings", "users", "items", "testRatings", "coldTestRatings")]
    assert sizes == [1200, 50, 40, 101, 1]
    assert "1 of 101 test ratings" in outcome.out

    with np.load("m5out/factors.npz") as saved:
        p = dict(zip(saved["user_ids"], saved["users"], strict=True))
        q = dict(zip(saved["item_ids"], saved["items"], strict=True))
        misses = [rating - saved["mean"] - p[user] @ q[item] for user, item, rating in test] + [5 - saved["mean"]]
    assert errors[1] == pytest.approx(math.sqrt(np.mean(np.square(misses))))


def test_a_single_rating_trains_without_a_test_set(tmp_path):
    (tmp_path / "one.txt").write_text("1 1 5\n")
    values = run(Factorization(dataset=tmp_path / "one.txt"), 4, machine="emu-chick")
    assert values[f"{W}.trainRmse"] < 0.1
    assert math.isnan(values[f"{W}.testRmse"])


@pytest.mark.parametrize(
    ("flags", "warning"), [(["--step", 50], "training diverged"), (["--threads", 500], "200 of the threads had no")]
)
def test_the_summary_warns(cli, flags, warning):
    outcome = cli(*COMMAND, "--users", 30, "--items", 20, "--epochs", 2, *flags)
    assert outcome.status == 0
    assert warning in outcome.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--carry", 3], "power of two"),
        (["--users", 10, "--items", 10, "--ratings", 100], "110 different pairs"),
        (["--zipf", 16], "lower zipf"),
        (["--users", 10**9, "--rank", 4096], "host memory"),
        (["--threads", 2**20], "max_threads"),
        (["--test", "r.txt"], "does not apply to synthetic data"),
        (["--dataset", "r.txt", "--noise", 0], "noise shapes synthetic data"),
        (["--dataset", "none.txt"], "there is no file"),
        (["--dataset", "r.txt"], "r.txt:2: the rating 'good' is not a number"),
    ],
)
def test_a_mistake_gets_one_message(cli, flags, message):
    Path("r.txt").write_text("1 1 5\n1 2 good\n")
    outcome = cli(*COMMAND, *flags)
    assert outcome.status == 2
    assert message in outcome.err
