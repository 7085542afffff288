"""Recursive halving and doubling. For a number of ranks that is no power of two, partners are as in Bruck's method."""

from typing import Any

import numpy as np

from archsim.cluster.collectives.plan import Algorithm, CollectivePlan, shares


def build(plan: CollectivePlan) -> None:
    ranks, count = plan.communicator.grid.ravel(), plan.communicator.size
    position, steps = np.arange(count), [2**k for k in range((count - 1).bit_length())]
    doubling = [  # Each step's partners and blocks. With a power of two, the largest go to the nearest.
        (
            position ^ count // 2 // step if count.bit_count() == 1 else (position - step) % count,
            min(step, count - step),
        )
        for step in steps
    ]
    halving = [(np.argsort(partner), blocks) for partner, blocks in reversed(doubling)]
    previous: list[Any] = []
    order = {"allgather": doubling, "reduce-scatter": halving}.get(plan.op, halving + doubling)
    for number, (partner, blocks) in enumerate(order):
        sends = plan.send(ranks, ranks[partner], shares(plan.size * blocks, count))
        plan.carry(sends, plan.op != "allgather" and number < len(steps))
        plan.graph.wait(sends, previous)
        previous = [sends, sends[np.argsort(partner)]]


def predict(plan: CollectivePlan) -> float:
    steps = (plan.communicator.size - 1).bit_length()
    return (2 if plan.op == "allreduce" else 1) * sum(plan.step(plan.size / 2 ** (k + 1)) for k in range(steps))


HALVING_DOUBLING = Algorithm(("allreduce", "allgather", "reduce-scatter"), build, predict)
