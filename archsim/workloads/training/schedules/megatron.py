"""One iteration of Megatron's schedule, as tasks.

A stage takes steps, each the pass of one microbatch through one chunk of layers. Its forward steps and its backward
steps are each numbered from 0. As in Megatron, sends and receives block: a GPU computes, or takes part in its tensor
group's collective, or talks to its neighbours, and never two of these at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from archsim.cluster import TaskGraph
from archsim.cluster.graph.tasks import Closing, Replicas
from archsim.cluster.hardware.host import Host
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints
from archsim.workloads.training.models import BACKWARD_COST
from archsim.workloads.training.models.gpt import UPDATE_BYTES, VALUE_BYTES
from archsim.workloads.training.parallelism.split import Split
from archsim.workloads.training.tasks import add_joins

ALLREDUCES_PER_LAYER = 2  # In each pass: after the attention, and after the feed-forward network.


class Steps(NamedTuple):
    """Tasks whose firing r stands for the step r * period + residue. By default a task fires once per step.

    With a period of 4 and a residue of 1, a task stands for the steps 1, 5, 9 and so on.
    """

    tasks: Ints
    period: int = 1
    residue: Ints | int = 0


class StepSelection(TypedDict):
    """Some of the steps: those whose number, modulo `period`, is in the column `residue`."""

    period: int
    residue: Ints


class Pass(NamedTuple):
    """The tasks that begin and end each step of the forward or the backward pass, by stage and replica."""

    begin: Ints
    end: Ints


class StageSteps(NamedTuple):
    """The tasks that begin and end one stage's steps, by replica."""

    forward_begin: Steps
    forward_end: Steps
    backward_begin: Steps
    backward_end: Steps


