"""Checkpoints and campaigns, against the planning sheet, Young's and Daly's formulas, and scripted failures."""

import math
from functools import cache

import pytest

import archsim
from archsim.core.errors import ConfigError
from archsim.objects import Cluster, Host, LlmCheckpoint, Megatron, Root, Star
from archsim.stats.estimates import estimate_mean
from archsim.workloads.training.checkpointing import campaign
from archsim.workloads.training.checkpointing.campaign import Campaign, Phases, simulate
from archsim.workloads.training.checkpointing.estimate import (
    goodput_by_interval,
    simulate_seeds,
    youngs_interval,
)
from archsim.workloads.training.checkpointing.sheet import planning_sheet
from tests.cluster.rig import stats
from tests.helpers import simulated

HOUR = 3600
SIZE = 14e9  # Bytes of a checkpoint of JOB.
# Eight hosts of one GPU, with links of 12.5 GB/s at the back and the front. Two of them write.
JOB = {"nodes": 8, "parameters": 1e9, "pipeline_parallel": 2, "batch": 8, "tokens": 1e10, "campaigns": 5}
JOB |= {
    "pcie_bandwidth": "20GB/s",
    "disks": 2,
    "storage_bandwidth": "40GB/s",
    "failure_rate": 1000,
    "interval": "10min",
    "goodput": 0.9999,  # No bandwidth reaches it, which ends that search at once.
}


@pytest.fixture(autouse=True)
def short_search(monkeypatch, request):
    """Shortens the search for the best interval, except in the tests of its result."""
    if "youngs" not in request.node.name and "long_run" not in request.node.name:
        monkeypatch.setattr("archsim.workloads.training.checkpointing.estimate.SEARCH_EVENTS", 1000)


def run(**flags):
    return stats("llm-checkpoint", **JOB | flags)


@pytest.mark.parametrize(
    ("inputs", "results"),
    [
        (
            (175e9, 1.7e12, 1920, 465e12, 128, 15, 300, 5, 1),
            {"checkpointBytes": 2450e9, "fileBytes": 19.14e9, "bandwidth": 163.3e9, "impact": 0.05, "days": 23.14}
            | {"bytesADay": 0.706e15, "bytesWritten": 16.3e15},
        ),
        ((175e9, 1.7e12, 1920, 465e12, 128, 60, 300, 5, 1), {"bandwidth": 40.8e9}),
        (
            (314e9, 3.92e12, 4000, 465e12, 64, 60, 1800, 5, 1),
            {"checkpointBytes": 4396e9, "fileBytes": 68.7e9, "bandwidth": 73.3e9, "impact": 0.0333, "days": 46.0}
            | {"bytesADay": 211e12, "bytesWritten": 9.7e15, "cost": 22.06e6, "failures": 184},
        ),
        (
            (7e9, 1.5e12, 256, 426e12, 4, 60, 3600, 5, 0.4),
            {"checkpointBytes": 98e9, "bandwidth": 1.63e9, "days": 6.69, "failures": 0.685, "noFailure": 0.504},
        ),
    ],
)
def test_the_planning_sheet(inputs, results):
    assert {name: planning_sheet(*inputs)[name] for name in results} == pytest.approx(results, rel=0.003)


def test_the_sheet_takes_the_runs_figures_or_the_given_ones():
    found = run(sheet_flops=4e14, sheet_write_time="60s")
    sheet = planning_sheet(1e9, 1e10, 8, 4e14, 2, 60, 600, 5, 1000)
    assert {name: found[f"sheet::{name}"] for name in sheet} == pytest.approx(sheet)


@pytest.mark.parametrize(("stall", "minutes", "waste"), [(15, 30.6, 0.0163), (60, 61.2, 0.0327)])
def test_the_waste_is_youngs(stall, minutes, waste):
    plan = Campaign(work=60 * 24 * HOUR, interval=1, phases=Phases(stall), mtbf=31.25 * HOUR)
    plan = plan._replace(interval=youngs_interval(plan))
    found = estimate_mean([(each.stalled + each.lost) / plan.work for each in simulate_seeds(plan, 1, 20)])
    assert plan.interval / 60 == pytest.approx(minutes, abs=0.05)
    assert found.low < waste < found.high < 1.07 * waste
    best = max((tried := goodput_by_interval(plan, 1, 1)), key=tried.get)
    assert 0.7 <= best / plan.interval <= 1.42


