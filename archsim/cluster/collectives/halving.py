"""Recursive halving and doubling, which take log2(n) steps each for n ranks.

An allgather is recursive doubling: in each step a rank swaps all that it has with a partner. With eight ranks, rank 0
swaps one block with rank 4, then two blocks with rank 2, and then four with rank 1. So the largest messages go to the
nearest ranks. A reduce-scatter is recursive halving: the same steps backwards, in which the receivers add. An
allreduce is halving and then doubling.

If n is not a power of two, the partners are those of Bruck's algorithm. In step k of the doubling, rank r sends 2**k
blocks to rank r - 2**k, and in the last step only the blocks that are still missing.

NCCL's *PAT* (parallel aggregated trees) sends in the same steps, and is for groups with one rank in each host.
"""

from typing import NamedTuple

import numpy as np

from archsim.cluster.collectives.plan import Algorithm, CollectivePlan, ceil_log2, phase_count, split_evenly
from archsim.cluster.graph.tasks import TaskIds
from archsim.core.arrays import Ints


class _Step(NamedTuple):
    """One step, in which every rank sends one message. Ranks are named by their positions, host by host."""

    targets: Ints  # For each position, the position that it sends to.
    blocks: int  # Blocks per message.
    adds: bool  # Whether the receiver adds the message to its own data.

    @property
    def sources(self) -> Ints:
        """The position that each position receives from."""
        return np.argsort(self.targets)


def _doubling_steps(count: int) -> list[_Step]:
    """Returns the steps of an allgather among `count` ranks."""
    positions = np.arange(count)
    is_power_of_two = count.bit_count() == 1
    steps = []
    for number in range(ceil_log2(count)):
        held = 2**number  # The blocks that each rank has before this step.
        if is_power_of_two:
            distance = count // (2 * held)
            targets = positions ^ distance
        else:
            targets = (positions - held) % count
        steps.append(_Step(targets, blocks=min(held, count - held), adds=False))
    return steps


def _halving_steps(count: int) -> list[_Step]:
    """Returns the steps of a reduce-scatter among `count` ranks, which are those of an allgather run backwards."""
    return [_Step(step.sources, step.blocks, adds=True) for step in reversed(_doubling_steps(count))]


def build(plan: CollectivePlan) -> None:
    """Adds to the plan a transfer per rank and step. A rank starts a step once it has sent and received in the last."""
    count = plan.communicator.size
    ranks = plan.communicator.grid.ravel()
    steps = []
    if plan.op in ("reduce-scatter", "allreduce"):
        steps += _halving_steps(count)
    if plan.op in ("allgather", "allreduce"):
        steps += _doubling_steps(count)

    sent_and_received: list[TaskIds] = []
    for step in steps:
        sends = plan.send(ranks, ranks[step.targets], split_evenly(plan.size * step.blocks, count))
        plan.use_private_words(sends, added_parts=1 if step.adds else 0)
        plan.graph.wait(sends, sent_and_received)
        sent_and_received = [sends, sends[step.sources]]


def predict(plan: CollectivePlan) -> float:
    """Estimates the seconds for steps that send a half of the buffer, a quarter, and so on; twice in an allreduce."""
    steps = ceil_log2(plan.communicator.size)
    one_phase = sum(plan.step_time(plan.size / 2**step) for step in range(1, steps + 1))
    return phase_count(plan.op) * one_phase


def why_no_pat(plan: CollectivePlan) -> str | None:
    """Returns why PAT cannot run a plan, or None if it can."""
    return None if plan.communicator.size == plan.communicator.hosts else "it needs one member in each host"


PAT = Algorithm(("allgather", "reduce-scatter"), build, predict, why_no_pat)
HALVING_DOUBLING = Algorithm(("allreduce", "allgather", "reduce-scatter"), build, predict)