class Iteration:
    """Adds one iteration to a graph: every stage's passes, the sends between stages, and the optimiser's step.

    A stage first runs `Split.warmup` forward steps, and then alternates one forward and one backward step. With a
    warm-up of 2, its order is F0 F1 F2 B0 F3 B1 and so on. With `scatter`, each GPU of a tensor group sends only a
    slice of the activations, which the receiving group gathers. `end` is the task that ends the iteration.

    With `fold`, the graph, which must be empty, gets only the first replica's passes and sends. Those stand for the
    other replicas' too, which the cluster writes out as far as it must.
    """

    def __init__(self, graph: TaskGraph, split: Split, host: Host, scatter: bool, fold: bool = False) -> None:
        self._graph = graph
        self._split = split
        self._host = host
        self._replicas = 1 if fold else split.data  # Those whose passes are added.
        self._gpus = split.gpus[:, : self._replicas]
        self._rank_tasks = [np.zeros((0, split.tensor), np.int64)]  # What a tensor group's ranks send side by side.
        self._computing_seconds = 0.0  # What each GPU spends on its layers.
        self._steps = split.microbatches * split.chunks  # Of each pass, on each stage.
        self._activation_bytes = split.model.activation_bytes * split.microbatch
        self._scatter = scatter and split.tensor > 1 and split.pipeline > 1
        # Interleaved, a stage takes p microbatches through each chunk in turn, so the pattern repeats after this many.
        self._period = split.pipeline * split.chunks if split.chunks > 1 else 1
        self._forward = self._add_pass(backward=False)
        self._backward = self._add_pass(backward=True)
        for stage in range(split.pipeline):
            steps = self._steps_of(stage)
            ahead = split.warmup(stage)
            # F(n) follows F(n - 1) and B(n - 1 - ahead). B(n) follows B(n - 1) and F(n + ahead).
            self._order(steps.forward_begin, steps.forward_end, -1)
            self._order(steps.forward_begin, steps.backward_end, -1 - ahead)
            self._order(steps.backward_begin, steps.backward_end, -1)
            self._order(steps.backward_begin, steps.forward_end, ahead)
            if stage + 1 < split.pipeline or split.chunks > 1:
                self._connect(stage, (stage + 1) % split.pipeline)
        ready = add_joins(graph, (split.pipeline, split.tensor), "gradients ready", {})
        self.end = self._add_update(ready)
        if self._replicas < split.data:
            # The last stage begins to sum its gradients while the last microbatch goes back through the other stages.
            closing = Closing(self.end, late_transfers=split.pipeline - 1, least_seconds=self._computing_seconds)
            rank_tasks = np.vstack([tasks.reshape(-1, split.tensor) for tasks in self._rank_tasks])
            graph.replicate(Replicas(np.arange(ready.min()), split.data, split.tensor, closing, rank_tasks))

    def _steps_of(self, stage: int) -> StageSteps:
        """Returns the tasks that begin and end a stage's forward and backward steps."""
        return StageSteps(
            forward_begin=Steps(self._forward.begin[stage]),
            forward_end=Steps(self._forward.end[stage]),
            backward_begin=Steps(self._backward.begin[stage]),
            backward_end=Steps(self._backward.end[stage]),
        )

    def _order(self, later: Steps, earlier: Steps, offset: int) -> None:
        """Makes step n of `later` wait until `earlier` has ended all its steps up to n + offset."""
        # Firing j of `later` is the step j * period + residue. The division counts `earlier`'s firings that are due.
        reach = later.residue + offset - earlier.residue + earlier.period
        self._graph.wait_by(
            later.tasks, earlier.tasks, scale=later.period, offset=reach, divisor=earlier.period, each=1
        )

    def _select_steps(self, count: int, last: bool = False) -> StepSelection:
        """Selects the first `count` steps of each period or, with `last`, the last `count`."""
        first = self._period - count if last else 0
        return {"period": self._period, "residue": first + np.arange(count)[:, None]}

    def _add_pass(self, backward: bool) -> Pass:
        """Adds the steps of the forward or the backward pass on all GPUs, as yet without their order.

        A step gathers its input if that was scattered, and then computes its chunk of layers, stopping for the tensor
        group's allreduce twice per layer. A backward step that recomputes also repeats the forward work and its
        allreduces.
        """
        graph = self._graph
        split = self._split
        name = "backward" if backward else "forward"
        work = split.chunk_layers * (BACKWARD_COST if backward else 1)  # In forward passes of one layer.
        allreduces = split.chunk_layers * ALLREDUCES_PER_LAYER
        if backward and split.recompute:
            work += split.chunk_layers
            allreduces *= 2
        parts = allreduces if split.tensor > 1 else 1

        begin = add_joins(graph, (split.pipeline, self._replicas), name, {"repeat": self._steps})
        end = add_joins(graph, (split.pipeline, self._replicas), name, {"repeat": self._steps})
        ready = begin
        if self._scatter:
            ready = self._collective_in_each_tensor_group("allgather", self._activation_bytes, parts=1)
            graph.wait(ready, begin)
        seconds = split.microbatch * split.model.streamed_bytes(split.tensor) / self._host.model.memory_bandwidth
        flops = split.microbatch * split.model.layer_flops / split.tensor
        layers = graph.compute(
            self._gpus, work * seconds, flops=work * flops, parts=parts, repeat=self._steps, name=name
        )
        self._computing_seconds += self._steps * work * (seconds + flops / self._host.model.half_flops)
        graph.wait(layers, ready[..., None])
        if split.tensor > 1:
            # Each part of the computation is followed by an allreduce, for which the next part waits.
            done = self._collective_in_each_tensor_group("allreduce", self._activation_bytes * parts, parts)
            graph.follow(done[..., None], layers)
            graph.follow(layers, done[..., None], lag=1)
        else:
            done = layers[..., 0]
        graph.wait(end, done)

        # The logits follow the last stage's last chunk, and the backward pass begins with them.
        logits = self._add_logits(backward)
        if backward:
            self._order(logits, Steps(ready[-1][:, None]), 0)
            # The layers of step n wait for the logits of all steps up to n. The wait counts the layers' parts.
            offset = (self._period - logits.residue) * parts
            graph.wait_by(layers[-1], logits.tasks, scale=1, offset=offset, divisor=self._period * parts, each=1)
        else:
            # The logits of step n wait for all parts of the steps up to n.
            offset = logits.residue + 1
            graph.wait_by(logits.tasks, done[-1][:, None], scale=self._period, offset=offset, divisor=1, each=parts)
            self._order(Steps(end[-1][:, None]), logits, 0)
        return Pass(begin, end)

    def _add_logits(self, backward: bool) -> Steps:
        """Adds the output layer's work on the last stage, for the steps that pass through the model's last chunk.

        Those are the last steps of each period in the forward pass, and the first in the backward pass.
        """
        split = self._split
        selection = self._select_steps(self._period // split.chunks, last=not backward)
        gpus = np.broadcast_to(self._gpus[-1], (len(selection["residue"]), self._replicas, split.tensor))
        flops = (BACKWARD_COST if backward else 1) * split.microbatch * split.model.logit_flops / split.tensor
        name = "backward logits" if backward else "forward logits"
        tasks = self._graph.compute(gpus, flops=flops, repeat=self._steps // self._period, name=name)
        return Steps(tasks, self._period, selection["residue"][..., None])

    def _collective_in_each_tensor_group(self, op: str, size: int, parts: int) -> Ints:
        """Adds a collective that every tensor group runs once per step. Returns the tasks, by stage and replica."""
        tasks: Ints = self._graph.collectives(op, self._gpus, size, parts=parts, repeat=self._steps, alone=True)
        return tasks

    def _connect(self, stage: int, next_stage: int) -> None:
        """Adds the sends of activations from a stage to the next, and of gradients back.

        A send blocks both stages, so it starts after the steps that precede it on either, and the steps that follow it
        on either wait for its end. With interleaving, a stage talks only after each pair of a forward and a backward
        step. The last stage then also feeds the first, whose step for the microbatch's next chunk comes p steps later.
        """
        split = self._split
        delay = 1 if split.chunks > 1 else 0  # The backward steps between a forward step and its send.
        wraps = next_stage == 0
        shift = split.pipeline if wraps else 0  # From a step of `stage` to the matching step of `next_stage`.
        selection: StepSelection = {"period": 1, "residue": np.zeros((1, 1), int)}  # Every step.
        if wraps:  # The model's last chunk sends no activations, and its first no gradients.
            selection = self._select_steps(self._period - shift)
        # `near` is this stage, and `far` the next. `ahead` is the forward steps by which each leads its backward ones.
        near = self._steps_of(stage)
        far = self._steps_of(next_stage)
        near_ahead = split.warmup(stage)
        far_ahead = split.warmup(next_stage)
        self._send(
            "activations",
            stage,
            next_stage,
            selection,
            after=[
                (near.forward_end, 0),
                (near.backward_end, delay - near_ahead - 1),
                (far.forward_end, shift - 1),
                (far.backward_end, shift - 1 - far_ahead),
            ],
            before=[
                (near.forward_begin, 1),
                (near.backward_begin, delay - near_ahead),
                (far.forward_begin, shift),
            ],
        )
        self._send(
            "gradients",
            next_stage,
            stage,
            selection,
            after=[
                (far.backward_end, 0),
                (near.backward_end, shift - 1),
                (near.forward_end, shift + near_ahead - delay),
            ],
            before=[
                (far.backward_begin, 1),
                (far.forward_begin, far_ahead + 1),
                (near.backward_begin, shift),
                (near.forward_begin, shift + near_ahead + 1 - delay),
            ],
        )

    def _send(
        self,
        name: str,
        sender: int,
        receiver: int,
        selection: StepSelection,
        after: Sequence[tuple[Steps, int]],
        before: Sequence[tuple[Steps, int]],
    ) -> None:
        """Adds, for the selected steps, a transfer from each GPU of one stage to its peer in another stage.

        `after` and `before` hold pairs of steps and an offset. The send of step n starts after step n + offset of each
        in `after`, and ends before step n + offset of each in `before` begins.
        """
        graph = self._graph
        split = self._split
        size = ceil_div(self._activation_bytes, split.tensor) if self._scatter else self._activation_bytes
        repeat = self._steps // selection["period"]
        shape = len(selection["residue"]), self._replicas
        posted = add_joins(graph, shape, name, {"repeat": repeat})
        done = add_joins(graph, shape, name, {"repeat": repeat})
        sources = np.broadcast_to(self._gpus[sender], (*shape, split.tensor))
        targets = np.broadcast_to(self._gpus[receiver], (*shape, split.tensor))
        transfers = graph.transfer(sources, targets, size, after=posted[..., None], repeat=repeat, name=name)
        graph.wait(done[..., None], transfers)
        self._rank_tasks.append(transfers)
        for steps, offset in after:
            self._order(Steps(posted, **selection), steps, offset)
        for steps, offset in before:
            self._order(steps, Steps(done, **selection), -offset)

    def _add_update(self, ready: Ints) -> int:
        """Adds the end of the iteration, and returns its last task.

        After all backward steps, the replicas sum their gradients, the first and the last stage sum those of the
        embedding that both hold, and the optimiser runs. `ready` has a join, which is to follow the backward steps, for
        each stage and position in a tensor group.
        """
        graph = self._graph
        split = self._split
        gpus = split.gpus
        graph.wait_for_all(ready[:, None, :], self._backward.end[..., None])
        parameters = np.array([split.parameters_of(stage) for stage in range(split.pipeline)])  # Per GPU, by stage.
        if split.data > 1:
            across_replicas = gpus.transpose(0, 2, 1)
            ready = graph.collectives("allreduce", across_replicas, VALUE_BYTES * parameters[:, None], after=ready)
            self._rank_tasks.append(ready)
        seconds = parameters[:, None, None] * UPDATE_BYTES / self._host.model.memory_bandwidth
        updates = graph.compute(gpus, seconds, after=ready[:, None, :], name="optimiser")
        if split.pipeline > 1:
            end_stages = [0, -1]
            embedding_bytes = VALUE_BYTES * split.model.embedding_parameters // split.tensor
            pairs = gpus[end_stages].transpose(1, 2, 0)
            summed = graph.collectives("allreduce", pairs, embedding_bytes)
            self._rank_tasks.append(summed)
            # Each sum waits for its two stages, and their two updates wait for the sum. Checkpoints of version 1 can
            # go on only with a graph whose waits come in this order, pair by pair.
            first_ready, last_ready = np.broadcast_to(ready[end_stages, None], (2, *summed.shape))
            waiting = np.stack([summed, summed, updates[0], updates[-1]], axis=-1)
            graph.wait(waiting, on=np.stack([first_ready, last_ready, summed, summed], axis=-1))
        return int(graph.delay(after=updates, name="end of the iteration"))
