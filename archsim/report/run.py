"""The page of one run: its summary, and then a section for each topic on which the run has results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from archsim.config.units import brief_seconds
from archsim.report.machine import find_entry, machine_section
from archsim.report.page import Page, Picture, Section, Table
from archsim.report.results import FASTEST_LAYOUT, Document, Summary, read_document, read_summary, reporting_damage
from archsim.report.scope import Scope
from archsim.report.topics import (
    benchmarks,
    checkpoints,
    jobs,
    kernels,
    learning,
    memory,
    resources,
    schedule,
    threads,
    training,
)
from archsim.stats.reader import read_stats
from archsim.workloads.catalog import WORKLOADS

# The topics of each workload, and then of the whole machine, in the order of the page.
WORKLOAD_TOPICS = (
    jobs.jobs,
    learning.convergence,
    learning.rating_errors,
    kernels.search_levels,
    kernels.page_ranks,
    kernels.covert_channel,
    benchmarks.counted_bytes,
    benchmarks.cost_per_item,
    checkpoints.planning_sheet,
    checkpoints.lost_time,
    checkpoints.goodput,
    training.time_and_memory,
    training.collective,
    training.iteration,
    training.stages,
    training.embedding_tiers,
    schedule.schedule,
    threads.threads,
    threads.phases,
    threads.traffic,
    kernels.balance,
)
MACHINE_TOPICS = (threads.migrations, memory.coherence, memory.caches_and_dram, resources.links)
# The rows of the summary that a campaign's page leads with.
CAMPAIGN_ROWS = ("goodput", "days", "cost", "campaign", "best interval")
# The workloads that a script sets up, and that --workload has no name for.
UNNAMED_WORKLOADS = {
    "TracePlayer": "a trace player",
    "TrafficGen": "a traffic generator",
    "PyTrafficGen": "a traffic generator",
}


def run_page(folder: Path) -> Page:
    """Returns the report on the run whose results are in a folder, from its last dump of statistics."""
    dumps = read_stats(folder / "stats.json")
    summary = read_summary(folder)
    run = Scope(dumps[-1], "", folder)
    diagram = list(machine_section(folder, summary.workloads))
    title = _title(folder, summary.workloads)
    with reporting_damage(folder / "stats.json"):
        sections = [*resources.utilisation(summary), *_workload_sections(run, summary.workloads)]
        sections += [section for topic in MACHINE_TOPICS for section in topic(run)]
        notes = _window_notes(run, len(dumps))
    lead = _campaign_lead(summary)
    rows = summary.rows
    if not lead and summary.bottleneck:
        lead = " ".join([*_training_findings(summary), f"Bottleneck: {summary.bottleneck}."])
        rows = [(label, text) for label, text in rows if label != "bottleneck"]
    lead = lead or "No part of this run reports a utilisation."
    return Page(title, lead, [Section("Summary", [*notes, Table((), rows)]), *sections, *diagram])


def _training_findings(summary: Summary) -> list[str]:
    """Returns the sentences on a language model's fastest layout and its days of training, if the run has those."""
    rows = dict(summary.rows)
    findings = [f"Fastest layout: {rows[FASTEST_LAYOUT]}."] if FASTEST_LAYOUT in rows else []
    if "layout" in rows and "training" in rows:
        findings.append(f"Training: {rows['training']}.")
    return findings


def _campaign_lead(summary: Summary) -> str:
    """Returns the lead of a training campaign, or of its planning sheet, and an empty text for any other run."""
    rows = dict(summary.rows)
    if "campaign" not in rows and "planning sheet" not in rows:
        return ""
    findings = [f"{label.capitalize()}: {rows[label].partition(';')[0]}." for label in CAMPAIGN_ROWS if label in rows]
    if "planning sheet" in rows:
        findings.append("These are the planning sheet's estimates, without stalls, lost work and restarts.")
    return " ".join(findings)


def _title(folder: Path, workloads: Sequence[str]) -> str:
    with reporting_damage(folder / "config.json"):
        config = read_document(folder / "config.json", "config")
        outermost = [path for path in workloads if path.rpartition(".")[0] not in workloads]
        names = dict.fromkeys(_workload_name(config, path) for path in outermost)
    title = f"{folder.resolve().name}: a run"
    return f"{title} of {', '.join(names)}" if names else title


def _workload_name(config: Document, path: str) -> str:
    """Returns the name by which --workload knows a workload: that of its kernel file, or that of its class."""
    source = config.get("run", {}).get("sources", {}).get(path, "")
    if source and not source.startswith("archsim.gem5."):
        file = Path(source)
        return file.stem if WORKLOADS.ships(file) else file.name
    entry = find_entry(config, path)
    names = UNNAMED_WORKLOADS | {class_name: name for name, class_name in WORKLOADS.classes.items()}
    return names.get(entry["type"], str(entry["type"]))


def _window_notes(run: Scope, dump_count: int) -> list[str]:
    """Returns a paragraph that says so if the statistics cover only the end of the run, and otherwise none."""
    if run.is_whole_run:
        return []
    window = brief_seconds(run.values["simSeconds"])
    dumps = "1 dump" if dump_count == 1 else f"{dump_count:,} dumps"
    return [f"Counts and utilisations are those of the last {window}, since a reset; stats.txt has {dumps}."]


def _workload_sections(run: Scope, paths: Sequence[str]) -> Iterator[Section]:
    """Yields the sections of each workload. If there are several, each has its files in a folder of its name."""
    several = len(paths) > 1
    for number, path in enumerate(paths, 1):
        workload = Scope(run.values, path, run.folder / path if several else run.folder)
        for topic in WORKLOAD_TOPICS:
            for section in topic(workload):
                yield _marked(section, path, number) if several else section


def _marked(section: Section, path: str, number: int) -> Section:
    """Returns a section with a workload's path in its title, and its number in the names of its figures."""
    parts = [
        part._replace(name=f"{part.name}-{number}") if isinstance(part, Picture) else part for part in section.parts
    ]
    return Section(f"{section.title}: {path}", parts)
