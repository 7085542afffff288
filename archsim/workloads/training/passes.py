"""The forward and backward passes of some layers, on each of their replicas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from archsim.cluster import TaskGraph, Use
from archsim.cluster.graph.buffers import words_in
from archsim.formats.profile import Layer
from archsim.workloads.training.models import BACKWARD_COST


class Block(NamedTuple):
    """A layer that has parameters, with the ones after it that have none."""

    name: str
    forward: float
    backward: float
    update: float
    parameters: int
    flops: float = 0  # Of the forward pass. A file's profile has none, so nodelets take its times as they are.
    activation: int = 0


class Passes(NamedTuple):
    """Tasks, by block and replica."""

    forward: Any
    backward: Any
    weights: int  # A buffer.


def blocks_of(layers: Sequence[Layer]) -> list[Block]:
    groups: list[list[Layer]] = [[]]
    for layer in layers:
        if layer.parameters and any(other.parameters for other in groups[-1]):
            groups.append([])
        groups[-1].append(layer)
    return [merged(max(group, key=lambda layer: layer.parameters).name, group) for group in groups]


def merged(name: str, layers: Sequence[Layer]) -> Block:
    return Block(name, *(sum(getattr(layer, field) for layer in layers) for field in Block._fields[1:]))


def add_passes(graph: TaskGraph, blocks: Sequence[Block], gpus: Any, share: float = 1, **options: Any) -> Passes:
    """Each pass goes through the blocks in turn, and the backward one follows the forward one."""
    forward, backward = (
        np.array([graph.compute(gpus, getattr(b, way) * share, name=f"{way} {b.name}", **options) for b in blocks])
        for way in ("forward", "backward")
    )
    graph.wait(forward[1:], forward[:-1])
    graph.wait(backward[-1], forward[-1])
    graph.wait(backward[:-1], backward[1:])
    passes = Passes(forward, backward, graph.buffers())
    if any(block.flops for block in blocks):
        _say_what_they_touch(graph, blocks, passes, share)
    return passes


def _say_what_they_touch(graph: TaskGraph, blocks: Sequence[Block], passes: Passes, share: float) -> None:
    """Like the gradients, the weights lie in the order of the backward pass."""
    weights, outputs = (np.array([[words_in(getattr(b, n))] for b in blocks]) for n in ("parameters", "activation"))
    flops, outputs = np.rint([[block.flops * share] for block in blocks]), np.ceil(outputs * share)
    held, made = np.cumsum(weights[::-1], 0)[::-1] - weights, np.cumsum(outputs, 0) - outputs
    activations, errors = graph.buffers(2)
    for tasks, cost in ((passes.forward, 1), (passes.backward, BACKWARD_COST)):
        graph.use(tasks, Use.SPENDS, 0, 0, cost * flops)
        graph.use(tasks, Use.READS, passes.weights, held, weights)
        graph.use(tasks[1:], Use.READS, activations, made[:-1], outputs[:-1])
    graph.use(passes.forward, Use.WRITES, activations, made, outputs)
    graph.use(passes.backward, Use.READS, errors, made, outputs)
    graph.use(passes.backward[1:], Use.WRITES, errors, made[:-1], outputs[:-1])
