"""The SGD variants. tools/validate runs them at full size."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression

import archsim
from archsim.core.errors import ConfigError
from archsim.machines.catalog import MACHINES
from archsim.objects import Root, Svm
from archsim.stats import read_stats
from archsim.stats.kinds import Window
from archsim.workloads.svm import study
from archsim.workloads.svm.ring import cluster, events, layout
from archsim.workloads.svm.traffic import Traffic
from archsim.workloads.svm.traffic_table import COLUMNS
from tests.helpers import build, shared_data

RING = {"algorithm": "hogwild++"}
SPARSE = RING | {"token": "sparse"}
VARIANTS = [
    {},
    {"loop": "study"},
    {"algorithm": "locked"},
    {"algorithm": "minibatch", "batch": 16},
    {"algorithm": "buckwild"},
    {"algorithm": "buckwild", "bits": 16},
    RING,
    RING | {"loop": "study", "token": "none"},
    *(SPARSE | {"changes": way, "clusters": 3} for way in ("tree", "list", "bits")),
]
SMALL = {"samples": 200, "features": 300, "non_zeros": 8, "epochs": 2}


def run(**flags):
    values = archsim.run(**(flags if "dataset" in flags else SMALL | flags))
    return {name.removeprefix("system.").removeprefix("workload."): value for name, value in values.items()}


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    """A file, its matrix and its labels."""
    draw = np.random.RandomState(0)
    matrix = draw.randn(400, 30) * (draw.rand(400, 30) < 0.3) / 3
    labels = np.sign(matrix @ draw.randn(30) + draw.randn(400) / 2)
    path = tmp_path_factory.mktemp("data") / "dense"
    dump_svmlight_file(matrix, labels, str(path))
    return path, matrix, labels


@pytest.mark.parametrize("flags", [f for f in VARIANTS if "loop" not in f], ids=str)
def test_each_variant_fits_logistic_regression_as_scikit_learn_does(dense, flags):
    path, matrix, labels = dense
    best = LogisticRegression(fit_intercept=False, tol=1e-9).fit(matrix, labels).coef_[0]
    optimum = best @ best / 2 + np.logaddexp(0, -labels * (matrix @ best)).sum()
    flags = flags | ({"weight_limit": 4} if flags.get("algorithm") == "buckwild" else {})
    flags |= {"clusters": 2, "tau1": 32, "epochs": 30} if flags.get("algorithm") == "hogwild++" else {}
    assert optimum <= run(dataset=path, loss="logistic", threads=8, **flags)["objective"] < 1.01 * optimum


@pytest.mark.parametrize(
    ("flags", "excess"),
    [({"algorithm": "minibatch"}, 0.05), ({"algorithm": "locked"}, 0.03), ({"algorithm": "buckwild"}, 0.1)],
    ids=str,
)
def test_a_short_run_on_a9a_nears_liblinears_optimum(flags, excess):
    values = run(dataset=shared_data("libsvm/a9a.train.gz"), threads=32, epochs=4, decay=0.4, **flags)
    assert 11_433 < values["objective"] < 11_433.8 * (1 + excess)


def test_on_cocoa_ten_clusters_need_their_token():
    flags = RING | {"dataset": shared_data("libsvm/cocoa.train"), "nodelets": 10, "clusters": 10}
    flags |= {"epochs": 12, "decay": 0.15}  # As much decay as the 100 epochs of tools/validate.
    assert run(**flags)["objective"] < 1.5 * 228.13 < run(token="none", **flags)["objective"] / 2


def watched(nodelets=4, **flags):
    """A finished run, its arrays by name, and the order after each epoch."""
    seen = []

    class Watched(Svm):
        def notified(self, value):
            super().notified(value)
            seen.append(arrays["data.order"].copy())

    workload = Watched(**flags)
    instance = build(workload, nodelets)
    arrays = {array.name: array.values for array in workload.process.interpreter.arrays}
    instance.simulate()
    return workload, arrays, seen


@pytest.mark.parametrize(("threads", "batch"), [(1, 1), (7, 16), (20, 6), (70, 50)])
def test_minibatch_equals_numpy_on_the_same_batches(threads, batch):
    svm, arrays, orders = watched(
        **SMALL | {"samples": 50, "algorithm": "minibatch", "threads": threads, "batch": batch}
    )
    bounds, numbers = arrays["teams.shard"], arrays["model.number"]
    shards = [
        bounds[t : t + 2] for a, b in zip(arrays["teams.first"], arrays["teams.last"], strict=True) for t in range(a, b)
    ]
    by_number = {numbers[a] + n * threads: a + n for a, b in shards for n in range(b - a)}
    assert sorted(by_number) == list(range(50))
    w = np.zeros(len(svm.weights()))
    for epoch, order in enumerate(orders):
        for first in range(0, 50, batch):
            before = w.copy()
            for sample in (order[by_number[n]] for n in range(first, min(50, first + batch))):
                entries = slice(*arrays["data.start"][sample : sample + 2])
                y, i, z = arrays["data.label"][sample], arrays["data.feature"][entries], arrays["data.value"][entries]
                gradient = (y * (before[i] @ z) < 1) * y * z - before[i] * arrays["model.model.shrink"][i]
                w[i] += svm.settings_used.step * 0.8**epoch * gradient
    assert svm.weights() == pytest.approx(w, abs=1e-12)


def test_a_lock_makes_many_threads_as_good_and_as_slow_as_one():
    flags = {"dataset": "covtype", "samples": 256, "epochs": 2}
    one, racing, locked = run(threads=1, **flags), run(threads=256, **flags), run(algorithm="locked", **flags)
    assert locked["objective"] == pytest.approx(one["objective"], rel=0.1)
    assert racing["objective"] > 1.15 * locked["objective"]
    assert locked["simTicks"] > 0.9 * one["simTicks"] > 10 * racing["simTicks"]


@pytest.mark.parametrize(("bits", "limit"), [(8, None), (16, None), (8, 0.25)])
def test_buckwild_saturates_without_touching_its_neighbours(tmp_path, bits, limit):
    (tmp_path / "data").write_text("1 1:0.01\n-1 2:0.01\n" * 600 + "1 4:0\n-1 9:0.01\n")
    flags = {"algorithm": "buckwild", "bits": bits, "weight_limit": limit, "threads": 16, "epochs": 8, "step": 5}
    svm, *_ = watched(dataset=tmp_path / "data", **flags)
    most = limit or bits / 4
    assert svm.weights()[:9] == pytest.approx([0, most, -most, 0, 0, 0, 0, 0, 0], abs=most / 50)
    assert -most <= svm.weights().min() < svm.weights().max() < most
    assert not svm.weights()[[0, 3, 4, 5, 6, 7, 8]].any()


def test_buckwilds_rounding_is_unbiased(tmp_path):
    """Each step is a fifth of a unit, which rounding to the nearest would lose."""
    (tmp_path / "data").write_text("".join(f"{1 - n % 2 * 2} {n}:1\n" for n in range(4000)))
    svm, *_ = watched(dataset=tmp_path / "data", algorithm="buckwild", epochs=1, step=0.2 / 64)
    assert np.abs(svm.weights()).mean() * 64 == pytest.approx(0.2, abs=0.02)


class Logged(Svm):
    """Notes, at each exchange, the cluster, its tickets, and the samples that had started."""

    def init(self):
        super().init()
        self._log, self._running_most = [], 0

    def notified(self, value):
        super().notified(value)
        self._running_most = max(self._running_most, *self._ring["running"])
        event = events.unpack_event(value)
        if event.kind == events.EXCHANGE_STARTED:
            number = event.cluster
            self._log.append((number, self._ring["exchanged_at"][number], self._ring["running"][number]))


@pytest.mark.parametrize(("tau0", "tau1", "threads"), [(16, 17, 30), (3, 40, 3), (5, 5, 90), (4, 0, 6)])
def test_the_token_goes_round_within_its_bounds(tau0, tau1, threads):
    svm = Logged(**SMALL | RING, clusters=3, tau0=tau0, tau1=tau1, threads=threads)
    instance = build(svm, 6)
    instance.simulate()
    assert [number for number, *_ in svm._log] == [n % 3 for n in range(len(svm._log))]
    assert (svm._running_most <= threads // 3, any(running for *_, running in svm._log)) == (True, False)
    for number in range(3):
        drawn = [0, *(tickets for own, tickets, _ in svm._log if own == number)]
        turns = [n for n in np.diff(drawn) if n]
        assert drawn[-1] == 2 * len(svm._training_program.observer._shards[number])
        assert min(turns[:-1]) >= tau0
        assert max(turns) <= (tau1 or 400)
    values = instance.stats()
    assert (values["system.workload.tokens"], values["system.workload.samplesTrained"]) == (len(svm._log), 400)
    assert (svm._ring["last"], values["system.workload.epochs"]) == (svm._log[-1][0], 2)


@pytest.mark.parametrize("flags", [RING, *VARIANTS[-3:]], ids=str)
def test_a_ring_whose_clusters_train_only_as_holder_equals_numpy(flags):
    """With tau0 = tau1 and a thread a cluster, nothing races."""
    svm = Svm(**SMALL | flags | {"clusters": 3, "threads": 3, "tau0": 9, "tau1": 9, "samples": 60})
    instance = build(svm, 4)
    instance.simulate()
    data = svm.training_set
    shards = svm._training_program.observer._shards
    controls = svm._training_program.observer._controls
    degree = np.bincount(data.index, minlength=data.features)
    beta, mix = layout.beta_and_lambda(3)
    w = np.zeros((3, data.features))
    s = np.zeros((3, data.features))
    drawn = [0] * 3
    changed = []
    finished = 0
    holder = -1
    while finished < 3:
        holder = (holder + 1) % 3
        size, touched = len(shards[holder]), set()
        for ticket in range(drawn[holder], min(drawn[holder] + 9, 2 * size)):
            epoch, drawn[holder] = ticket // size, ticket + 1
            row = shards[holder][(ticket + 1) * controls[holder][cluster.STRIDES + epoch] % size]
            i, z = (a[data.start[row] : data.start[row + 1]] for a in (data.index, data.value))
            coefficient = (data.label[row] * (w[holder, i] @ z) < 1) * data.label[row]
            w[holder, i] += svm.settings_used.step * 0.8 ** (epoch / 3) * (coefficient * z - w[holder, i] / degree[i])
            touched |= set(i.tolist())
        dx, v = beta * 0.8 ** (min(drawn[holder] // size, 1) / 3) * (w[holder] - s[holder]), w[(holder + 1) % 3]
        w[holder] = s[holder] = mix * v + (1 - mix) * s[holder] + dx
        v += dx
        changed.append(len(touched))
        finished = finished + 1 if drawn[holder] == 2 * size else 0
    assert svm.weights() == pytest.approx(w[holder], abs=1e-12)
    assert instance.stats()["system.workload.changedFeatures"] == pytest.approx(np.mean(changed))
    assert instance.stats()["system.workload.neighbourChangedFeatures"] == 0


def test_the_first_sparse_token_visits_just_what_the_two_clusters_changed():
    svm = Svm(**SMALL | SPARSE | {"features": 3000}, clusters=2, tau0=60, tau1=70, threads=4)
    instance = build(svm, 2)
    while not instance.stats()["system.workload.tokens"]:
        instance.simulate(200_000)
    v = {name.removeprefix("system.workload."): value for name, value in instance.stats().items()}
    assert (v["visitedFeatures::holder"], v["visitedFeatures::neighbour"]) == (
        v["changedFeatures"],
        v["neighbourChangedFeatures"],
    )
    assert 0 < v["neighbourChangedFeatures"] < v["changedFeatures"]


@pytest.mark.parametrize(("flags", "limit"), [("locked", "the lock"), ("hogwild++ --tau1 17", "the token")])
def test_the_summary_names_what_held_the_trainers_back(cli, flags, limit):
    out = cli("se.py", "--samples", 200, "--epochs", 1, "--algorithm", *flags.split()).out
    assert re.search(f"^bottleneck +{limit}", out, re.MULTILINE)


def test_stalls_and_periods_are_right_in_any_window():
    instance = build(Svm(**SMALL | SPARSE, clusters=3, tau1=17), 4, machine="emu-chick")
    stalled = 0
    while not instance.finished:
        instance.simulate(3 * 10**8)
        v = instance.dump_stats()
        instance.reset_stats()
        assert 0 <= v["system.workload.stallFraction::total"] <= 1
        assert not v["system.workload.samplesPerToken"] > 17
        stalled += v["system.workload.stallFraction::total"] * v["simTicks"]
    whole = run(**SPARSE, nodelets=4, clusters=3, tau1=17)
    assert stalled == pytest.approx(whole["stallFraction::total"] * whole["simTicks"])
    assert [len(shard) for shard in instance.workloads[0]._training_program.observer._shards] == [66, 67, 67]


def test_a_threshold_shrinks_the_token_and_more_threads_shorten_the_stall():
    flags = SPARSE | {"features": 5000, "non_zeros": 30, "clusters": 4, "tau1": 17, "epochs": 1}
    exact, cut, slow = run(**flags), run(threshold=1e-2, **flags), run(token_threads=1, **flags)
    assert cut["visitedFeatures::total"] < 0.8 * exact["visitedFeatures::total"] < 0.8 * 5000
    assert slow["simTicks"] > 2 * exact["simTicks"]
    assert slow["stallFraction::exchange"] == pytest.approx(1 / 4, rel=0.1)  # One cluster is always exchanging.
    assert exact["stallFraction::total"] < slow["stallFraction::total"] < 1
    assert run(**flags | {"tau1": 0, "epochs": 4})["stallFraction::token"] < 0.002  # Only while passing it on.


@pytest.mark.parametrize("non_zeros", [10, 100, 1000])
def test_the_studys_loop_makes_8f_plus_9_transfers_a_sample(non_zeros):
    v = run(loop="study", features=2000, non_zeros=non_zeros, samples=100, threads=4)
    assert v["transfersPerSample::training"] == v["studyTransfersPerSample"] == 8 * non_zeros + 9
    assert v["transfers"] == 200 * (8 * non_zeros + 9) + v["phaseTransfers::main"]
    assert v["phaseTransfers::main"] == 2 * 4 * 4
    assert v["atomicShare"] == 200 * 3 * non_zeros / v["transfers"]
    assert v["flops"] == 200 * (5 * non_zeros + 1) + 2  # Two a non-zero for the margin, and three for the update.


@pytest.mark.parametrize(
    "machine",
    [{}, {"caches": True, "cache_size": 1024, "prefetcher": "tagged"}, {"mem_type": "DDR4_1600_1x8"}],
    ids=str,
)
@pytest.mark.parametrize("flags", VARIANTS, ids=str)
def test_the_tables_cells_sum_to_the_machines_totals(flags, machine):
    svm = Svm(**SMALL | flags | {"samples": 60}, track_objective=True)
    recipe = MACHINES.load("emu-chick")
    for name, value in machine.items():
        setattr(recipe, name, value)
    system = recipe.build()
    system.workload = svm
    instance = archsim.instantiate(root=Root(system=system))
    instance.simulate(10**8)
    instance.reset_stats()
    instance.simulate()
    v = instance.stats()
    for cells, total in (("trafficOps", "memOps"), ("trafficTransfers", "transfers")):
        parts = [n for name, n in v.items() if f".{cells}::" in name]
        assert sum(parts[:-1]) == parts[-1] == v[f"system.{total}"]
    traffic = Traffic(Window(svm, svm.read_counters(), 0, 0))
    rows = study.memory_rows(traffic)
    measured = [study.measured_transfers(traffic, row, phases) for row in rows for phases in COLUMNS.values()]
    assert sum(measured) == v["system.transfers"]
    assert traffic.accounts.total("phaseSpawns") == v["system.spawns"]
    rounding = 1e-3 if flags.get("algorithm") == "buckwild" else 1e-12  # It sees the samples in fixed point.
    if flags.get("algorithm") != "hogwild++":  # There, other clusters move the model meanwhile.
        assert v["system.workload.trackedObjective::2"] == pytest.approx(v["system.workload.objective"], rel=rounding)
    assert 0 < v["system.workload.trackingSeconds"] < v["finalTick"] / 1e12


def test_the_words_of_a_run_are_the_networks_bytes():
    svm = Svm(**SMALL | RING, clusters=2, threads=2, token_threads=1)
    instance = build(svm, 2)
    instance.simulate()
    v, accounts = instance.stats(), Traffic(Window(svm, svm.read_counters(), 0, 0)).accounts
    sent = accounts.total("phaseContextBytes") + accounts.total("phasePostedBytes")
    assert 0 <= v["system.network.bytesSent"] - sent <= 8 * v["system.spawns"]  # And a word for a child's end.
    assert v["system.workload.tokenWords::memory"] == 5 * v["system.workload.features"]


def test_traffic_txt_has_the_studys_estimates_beside_the_measurements(cli):
    flags = "--samples 400 --epochs 2 --algorithm hogwild++ --clusters 2 --token sparse --loop study --tau1 50"
    assert "(published estimate: " in cli("se.py", *flags.split()).out
    v = {name.removeprefix("system.workload."): n for name, n in read_stats("m5out/stats.json")[0].items()}
    n, f1, f2, f3 = (
        v[name] for name in ("samplesPerToken", "nonZerosPerSample", "changedFeatures", "neighbourChangedFeatures")
    )
    text = Path("m5out/traffic.txt").read_text().replace(",", "")
    row = [float(cell) for cell in re.search(r"^All transfers(.*)", text, re.MULTILINE)[1].split()]
    estimates = [n * (8 * f1 + 14 + 6), f2 * (7 + 2 + 6), f2 * (9 + 6) + f3 * (5 + 6)]  # The tree has two levels.
    assert row[1::2] == pytest.approx(estimates, abs=0.06)
    assert sum(row[::2]) * v["tokens"] == pytest.approx(v["trafficTransfers::total"], rel=1e-4)
    assert v["studyTransfersPerSample"] == pytest.approx(sum(estimates) / n)


@pytest.mark.parametrize(
    ("model", "samples", "per_non_zero"),
    [
        ("local", "local", 0),
        ("striped", "owner", 3.5),
        ("local", "owner", 3.5),
        ("lines", "striped", None),
        ("blocked", "local", None),
    ],
)
def test_placement_decides_the_migrations_and_not_the_result(model, samples, per_non_zero):
    flags = {"model_placement": model, "sample_placement": samples, "zipf": 0, "non_zeros": 50}
    assert run(threads=1, **flags)["objective"] == run(threads=1, zipf=0, non_zeros=50)["objective"]
    migrations = run(threads=8, **flags)["migrations"]
    assert (
        migrations
        != run(threads=8, **flags | {"model_placement": "striped", "sample_placement": "local"})["migrations"]
    )
    assert per_non_zero is None or migrations / (400 * 50) == pytest.approx(per_non_zero, abs=0.1)


@pytest.mark.parametrize("flags", [{}, RING | {"clusters": 2, "tau1": 20}], ids=str)
def test_a_target_stops_the_run_and_looking_costs_no_simulated_time(cli, flags):
    words = [
        word
        for name, value in (SMALL | flags | {"threads": 4}).items()
        for word in (f"--{name.replace('_', '-')}", value)
    ]
    cli("-d", "plain", "se.py", *words)
    cli("-d", "looked", "se.py", *words, "--evaluations", 5)
    assert cli("diff", "plain", "looked").status == 0
    samples, seconds, objective = np.loadtxt("looked/convergence.csv", delimiter=",", skiprows=1).T
    assert sorted({*samples, *range(40, 401, 40)}) == sorted({*samples})
    assert (len(samples) > 10) == bool(flags)  # A ring is also looked at after exchanges.
    n = max(n for n in range(5) if objective[n] == min(objective[: n + 1]))
    out = cli("se.py", *words, "--evaluations", 5, "--target-objective", objective[n]).out
    (v,) = read_stats("m5out/stats.json")
    assert v["system.workload.timeToTarget"] == v["simSeconds"] == seconds[n]
    assert v["system.workload.timeBeforeTarget"] == seconds[n - 1]
    assert (v["system.workload.objective"], "reached after" in out) == (objective[n], True)
    assert "not reached" in cli("se.py", *words, "--target-objective", 1).out


@pytest.mark.parametrize(
    "flags",
    [
        {"clusters": 1},
        {"clusters": 12},
        {"threads": 900},
        {"threads": 2},
        {"nodelets": 1},
        {"samples": 3},
        {"token_threads": 999},
    ],
    ids=str,
)
def test_odd_rings_train_every_sample(flags):
    v = run(**SPARSE | flags)
    assert (v["samplesTrained"], v["epochs"]) == (2 * v["samples"], 2)
    assert (v["tokens"] == 0) == (1 in flags.values())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (RING | {"clusters": 4, "threads": 3}, "each needs one of the 3 threads"),
        (RING | {"clusters": 4, "samples": 3}, "each needs one of the 3 samples"),
        (RING | {"tau0": 20, "tau1": 10}, "more than tau1"),
        (RING | {"threshold": 0.1}, "add --token sparse"),
        ({"clusters": 2}, r"applies to the algorithm hogwild\+\+"),
        ({"algorithm": "buckwild", "bits": 4}, "must be 8 or 16"),
        ({"algorithm": "locked", "loop": "study"}, "the study's loop is for"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(flags, message):
    with pytest.raises(ConfigError, match=message):
        run(**flags)
