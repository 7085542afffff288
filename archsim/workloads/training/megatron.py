"""A GPT on tensor, pipeline and data parallelism."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from archsim.cluster import GraphWorkload, Layout, TaskGraph
from archsim.cluster.hardware.host import Host
from archsim.config.param import Param
from archsim.config.units import brief_bytes, brief_seconds
from archsim.core.errors import ConfigError
from archsim.stats.invariants import BelowPeak, Invariant, Reading, Share
from archsim.stats.kinds import Formula, Statistic, Window, ratio
from archsim.workloads.training.models.gpt import Transformer, shaped_for
from archsim.workloads.training.parallelism.split import Split
from archsim.workloads.training.schedules.megatron import Iteration

DEFAULT_PARAMETERS, DEFAULT_BATCH = 7e9, 512
SIZE_TOLERANCE = 0.1  # Of a shape that is picked for a number of parameters.


def _ranking(window: Window) -> dict[str, float] | None:
    return {f"t{s.tensor}_p{s.pipeline}_d{s.data}": time for time, s in window.owner.ranked} or None


def _gpu_rate(reading: Reading) -> float:
    layout: Layout = reading.window.owner.layout
    return layout.host(layout.gpu_hosts[0]).model.half_flops


class Megatron(GraphWorkload):
    """Trains a GPT as Megatron-LM does, on all GPUs."""

    keeps_collectives_alone = True

    layers = Param.Int(None, "Transformer layers; with --hidden and --heads", minimum=1, maximum=10_000)
    hidden = Param.Int(None, "Hidden size", minimum=1, maximum=2**20)
    heads = Param.Int(None, "Attention heads", minimum=1, maximum=2**14)
    parameters = Param.Float(None, "Picks a shape of about this size instead; 7e9 if none", minimum=1e8, maximum=1e14)
    sequence = Param.Int(2048, "Tokens of a sequence", minimum=1, maximum=2**20)
    vocabulary = Param.Int(51_200, "Words", minimum=1, maximum=2**22)
    tensor_parallel = Param.Int(None, "GPUs that share a layer; none for the fewest that fit", minimum=1)
    pipeline_parallel = Param.Int(None, "Stages; none for the fewest that fit", minimum=1)
    batch = Param.Int(None, f"Sequences an iteration; none for about {DEFAULT_BATCH}", minimum=1, maximum=2**22)
    microbatch = Param.Int(1, "Sequences of a microbatch", minimum=1, maximum=2**22)
    interleave = Param.Int(1, "Chunks of layers on a stage; above 1, the interleaved schedule", minimum=1, maximum=256)
    recompute = Param.Bool(True, "Whether the backward pass runs the forward pass again, to save memory")
    scatter_gather = Param.Bool(True, "Whether a tensor group sends the next stage one copy in slices, or one each")
    rank = Param.Bool(False, "Whether to simulate each feasible (t, p, d) first, and run the fastest")

    statistics: ClassVar[Sequence[Statistic]] = (
        Formula("flopsPerGpu", "Flops a second, recomputation included", "(Count/Second)", lambda w: w.owner.flop_rate),
        Formula("parameters", "Of the model", "Count", lambda w: w.owner.split.model.parameters),
        Formula("tensorParallel", "t", "Count", lambda w: w.owner.split.tensor),
        Formula("pipelineParallel", "p", "Count", lambda w: w.owner.split.pipeline),
        Formula("dataParallel", "d", "Count", lambda w: w.owner.split.data),
        Formula(
            "bubbleFraction", "Share of the GPUs' time in which they did not compute", "Ratio", lambda w: w.owner.idle
        ),
        Formula("peakMemory", "Most that a GPU holds", "Byte", lambda w: w.owner.split.memory),
        Formula("rankedTime", "iterationTime of each feasible split, the fastest first", "Second", _ranking),
    )

    invariants: ClassVar[Sequence[Invariant]] = (
        Share("bubbleFraction"),
        BelowPeak("flopsPerGpu", "the rate that a GPU reaches", _gpu_rate),
    )

    @property
    def split(self) -> Split:
        return self._split

    @property
    def ranked(self) -> list[tuple[float, Split]]:
        return self._ranked

    @property
    def flop_rate(self) -> float:
        return ratio(
            self._split.batch * self._split.model.flops(self.recompute), self.iteration_time * self.layout.gpus
        )

    @property
    def idle(self) -> float:
        return 1 - self.steady_state.computing / self.layout.gpus

    def validate(self) -> None:
        shape = self.layers, self.hidden, self.heads
        if any(shape) and (not all(shape) or self.parameters):
            raise ConfigError(f"{self} takes either all of layers, hidden and heads, or parameters")
        if self.hidden and self.heads and self.hidden % self.heads:
            raise ConfigError(f"{self}.heads is {self.heads}, which does not divide the hidden size {self.hidden}")
        self.refuse_unless(not (self.tensor_parallel and self.pipeline_parallel), "t and p are both given", "rank")

    def build(self, layout: Layout) -> TaskGraph:
        return self.add_iteration(layout)[0]

    def add_iteration(self, layout: Layout) -> tuple[TaskGraph, int]:
        """Returns a new graph, and the task that ends the iteration. All are alike, since each ends in a flush."""
        hosts = {layout.host(host) for host in set(layout.gpu_hosts.tolist())}
        if len(hosts) != 1 or layout.in_detail.any():
            raise ConfigError(f"{self} needs GPUs, all in hosts of one kind")
        splits, tick = self._feasible(layout, host := hosts.pop()), float(self.simulation.tick)
        tried = ((self.dry_run(self._graph_of(split, host)[0]).iteration * tick, split) for split in splits)
        self._ranked = sorted(tried) if self.rank else []
        self._split = self._ranked[0][1] if self.rank else splits[0]
        return self._graph_of(self._split, host)

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        split, model = self._split, self._split.model
        shape = f"{model.layers} layers of {model.hidden:,}, {model.heads} heads"
        work = f"a batch of {split.batch:,} in {split.microbatches:,} microbatches a replica"
        rows = [
            ("model", f"{model.parameters / 1e9:,.1f} billion parameters: {shape}"),
            ("(t, p, d)", f"{split.name}; {work}; {brief_bytes(split.memory)} a GPU"),
        ]
        rows += [(f"rank {n}", f"{s.name} {brief_seconds(time)}") for n, (time, s) in enumerate(self._ranked[:5], 1)]
        return rows + super().summary(values)

    def describe_throughput(self, rate: float, values: Mapping[str, float]) -> str:
        return f"{self.flop_rate / 1e12:,.1f} TFLOP/s a GPU, {rate:,.1f} sequences/s; GPUs idle {self.idle:.1%}"

    def charted(self) -> tuple[Mapping[int, str], int]:
        """A GPU of each stage of the first replica."""
        gpus = self._split.gpus[:, 0, 0].tolist()
        return {gpu: f"stage {stage}, gpu{gpu}" for stage, gpu in enumerate(gpus)}, 1

    def result_files(self) -> list[str]:
        return [*super().result_files(), "ranking.csv"]

    def write_results(self, folder: Path) -> None:
        super().write_results(folder)
        if self._ranked:
            rows = (f"{s.tensor},{s.pipeline},{s.data},{time!r},{s.memory}\n" for time, s in self._ranked)
            (folder / "ranking.csv").write_text("".join(["t,p,d,seconds,bytes\n", *rows]))

    def _graph_of(self, split: Split, host: Host) -> tuple[TaskGraph, int]:
        graph = TaskGraph()
        end = Iteration(graph, split, host, self.scatter_gather).end
        graph.measure(end, samples=split.batch)
        return graph, end

    def _feasible(self, layout: Layout, host: Host) -> list[Split]:
        """Those with the fewest GPUs to a replica first, and among those the fewest stages."""
        divisors = [n for n in range(1, layout.gpus + 1) if layout.gpus % n == 0]
        tensors = (
            [self.tensor_parallel] if self.tensor_parallel else [n for n in divisors if host.gpus_per_node % n == 0]
        )
        pairs = [(t, p) for t in tensors for p in ([self.pipeline_parallel] if self.pipeline_parallel else divisors)]
        splits = [self._split_by(t, p, layout.gpus // (t * p)) for t, p in pairs if t * p in divisors]
        if not splits:
            raise ConfigError(f"{self}: tensor_parallel x pipeline_parallel must divide the {layout.gpus:,} GPUs")
        splits.sort(key=lambda split: (-split.data, split.pipeline))
        causes = [self._why_infeasible(split, host.model.memory) for split in splits]
        if all(causes):
            split, cause = min(
                zip(splits, causes, strict=True), key=lambda each: ("would hold" not in str(each[1]), each[0].data)
            )
            others = ", and no other split can" * (len(splits) > 1)
            raise ConfigError(f"{self}: (t, p, d) = {split.name} cannot run on {layout.gpus:,} GPUs{others}: {cause}")
        feasible = [split for split, cause in zip(splits, causes, strict=True) if not cause]
        like = (split._replace(model=feasible[0].model, batch=feasible[0].batch) for split in splits)
        return [
            split for split in like if not split.why_infeasible(host.model.memory)
        ]  # All on one model and one batch.

    def _why_infeasible(self, split: Split, room: int) -> str | None:
        if (
            not self.layers
            and abs(split.model.parameters / (self.parameters or DEFAULT_PARAMETERS) - 1) > SIZE_TOLERANCE
        ):
            return "no shape of that size divides so"
        return split.why_infeasible(room)

    def _split_by(self, tensor: int, stages: int, data: int) -> Split:
        text = self.sequence, self.vocabulary
        if self.layers and self.hidden and self.heads:
            model = Transformer(self.layers, self.hidden, self.heads, *text)
        else:
            model = shaped_for(
                self.parameters or DEFAULT_PARAMETERS, min(tensor, 1024), stages * self.interleave, *text
            )
        unit = data * self.microbatch * (stages if self.interleave > 1 else 1)
        batch = self.batch or -(-max(DEFAULT_BATCH, 8 * stages * data * self.microbatch) // unit) * unit
        return Split(model, tensor, stages, data, batch, self.microbatch, self.interleave, self.recompute)
