"""A model cut into stages, each on one GPU or several."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from archsim.cluster import Layout, TaskGraph
from archsim.cluster.hardware.routing import speeds
from archsim.config.param import Param
from archsim.config.units import brief_bytes, brief_seconds
from archsim.core.errors import ConfigError, excerpt
from archsim.stats.invariants import TOLERANCE, Share
from archsim.stats.kinds import Formula, Window
from archsim.workloads.training.job import TrainingJob
from archsim.workloads.training.parallelism.partition import candidate_plans
from archsim.workloads.training.parallelism.plans import PipelinePlan, Platform, Rules
from archsim.workloads.training.passes import Block, Passes, blocks_of, merged
from archsim.workloads.training.schedules.pipeline import Watch, flushing, one_forward_one_backward
from archsim.workloads.training.schedules.stash import Step, Usage, combined, follow
from archsim.workloads.training.sync.gradients import Synced, synchronise

MICROBATCHES_A_WORKER = 4


def _by_stage(name: str, description: str, unit: str, value: Callable[[Usage], float]) -> Formula:
    return Formula(name, description, unit, lambda w: {str(n): value(u) for n, u in enumerate(w.owner.usage())})


def _bubble(window: Window) -> float:
    idle = float(1 - window.owner.steady_state.computing / window.owner.layout.gpus)
    return 0.0 if -TOLERANCE < idle < 0 else idle


class Pipeline(TrainingJob):
    """Pipeline-parallel training, partitioned as PipeDream does."""

    schedule = Param.Choice(["1f1b", "gpipe", "naive"])("1f1b", "1f1b never flushes; naive has one minibatch in flight")
    microbatches = Param.Int(
        None, f"Into which gpipe cuts a minibatch; none for {MICROBATCHES_A_WORKER} a GPU", minimum=1, maximum=2**16
    )
    stashing = Param.Bool(True, "Whether 1f1b keeps each minibatch's version of the weights for its backward pass")
    replicas = Param.String(None, "Replicas of each stage, such as 15-1, or 'straight'; none to search them too")
    profile_stages = Param.Bool(False, "Whether the cuts are those of the profile's stage_id")
    max_cuts = Param.Int(20_000, "Most cuts of the graph that the planner searches", minimum=1, maximum=10**6)
    try_plans = Param.Int(1, "Good plans that are simulated first, to run the fastest", minimum=1, maximum=100)

    statistics = (
        Formula(
            "plannedBottleneck",
            "The plan's slowest stage, by PipeDream's formula",
            "Second",
            lambda w: w.owner.plan.bottleneck,
        ),
        Formula("stages", "Stages of the plan", "Count", lambda w: len(w.owner.plan.stages)),
        Formula(
            "stageReplicas",
            "GPUs of a stage",
            "Count",
            lambda w: {str(n): s.replicas for n, s in enumerate(w.owner.plan.stages)},
        ),
        Formula("bubbleFraction", "Share of the GPUs' time spent idle in the steady state", "Ratio", _bubble),
        Formula(
            "peakMemory", "Most that any GPU held", "Byte", lambda w: math.ceil(max(u.memory for u in w.owner.usage()))
        ),
        _by_stage("stageMemory", "Most that a GPU of a stage held", "Byte", lambda u: math.ceil(u.memory)),
        _by_stage("weightVersions", "Most versions of the weights that it held at once", "Count", lambda u: u.versions),
        _by_stage(
            "staleness", "Most updates between a forward pass and its backward pass", "Count", lambda u: u.staleness
        ),
        Formula(
            "versionMismatches",
            "Backward passes that did not have their forward pass's version",
            "Count",
            lambda w: sum(u.mismatches for u in w.owner.usage()),
        ),
    )

    @property
    def plan(self) -> PipelinePlan:
        return self._plan

    invariants = (Share("bubbleFraction"),)

    def validate(self) -> None:
        super().validate()
        self.refuse_unless(self.schedule == "gpipe", "it is for --schedule gpipe", "microbatches")
        self.refuse_unless(self.schedule == "1f1b", "only --schedule 1f1b has several versions", "stashing")
        self.refuse_unless(bool(self.profile), "there is no --profile", "profile_stages")

    def build(self, layout: Layout) -> TaskGraph:
        self._profile = self.load_profile(layout)
        self._pieces = {"1f1b": None, "naive": 1}.get(
            self.schedule, self.microbatches or MICROBATCHES_A_WORKER * layout.gpus
        )
        rules = Rules(
            self.stashing, self._pieces, self._fixed_replicas(layout.gpus), self.profile_stages, self.max_cuts
        )
        plans = candidate_plans(self._profile, self._platform(layout), rules, self.try_plans)
        self._tried = len(plans)
        self._plan = (
            min(plans, key=lambda plan: self.dry_run(self._graph_of(plan)[0]).iteration) if plans[1:] else plans[0]
        )
        graph, self._watches = self._graph_of(self._plan)
        return graph

    def charted(self) -> tuple[Mapping[int, str], int]:
        tracks = {int(watch.gpu): f"stage {watch.stage}, gpu{watch.gpu}" for watch in self._watches}
        return tracks, 6 if self.schedule == "1f1b" else 2

    def usage(self) -> list[Usage]:
        """For each stage."""
        log, stages = self.task_log(), self._plan.stages
        owner, step = np.full(len(self.tasks.tasks), -1), np.zeros(len(self.tasks.tasks), int)
        for number, watch in enumerate(self._watches):
            for kind, tasks in zip(Step, (watch.forward, watch.backward, [watch.update]), strict=True):
                owner[tasks], step[tasks] = number, kind
        order = log["task"][np.argsort(owner[log["task"]], kind="stable")]
        bounds = np.searchsorted(owner[order], np.arange(len(self._watches) + 1))
        found: list[list[Usage]] = [[] for _ in stages]
        for number, watch in enumerate(self._watches):
            layers = [self._profile.layers[n] for n in stages[watch.stage].layers]
            held = sum(layer.activation + layer.kept for layer in layers) + (
                watch.stage and stages[watch.stage - 1].sent
            )
            steps = step[order[bounds[number] : bounds[number + 1]]].tolist()
            weights = sum(layer.parameters for layer in layers)
            found[watch.stage].append(follow(steps, self.stashing, weights, held / (self._pieces or 1)))
        return [combined(own) for own in found]

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        plan, path, layers = self._plan, self.path(), self._profile.layers
        shape = "-".join(str(stage.replicas) for stage in plan.stages)
        best = f", the fastest of {self._tried} simulated" * (self._tried > 1)
        rows = [
            (
                "pipeline",
                f"{self._profile.name} as {shape}{best}; planned at {brief_seconds(plan.bottleneck)} a minibatch",
            )
        ]
        if 1 < len(plan.stages) <= 16:
            rows.append(("cuts", "after " + ", ".join(layers[stage.layers[-1]].name for stage in plan.stages[:-1])))
        if not plan.complete:
            rows.append(
                ("warning", "the graph has more cuts than were searched, so a better plan may exist; see --max-cuts")
            )
        if idle_gpus := sum(max(0, stage.replicas - (self._pieces or stage.replicas)) for stage in plan.stages):
            rows.append(("warning", f"{idle_gpus} replicas get no microbatch; try --replicas straight"))
        iteration, *rest = super().summary(values)
        rows.append(iteration)
        late = self.iteration_time > 1.25 * plan.bottleneck and not self.layout.in_detail.any()
        if late and self._pieces is None and self._tried == 1:
            rows.append(("note", "that is well above the plan; --try-plans 6 may find a faster one"))
        versions = max(values[f"{path}.weightVersions::{n}"] for n in range(len(plan.stages)))
        return [
            *rows,
            ("GPU memory", f"{brief_bytes(values[f'{path}.peakMemory'])} at most; weight versions: {versions}"),
            *rest,
        ]

    def describe_throughput(self, rate: float, values: Mapping[str, float]) -> str:
        idle = f"GPUs idle {values[f'{self.path()}.bubbleFraction']:.1%} of the time"
        return f"{rate:,.1f} {'samples' if self._profile.batch else 'minibatches'}/s under {self.schedule}; {idle}"

    def _fixed_replicas(self, workers: int) -> tuple[int, ...] | None:
        if self.replicas in (None, "straight"):
            return (1,) * workers if self.replicas else None
        try:
            return tuple(map(int, str(self.replicas).replace(",", "-").split("-")))
        except ValueError:
            raise ConfigError(
                f"{self}.replicas = {excerpt(self.replicas)}: expected 'straight', or such as 15-1"
            ) from None

    def _platform(self, layout: Layout) -> Platform:
        sizes = set(np.bincount(layout.gpu_hosts)[layout.gpu_hosts].tolist())
        if len(sizes) > 1:
            raise ConfigError(f"{self}: the planner needs equally many GPUs in each host")
        size = sizes.pop()
        inner, outer = speeds(layout, [0, 0], [size - 1, size % layout.gpus])[0].tolist()
        total = min(float(layout.host_bandwidth()[layout.gpu_hosts].min()), size * outer)
        return Platform(layout.gpus, size, inner, min(total, inner), total / size, self.gpu_memory_bytes(layout))

    def _graph_of(self, plan: PipelinePlan) -> tuple[TaskGraph, list[Watch]]:
        graph, layers = TaskGraph(), self._profile.layers
        blocks, in_detail = [], self.layout.in_detail.any()
        for number, stage in enumerate(plan.stages):  # Only replicas need the passes layer by layer, to overlap.
            own = [layers[n] for n in stage.layers]
            blocks.append(blocks_of(own) if stage.replicas > 1 or in_detail else [merged(f"stage {number}", own)])
        sync, samples = partial(self._synchronise, graph), self._profile.batch or 1
        if self._pieces is None:
            watches = one_forward_one_backward(graph, plan, blocks, sync, self.iterations or 24, samples)
        else:
            watches = flushing(graph, plan, blocks, sync, self.iterations or 2, samples, self._pieces)
        for watch in watches:
            graph.watch([*watch.forward, *watch.backward, watch.update])
        return graph, watches

    def _synchronise(self, graph: TaskGraph, gpus: Any, blocks: Sequence[Block], passes: Passes, count: int) -> Synced:
        """A stage on one GPU has nothing to exchange."""
        how = self.sync_settings()
        how = how if len(gpus) > 1 else how._replace(sync="ring")
        return synchronise(graph, self.layout, how, gpus, blocks, passes, range(self.layout.cpu_nodes), repeat=count)