def test_a_long_run_goodput_is_dalys_although_the_search_meets_few_failures():
    plan = Campaign(work=1, interval=1, phases=Phases(0.025), mtbf=84_000, restart=600)
    interval = 70
    goodput = goodput_by_interval(plan, interval, seed=2)[interval]
    dalys = interval / (plan.mtbf * math.exp(plan.restart / plan.mtbf) * math.expm1((interval + 0.025) / plan.mtbf))
    assert 1 - goodput == pytest.approx(1 - dalys, rel=0.015)


def test_with_frequent_failures_the_time_is_dalys():
    plan = Campaign(work=2e6, interval=500, phases=Phases(100, restore=50), mtbf=1000, restart=150)
    runs = simulate_seeds(plan, 7, 20)
    assert all(each.seconds == pytest.approx(plan.work + each.stalled + each.lost + each.restarting) for each in runs)
    assert estimate_mean([each.seconds for each in runs]).mean == pytest.approx(
        4000 * 1000 * math.exp(0.2) * math.expm1(0.6), rel=0.01
    )


def scripted(monkeypatch, plan, *failures):
    """Runs a campaign with these failures, each given as its time since the last one and its node."""
    draws = [x for gap, node in failures for x in (1 - math.exp(-gap / plan.mtbf), (node + 0.5) / plan.nodes, 0.5)]
    source = iter([*draws, 1 - 1e-16])
    monkeypatch.setattr(campaign.random.Random, "random", lambda _: next(source))
    return simulate(plan, 0, 1000)


@pytest.mark.parametrize(
    ("phases", "at", "lost"),
    [(Phases(10), 215, 100), (Phases(10), 225, 5), (Phases(10, drain=30), 245, 125), (Phases(10, drain=30), 255, 35)],
)
def test_a_failure_during_a_write_falls_back_to_the_last_whole_checkpoint(monkeypatch, phases, at, lost):
    assert scripted(monkeypatch, Campaign(1000, 100, phases, 1e4), (at, 0)).lost == pytest.approx(lost)


@pytest.mark.parametrize(
    ("partner_of", "wide", "failures", "lost", "restarting"),
    [
        ({0: 0}, 0, [(350, 1)], 20, 3),  # A node that holds nothing.
        ({0: 0}, 0, [(350, 0)], 120, 7),
        ({0: 2}, 0, [(350, 0)], 20, 3),
        ({0: 2}, 0, [(350, 0), (50, 2)], 20 + 147, 3 + 7),  # And then its partner.
        ({0: 2}, 0, [(350, 0), (150, 2)], 20 + 37, 3 + 3),  # But only after the next checkpoint.
        ({0: 2}, 1, [(350, 1)], 120, 7),
    ],
)
def test_a_lost_node_takes_its_local_copy(monkeypatch, partner_of, wide, failures, lost, restarting):
    phases = Phases(10, drain=20, restore=7, local=5, local_restore=3)
    plan = Campaign(1000, 100, phases, 1e4, drain_every=2, nodes=4, partner_of=partner_of, wide_share=wide)
    outcome = scripted(monkeypatch, plan, *failures)
    assert (outcome.lost, outcome.restarting) == pytest.approx((lost, restarting))


def test_the_writers_fail_wherever_the_cpu_machines_are_listed():
    def lost_work(cpu_machines_first):
        hosts = [Host(nodes=4, disks=1), Host(nodes=4, gpus_per_node=0)]
        job = LlmCheckpoint(parameters=1e9, batch=8, tokens=2e9, campaigns=5, failure_rate=1000, interval="10min")
        job.mode, job.partner, job.wide_failures = "hierarchical", False, 0
        job.writers = "one"
        system = Cluster(hosts=hosts[::-1] if cpu_machines_first else hosts, workload=job)
        system.network.front_end = Star()
        archsim.instantiate(root=Root(system=system)).simulate()
        return job.measure("lostWork").mean

    assert lost_work(cpu_machines_first=True) == lost_work(cpu_machines_first=False)


