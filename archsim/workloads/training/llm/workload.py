"""`--workload llm`: one iteration of a language model's training, and what follows from it for the whole training."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NoReturn

from archsim.cluster import Layout, TaskGraph
from archsim.cluster.graph.spmd import Expansion
from archsim.cluster.hardware.gpus import Gpu
from archsim.cluster.run.gantt import Chart
from archsim.cluster.run.loaded_job import LoadedJob
from archsim.config.param import Param
from archsim.config.units import brief_bytes, brief_seconds
from archsim.core.errors import ConfigError
from archsim.io.notices import notify
from archsim.stats.invariants import Invariant
from archsim.stats.kinds import Statistic, ratio
from archsim.workloads.training.checkpointing.state import ModelState, state_of_plan
from archsim.workloads.training.checkpointing.statistics import checkpoint_invariants, checkpoint_statistics
from archsim.workloads.training.checkpointing.summary import describe_checkpoints, describe_sheet
from archsim.workloads.training.checkpointing.training import CheckpointedTraining, TrainedModel
from archsim.workloads.training.llm import statistics as llm_statistics
from archsim.workloads.training.llm.bound import MessageTimes
from archsim.workloads.training.llm.chart import chart_of
from archsim.workloads.training.llm.flags import DEFAULT_BATCH_TOKENS, MODEL_FLAGS, Choices, LlmFlags
from archsim.workloads.training.llm.iteration import Iteration
from archsim.workloads.training.llm.memory import Memory, memory_by_stage, peak_memory
from archsim.workloads.training.llm.plan import TrainingPlan
from archsim.workloads.training.llm.ranking import WINNERS, Ranking, Search, fitting_plan
from archsim.workloads.training.llm.summary import RANKING_FILE, describe_plan, describe_ranking, ranking_as_csv
from archsim.workloads.training.llm.timing import kernels_seconds
from archsim.workloads.training.models.architecture import Architecture
from archsim.workloads.training.models.costs import CostModel
from archsim.workloads.training.tasks import only_host

SECONDS_PER_HOUR = 3600
HOURS_PER_DAY = 24
TRIED_WITHOUT_RANK = 3  # Plans that are simulated if no flag gives a layout, and plain data parallelism does not fit.
MEMORY_MARGIN = 0.05  # The summary remarks on a layout that leaves less of a GPU's memory free.
LEAST_SHOWN_SHARE = 0.0005  # The summary leaves out smaller parts of the time.


class Llm(LlmFlags, CheckpointedTraining):
    """Trains a language model, dense or of experts, with any mix of the usual kinds of parallelism."""

    usual_machine = "dgx-h100"
    keeps_collectives_alone = True
    model_flags = (*MODEL_FLAGS, "sequence", "tensor_parallel", "pipeline_parallel")

    tokens = Param.Float(1e12, "Tokens of the whole training, for its days and its cost", minimum=1, maximum=1e18)
    rank = Param.Bool(False, "Whether to search the layouts that the flags leave open, and run the fastest")
    rank_limit = Param.Int(40, "Most layouts that --rank simulates", minimum=1, maximum=100_000)
    fold_replicas = Param.Bool(
        True, "Whether one GPU of each stage runs for all, with each message simulated only once", timing=True
    )

    statistics: ClassVar[Sequence[Statistic]] = (
        *llm_statistics.STATISTICS,
        *checkpoint_statistics(days="campaignDays", cost="campaignCost"),
    )
    invariants: ClassVar[Sequence[Invariant]] = (*llm_statistics.INVARIANTS, *checkpoint_invariants("campaignDays"))

    @property
    def plan(self) -> TrainingPlan:
        """The model, the batch, and their division among the GPUs, as they run."""
        return self._iteration.plan

    @property
    def ranking(self) -> Ranking | None:
        """The layouts that were simulated to choose that plan, if any were."""
        return self._ranking

    @property
    def memories(self) -> list[Memory]:
        """The peak memory of a GPU of each stage."""
        return self._memories

    @property
    def gpu_memory(self) -> int:
        """The bytes that a GPU has."""
        return self._costs.gpu.memory

    @property
    def message_bytes(self) -> dict[str, float]:
        """The bytes of one GPU's messages in an iteration, by their kind of parallelism."""
        return self._iteration.message_bytes

    @property
    def tokens_per_second(self) -> float:
        """The tokens on which all GPUs together train per second."""
        return ratio(self.plan.batch * self.plan.sequence, self.iteration_time)

    @property
    def flop_rate(self) -> float:
        """The model's flops per second and GPU, without recomputation."""
        return self.tokens_per_second * self.plan.model.flops_per_token(self.plan.sequence) / self.layout.gpus

    @property
    def mfu(self) -> float:
        """That rate, over the GPU's peak in 16 bits."""
        return self.flop_rate / self._host.peak.half_flops

    @property
    def days(self) -> float:
        """The days that `tokens` take, without failures and checkpoints. A measured iteration's time counts here."""
        tokens_per_second = ratio(self.plan.batch * self.plan.sequence, self.campaign_iteration)
        return ratio(self.tokens, tokens_per_second) / SECONDS_PER_HOUR / HOURS_PER_DAY

    @property
    def cost(self) -> float:
        """The price of all GPUs for those days."""
        return self.days * HOURS_PER_DAY * self.layout.gpus * self.price

    @property
    def trained_model(self) -> TrainedModel:
        if self.sheet_only:
            model = self.architecture()
            replica_gpus = (self.tensor_parallel or 1) * (self.pipeline_parallel or 1)
            tokens = self.batch * self.sequence_of(model) if self.batch else None
        else:
            model, mesh = self.plan.model, self.plan.mesh
            replica_gpus = mesh.tensor * mesh.pipeline * mesh.shard
            tokens = self.plan.batch * self.plan.sequence
        return TrainedModel(model.parameters, model.active_parameters, replica_gpus, tokens)

    def time_by_part(self) -> dict[str, float] | None:
        """Returns the seconds of an iteration by part, as a mean over the stages; or None until it has ended."""
        if math.isnan(self.iteration_time):
            return None
        sums = self.cluster.execution.end_tick_sums()
        ticks = self._iteration.ledger.ticks(lambda tasks: sums[self.loaded_job.in_run(self._first_instances[tasks])])
        seconds = {part: each * float(self.simulation.tick) / self.plan.mesh.pipeline for part, each in ticks.items()}
        seconds["bubble"] = 0
        idle = max(0.0, self.iteration_time - math.fsum(seconds.values()))
        seconds["bubble" if self.plan.mesh.pipeline > 1 else "imbalance"] += (
            idle  # One stage idles only for stragglers.
        )
        return seconds

    def validate(self) -> None:
        LlmFlags.validate(self)
        CheckpointedTraining.validate(self)
        self.refuse_unless(self.rank, "it is for --rank", "rank_limit")

    def build(self, layout: Layout) -> TaskGraph:
        self._host = only_host(self, layout)
        self._costs = CostModel.of(self._host.kernel_model, self.stack.stack)
        if self.precision == "fp8" and not self._costs.gpu.fp8_speed:
            raise ConfigError(f"{self}.precision is fp8, which the GPU {self._host.gpu} does not have")
        self._ranking: Ranking | None = None
        plan = self._choose_plan(self.architecture(), layout)
        if 0 < plan.model.positions < plan.sequence:
            notify(f"{self}.sequence is beyond the {plan.model.positions:,} positions that the model has learned")
        self._memories = memory_by_stage(plan)
        self._iteration = Iteration(plan, self._costs)
        graph, self._first_instances = self._expand(self._iteration)
        if self.takes_checkpoints:
            self.add_checkpoint(graph, self._state_to_save(), after=int(self._first_instances[self._iteration.end]))
        return graph

    def iteration_graph(self) -> TaskGraph:
        return self._expand(self._iteration).graph

    def decisions(self) -> object:
        """Returns the mesh and the other choices that a search may have made."""
        if self.sheet_only:
            return None
        plan = self.plan
        return [*plan.mesh, plan.batch, plan.microbatch, plan.chunks, plan.schedule, plan.zero, sorted(plan.recomputed)]

    def make_chart(self, job: LoadedJob) -> Chart:
        if self.sheet_only:
            return super().make_chart(job)
        job.execution.sum_end_ticks()  # For `time_by_part`.
        return chart_of(self._iteration, self._first_instances, job)

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        if self.sheet_only:
            return describe_sheet(self)
        peak = max(self._memories, key=lambda memory: memory.total)
        rows = describe_plan(self.plan)
        if self._ranking:
            rows += describe_ranking(self._ranking, in_full=self.rank)
        rows.append(("GPU memory", f"{brief_bytes(peak.total)} of {brief_bytes(self.gpu_memory)}: {peak.describe()}"))
        if peak.total > (1 - MEMORY_MARGIN) * self.gpu_memory and self._host.gpu_memory is None:
            rows.append(("", "that leaves little for the runtime's buffers; a lower --gpu-memory keeps a margin"))
        iteration_row, *other_rows = super().summary(values)
        rows.append(iteration_row)
        if seconds := self.time_by_part():
            shares = {part: each / self.iteration_time for part, each in seconds.items()}
            shown = (f"{part} {share:.1%}" for part, share in shares.items() if share >= LEAST_SHOWN_SHARE)
            rows.append(("time", ", ".join(shown)))
            rows.append(other_rows.pop(0))
            price = f"a cost of {self.cost:,.0f} at {self.price:g} per GPU-hour"
            days = f"{self.days:,.1f} days for {self.tokens:.3g} tokens"
            if self.measured_iteration:
                days += f" at the measured {brief_seconds(self.measured_iteration)} per iteration"
            if self.takes_checkpoints:
                days += ", without checkpoints and failures"
            rows.append(("training", f"{days}; {price}"))
        rows += other_rows
        return rows + describe_checkpoints(self) if self.takes_checkpoints else rows

    def describe_throughput(self, rate: float, values: Mapping[str, float]) -> str:
        per_gpu = f"{self.tokens_per_second / self.layout.gpus:,.0f} per GPU"
        flops = f"{self.flop_rate / 1e12:,.1f} TFLOP/s per GPU"
        return f"{self.tokens_per_second:,.0f} tokens/s, {per_gpu}; MFU {self.mfu:.1%}, {flops}"

    def time_on(self, gpu: Gpu) -> float:
        return kernels_seconds(self.plan, self._costs._replace(gpu=gpu))

    def own_limit(self, values: Mapping[str, float]) -> str:
        if self.takes_checkpoints or self.sheet_only:
            return self.limit_of_campaign(values)
        if not (seconds := self.time_by_part()):
            return super().own_limit(values)
        part = max(seconds, key=lambda name: seconds[name])
        return (
            f"no link or device was saturated; the largest part of the time is {part}, {brief_seconds(seconds[part])}"
        )

    def result_files(self) -> list[str]:
        return [*super().result_files(), RANKING_FILE]

    def write_results(self, folder: Path) -> None:
        super().write_results(folder)
        if self.rank and self._ranking:
            (folder / RANKING_FILE).write_text(ranking_as_csv(self._ranking), "utf-8")

    def _state_to_save(self) -> ModelState:
        """Returns where the plan's state lies, and refuses the flags that need replicas if all of it is sharded."""
        state = state_of_plan(self.plan, self.size)
        cause = "no two ranks hold the same part of the state, so each writes and reads its own"
        if self.writers == "one" and not state.is_replicated:
            raise ConfigError(f"{self}.writers cannot be one: {cause}")
        self.refuse_unless(state.is_replicated, cause, "all_read")
        return state

    def _expand(self, iteration: Iteration) -> Expansion:
        """Runs the stages in lockstep, unless something sets some of their GPUs or links apart from the others."""
        faults = self.cluster.faults
        has_one_slow_place = len(faults) == 1 and faults[0].share and not faults[0].time
        is_even = not (self.stragglers or self.background) and (not faults or has_one_slow_place)
        may_fold = self.fold_replicas and self.may_fold
        if may_fold and self.symmetry and is_even and self.trace_out is None:
            return iteration.in_lockstep()
        return iteration.written_out(may_fold)

    def _choose_plan(self, model: Architecture, layout: Layout) -> TrainingPlan:
        """Returns the plan that the flags give. It searches under `rank`, or if they give none that would fit."""
        if not self.rank:
            plan = self.plan_of(model, layout.gpus, self.given_choices, self.batch)
            cause = plan.why_indivisible()
            if not cause and (fitting := fitting_plan(self, plan, self.gpu_memory)):
                return fitting
            if self.given_choices != Choices():
                self._refuse(plan, "this layout", "; --rank finds one that does")
        batch = self.batch or self._batch_of_a_search(model, layout.gpus)
        search = Search(self, model, batch, layout, self._costs, MessageTimes(layout, self.cluster.collectives))
        winners, limit = (WINNERS, self.rank_limit) if self.rank else (1, TRIED_WITHOUT_RANK)
        self._ranking = search.run(winners, limit, self._simulate, self.simulation.announce)
        if self._ranking.ranked:
            return self._ranking.ranked[0].candidate.plan
        if thriftiest := search.thriftiest():
            self._refuse(thriftiest, "even the layout that needs least memory", "")
        raise ConfigError(f"{self}: no layout with these flags divides the model and a batch of {batch:,} evenly")

    def _batch_of_a_search(self, model: Architecture, gpus: int) -> int:
        """Returns one batch for all layouts: near the usual size, and a power of two times the GPUs' odd factor."""
        sequences = max(1, DEFAULT_BATCH_TOKENS // self.sequence_of(model))
        odd_factor = gpus // (gpus & -gpus)
        return odd_factor << max(0, round(math.log2(sequences / odd_factor)))

    def _simulate(self, plan: TrainingPlan) -> float:
        """Returns the seconds of a plan's iteration, in a dry run."""
        return self.dry_run(self._expand(Iteration(plan, self._costs)).graph).iteration * float(self.simulation.tick)

    def _refuse(self, plan: TrainingPlan, subject: str, advice: str) -> NoReturn:
        """Raises the error for a plan that does not divide, or does not fit."""
        if cause := plan.why_indivisible():
            raise ConfigError(f"{self}: {cause}")
        memory = peak_memory([plan, *self.thriftier_plans(plan)][-1])
        raise ConfigError(
            f"{self}: {subject} does not fit: a GPU would hold {brief_bytes(memory.total)}, and has "
            f"{brief_bytes(self.gpu_memory)} ({memory.describe()}){advice}"
        )
