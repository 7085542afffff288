"""A large language model's whole training run, with its checkpoints and its failures.

The cluster simulates each *phase* once, such as an iteration or the writing of a checkpoint. A *campaign* is the whole
training of weeks or months, put together from those phases' times under random failures. It is run once per seed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from archsim.cluster import Layout, TaskGraph
from archsim.cluster.hardware.host import Host
from archsim.config.param import Param
from archsim.config.units import brief_bytes, brief_seconds
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError
from archsim.stats.invariants import Reading, Share, SumOf
from archsim.stats.kinds import Formula, Window
from archsim.workloads.training.checkpointing.campaign import Campaign, Outcome, Phases, TooLong
from archsim.workloads.training.checkpointing.estimate import (
    MAX_EVENTS,
    Estimate,
    estimate_mean,
    goodput_by_interval,
    simulate_seeds,
    youngs_interval,
)
from archsim.workloads.training.checkpointing.metrics import METRICS, Job
from archsim.workloads.training.checkpointing.sheet import (
    CHECKPOINT_BYTES,
    DAY,
    FAILURE_RATE_GPUS,
    HOUR,
    planning_sheet,
)
from archsim.workloads.training.checkpointing.storage import MODES, add_phases, gpus_by_replica, local_copy_holders
from archsim.workloads.training.megatron import Megatron

_StatisticValue: TypeAlias = float | Mapping[str, float] | None


class Findings(NamedTuple):
    """The campaign that the simulated phases imply, and the results of running it."""

    plan: Campaign
    runs: list[Outcome]  # One for each seed.
    goodputs: dict[float, float]  # The long-run goodput of each interval that was tried.


class _FindingsCache:
    """Holds the findings once they are computed. They follow from the task log, so no saved simulation needs them."""

    findings: Findings | None = None


def _campaign_statistic(
    name: str, description: str, unit: str, value_of: Callable[[LlmCheckpoint, Findings], _StatisticValue]
) -> Formula:
    """Returns a statistic of the campaign, which has no line until all of a checkpoint's phases have ended."""

    def compute(window: Window) -> _StatisticValue:
        workload: LlmCheckpoint = window.owner
        return None if workload.findings is None else value_of(workload, workload.findings)

    return Formula(name, description, unit, compute)


def _mean_and_interval(name: str) -> tuple[Formula, Formula]:
    """Returns the two statistics of one of METRICS: its mean over the seeds, and that mean's confidence interval."""
    metric = METRICS[name]

    def mean(workload: LlmCheckpoint, _: Findings) -> float:
        return workload.measure(name).mean

    def interval(workload: LlmCheckpoint, _: Findings) -> dict[str, float]:
        estimate = workload.measure(name)
        return {"low": estimate.low, "high": estimate.high}

    return (
        _campaign_statistic(name, f"{metric.description}; the mean over the seeds", metric.unit, mean),
        _campaign_statistic(f"{name}Interval", f"95% confidence interval of the mean of {name}", metric.unit, interval),
    )


def _days_by_activity(reading: Reading) -> list[float]:
    """Returns the days of training, of stalls, of lost work and of restarts, which must add up to the campaign's."""
    work = reading.window.owner.findings.plan.work
    return [seconds / DAY for seconds in (work, reading["stalled"], reading["lostWork"], reading["restarting"])]


def _disk_space(host: Host) -> int | None:
    """Returns the bytes of a host's disks together, or None if it has disks of unlimited size."""
    if not host.disks:
        return 0
    return None if host.disk_size is None else host.disks * host.disk_size


