"""The order in which a pipeline's workers take their passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from archsim.cluster import TaskGraph
from archsim.workloads.training.parallelism.plans import PipelinePlan, Stage
from archsim.workloads.training.passes import Block, Passes, add_passes
from archsim.workloads.training.sync.gradients import Synced

Synchronise = Callable[[Any, Sequence[Block], Passes, int], Synced]  # Of GPUs, blocks, their passes and iterations.


class Watch(NamedTuple):
    """The tasks from which one worker's weights and activations are followed. They concern its first block."""

    stage: int
    gpu: int
    forward: Sequence[int]
    backward: Sequence[int]
    update: int


def in_flight(plan: PipelinePlan, stage: Stage) -> int:
    """The minibatches that each of a stage's replicas admits, so that all later workers have one."""
    last = plan.stages[-1]
    return -(-(last.first_worker + last.replicas - stage.first_worker) // stage.replicas)


def one_forward_one_backward(
    graph: TaskGraph,
    plan: PipelinePlan,
    blocks: Sequence[Sequence[Block]],
    synchronise: Synchronise,
    measured: int,
    samples: int,
) -> list[Watch]:
    """Minibatch i goes to replica i modulo r of each stage. `measured` counts those of the most replicated one."""
    first, widest = plan.stages[0].replicas, max(stage.replicas for stage in plan.stages)
    depth = in_flight(plan, plan.stages[0])
    warmup, cooldown = 2 * depth + 2 * -(-widest // first), 2 * depth
    minibatches = first * (warmup + cooldown + 2) + widest * measured
    passes, watches = [], []
    for number, (stage, own) in enumerate(zip(plan.stages, blocks, strict=True)):
        replica, depth = np.arange(stage.replicas), in_flight(plan, stage)
        gpus, counts = stage.first_worker + replica, (minibatches - replica - 1) // stage.replicas + 1
        forward, backward, _ = each = add_passes(graph, own, gpus, repeat=counts)
        graph.wait(forward[0], forward[-1], lag=1)
        graph.wait(forward[0], backward[0], lag=depth)
        graph.wait(backward[-1], backward[0], lag=1)
        graph.wait(backward[-1], forward[-1], lag=1 - depth)
        synced = synchronise(gpus, own, each, int(counts.min()))
        graph.wait(forward[synced.blocks], synced.updated, lag=depth)
        graph.wait(backward[-1], synced.updated, lag=1)
        passes.append(each)
        watches += [Watch(number, gpus[r], [forward[0, r]], [backward[0, r]], synced.updated[-1, r]) for r in replica]
    for (stage, before), (following, after) in pairwise(zip(plan.stages, passes, strict=True)):
        ends = (stage, before.forward[-1], before.backward[-1]), (following, after.forward[0], after.backward[0])
        _deal(graph, ends[0][:2], ends[1][:2], stage.sent, minibatches, "activations")
        _deal(graph, ends[1][::2], ends[0][::2], stage.sent, minibatches, "gradients")
    graph.measure(passes[0].backward[0], warmup=warmup, cooldown=cooldown, samples=samples)
    return watches


def _deal(graph: TaskGraph, source: Any, target: Any, size: int, minibatches: int, name: str) -> None:
    """Each end is a stage, and a task for each replica. A transfer serves the minibatches of one pair of replicas."""
    (sender, made), (receiver, needs) = source, target
    period = math.lcm(sender.replicas, receiver.replicas)
    first = np.arange(min(period, minibatches))
    a, b = first % sender.replicas, first % receiver.replicas
    repeat = (minibatches - first - 1) // period + 1
    sends = graph.transfer(sender.first_worker + a, receiver.first_worker + b, size, repeat=repeat, name=name)
    graph.wait_by(sends, made[a], period // sender.replicas, first // sender.replicas + 1, 1, 1)
    graph.wait_by(needs[b], sends, receiver.replicas, b - first + period, period, 1)


def flushing(
    graph: TaskGraph,
    plan: PipelinePlan,
    blocks: Sequence[Sequence[Block]],
    synchronise: Synchronise,
    measured: int,
    samples: int,
    microbatches: int,
) -> list[Watch]:
    """All forward passes of a minibatch, then all backward ones, and nothing more until every stage has updated."""
    graph.iterations = measured + 1
    flush, micro = graph.delay(name="flush"), np.arange(microbatches)
    passes: list[Passes] = []
    watches = []
    for number, (stage, own) in enumerate(zip(plan.stages, blocks, strict=True)):
        replicas, gpus = stage.replicas, stage.first_worker + np.arange(stage.replicas)
        forward, backward, _ = each = add_passes(graph, own, gpus[micro % replicas], share=1 / microbatches)
        last = micro[-replicas:][np.argsort(micro[-replicas:] % replicas)]  # Of each replica that has any.
        graph.wait(forward[0], flush, lag=1)
        graph.wait(forward[0, replicas:], forward[-1, :-replicas])
        graph.wait(backward[-1, :replicas], forward[-1, last])
        graph.wait(backward[-1, replicas:], backward[0, :-replicas])
        synced = synchronise(
            gpus, own, each._replace(backward=backward[:, np.resize(last, replicas)]), graph.iterations
        )
        graph.wait(flush, synced.updated)
        passes.append(each)
        watches += [
            Watch(number, gpus[r], forward[0, r::replicas], backward[0, r::replicas], synced.updated[-1, r])
            for r in range(replicas)
        ]
    for (stage, before), (following, after) in pairwise(zip(plan.stages, passes, strict=True)):
        near, far = (each.first_worker + micro % each.replicas for each in (stage, following))
        size, lanes = -(-stage.sent // microbatches), graph.lanes((2, stage.replicas, following.replicas))
        there, back = lanes[:, micro % stage.replicas, micro % following.replicas]
        sent = graph.transfer(near, far, size, after=before.forward[-1], lane=there, name="activations")
        graph.wait(after.forward[0], sent)
        sent = graph.transfer(far, near, size, after=after.backward[0], lane=back, name="gradients")
        graph.wait(before.backward[-1], sent)
    graph.measure(flush, warmup=1, samples=samples)
    return watches
