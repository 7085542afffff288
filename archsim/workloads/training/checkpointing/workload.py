"""A whole training run, with its checkpoints and its failures."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from archsim.cluster import Layout, TaskGraph
from archsim.config.param import Param
from archsim.config.units import brief_bytes, brief_seconds
from archsim.core.errors import ConfigError
from archsim.stats.invariants import Reading, Share, SumOf
from archsim.stats.kinds import Formula, Window
from archsim.workloads.training.checkpointing.campaign import Campaign, Outcome, Phases, TooLong
from archsim.workloads.training.checkpointing.estimate import (
    MOST_EVENTS,
    Estimate,
    estimate,
    goodputs,
    repeat,
    youngs_interval,
)
from archsim.workloads.training.checkpointing.sheet import CHECKPOINT_BYTES, DAY, planning_sheet
from archsim.workloads.training.checkpointing.storage import MODES, add_phases, partners_of
from archsim.workloads.training.megatron import Megatron


class Findings(NamedTuple):
    plan: Campaign
    runs: list[Outcome]
    goodputs: dict[float, float]  # By interval.


MEASURES: dict[str, tuple[str, str, Callable[[Any, Campaign, Outcome], float]]] = {
    "goodput": ("Share of the campaign that was training and was kept", "Ratio", lambda _, c, o: c.work / o.seconds),
    "waste": ("Share that was stalls and lost work", "Ratio", lambda _, c, o: (o.stalled + o.lost) / o.seconds),
    "days": ("Length of the campaign, in days", "Count", lambda _, c, o: o.seconds / DAY),
    "cost": ("Its GPUs' hours, at their price", "Count", lambda w, c, o: o.seconds / 3600 * w.layout.gpus * w.price),
    "lostWork": ("Training that was done again", "Second", lambda _, c, o: o.lost),
    "stalled": ("Time for which checkpoints stopped the training", "Second", lambda _, c, o: o.stalled),
    "restarting": ("Time from failures to the end of their restores", "Second", lambda _, c, o: o.restarting),
    "failures": ("Failures", "Count", lambda _, c, o: o.failures),
    "storageWritten": (
        "Whole checkpoints that reached shared storage",
        "Byte",
        lambda w, c, o: o.shared_writes * w.size,
    ),
    "storageHeld": (
        "Most in shared storage at once: those kept, and one being written",
        "Byte",
        lambda w, c, o: min(o.shared_writes, w.keep + 1) * w.size,
    ),
}


def _of_findings(name: str, about: str, unit: str, value: Callable[..., float | Mapping[str, float] | None]) -> Formula:
    def compute(window: Window) -> float | Mapping[str, float] | None:
        return None if window.owner.findings is None else value(window.owner)

    return Formula(name, about, unit, compute)


def _with_interval(name: str) -> tuple[Formula, Formula]:
    about, unit, _ = MEASURES[name]
    return (
        _of_findings(name, f"{about}; the mean over the seeds", unit, lambda self: self.measure(name).mean),
        _of_findings(
            f"{name}Interval",
            "95% confidence interval of that mean",
            unit,
            lambda self: {"low": self.measure(name).low, "high": self.measure(name).high},
        ),
    )


def _parts_of_the_campaign(reading: Reading) -> list[float]:
    seconds = reading.window.owner.findings.plan.work, reading["stalled"], reading["lostWork"], reading["restarting"]
    return [each / DAY for each in seconds]


class LlmCheckpoint(Megatron):
    """Simulates an iteration, a checkpoint and a restore, and from those a campaign under failures."""

    usual_machine = "ndv5-1024"
    needs_storage = True

    tokens = Param.Float(1.5e12, "Tokens of the whole campaign", minimum=1, maximum=1e16)
    interval = Param.Latency("30min", "Training between checkpoints; rounded to whole iterations", minimum="1ms")
    mode = Param.Choice(MODES)("direct", "How a checkpoint is written")
    partner = Param.Bool(True, "Whether a hierarchical checkpoint also goes to another node's disks")
    drain_every = Param.Int(4, "Hierarchical checkpoints for each that goes on to shared storage", minimum=1)
    keep = Param.Int(3, "Checkpoints kept in shared storage", minimum=1)
    all_read = Param.Bool(False, "Whether every replica reads shared storage, or one reads and broadcasts")
    restart_time = Param.Latency("10min", "From a failure to the start of the restore")
    failure_rate = Param.Float(1, "Failures a day for 1,000 GPUs", minimum=0, maximum=1e6)
    wide_failures = Param.Float(0.05, "Share of them that take all local copies, not one node's", minimum=0, maximum=1)
    price = Param.Float(5, "Of a GPU for an hour", minimum=0, maximum=1e9)
    campaigns = Param.Int(100, "Seeds", minimum=1, maximum=100_000)
    sheet_flops = Param.Float(None, "A GPU's flop/s in the planning sheet; none for the simulated", minimum=1)
    sheet_write_time = Param.Latency(None, "A checkpoint's time there; none for the simulated stall", minimum="1ms")

    statistics = (
        Formula("checkpointBytes", "Size of a checkpoint", "Byte", lambda w: w.owner.size),
        Formula("phaseTime", "Time of each phase that has ended", "Second", lambda w: w.owner.phase_times()),
        *(formula for name in MEASURES for formula in _with_interval(name)),
        _of_findings("campaignsRun", "Seeds in those figures", "Count", lambda self: len(self.findings.runs)),
        _of_findings(
            "youngInterval", "The square root of 2 x stall x MTBF", "Second", lambda s: youngs_interval(s.findings.plan)
        ),
        _of_findings("recommendedInterval", "The best of those that were tried", "Second", lambda s: s.best_interval()),
        _of_findings(
            "goodputByInterval",
            "Long-run goodput of each that was tried, by its seconds",
            "Ratio",
            lambda self: {f"{interval:.0f}": value for interval, value in self.findings.goodputs.items()} or None,
        ),
        _of_findings("sheet", "The planning sheet, in bytes, seconds and days", "Count", lambda self: self.sheet()),
    )

    invariants = (
        Share("goodput"),
        Share("waste"),
        Share("goodputByInterval"),
        SumOf("days", "the training, stalls, lost work and restarts", _parts_of_the_campaign, tolerance=1e-6),
    )

    @property
    def size(self) -> int:
        return round(CHECKPOINT_BYTES * (self.parameters or self.split.model.parameters))

    def validate(self) -> None:
        super().validate()
        local = "partner", "drain_every", "wide_failures"
        self.refuse_unless(self.mode == "hierarchical", "only --mode hierarchical has local copies", *local)

    def build(self, layout: Layout) -> TaskGraph:
        graph, end = self.add_iteration(layout)
        if self.mode == "hierarchical" and self.partner and len(set(layout.gpu_hosts.tolist())) < 2:
            raise ConfigError(f"{self}.partner needs a second node")
        self._check_room(layout)
        self._phases = add_phases(graph, layout, self.split, self.size, self.mode, self.partner, self.all_read, end)
        self._memo = _Memo()
        return graph

    def _check_room(self, layout: Layout) -> None:
        """Disks hold the last checkpoint while they take the next, and a partner's beside their own."""
        writers, host = self.split.gpus[:, 0].ravel(), layout.host(int(layout.gpu_hosts[0]))
        homes = [writers, *[partners_of(layout, writers)] * self.partner]
        staged, stored = (
            np.bincount(layout.gpu_hosts[np.ravel(g)]).max() * self.size / len(writers) for g in (writers, homes)
        )
        needs = {"async": [(staged, host.memory_size, "memory", "--memory-size")]}
        disks = host.disks and host.disk_size and host.disks * host.disk_size
        needs["hierarchical"] = [*needs["async"], (2 * stored, disks, "disks", "--disks and --disk-size")]
        for size, room, what, flags in needs.get(self.mode, []):
            if room is not None and size > room:
                raise ConfigError(
                    f"{self}: --mode {self.mode} puts {brief_bytes(size)} into a node's {what}, "
                    f"of {brief_bytes(room)}; see {flags}"
                )

    def phase_times(self) -> dict[str, float]:
        ends, tick = dict(self.task_log()[["task", "end"]].tolist()), float(self.simulation.tick)
        return {name: (ends[end] - ends[start]) * tick for name, (start, end) in self._phases.items() if end in ends}

    @property
    def findings(self) -> Findings | None:
        """None until all phases have ended."""
        if self._memo.findings is None and len(times := self.phase_times()) == len(self._phases):
            plan, stream = self._plan(times), self.simulation.stream(f"{self}.failures")
            try:
                runs = repeat(plan, stream, self.campaigns)
            except TooLong:
                raise ConfigError(
                    f"{self}: {plan.work / DAY:,.0f} days of training, with a failure every "
                    f"{brief_seconds(plan.mtbf)}, do not end within {MOST_EVENTS:,} checkpoints and failures; "
                    "see --interval, --tokens, --failure-rate and --restart-time"
                ) from None
            self._memo.findings = Findings(plan, runs, goodputs(plan, self.iteration_time, stream))
        return self._memo.findings

    def measure(self, name: str) -> Estimate:
        assert self.findings
        return estimate([MEASURES[name][2](self, self.findings.plan, run) for run in self.findings.runs])

    def best_interval(self) -> float | None:
        assert self.findings
        return max(self.findings.goodputs, key=self.findings.goodputs.__getitem__, default=None)

    def sheet(self) -> dict[str, float]:
        write_time = float(self.sheet_write_time or self.phase_times()["stall"])
        job = self.size / CHECKPOINT_BYTES, self.tokens, self.layout.gpus, self.sheet_flops or self.flop_rate
        files = self.split.tensor * self.split.pipeline
        return planning_sheet(*job, files, write_time, float(self.interval), self.price, self.failure_rate)

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        phases = ", ".join(f"{name} {brief_seconds(time)}" for name, time in self.phase_times().items())
        rows = [*super().summary(values), ("checkpoint", f"{brief_bytes(self.size)}, {self.mode}: {phases}")]
        if not (found := self.findings):
            return [*rows, ("campaign", "none, since the run stopped before all phases had ended")]
        sheet = self.sheet()

        def row(name: str, show: Callable[[float], str], planned: float | None = None) -> str:
            mean, low, high = self.measure(name)
            interval = f" ({show(low)} to {show(high)})" if low < high else ""
            return show(mean) + interval + ("" if planned is None else f"; the sheet has {show(planned)}")

        rows += [
            (
                "campaign",
                f"a checkpoint every {brief_seconds(found.plan.interval)}; "
                f"means of {len(found.runs)} seeds, with 95% intervals",
            ),
            ("goodput", row("goodput", "{:.2%}".format, 1 / (1 + sheet["impact"]))),
            ("days", row("days", "{:,.2f}".format, sheet["days"])),
            ("cost", row("cost", "{:,.0f}".format, sheet["cost"])),
            ("failures", row("failures", "{:,.1f}".format, sheet["failures"])),
            ("lost work", row("lostWork", lambda seconds: f"{seconds / 3600:,.1f} h")),
            (
                "storage",
                f"{row('storageHeld', brief_bytes)} held; "
                f"written {row('storageWritten', brief_bytes, sheet['bytesWritten'])}",
            ),
        ]
        if best := self.best_interval():
            young = f"Young's is {brief_seconds(youngs_interval(found.plan))}"
            rows.append(
                (
                    "best interval",
                    f"{brief_seconds(best)}, for a long-run goodput of {found.goodputs[best]:.2%}; {young}",
                )
            )
        return rows

    def own_limit(self, values: Mapping[str, float]) -> str:
        return "none over all phases together; --timeline shows each"

    def _plan(self, times: Mapping[str, float]) -> Campaign:
        layout, split, iteration = self.layout, self.split, self.iteration_time
        writers = split.gpus[:, 0].ravel()
        homes = (
            layout.gpu_hosts[gpus].tolist()
            for gpus in (writers, partners_of(layout, writers) if self.partner else writers)
        )
        return Campaign(
            work=math.ceil(self.tokens / (split.batch * self.sequence)) * iteration,
            interval=max(1, round(float(self.interval) / iteration)) * iteration,
            phases=Phases(
                times["stall"],
                times.get("drain", 0),
                times["restore"],
                times.get("local"),
                times.get("localRestore", 0),
            ),
            mtbf=DAY * 1000 / (self.failure_rate * layout.gpus) if self.failure_rate else math.inf,
            restart=float(self.restart_time),
            drain_every=self.drain_every,
            nodes=len(set(layout.gpu_hosts.tolist())),
            copies=dict(zip(*homes, strict=True)),
            wide_share=self.wide_failures,
        )


class _Memo:
    """What follows from the log, so a checkpoint need not hold it."""

    findings: Findings | None = None
