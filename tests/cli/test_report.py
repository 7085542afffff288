"""`archsim report`: what the page says, what it must not do, and that a browser agrees."""

import csv
import html
import json
import math
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from archsim.cli.main import dispatch, main
from archsim.core.errors import UserError
from archsim.report.charts import Axis, Bars, Chart, Gantt, KindBars, Lines, Series
from archsim.report.page import Picture
from archsim.report.run import run_page
from archsim.report.sweep import sweep_page
from archsim.report.sweep_curves import positions
from archsim.stats.reader import read_stats

ODD = "<b>=1+1"
PIPELINE = "cluster.py --machine star --nodes 3 --workload pipeline --model gnmt --replicas 1-1-1"
MEGATRON = (
    "cluster.py --machine ndv4 --nodes 1 --gpus-per-node 4 --workload megatron --layers 8 --hidden 1024 --heads 8 "
    "--batch 8 --tensor-parallel 2 --pipeline-parallel 2"
)
TINY = "se.py --nodelets 1 --workload stream --elements 64 --threads 2"
KINDS = {  # A command, and the figures beside the machine and the utilisation.
    "svm": (
        "se.py --nodelets 3 --samples 100 --epochs 2",
        "convergence threads phases traffic balance migrations links",
    ),
    "xeon": ("se.py --machine xeon --cores 2 --workload stream --elements 500", "bytes threads memory prefetches"),
    "replay": ("replay.py --requests 2000 --caches --cache-size 16KiB", "memory latency"),
    "pipeline": (PIPELINE, "iteration stages gantt links"),
    "megatron": (MEGATRON, "iteration gantt links"),
    "checkpoint": (
        "cluster.py --machine star --nodes 2 --workload llm-checkpoint --parameters 1e9 --batch 8 --tokens 1e9 "
        "--failure-rate 500 --campaigns 2",
        "losses iteration gantt goodput links",
    ),
}


def run(folder, command, *more):
    """Runs a command with its results in a folder, and returns the folder."""
    assert main(["-q", "-d", str(folder), *command.split(), *map(str, more)]) == 0
    return Path(folder)


def pictures(page):
    """Returns a page's pictures by name."""
    return {part.name: part for section in page.sections for part in section.parts if isinstance(part, Picture)}


