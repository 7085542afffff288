"""One iteration of Megatron's schedule, as tasks.

A stage takes steps, each the pass of one microbatch through one chunk of layers. As in Megatron, sends and receives
block: a GPU computes, or takes part in its tensor group's collective, or talks to its neighbours, and never two.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from archsim.cluster import TaskGraph
from archsim.cluster.hardware.host import Host
from archsim.workloads.training.models.gpt import UPDATE_BYTES
from archsim.workloads.training.parallelism.split import Split

SUMS_A_LAYER = 2  # Allreduces of a pass: after the attention, and after the feed-forward network.


class Steps(NamedTuple):
    """Tasks whose firing r stands for the step r * period + residue."""

    tasks: Any
    period: int = 1
    residue: Any = 0


class Pass(NamedTuple):
    """By stage and replica."""

    begin: Any
    end: Any


class Iteration:
    def __init__(self, graph: TaskGraph, split: Split, host: Host, scatter: bool) -> None:
        self._graph, self._split, self._host, self._gpus = graph, split, host, split.gpus
        self._steps, self._size = split.microbatches * split.chunks, split.model.activation_bytes * split.microbatch
        self._scatter = scatter and split.tensor > 1 and split.pipeline > 1
        self._period = split.pipeline * split.chunks if split.chunks > 1 else 1
        self._forward, self._backward = self._add_pass(False), self._add_pass(True)
        for stage in range(split.pipeline):
            (f, f_end), (b, b_end), ahead = *self._of(stage), split.warmup(stage)
            for later, earlier, offset in ((f, f_end, -1), (f, b_end, -1 - ahead), (b, b_end, -1), (b, f_end, ahead)):
                self._order(later, earlier, offset)
            if stage + 1 < split.pipeline or split.chunks > 1:
                self._connect(stage, (stage + 1) % split.pipeline)
        self.end = self._add_update()

    def _of(self, stage: int) -> tuple[tuple[Steps, Steps], ...]:
        return tuple((Steps(way.begin[stage]), Steps(way.end[stage])) for way in (self._forward, self._backward))

    def _order(self, later: Steps, earlier: Steps, offset: int) -> None:
        """Step n of one needs the other's up to n + offset."""
        reach = later.residue + offset - earlier.residue + earlier.period
        self._graph.wait_by(later.tasks, earlier.tasks, later.period, reach, earlier.period, 1)

    def _some(self, residues: int, last: bool = False) -> dict[str, Any]:
        """The first or the last steps of each period."""
        residue = np.arange(residues)[:, None] + last * (self._period - residues)
        return {"period": self._period, "residue": residue}

    def _add_pass(self, backward: bool) -> Pass:
        graph, split, gpus, model = self._graph, self._split, self._gpus, self._split.model
        name, again = "backward" if backward else "forward", backward and split.recompute
        work = split.chunk_layers * (1 + backward + again)  # In forward passes of a layer.
        parts = split.chunk_layers * SUMS_A_LAYER * (1 + again) if split.tensor > 1 else 1
        begin, end = (graph.delay(np.zeros(gpus.shape[:2]), repeat=self._steps, name=name) for _ in range(2))
        ready = self._in_groups("allgather", self._size, 1) if self._scatter else begin
        graph.wait(ready, begin if self._scatter else [])
        seconds = split.microbatch * model.streamed_bytes(split.tensor) / self._host.model.memory_bandwidth
        flops = split.microbatch * model.layer_flops / split.tensor
        layers = graph.compute(gpus, work * seconds, flops=work * flops, parts=parts, repeat=self._steps, name=name)
        graph.wait(layers, ready[..., None])
        if split.tensor > 1:
            done = self._in_groups("allreduce", self._size * parts, parts)
            graph.follow(done[..., None], layers)
            graph.follow(layers, done[..., None], lag=1)
        else:
            done = layers[..., 0]
        graph.wait(end, done)
        # The logits follow the last stage's last chunk, and the backward pass begins with them.
        some = self._some(self._period // split.chunks or 1, last=not backward)
        owners = np.broadcast_to(gpus[-1], (len(some["residue"]), *gpus.shape[1:]))
        flops = (1 + backward) * split.microbatch * model.logit_flops / split.tensor
        logits = graph.compute(owners, flops=flops, repeat=self._steps // self._period, name=f"{name} logits")
        logits_at = Steps(logits, self._period, some["residue"][..., None])
        if backward:
            self._order(logits_at, Steps(ready[-1][:, None]), 0)
            graph.wait_by(layers[-1], logits, 1, (self._period - logits_at.residue) * parts, self._period * parts, 1)
        else:
            graph.wait_by(logits, done[-1][:, None], self._period, logits_at.residue + 1, 1, parts)
            self._order(Steps(end[-1][:, None]), logits_at, 0)
        return Pass(begin, end)

    def _in_groups(self, op: str, size: int, parts: int) -> Any:
        options: dict[str, Any] = {"parts": parts, "repeat": self._steps, "alone": True}
        return np.array([[self._graph.collective(op, g, size, **options) for g in stage] for stage in self._gpus])

    def _connect(self, near: int, far: int) -> None:
        """Interleaved, a stage talks once after each pair of passes, and the last one feeds the first's next chunk."""
        split, late = self._split, int(self._split.chunks > 1)
        shift = split.pipeline * (far == 0)
        some = self._some(self._period - shift) if shift else {"period": 1, "residue": np.zeros((1, 1), int)}
        ((nf, nf_end), (nb, nb_end)), ((ff, ff_end), (fb, fb_end)) = self._of(near), self._of(far)
        near_ahead, far_ahead = split.warmup(near), split.warmup(far)
        self._send(
            "activations",
            (near, far),
            some,
            [(nf_end, 0), (nb_end, late - near_ahead - 1), (ff_end, shift - 1), (fb_end, shift - 1 - far_ahead)],
            [(nf, 1), (nb, late - near_ahead), (ff, shift)],
        )
        self._send(
            "gradients",
            (far, near),
            some,
            [(fb_end, 0), (nb_end, shift - 1), (nf_end, shift + near_ahead - late)],
            [(fb, 1), (ff, far_ahead + 1), (nb, shift), (nf, shift + near_ahead + 1 - late)],
        )

    def _send(self, name: str, stages: tuple[int, int], some: dict[str, Any], after: Any, before: Any) -> None:
        """The send of step n comes after, and before, the steps n + offset of those tasks."""
        graph, size = self._graph, -(-self._size // self._split.tensor) if self._scatter else self._size
        options: dict[str, Any] = {"repeat": self._steps // some["period"], "name": name}
        posted, done = (graph.delay(np.zeros((len(some["residue"]), self._split.data)), **options) for _ in range(2))
        source, target = (np.broadcast_to(self._gpus[stage], (*posted.shape, self._split.tensor)) for stage in stages)
        graph.wait(done[..., None], graph.transfer(source, target, size, after=posted[..., None], **options))
        for steps, offset in after:
            self._order(Steps(posted, **some), steps, offset)
        for steps, offset in before:
            self._order(steps, Steps(done, **some), -offset)

    def _add_update(self) -> int:
        """Replicas sum their gradients, the two ends sum the embedding's, and the optimiser runs."""
        graph, split, gpus = self._graph, self._split, self._gpus
        ready = graph.delay(np.zeros((split.pipeline, split.tensor)), name="gradients ready")
        graph.wait_for_all(ready[:, None, :], self._backward.end[..., None])
        sizes = np.array([split.parameters_of(stage) for stage in range(split.pipeline)])
        for stage, part in np.ndindex(ready.shape) if split.data > 1 else ():
            group = gpus[stage, :, part]
            ready[stage, part] = graph.collective("allreduce", group, 2 * sizes[stage], after=ready[stage, part])
        seconds = sizes[:, None, None] * UPDATE_BYTES / self._host.model.memory_bandwidth
        updates = graph.compute(gpus, seconds, after=ready[:, None, :], name="optimiser")
        for replica, part in np.ndindex(gpus.shape[1:]) if split.pipeline > 1 else ():
            size, ends = 2 * split.model.embedding_parameters // split.tensor, [0, -1]
            tied = graph.collective("allreduce", gpus[ends, replica, part], size, after=ready[ends, part])
            graph.wait(updates[ends, replica, part], tied)
        return int(graph.delay(after=updates, name="end of the iteration"))