class LlmCheckpoint(Megatron):
    """Simulates an iteration, a checkpoint and a restore, and from those a campaign under failures."""

    usual_machine = "ndv5-1024"
    needs_storage = True

    tokens = Param.Float(1.5e12, "Tokens on which the whole campaign trains", minimum=1, maximum=1e16)
    interval = Param.Latency("30min", "Training between checkpoints; rounded to whole iterations", minimum="1ms")
    mode = Param.Choice(MODES)("direct", "How a checkpoint is written")
    partner = Param.Bool(True, "Whether a hierarchical checkpoint also goes to another node's disks")
    drain_every = Param.Int(4, "One in this many hierarchical checkpoints goes on to shared storage", minimum=1)
    keep = Param.Int(3, "Checkpoints kept in shared storage", minimum=1)
    all_read = Param.Bool(False, "Whether every replica restores from shared storage, or one reads and broadcasts")
    restart_time = Param.Latency("10min", "Time from a failure to the start of the restore")
    failure_rate = Param.Float(1, "Failures per day and 1,000 GPUs", minimum=0, maximum=1e6)
    wide_failures = Param.Float(
        0.05, "Share of failures that destroy every node's local checkpoint, and not only one's", minimum=0, maximum=1
    )
    price = Param.Float(5, "Price of one GPU for one hour", minimum=0, maximum=1e9)
    campaigns = Param.Int(100, "Campaigns to average, each with its own seed of failures", minimum=1, maximum=100_000)
    sheet_flops = Param.Float(None, "A GPU's flop/s in the planning sheet; if not given, the simulated rate", minimum=1)
    sheet_write_time = Param.Latency(
        None, "Time to write a checkpoint in the planning sheet; if not given, the simulated stall", minimum="1ms"
    )

    statistics = (
        Formula("checkpointBytes", "Size of a checkpoint", "Byte", lambda window: window.owner.size),
        Formula(
            "phaseTime",
            "Time of each finished phase of writing and restoring a checkpoint",
            "Second",
            lambda window: window.owner.phase_times(),
        ),
        *(formula for name in METRICS for formula in _mean_and_interval(name)),
        _campaign_statistic(
            "campaignsRun",
            "Campaigns that were simulated and averaged, each with its own seed",
            "Count",
            lambda _, findings: len(findings.runs),
        ),
        _campaign_statistic(
            "youngInterval",
            "Young's interval between checkpoints, the square root of 2 x stall x MTBF",
            "Second",
            lambda _, findings: youngs_interval(findings.plan),
        ),
        _campaign_statistic(
            "recommendedInterval",
            "Interval between checkpoints with the best long-run goodput, among some around Young's",
            "Second",
            lambda workload, _: workload.best_interval(),
        ),
        _campaign_statistic(
            "goodputByInterval",
            "Long-run goodput of each interval between checkpoints that was tried, by its seconds",
            "Ratio",
            lambda _, findings: {f"{seconds:.0f}": goodput for seconds, goodput in findings.goodputs.items()} or None,
        ),
        _campaign_statistic(
            "sheet",
            "Estimates of Lockwood and Kartik's planning sheet, in bytes, seconds and days",
            "Count",
            lambda workload, _: workload.sheet(),
        ),
    )

    invariants = (
        Share("goodput"),
        Share("waste"),
        Share("goodputByInterval"),
        SumOf("days", "the training, stalls, lost work and restarts", _days_by_activity, tolerance=1e-6),
    )

    @property
    def size(self) -> int:
        """The bytes of a checkpoint."""
        return round(CHECKPOINT_BYTES * (self.parameters or self.split.model.parameters))

    def validate(self) -> None:
        super().validate()
        needing_local_copies = "partner", "drain_every", "wide_failures"
        self.refuse_unless(
            self.mode == "hierarchical", "only --mode hierarchical has local copies", *needing_local_copies
        )

    def build(self, layout: Layout) -> TaskGraph:
        """Returns one of Megatron's iterations, followed by the phases of a checkpoint and of its restore."""
        graph, iteration_end = self.add_iteration(layout)
        if self.mode == "hierarchical" and self.partner and len(set(layout.gpu_hosts.tolist())) < 2:
            raise ConfigError(f"{self}.partner needs a second node")
        self._check_room(layout)
        self._phases = add_phases(
            graph, layout, self.split, self.size, self.mode, self.partner, self.all_read, after=iteration_end
        )
        self._cache = _FindingsCache()
        return graph

    def decisions(self) -> object:
        """Returns Megatron's decisions, the size of a checkpoint, and the names of its phases in their order."""
        return {"training": super().decisions(), "checkpoint_bytes": self.size, "phases": list(self._phases)}

    def phase_times(self) -> dict[str, float]:
        """Returns the seconds of each phase of the checkpoint and the restore that has ended, by its name."""
        end_tick = dict(self.task_log()[["task", "end"]].tolist())
        seconds_per_tick = float(self.simulation.tick)
        return {
            name: (end_tick[phase.end] - end_tick[phase.before]) * seconds_per_tick
            for name, phase in self._phases.items()
            if phase.end in end_tick
        }

    @property
    def findings(self) -> Findings | None:
        """The results of the campaigns, which run when first asked for. It is None until all phases have ended."""
        if self._cache.findings is None:
            times = self.phase_times()
            if len(times) == len(self._phases):
                self._cache.findings = self._run_campaigns(self._campaign_of(times))
        return self._cache.findings

    def measure(self, name: str) -> Estimate:
        """Returns the mean over the seeds, with its confidence interval, of the figure of this name in METRICS."""
        findings = self.findings
        assert findings
        job = Job(findings.plan.work, self.layout.gpus, self.price, self.size, checkpoints_kept=self.keep)
        return estimate_mean([METRICS[name].value_of(job, run) for run in findings.runs])

    def best_interval(self) -> float | None:
        """Returns the tried interval between checkpoints with the best long-run goodput, or None if nothing fails."""
        assert self.findings
        goodputs = self.findings.goodputs
        return max(goodputs, key=lambda interval: goodputs[interval], default=None)

    def sheet(self) -> dict[str, float]:
        """Returns the planning sheet of this job, with the simulated flop rate and stall unless others are given."""
        return planning_sheet(
            parameters=self.size / CHECKPOINT_BYTES,
            tokens=self.tokens,
            gpus=self.layout.gpus,
            flop_rate=self.sheet_flops or self.flop_rate,
            files=self.split.tensor * self.split.pipeline,
            write_time=float(self.sheet_write_time or self.phase_times()["stall"]),
            interval=float(self.interval),
            price=self.price,
            failure_rate=self.failure_rate,
        )

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        phases = ", ".join(f"{name} {brief_seconds(seconds)}" for name, seconds in self.phase_times().items())
        rows = [*super().summary(values), ("checkpoint", f"{brief_bytes(self.size)}, {self.mode}: {phases}")]
        if self.findings is None:
            return [*rows, ("campaign", "none, since the run stopped before all phases had ended")]
        return rows + self._describe_campaign(self.findings)

    def own_limit(self, values: Mapping[str, float]) -> str:
        return "none over all phases together; --timeline shows each"

    def _describe_campaign(self, findings: Findings) -> list[tuple[str, str]]:
        """Returns the summary's rows on the campaign, with the planning sheet's figures beside the simulated ones."""
        sheet = self.sheet()
        interval = brief_seconds(findings.plan.interval)
        held = self._describe_metric("storageHeld", brief_bytes)
        written = self._describe_metric("storageWritten", brief_bytes, sheet["bytesWritten"])
        rows = [
            ("campaign", f"a checkpoint every {interval}; means of {len(findings.runs)} seeds, with 95% intervals"),
            ("goodput", self._describe_metric("goodput", "{:.2%}".format, 1 / (1 + sheet["impact"]))),
            ("days", self._describe_metric("days", "{:,.2f}".format, sheet["days"])),
            ("cost", self._describe_metric("cost", "{:,.0f}".format, sheet["cost"])),
            ("failures", self._describe_metric("failures", "{:,.1f}".format, sheet["failures"])),
            ("lost work", self._describe_metric("lostWork", lambda seconds: f"{seconds / HOUR:,.1f} h")),
            ("storage", f"{held} held; written {written}"),
        ]
        if best := self.best_interval():
            goodput = f"a long-run goodput of {findings.goodputs[best]:.2%}"
            youngs = brief_seconds(youngs_interval(findings.plan))
            rows.append(("best interval", f"{brief_seconds(best)}, for {goodput}; Young's is {youngs}"))
        return rows

    def _describe_metric(self, name: str, show: Callable[[float], str], in_sheet: float | None = None) -> str:
        """Returns a figure's mean and interval as text, such as "23.1 (22.9 to 23.3); the sheet has 22.0"."""
        estimate = self.measure(name)
        text = show(estimate.mean)
        if estimate.low < estimate.high:
            text += f" ({show(estimate.low)} to {show(estimate.high)})"
        if in_sheet is not None:
            text += f"; the sheet has {show(in_sheet)}"
        return text

    def _check_room(self, layout: Layout) -> None:
        """Refuses a mode that puts more of a checkpoint into some node's memory or disks than they hold."""
        host = layout.host(int(layout.gpu_hosts[0]))
        writers = gpus_by_replica(self.split)[0]
        if self.mode in ("async", "hierarchical"):
            staged = self._most_bytes_on_a_node(layout, [writers])
            self._require_room(staged, host.memory_size, "memory", "--memory-size")
        if self.mode == "hierarchical":
            # The disks keep the last checkpoint while they take the next.
            stored = 2 * self._most_bytes_on_a_node(layout, local_copy_holders(layout, writers, self.partner))
            self._require_room(stored, _disk_space(host), "disks", "--disks and --disk-size")

    def _most_bytes_on_a_node(self, layout: Layout, holders: list[Ints]) -> float:
        """Returns the most bytes that any node gets, if each array of GPUs holds one copy of a checkpoint's files."""
        files_per_copy = len(holders[0])
        files_by_node = np.bincount(layout.gpu_hosts[np.concatenate(holders)])
        return float(files_by_node.max() * self.size / files_per_copy)

    def _require_room(self, needed: float, capacity: int | None, store: str, flags: str) -> None:
        """Refuses to put `needed` bytes into a node's memory or disks, unless they fit. None is no limit."""
        if capacity is not None and needed > capacity:
            raise ConfigError(
                f"{self}: --mode {self.mode} puts {brief_bytes(needed)} into a node's {store}, "
                f"of {brief_bytes(capacity)}; see {flags}"
            )

    def _campaign_of(self, phase_times: Mapping[str, float]) -> Campaign:
        """Returns the campaign that the parameters describe, with the simulated times of the iteration and phases."""
        layout = self.layout
        iteration_time = self.iteration_time
        iterations = math.ceil(self.tokens / (self.split.batch * self.sequence))
        iterations_per_checkpoint = max(1, round(float(self.interval) / iteration_time))
        writers = gpus_by_replica(self.split)[0]
        holders = local_copy_holders(layout, writers, self.partner)
        # A campaign's nodes are the hosts with GPUs, numbered from 0. The layout also numbers the CPU machines.
        gpu_hosts, node_of_gpu = np.unique(layout.gpu_hosts, return_inverse=True)
        own_nodes = node_of_gpu[holders[0]].tolist()
        partner_nodes = node_of_gpu[holders[-1]].tolist()  # Without partners, the same nodes.
        return Campaign(
            work=iterations * iteration_time,
            interval=iterations_per_checkpoint * iteration_time,
            phases=Phases(
                stall=phase_times["stall"],
                drain=phase_times.get("drain", 0),
                restore=phase_times["restore"],
                local=phase_times.get("local"),
                local_restore=phase_times.get("localRestore", 0),
            ),
            mtbf=DAY * FAILURE_RATE_GPUS / (self.failure_rate * layout.gpus) if self.failure_rate else math.inf,
            restart=float(self.restart_time),
            drain_every=self.drain_every,
            nodes=len(gpu_hosts),
            partner_of=dict(zip(own_nodes, partner_nodes, strict=True)),
            wide_share=self.wide_failures,
        )

    def _run_campaigns(self, campaign: Campaign) -> Findings:
        """Runs the campaign under each seed, and tries other intervals. Refuses a campaign that would never end."""
        seed = self.simulation.stream(f"{self}.failures")
        try:
            runs = simulate_seeds(campaign, seed, self.campaigns)
        except TooLong:
            raise ConfigError(
                f"{self}: {campaign.work / DAY:,.0f} days of training, with a failure every "
                f"{brief_seconds(campaign.mtbf)}, do not end within {MAX_EVENTS:,} checkpoints and failures; "
                "see --interval, --tokens, --failure-rate and --restart-time"
            ) from None
        return Findings(campaign, runs, goodput_by_interval(campaign, self.iteration_time, seed))