def write_sweep(folder, varied, rows, statistics=("simSeconds",)):
    """Writes the files of a sweep that had these rows, and returns the folder."""
    folder.mkdir(exist_ok=True)
    about = {"format": "archsim-sweep", "version": 1, "command": ["se.py", ODD], "vary": varied}
    (folder / "sweep.json").write_text(json.dumps(about))
    with (folder / "results.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["point", "status", *varied, "seed", *statistics], *rows])
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The results folder of one run for each of KINDS."""
    root = tmp_path_factory.mktemp("runs")
    return {kind: run(root / kind, command) for kind, (command, _) in KINDS.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_has_the_figures_that_fit_it(runs, kind):
    assert set(pictures(run_page(runs[kind]))) - {"traffic"} == {"machine", "utilisation", *KINDS[kind][1].split()} - {
        "traffic"
    }


def test_the_bottleneck_is_the_one_that_the_run_printed(cli):
    printed = re.search(r"^bottleneck +(.*)$", cli(*TINY.split()).out, re.MULTILINE)[1]
    assert run_page(Path("m5out")).lead == f"Bottleneck: {printed}."


def test_the_title_names_the_workload_as_the_user_types_it(runs):
    assert run_page(runs["checkpoint"]).title == "checkpoint: a run of llm-checkpoint"


def test_a_campaign_leads_with_its_goodput_and_its_losses_make_up_the_rest(runs):
    page = run_page(runs["checkpoint"])
    values = read_stats(runs["checkpoint"] / "stats.json")[-1]
    goodput = values["system.workload.goodput"]
    assert page.lead.startswith(f"Goodput: {goodput:.2%}")
    (panel,) = pictures(page)["losses"].chart.panels
    assert panel.x.label == "Time, s"
    assert sum(panel.parts[""]) == pytest.approx((1 - goodput) * values["system.workload.days"] * 86400)


def test_the_nodelets_operations_add_up_to_the_machines(runs):
    (bars,) = pictures(run_page(runs["svm"]))["balance"].chart.panels[0].series
    assert sum(bars.y) == read_stats(runs["svm"] / "stats.json")[-1]["system.memOps"]


def test_the_levels_of_a_search_hold_the_vertices_that_it_reached(tmp_path):
    run(tmp_path, "se.py --nodelets 1 --workload bfs --scale 5")
    (curve,) = pictures(run_page(tmp_path))["levels"].chart.panels[0].series
    values = read_stats(tmp_path / "stats.json")[-1]
    assert (sum(curve.y), curve.x[-1]) == (values["system.workload.reached"], values["system.workload.depth"])


@pytest.mark.parametrize(
    ("command", "figure"),
    [
        ("se.py --nodelets 1 --workload pagerank --scale 4", "ranks"),
        ("cluster.py --nodes 2 --workload collective", "collective"),
        ("cluster.py --nodes 2 --workload recsys", "tiers"),
        ("cluster.py --machine fat-tree --nodes 4 --workload two-jobs", "jobs-1"),
        ("cluster.py --workload llm-checkpoint --sheet-only", "sheet"),
    ],
)
def test_a_workload_has_its_own_figure(tmp_path, command, figure):
    assert figure in pictures(run_page(run(tmp_path, command)))


def test_a_benchmarks_bytes_stand_beside_the_memorys(tmp_path):
    run(tmp_path, "se.py --nodelets 1 --workload gups --scale 6 --updates 100 --threads 2")
    (panel,) = pictures(run_page(tmp_path))["bytes"].chart.panels
    moved = read_stats(tmp_path / "stats.json")[-1]["system.dramBytes"]
    assert (panel.parts[""], panel.x.label) == (pytest.approx([100 * 8 / 1e3, moved / 1e3]), "kB")


def test_a_window_of_a_benchmark_has_no_figure_of_its_whole_work(tmp_path):
    run(tmp_path, "se.py --nodelets 2 --workload gups --scale 6 --method migrate --threads 2 --stats-period 50us")
    assert not {"bytes", "per-item"} & set(pictures(run_page(tmp_path)))


def test_the_cost_of_a_lookup_leaves_out_the_insertions(tmp_path):
    run(tmp_path, "se.py --nodelets 2 --workload cuckoo --capacity 256 --lookups 50")
    (panel,) = pictures(run_page(tmp_path))["per-item"].chart.panels
    values = read_stats(tmp_path / "stats.json")[-1]
    expected = [values[f"system.workload.{name}PerLookup"] for name in ("accesses", "migrations")]
    assert panel.parts[""] == pytest.approx(expected)


def test_a_kind_of_message_has_one_colour_of_its_own_in_all_figures():
    from archsim.report.drawing import _chart

    kinds = ["tensor", "context", "expert", "pipeline", "data"]
    bars = KindBars(kinds, {"": [1] * len(kinds)}, Axis())
    gantt = Gantt({kind: [(kind, 0, 1)] for kind in kinds}, Axis())
    of_bars, of_gantt = _chart(Chart([bars, gantt])).axes
    colours = [bar.get_facecolor() for bar in of_bars.patches]
    spans = {each.get_label(): each for each in of_gantt.collections}
    assert colours == [tuple(spans[kind].get_facecolor()[0]) for kind in kinds]
    assert len(set(colours)) == len(kinds)


def test_the_heat_map_has_a_row_for_each_source(runs):
    cells = pictures(run_page(runs["svm"]))["migrations"].chart.panels[0].cells
    values = read_stats(runs["svm"] / "stats.json")[-1]
    assert cells.sum(axis=1).tolist() == [values[f"system.nodelet{n}.migrations"] for n in range(3)]


def test_parts_that_are_alike_are_one_box_and_one_that_differs_says_how(tmp_path):
    folder = run(tmp_path, TINY.replace("nodelets 1", "nodelets 4"), "-P", "system.nodelet[0].pipeline_depth=5")
    (odd, rest), (network,) = pictures(run_page(folder))["machine"].chart.columns
    assert (odd.name, rest.name, network.name) == ("nodelet0", "3 \u00d7 nodelet", "network")
    assert "pipeline_depth=5" in " ".join(odd.lines)


def test_the_gantt_chart_of_a_whole_iteration_has_all_of_a_gpus_busy_time(runs):
    chart, values = (
        json.loads((runs["megatron"] / "gantt.json").read_text()),
        read_stats(runs["megatron"] / "stats.json")[-1],
    )
    assert (len(chart["tracks"]), chart["end"] - chart["start"]) == (2, values["simTicks"])
    for track in chart["tracks"]:
        busy = sum(end - start for _, start, end in track["spans"]) / values["simTicks"]
        assert busy == pytest.approx(values[f"system.workload.gpuUtilization::{track['name'].split()[-1]}"])


def test_a_restored_run_has_the_same_gantt_chart_and_a_stopped_one_has_none(runs, tmp_path):
    whole = (runs["pipeline"] / "gantt.json").read_text()
    middle = (json.loads(whole)["start"] + json.loads(whole)["end"]) // 2
    run(tmp_path / "a", PIPELINE, "--checkpoint-at", middle, "--checkpoint-dir", tmp_path / "saved")
    assert (run(tmp_path / "b", PIPELINE, "--restore", tmp_path / "saved") / "gantt.json").read_text() == whole
    assert "gantt" not in pictures(run_page(run(tmp_path / "b", PIPELINE, "--max-tick", "1ms")))


def test_the_gantt_chart_gives_up_gpus_to_stay_within_its_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("archsim.cluster.run.gantt.MOST_FIRINGS", 400)
    (track,) = json.loads((run(tmp_path, MEGATRON) / "gantt.json").read_text())["tracks"]
    assert len(track["spans"]) <= 400


def test_values_with_units_are_in_their_true_order():
    assert list(positions(["1MiB", "64KiB", "128KiB"])) == ["64KiB", "128KiB", "1MiB"]
    assert list(positions(["12GB/s", "25Gb/s"])) == ["25Gb/s", "12GB/s"]
    assert list(positions(["1us", "50ns"])) == ["50ns", "1us"]
    assert positions(["ring", "8"]) is None


def test_a_curve_has_means_and_ranges_and_no_mean_where_a_seed_has_no_value(tmp_path):
    cells = [("1MiB", 1), ("1MiB", 3), ("64KiB", 4), ("64KiB", 8), ("8MiB", 1), ("8MiB", "")]
    rows = [(n, "ok", size, n % 2, value) for n, (size, value) in enumerate(cells)]
    picture = pictures(sweep_page(write_sweep(tmp_path, ["cache-size"], rows), []))["1-simSeconds"]
    (curve,) = picture.chart.panels[0].series
    assert (curve.x, curve.y[:2], curve.ranges[:2]) == ([2**16, 2**20, 2**23], (6, 2), [(4, 8), (1, 3)])
    assert math.isnan(curve.y[2]) and "Left out" in picture.caption


def test_a_failed_seed_leaves_no_mean_either(tmp_path):
    rows = [(0, "ok", 1, 0, 5), (1, "ok", 1, 1, 7), (2, "ok", 2, 0, 5), (3, "it died", 2, 1, "")]
    rows += [(4, "ok", 3, 0, 1), (5, "ok", 3, 1, 3)]
    picture = pictures(sweep_page(write_sweep(tmp_path, ["n"], rows), []))["1-simSeconds"]
    assert picture.chart.panels[0].series[0].y == pytest.approx((6, math.nan, 2), nan_ok=True)


def test_a_statistic_is_named_by_an_ending_that_only_one_has(tmp_path):
    write_sweep(
        tmp_path, ["n"], [(0, "ok", 1, 0, 1, 2, 3), (1, "ok", 2, 0, 1, 2, 4)], ["a.loads", "b.loads", "a.objective"]
    )
    assert list(pictures(sweep_page(tmp_path, ["objective"]))) == ["1-a-objective"]
    for name, message in (("loads", "could be a.loads, b.loads"), ("a.objectiv", "a.objective")):
        with pytest.raises(UserError, match=message):
            sweep_page(tmp_path, [name])


def test_dollar_signs_are_not_a_formula(tmp_path):
    from archsim.report.drawing import save

    text = r"$\nonsense{$"
    save(Chart([Bars([text], {text: [1], "_b": [2]}, Axis(text), text)], legend_title=text), tmp_path / "a.png")


def test_a_shared_axis_holds_the_data_of_every_panel():
    from archsim.report.drawing import _chart

    panels = [Lines([Series(None, [1, 2], [1, top])], Axis(), Axis(limits=(0, None))) for top in (2, 30)]
    assert all(axes.get_ylim()[1] > 30 for axes in _chart(Chart(panels, share_y=True)).axes)


def test_a_new_run_removes_the_report_and_nothing_of_the_users(tmp_path):
    dispatch(["report", str(run(tmp_path, TINY))])
    assert (tmp_path / "figures" / "machine.pdf").read_bytes().startswith(b"%PDF")
    (tmp_path / "figures" / "mine.txt").write_text("")
    run(tmp_path, TINY)
    assert not (tmp_path / "report.html").exists()
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["mine.txt"]


@pytest.mark.parametrize("name", ["stats.json", "config.json", "summary.json", "gantt.json"])
@pytest.mark.parametrize(
    "damage", [lambda text: text[:200], lambda text: "[]", lambda text: text[: text.index(",", 35)] + "}"]
)
def test_a_damaged_file_is_named(runs, tmp_path, name, damage):
    folder = shutil.copytree(runs["pipeline"], tmp_path / "copy")
    (folder / name).write_text(damage((folder / name).read_text()))
    with pytest.raises(UserError, match=name):
        dispatch(["report", str(folder)])


def test_missing_results_and_a_missing_matplotlib_are_one_message(runs, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="holds no results"):
        dispatch(["report", str(tmp_path / "nothing")])
    with pytest.raises(UserError, match=r"results\.csv.*damaged"):
        dispatch(["report", str(write_sweep(tmp_path, ["n"], [(0, "ok")]))])
    monkeypatch.delitem(sys.modules, "archsim.report.drawing", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.style", None)
    with pytest.raises(UserError, match=r'needs matplotlib.*in the clone, run pip install ".\[plot\]"'):
        dispatch(["report", str(runs["replay"])])


@pytest.fixture
def picture_url():
    """On a server of the test's own, which refuses every request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/x.png"
        server.shutdown()


def browse(page, profile):
    """The page's DOM, its console's lines, and the URLs that it asked for."""
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags = [*flags.split(), "disable-sync", "enable-logging=stderr", "allow-file-access-from-files", "dump-dom"]
    flags += [f"user-data-dir={profile}", f"log-net-log={profile}.json", "host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [shutil.which("chromium"), *(f"--{flag}" for flag in flags), page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    events = (event.get("params", {}) for event in json.loads(Path(f"{profile}.json").read_text())["events"])
    asked = {e["url"] for e in events if "url" in e and e.get("initiator", "not an origin") != "not an origin"}
    return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line], asked


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_every_kind_opens_in_a_browser_with_no_error_and_no_request(runs, tmp_path, monkeypatch, picture_url):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("archsim.report.page.DPI", 50)
    Path(ODD).write_text("1 1:1\n-1 2:1\n")
    rows = [(0, "ok", ODD, 0, 1), (1, "ok", "'=$x^$", 0, 2), (2, "<script>failed</script>", "c", 0, "")]
    folders = {**runs, "sweep": write_sweep(tmp_path / "sweep", ["dataset"], rows)}
    long_names = [letter * 90 for letter in "abcdefgh"]
    wide_rows = [(0, "ok", *long_names, 0, 1), (1, "x" * 500, *long_names, 1, "")]
    folders["wide"] = write_sweep(tmp_path / "wide", long_names, wide_rows)
    folders["odd"] = run(tmp_path / "odd", "se.py --nodelets 1 --epochs 1 --dataset", ODD)
    for folder in folders.values():
        dispatch(["report", str(folder)])
    # One launch opens them all in frames. The last frame is a faulty page, which shows that a fault would be seen.
    Path("faulty.html").write_text(f'<img src="{picture_url}"><script>fault()</script>')
    sources = [*((folder / "report.html").as_uri() for folder in folders.values()), "faulty.html"]
    Path("all.html").write_text(
        "".join(f'<iframe width="1280" src="{source}"></iframe>' for source in sources)
        + """<pre id="found"></pre><script>onload = () => found.textContent = JSON.stringify(
        Array.from(frames, ({document: d}) => ({text: d.body.innerText, marked: d.querySelectorAll("b, script").length,
        overflow: d.body.scrollWidth - d.body.clientWidth,
        images: Array.from(d.images, image => image.naturalWidth)})))</script>"""
    )
    dom, console, asked = browse(tmp_path / "all.html", tmp_path / "profile")
    assert console and all("faulty.html" in line for line in console)
    assert asked == {picture_url}
    found = dict(zip(folders, json.loads(html.unescape(re.search(r'id="found">(.*?)</pre>', dom)[1])), strict=False))
    assert len(found) == len(folders)
    assert not any(page["overflow"] for page in found.values())
    assert found.pop("wide")["text"].count("x") >= 500
    assert all(page["images"] and all(page["images"]) and not page["marked"] for page in found.values())
    assert ODD in found["odd"]["text"]
    assert all(text in found["sweep"]["text"] for text in (ODD, "\n=$x^$\t", "<script>failed</script>"))