def test_a_slow_drain_holds_up_the_next_checkpoint():
    assert simulate(Campaign(1000, 100, Phases(10, drain=130), math.inf), 0, 99).stalled == 9 * 10 + 8 * 30


def test_if_all_read_every_replica_takes_a_whole_checkpoint_from_the_storage():
    assert run(mode="distributed", all_read=True)["phaseTime::restore"] == pytest.approx(4 * SIZE / 40e9, rel=0.005)


def test_without_failures_a_campaign_is_its_work_and_its_stalls():
    found = run(failure_rate=0)
    iterations, each = math.ceil(1e10 / 8 / 2048), round(600 / found["iterationTime"])
    checkpoints = math.ceil(iterations / each) - 1
    seconds = iterations * found["iterationTime"] + checkpoints * found["phaseTime::stall"]
    assert (found["days"] * 86400, found["cost"]) == pytest.approx((seconds, seconds / HOUR * 8 * 5))
    assert (found["storageWritten"], found["storageHeld"]) == (checkpoints * SIZE, 4 * SIZE)


CHANGES = {"tokens": 2e10, "interval": "1h", "mode": "async", "partner": False, "drain_every": 9, "keep": 1}
CHANGES |= {"restart_time": "1s", "failure_rate": 10, "wide_failures": 1, "price": 1, "campaigns": 2}
CHANGES |= {"sheet_flops": 1e9, "sheet_write_time": "1s", "storage_bandwidth": "1GB/s", "gpu": "MI300X"}
CHANGES |= {"storage_price": 1, "storage_bandwidth_price": 1, "goodput": 0.5}
CHANGES |= {"iteration_time": "9s"}
# These have tests of their own.
ELSEWHERE = {"soft_failures", "destination", "writers", "measured", "sheet_only", "sheet_gpus", "all_read"}


@cache
def outcome(**flags):
    return simulated(run(**{"mode": "hierarchical", "tokens": 2e9, "nodes": 2} | flags))


def test_every_parameter_changes_something():
    assert [name for name, value in CHANGES.items() if outcome(**{name: value}) == outcome()] == []
    assert set(LlmCheckpoint._parameters) - set(Megatron._parameters) - set(CHANGES) == ELSEWHERE


def test_the_goodput_is_that_of_all_the_seeds_time():
    found = run(failure_rate=100, interval="10d", tokens=1e11)
    work = math.ceil(1e11 / 8 / 2048) * found["iterationTime"]
    assert found["goodput"] == pytest.approx(work / (found["days"] * 86400))
    assert found["goodputInterval::low"] < found["goodput"] < found["goodputInterval::high"] <= 1


def test_a_campaign_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr("archsim.workloads.training.checkpointing.estimate.MAX_EVENTS", 10_000)
    with pytest.raises(ConfigError, match="do not end within"):
        run(failure_rate=1e6)


def test_the_recommendation_does_not_depend_on_the_interval_or_the_length():
    assert len({run(**flags)["recommendedInterval"] for flags in ({}, {"interval": "1min"}, {"tokens": 1e6})}) == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"memory_size": "1GiB"}, "7 GB into a node's memory, of 1.074 GB"),
        ({"disks": 0}, "28 GB into a node's disks, of 0 B"),
    ],
)
def test_a_checkpoint_must_fit(flags, cause):
    with pytest.raises(ConfigError, match=cause):
        run(mode="hierarchical", writers="one", **flags)


def test_the_total_cost_is_that_of_the_gpus_and_the_storage():
    found = run(storage_bandwidth_price=1000)
    assert found["storageCost"] > 0.1 * found["cost"]
    assert found["totalCost"] == pytest.approx(found["cost"] + found["storageCost"])
