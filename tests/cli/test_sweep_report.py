"""The page of a sweep leads with its answer: the best point, the speed-ups, a ranking or an optimum."""

import csv
import json

import pytest

from archsim.cli.main import main
from archsim.report.page import Picture, Table
from archsim.report.sweep import sweep_page
from tests.helpers import PROJECT

TIME = {"name": "simSeconds", "better": "lower"}


def page_of(folder, varied, rows, statistics=("simSeconds",), **plan):
    """Returns the page of a sweep. A row has the varied values, the seed and the statistics, or None if it failed."""
    about = {"format": "archsim-sweep", "version": 1, "command": ["se.py"], "vary": varied, **plan}
    (folder / "sweep.json").write_text(json.dumps(about))
    lines = [[number, "it died" if None in row else "ok", *row] for number, row in enumerate(rows)]
    with (folder / "results.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["point", "status", *varied, "seed", *statistics], *lines])
    return sweep_page(folder, [])


def seeded(**times):
    """Returns the rows of some cases, given each one's time for each seed."""
    return [(case, seed, time) for case, seeds in times.items() for seed, time in enumerate(seeds)]


def panels(page):
    """Returns the first panel of each of a page's charts, by the picture's name."""
    parts = (part for section in page.sections for part in section.parts)
    return {part.name: part.chart.panels[0] for part in parts if isinstance(part, Picture) and part.name != "machine"}


def parts_under(page, title):
    return next(section.parts for section in page.sections if section.title == title)


def test_the_lead_names_the_best_point_and_its_margin_over_the_next(tmp_path):
    lead = page_of(tmp_path, ["case"], seeded(slow=[9], best=[3], second=[4])).lead
    assert lead.startswith("Best: best, with the lowest simSeconds, 3 s. That is 25% lower than the next, second,")
    assert "scatter is unknown" in lead


def test_a_metric_can_be_better_when_higher(tmp_path):
    metric = {"name": "rate", "better": "higher"}
    lead = page_of(tmp_path, ["case"], seeded(a=[2], b=[6]), ["rate"], metric=metric).lead
    assert lead.startswith("Best: b, with the highest rate, 6. That is 3.00 times better than the next, a,")


@pytest.mark.parametrize(("times", "verdict"), [([11, 22, 33.1], "beyond"), ([9, 25, 32], "within")])
def test_the_margin_is_judged_by_pairs_of_seeds(tmp_path, times, verdict):
    assert f"is {verdict} the scatter" in page_of(tmp_path, ["case"], seeded(a=[10, 20, 30], b=times)).lead


def test_a_point_with_a_failed_seed_does_not_win_by_its_other_seeds(tmp_path):
    lead = page_of(tmp_path, ["case"], seeded(a=[5, 5], lucky=[1, None], c=[6, 6])).lead
    assert lead.startswith("Best: a,") and "Not ranked" in lead and "Only 5 of 6 points finished" in lead


def test_points_that_tie_are_all_named(tmp_path):
    lead = page_of(tmp_path, ["case"], seeded(a=[1], b=[3], c=[1])).lead
    assert lead.startswith("2 points tie for the lowest simSeconds, 1 s: a; c.")


def test_a_speedup_has_students_interval_over_paired_seeds(tmp_path):
    rows = seeded(fast=[10, 10, 10], base=[10, 20, 30], fivefold=[2, 4, 6])
    panel = panels(page_of(tmp_path, ["case"], rows, baseline={"case": "base"}, metric=TIME))["speedup"]
    found = dict(zip(panel.names, panel.values, strict=True))
    assert found["fivefold"] == (5, 5, 5)
    assert (found["fast"].mean, found["fast"].high) == pytest.approx((2, 2 + 4.303 / 3**0.5), rel=1e-3)


def test_a_baseline_keeps_the_points_other_values(tmp_path):
    rows = [(1, "a", 0, 8), (1, "b", 0, 300), (2, "a", 0, 4), (2, "b", 0, 10)]
    found = panels(page_of(tmp_path, ["n", "m"], rows, baseline={"n": "1"}, metric=TIME))
    assert found["speedup"].names == ["n=2, m=b", "n=2, m=a"]
    assert [speedup.mean for speedup in found["speedup"].values] == [30, 2]
    assert found["speedup"].x.log and found["1-simSeconds"].y.log


def test_a_constant_gets_a_sentence_and_no_plot(tmp_path):
    page = page_of(tmp_path, ["case"], seeded(a=[0.002], b=[0.002], c=[0.002]))
    assert not panels(page)
    assert page.lead == "No point is best: simSeconds is 2 ms at all of them."
    assert parts_under(page, "simSeconds") == ["It is 2 (ms) at every point."]


def test_a_curve_that_would_look_flat_gets_a_sentence_with_its_range(tmp_path):
    page = page_of(tmp_path, ["case"], seeded(a=[0.002], b=[0.002004]))
    assert parts_under(page, "simSeconds") == ["It is between 2 and 2.004 (ms) at every point."]


def test_a_sensitivity_sweep_leads_with_its_ranking(tmp_path):
    changes = {"latency": ["2ns", "1ns"], "clock": ["1GHz", "2GHz"], "ports": ["1", "2"]}
    plan = {"baseline": {"case": "unchanged"}, "metric": TIME, "sensitivity": {"factor": 2.0, "changes": changes}}
    page = page_of(tmp_path, ["case"], seeded(unchanged=[6], latency=[5], clock=[4], ports=[6]), **plan)
    assert page.lead.startswith("clock matters most: going from 1GHz to 2GHz gives a speed-up of 1.500")
    (table,) = (part for part in page.sections[0].parts if isinstance(part, Table))
    assert [(name, gain) for name, _, gain in table.rows] == [
        ("clock", "1.500"),
        ("latency", "1.200"),
        ("ports", "1.000"),
    ]


def test_a_sweep_of_campaigns_marks_the_optimum_of_goodput_and_of_the_whole_cost(tmp_path):
    names = [f"system.workload.{name}" for name in ("goodput", "cost", "campaignCost", "storageCost")]
    rows = [("1GB/s", 0, 0.8, 1, 125, 1), ("10GB/s", 0, 0.95, 1, 105, 10), ("100GB/s", 0, 0.99, 1, 101, 100)]
    page = page_of(tmp_path, ["storage-bandwidth"], rows, names)
    found = panels(page)
    rings = {name: (ring.look, *ring.x, *ring.y) for name in ("goodput", "cost") for ring in found[name].series[1:]}
    assert rings == {"goodput": ("ring", 100e9, 99), "cost": ("ring", 10e9, 115)}
    assert found["goodput"].y.limits == (None, None) and found["goodput"].x.log
    assert "at an end of the swept range" in parts_under(page, "Goodput")[-1]
    assert len(parts_under(page, "Cost")) == 1
    assert "lowest at storage-bandwidth=10GB/s: 115." in page.lead


def test_a_released_sweep_has_a_best_point():
    page = sweep_page(PROJECT / "tests/versions/1/sweep", [])
    assert page.lead.startswith("Best: nodelets=1, caches=true, with the lowest simSeconds")


def test_a_narrowed_table_is_completed_and_its_speedups_are_the_pages(tmp_path):
    command = "se.py --workload stream --elements 64 --threads 2 --vary nodelets=1,2,4 --columns speedup"
    assert main(["sweep", "-q", "-d", str(tmp_path), *command.split()]) == 0
    with (tmp_path / "results.csv").open(encoding="utf-8") as file:
        _baseline, *others = csv.DictReader(file)
    found = panels(sweep_page(tmp_path, []))
    drawn = {name: speedup.mean for name, speedup in zip(found["speedup"].names, found["speedup"].values, strict=True)}
    assert drawn == pytest.approx({f"nodelets={row['nodelets']}": float(row["speedup"]) for row in others})
    assert "1-bandwidth" in found


def test_seeds_that_change_nothing_give_no_confidence(tmp_path):
    page = page_of(tmp_path, ["case"], seeded(a=[3, 3], b=[2, 2]))
    assert page.lead.endswith("All 2 seeds gave the same results, so they say nothing of the scatter.")
    assert parts_under(page, "Speed-ups")[0].startswith("The speed-up of b is 1.500. ")


def test_cases_that_cross_with_axes_share_their_panels_and_have_their_wins_counted(tmp_path):
    rows = [(case, n, m, 0, n * m if case == "a" else 5) for case in "ab" for n in (1, 2, 4) for m in (1, 2)]
    page = page_of(tmp_path, ["case", "n", "m"], rows, baseline={"case": "b"}, metric=TIME)
    assert page.lead.endswith("The case a wins at 5 of the 6 settings of n and m, b at 1.")
    assert [series.label for series in panels(page)["1-simSeconds"].series] == ["a", "b"]
