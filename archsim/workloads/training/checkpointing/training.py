"""The base of the workloads that take checkpoints. It joins the simulated phases, the campaigns and the sheet."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from archsim.cluster import TaskGraph
from archsim.cluster.graph.tasks import TaskRole, TaskTables
from archsim.cluster.run.job import Job
from archsim.cluster.trials import Interference, time_alone, time_beside
from archsim.config.system import SeparatePhases
from archsim.config.units import brief_seconds
from archsim.core.errors import ConfigError
from archsim.stats.estimates import Estimate, estimate_mean, estimate_share
from archsim.stats.invariants import Invariant
from archsim.stats.kinds import Statistic
from archsim.workloads.training.checkpointing.bandwidth import Need, needed_bandwidth
from archsim.workloads.training.checkpointing.campaign import Campaign, Outcome, Phases, TooLong
from archsim.workloads.training.checkpointing.estimate import (
    MAX_EVENTS,
    goodput_by_interval,
    simulate_seeds,
)
from archsim.workloads.training.checkpointing.flags import CheckpointFlags
from archsim.workloads.training.checkpointing.metrics import METRICS, Budget
from archsim.workloads.training.checkpointing.sheet import (
    CHECKPOINT_BYTES,
    DAY,
    FAILURE_RATE_GPUS,
    FLOPS_PER_PARAMETER_AND_TOKEN,
    SHARE_OF_PEAK,
    SheetInputs,
    planning_sheet,
)
from archsim.workloads.training.checkpointing.state import ModelState
from archsim.workloads.training.checkpointing.storage import BACKGROUND_PHASES, CheckpointTraffic
from archsim.workloads.training.tasks import only_host

MOSTLY_TRAINING = 0.7  # From this goodput on, the summary looks for the bottleneck in the iteration.
LONGEST_TRIAL = 1e5  # Seconds. A slower storage is scaled from this one, since a run's ticks end after 213 days.


class TrainedModel(NamedTuple):
    """What checkpoints and the planning sheet must know of a model and its layout."""

    parameters: float
    active_parameters: float  # Those that one token uses.
    replica_gpus: int  # The GPUs that hold one copy of the state.
    iteration_tokens: int | None  # None if nothing is simulated and no batch is given.


class Findings(NamedTuple):
    """The campaign that the simulated phases imply, and the results of running it."""

    plan: Campaign
    runs: list[Outcome]  # One for each seed.
    goodputs: dict[float, float]  # The long-run goodput of each interval that was tried.
    need: Need  # The storage bandwidth for the wanted goodput.


@dataclass
class _Results:
    """Holds the results once they are computed. They follow from the task log, so no saved simulation needs them."""

    interference: dict[str, Interference] | None = None
    findings: Findings | None = None


class CheckpointedTraining(CheckpointFlags):
    """A training whose iteration may be followed by a checkpoint and a restore, from which a campaign is made."""

    abstract = True

    # What a subclass defines.

    @property
    def trained_model(self) -> TrainedModel:
        """The model as it runs. Under `sheet_only`, `build` is not called, and this follows from the flags alone."""
        raise NotImplementedError

    @property
    def flop_rate(self) -> float:
        """The flops per second that each GPU achieved in the simulated iteration."""
        raise NotImplementedError

    def iteration_graph(self) -> TaskGraph:
        """Returns a new graph of only the iteration that `build` has chosen."""
        raise NotImplementedError

    # Building.

    def make_tasks(self) -> TaskTables:
        if not self.sheet_only:
            return super().make_tasks()
        self.sheet_inputs()  # This refuses what the sheet lacks, before the run.
        graph = TaskGraph()
        graph.delay(name="planning sheet")
        return graph.finish()

    def add_checkpoint(self, graph: TaskGraph, state: ModelState, after: int) -> None:
        """Adds the phases of a checkpoint and of its restore to the graph of an iteration, which the task ends."""
        scheme = self.scheme
        assert scheme
        if scheme.destination == "partner" and len(set(self.layout.gpu_hosts.tolist())) < 2:
            raise ConfigError(f"{self}: a checkpoint's partner needs a second node")
        self._traffic = CheckpointTraffic(self.layout, state, scheme, self.all_read)
        if cause := self._traffic.why_too_large():
            raise ConfigError(f"{self}: a checkpoint {cause}")
        self._phases = self._traffic.add_phases(graph, after)
        self._results = _Results()

    def declared_statistics(self) -> Sequence[Statistic]:
        statistics = super().declared_statistics()
        return [each for each in statistics if each.name == "sheet"] if self.sheet_only else statistics

    def declared_invariants(self) -> Sequence[Invariant]:
        return () if self.sheet_only else super().declared_invariants()

    # What was simulated.

    @property
    def takes_checkpoints(self) -> bool:
        """Whether the graph has a checkpoint's phases."""
        return self.scheme is not None and not self.sheet_only

    @property
    def size(self) -> int:
        """The bytes of a checkpoint."""
        return round(CHECKPOINT_BYTES * self.trained_model.parameters)

    @property
    def files(self) -> int:
        """The number of GPUs that write a checkpoint."""
        return len(self._traffic.writers)

    @property
    def phase_names(self) -> list[str]:
        """The phases of the checkpoint and the restore, in their order."""
        return list(self._phases) if self.takes_checkpoints else []

    def phase_times(self) -> dict[str, float]:
        """Returns the seconds of each phase of the checkpoint and the restore that has ended, by its name."""
        if not self.takes_checkpoints:
            return {}
        end_tick = dict(self.task_log()[["task", "end"]].tolist())
        seconds_per_tick = float(self.simulation.tick)
        return {
            name: (end_tick[phase.end] - end_tick[phase.before]) * seconds_per_tick
            for name, phase in self._phases.items()
            if phase.end in end_tick
        }

    def separate_phases(self, values: Mapping[str, float]) -> SeparatePhases | None:
        if not (seconds := self.phase_times()):
            return None
        goodput = values.get(f"{self}.goodput", math.nan)
        trains = f"the campaign trains for {goodput:.0%} of its time"
        if goodput >= MOSTLY_TRAINING:
            return SeparatePhases(self.iteration_time, f"{trains}, so the bottleneck is that of an iteration", "GPUs")
        note = "the bottleneck is that of one iteration, checkpoint and restore in a row"
        return SeparatePhases(max(self.iteration_time, *seconds.values()), f"{note}; {trains}" if goodput > 0 else note)

    def limit_of_campaign(self, values: Mapping[str, float]) -> str:
        """Returns the summary's bottleneck of a run with checkpoints in which no resource stands out."""
        if values.get(f"{self}.goodput", 0) >= MOSTLY_TRAINING:
            return "the training's waits: its GPUs are often idle; a run without checkpoints says what they wait for"
        return "none over all phases together; --timeline shows each"

    def interference(self) -> dict[str, Interference]:
        """Returns how each phase that runs beside the training fares there. All phases must have ended."""
        if self._results.interference is None:
            times = self.phase_times()
            names = [name for name in BACKGROUND_PHASES if name in times]
            iteration = self._jobs_for(self.iteration_graph().finish()) if names else []
            self._results.interference = {name: self._run_beside(iteration, name, times[name]) for name in names}
        return self._results.interference

    def _run_beside(self, iteration: Sequence[Job], phase: str, seconds_alone: float) -> Interference:
        found = time_beside(self.cluster, iteration, self._job_of(phase, TaskRole.BACKGROUND))
        return found._replace(seconds=max(found.seconds, seconds_alone)) if found else Interference(seconds_alone)

    def _job_of(self, phase: str, role: TaskRole) -> Job:
        """Returns a job of only the transfers of a phase."""
        part = self.allocation.layout if self.allocation else None
        return Job(self._traffic.by_phase[phase].as_graph(role), layout=part)

    # The campaign.

    @property
    def campaign_iteration(self) -> float:
        """The seconds of an iteration of the whole training: the measured ones, or else the simulated."""
        return self.measured_iteration or self.iteration_time

    def campaign(self) -> Campaign:
        """Returns the campaign that the parameters describe, with the simulated times. All phases must have ended."""
        times = self.phase_times()
        beside = self.interference()
        local = beside.get("local")
        drain = beside.get("drain", Interference(0))
        iteration = self.campaign_iteration
        iteration_tokens = self.trained_model.iteration_tokens
        assert iteration_tokens
        gpus = self.layout.gpus
        return Campaign(
            work=math.ceil(self.tokens / iteration_tokens) * iteration,
            interval=max(1, round(float(self.interval) / iteration)) * iteration,
            phases=Phases(
                stall=times["stall"],
                drain=drain.seconds,
                restore=times["restore"],
                local=local.seconds if local else None,
                local_restore=times.get("localRestore", 0),
                local_delay=local.delay if local else 0,
                drain_delay=drain.delay,
            ),
            mtbf=DAY * FAILURE_RATE_GPUS / (self.failure_rate * gpus) if self.failure_rate else math.inf,
            restart=float(self.restart_time),
            drain_every=self.drain_every,
            nodes=len(set(self.layout.gpu_hosts.tolist())),
            partner_of=self._traffic.partner_of(),
            wide_share=self.wide_failures,
            soft_share=self.soft_failures,
        )

    @property
    def findings(self) -> Findings | None:
        """The results of the campaigns, which run when first asked for. It is None until all phases have ended."""
        if not self.takes_checkpoints:
            return None
        if self._results.findings is None and len(self.phase_times()) == len(self._phases):
            self._results.findings = self._run_campaigns(self.campaign())
        return self._results.findings

    def measure(self, name: str) -> Estimate:
        """Returns the mean over the seeds, with its confidence interval, of the figure of this name in METRICS."""
        findings = self.findings
        assert findings
        budget = Budget(
            work=findings.plan.work,
            gpus=self.layout.gpus,
            price=self.price,
            checkpoint_bytes=self.size,
            checkpoints_kept=self.keep,
            storage_price=self.storage_price,
            storage_bandwidth=max(self.cluster.network.storage_rates),
            storage_bandwidth_price=self.storage_bandwidth_price,
        )
        values = [METRICS[name].value_of(budget, run) for run in findings.runs]
        if METRICS[name].unit == "Ratio":  # A share of the campaign's time.
            return estimate_share(values, [run.seconds for run in findings.runs])
        return estimate_mean(values)

    def best_interval(self) -> float | None:
        """Returns the tried interval between checkpoints with the best long-run goodput, or None if nothing fails."""
        assert self.findings
        goodputs = self.findings.goodputs
        return max(goodputs, key=lambda interval: goodputs[interval], default=None)

    def _run_campaigns(self, campaign: Campaign) -> Findings:
        """Runs the campaign under each seed, and tries other intervals and bandwidths. Refuses one that never ends."""
        seed = self.simulation.stream(f"{self}.failures")
        try:
            runs = simulate_seeds(campaign, seed, self.campaigns)
        except TooLong:
            raise ConfigError(
                f"{self}: {campaign.work / DAY:,.0f} days of training, with a failure every "
                f"{brief_seconds(campaign.mtbf)}, do not end within {MAX_EVENTS:,} checkpoints and failures; "
                "see --interval, --tokens, --failure-rate and --restart-time"
            ) from None
        goodputs = goodput_by_interval(campaign, self.campaign_iteration, seed)
        return Findings(campaign, runs, goodputs, self._find_need(campaign, runs, seed))

    def _find_need(self, campaign: Campaign, runs: Sequence[Outcome], seed: int) -> Need:
        """Searches the storage's bandwidth. For each that it tries, it simulates the storage's transfers again."""
        assert self.scheme
        present = self.cluster.network.storage_rates.write
        jobs = {phase: self._job_of(phase, TaskRole.REQUIRED) for phase in (self.scheme.storage_phase, "restore")}

        def times_at(bandwidth: float) -> Mapping[str, float]:
            simulated = max(bandwidth, self.size / LONGEST_TRIAL)
            stretch = simulated / bandwidth
            return {phase: time_alone(self.cluster, job, simulated / present) * stretch for phase, job in jobs.items()}

        present_times = times_at(present)

        def campaign_at(bandwidth: float) -> Campaign:
            """Changes the phases by as much as their transfers change. A restore's collectives stay as they are."""
            phases = campaign.phases
            times = times_at(bandwidth)
            changed = {name: max(0, getattr(phases, name) + times[name] - present_times[name]) for name in times}
            return campaign._replace(phases=phases._replace(**changed))

        return needed_bandwidth(campaign, runs, seed, campaign_at, self.size, self.goodput)

    # The planning sheet.

    def sheet(self) -> dict[str, float]:
        """Returns the planning sheet of this job, with the simulated flop rate and stall unless others are given."""
        return planning_sheet(*self.sheet_inputs())

    def sheet_inputs(self) -> SheetInputs:
        """Returns what the planning sheet starts from."""
        model = self.trained_model
        gpus = self.sheet_gpus or self.layout.gpus
        if self.sheet_only:
            all_write = (self.scheme.writers if self.scheme else self.writers) == "all"
            files = gpus if all_write else model.replica_gpus
            flop_rate = self.sheet_flops or self._flop_rate_without_a_run(model, gpus)
            write_time = self.size / self.cluster.network.storage_rates.write
            if model.replica_gpus > gpus:
                raise ConfigError(f"{self}: a replica has {model.replica_gpus:,} GPUs, and there are only {gpus:,}")
        else:
            files = self.files
            flop_rate = self.sheet_flops or self.flop_rate * self.iteration_time / self.campaign_iteration
            write_time = self.phase_times()["stall"]
        return SheetInputs(
            parameters=self.size / CHECKPOINT_BYTES,
            tokens=self.tokens,
            gpus=gpus,
            flop_rate=flop_rate,
            files=files,
            write_time=float(self.sheet_write_time or write_time),
            interval=float(self.interval),
            price=self.price,
            failure_rate=self.failure_rate,
            active_parameters=model.active_parameters,
        )

    def _flop_rate_without_a_run(self, model: TrainedModel, gpus: int) -> float:
        """Returns a GPU's flops per second as the sheet counts them: by a measured iteration, or else by its peak."""
        if not self.measured_iteration:
            return SHARE_OF_PEAK * only_host(self, self.layout).peak.half_flops
        if not model.iteration_tokens:
            raise ConfigError(f"{self}: under --sheet-only, --iteration-time needs the --batch of that iteration")
        flops = FLOPS_PER_PARAMETER_AND_TOKEN * model.active_parameters * model.iteration_tokens
        return flops / (self.measured_iteration * gpus)
