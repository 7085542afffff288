"""Every GPU trains the whole model on its own minibatch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from archsim.cluster import Layout, TaskGraph, host_of
from archsim.cluster.graph.tasks import Measure, TaskRole
from archsim.config.param import Param, VectorParam
from archsim.config.units import brief_bytes, brief_seconds
from archsim.core.errors import ConfigError
from archsim.stats.kinds import Formula, Window
from archsim.workloads.training.job import TrainingJob
from archsim.workloads.training.passes import Block, add_passes, blocks_of
from archsim.workloads.training.sync.gradients import synchronise
from archsim.workloads.training.sync.periods import Period, move_weights, periods_of
from archsim.workloads.training.sync.servers import Servers

MOST_LEAD = 10**4  # How many times more iterations a worker that waits for no other may run.


def _period_times(window: Window) -> dict[str, float] | None:
    self = window.owner
    if len(self._periods) == 1:
        return None
    tick = float(self.simulation.tick)
    return {str(start): self.steady_state_of(measure).iteration * tick for start, measure in self._measures.items()}


def _change_times(window: Window) -> dict[str, float] | None:
    log, tick = window.owner.task_log(), float(window.owner.simulation.tick)
    ends = dict(zip(log["task"].tolist(), log["end"].tolist(), strict=True))
    return {str(start): (ends[b] - ends[a]) * tick for start, a, b in window.owner._changes if b in ends} or None


class DataParallel(TrainingJob):
    """Data-parallel training, with allreduce, parameter servers or BytePS."""

    model_size = Param.DataSize(
        None, "Only exchange gradients of this size, and compute nothing", minimum="1B", maximum="1PB"
    )
    consistency = Param.Choice(["sync", "async", "bounded"])(
        "sync", "Whether servers wait for every worker's gradients"
    )
    staleness = Param.Int(
        2, "Iterations by which a worker may lead under --consistency bounded", minimum=0, maximum=1000
    )
    replicate = Param.Bool(False, "Whether a parameter server copies each update to the next before it answers")
    servers = VectorParam.Int([], "CPU machines in use at first, and after each resize; none for all", minimum=0)
    resize_at = VectorParam.Int([], "Iterations, from 0, before which that number changes", minimum=1, maximum=10**6)
    fail_at = Param.Int(None, "Iteration before which a CPU machine fails", minimum=1, maximum=10**6)
    fail_server = Param.Int(0, "Which one", minimum=0)
    detection_time = Param.Latency("1s", "Time until the others know", maximum="1d")

    statistics = (
        Formula(
            "periodTime", "iterationTime from each change of servers on, by its iteration", "Second", _period_times
        ),
        Formula("changeTime", "Time for which training stood still at each change", "Second", _change_times),
    )

    def validate(self) -> None:
        super().validate()
        if self.model_size and (self.model or self.profile):
            raise ConfigError(f"{self} has a model_size, and also a model or a profile; give one")
        with_compute = "precision", "overlap", "priority", "bucket_size"
        self.refuse_unless(not self.model_size, "--model-size has no layers", *with_compute)
        self.refuse_unless(self.sync != "ring", "--sync ring has no servers", "consistency")
        self.refuse_unless(self.consistency == "bounded", "it is for --consistency bounded", "staleness")
        self.refuse_unless(self.sync in ("ps", "ps-colocated"), "only parameter servers hold weights", "replicate")
        self.refuse_unless(self.sync in ("ps", "byteps"), "only ps and byteps use CPU machines", "servers", "fail_at")
        self.refuse_unless(self.fail_at is not None, "there is no --fail-at", "fail_server", "detection_time")
        if len(self.resize_at) != max(len(self.servers) - 1, 0) or list(self.resize_at) != sorted(set(self.resize_at)):
            raise ConfigError(f"{self}.resize_at must rise, and have one entry fewer than {self}.servers")

    def build(self, layout: Layout) -> TaskGraph:
        graph, self._blocks, self._periods = TaskGraph(), self._load(layout), self._plan_periods(layout)
        self._measures: dict[int, Measure] = {}  # By the period's first iteration.
        self._changes: list[tuple[int, int, int]] = []  # The iteration, and the tasks before and after.
        last = self._periods[-1]
        ends = [*(period.start for period in self._periods[1:]), last.start + self._warmup(last) + self._measured()]
        end, servers = 0, None
        for period, until in zip(self._periods, ends, strict=True):
            first, following, new = self._add_period(graph, layout, period, until - period.start)
            if period.start:
                graph.wait(first, self._add_change(graph, layout, period, servers, new, end))
            end, servers = following, new
        if self.replicate and not last.start and not (servers and len(servers.devices) > 1):
            raise ConfigError(f"{self}.replicate needs a second server")
        return graph

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        layout, size, path = self.layout, sum(block.parameters for block in self._blocks), self.path()
        rows = [
            ("training", f"{self._about}, {brief_bytes(size)}, on {layout.gpus:,} GPUs by {self.sync}"),
            *super().summary(values),
        ]
        if formula := self._formula(size):
            rows.insert(2, ("by formula", f"{brief_seconds(formula)} for the exchange alone, on ideal links"))
        for period in self._periods[1:]:
            if (pause := values.get(f"{path}.changeTime::{period.start}")) is not None:
                cause = "resize" if period.failed is None else "failure"
                when = f"{brief_seconds(pause)} before iteration {period.start}"
                rows.append((cause, f"{when}; then {len(period.cpu_nodes)} CPU machines"))
        return rows

    def describe_throughput(self, rate: float, values: Mapping[str, float]) -> str:
        text = f"{rate:,.1f} {'samples' if self._batch else 'minibatches'}/s"
        computing = sum(block.forward + block.backward for block in self._blocks)
        on_nodelets = self.layout.in_detail[self.layout.gpu_hosts].any()  # The blocks' times are then a guess.
        return text + f"; the passes alone take {brief_seconds(computing)}" * (computing > 0 and not on_nodelets)

    def _load(self, layout: Layout) -> list[Block]:
        profile = self.load_profile(layout)
        if self.model_size:
            self._about, self._batch = "gradients only", self.batch
            return [Block("model", 0, 0, 0, self.model_size)]
        self._about, self._batch = profile.name, profile.batch
        weights = sum(layer.parameters for layer in profile.layers)
        activations, room = (
            sum(layer.activation + layer.kept for layer in profile.layers),
            self.gpu_memory_bytes(layout),
        )
        if 2 * weights + activations > room:
            raise ConfigError(
                f"{profile.name} does not fit a GPU of {brief_bytes(room)}: its weights and gradients take "
                f"{brief_bytes(2 * weights)} and a minibatch's activations {brief_bytes(activations)}; "
                f"try {'a smaller --batch, ' * (not self.profile)}--workload pipeline or --gpu-memory"
            )
        return blocks_of(profile.layers)

    def _plan_periods(self, layout: Layout) -> list[Period]:
        counts = self.servers or [layout.cpu_nodes]
        try:
            periods = periods_of(counts, self.resize_at, self.fail_at, self.fail_server, layout.cpu_nodes)
        except ValueError as error:
            raise ConfigError(f"{self}: {error}") from None
        for period in periods:
            if self.sync == "ps" and not period.cpu_nodes:
                raise ConfigError(f"{self}: no parameter server is left at iteration {period.start}")
        return periods

    def _warmup(self, period: Period) -> int:
        """Without a barrier, workers need some iterations to drift as far apart as they may."""
        if self.consistency == "bounded":
            gain = min(max(self.slowdown - 1, 0.01), 1) if self.stragglers else 1  # On the slowest, an iteration.
            return max(8, round(3 / gain)) * (self.staleness + 1)
        if self.consistency == "async":
            return 4
        cached = any(host.has_cache() for host in self.cluster.hosts)
        return bool(period.start or cached) if self.model_size else 2

    def _measured(self) -> int:
        if self.consistency == "sync":
            return self.iterations or (1 if self.model_size else 3)
        if (self.iterations or 4) < 4:
            raise ConfigError(f"{self}.iterations must be at least 4 unless the workers are synchronous")
        return self.iterations or 16

    def _add_period(
        self, graph: TaskGraph, layout: Layout, period: Period, count: int
    ) -> tuple[Any, int, Servers | None]:
        """Returns the tasks that begin an iteration, and the one that ends the period."""
        gpus, synchronous = np.arange(layout.gpus), self.consistency == "sync"
        options: dict[str, Any] = {"repeat": count}
        if not synchronous and period is self._periods[-1]:  # The fast go on until the slowest is done.
            options = {"repeat": count * MOST_LEAD, "role": TaskRole.OPTIONAL}
        forward, backward, _ = passes = add_passes(graph, self._blocks, gpus, **options)
        synced = synchronise(
            graph, layout, self.sync_settings(), gpus, self._blocks, passes, period.cpu_nodes, **options
        )
        graph.wait(forward[0], backward[0], lag=1)
        graph.wait(forward[synced.blocks], synced.updated, lag=1)
        if self.consistency == "bounded" and synced.servers:
            graph.wait(forward[0], synced.applied, lag=self.staleness + 1)
        # An update may run well into the next forward pass, and the last iteration has none, so it is no steady mark.
        ends = synced.updated if self.model_size else backward[0]
        marks = graph.delay(
            np.zeros(() if synchronous else len(gpus)), after=ends, name="end of the iteration", **options
        )
        end = graph.delay(repeat=1, name="end of the period")
        graph.wait_by(end, [synced.updated, marks], 0, count, 1, 1)
        graph.watch([end, *np.ravel(marks)])
        if count > 1 or not self._warmup(period):
            self._measures[period.start] = graph.measure(
                marks,
                warmup=min(
                    self._warmup(period), count - 1 if synchronous or period is self._periods[-1] else count // 3
                ),
                firings=np.size(marks),
                samples=layout.gpus * (self._batch or 1),
            )
        return forward[0], end, synced.servers

    def _add_change(
        self, graph: TaskGraph, layout: Layout, period: Period, old: Servers | None, new: Servers | None, end: int
    ) -> int:
        wait = 0 if period.failed is None else float(self.detection_time)
        steps: list[Any] = [graph.delay(wait, after=end, repeat=1, name="detect the failure")]
        if old and new and new.update:
            workers = host_of(np.unique(layout.gpu_hosts, return_index=True)[1])
            size = sum(block.parameters for block in self._blocks)
            steps += move_weights(graph, old, new, period.failed, workers, size, self.replicate, steps[0])
        done: int = graph.delay(after=steps, repeat=1, name="servers changed")
        graph.watch(done)
        self._changes.append((period.start, end, done))
        return done

    def _formula(self, size: int) -> float | None:
        """The papers' time, where their assumptions hold. It is only printed."""
        layout = self.layout
        bandwidth = layout.host_bandwidth()
        if self.sync == "ring":  # The GPUs send, and may leave NICs unused.
            in_use = np.minimum(
                layout.of_hosts("gpus_per_node") * (layout.transport.stripes or layout.own_nics), layout.nics
            )
            bandwidth = (bandwidth * in_use / layout.nics)[layout.gpu_hosts]
        rates = set(bandwidth.tolist())
        n, k = len(set(layout.gpu_hosts.tolist())), len(self._periods[-1].cpu_nodes)
        if len(rates) > 1 or n < 2 or self.consistency != "sync" or not layout.has_one_link_a_nic():
            return None
        if self.sync == "ps":
            return float(max(1, n / k) * size / rates.pop())
        k = min(k, n) if self.sync == "byteps" else 0
        return float(2 * n * (n - 1) / (n * n + k * n - 2 * k) * size / rates.pop())
