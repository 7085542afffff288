"""The hierarchical algorithm: stages within the hosts and between the hosts, one after the other.

Between the hosts, a rank talks only to the ranks at its own position in the other hosts. For example, an allreduce on
two hosts with the ranks [0, 1] and [2, 3] has three stages:

    within the hosts    a reduce-scatter in the rings (0, 1) and (2, 3)
    between the hosts   an allreduce of half the buffer in the ring (0, 2), and of the other half in (1, 3)
    within the hosts    an allgather in the rings (0, 1) and (2, 3)

A reduce-scatter goes within the hosts and then between them, and an allgather the other way round. An alltoall has the
stages of a reduce-scatter, but each stage is a direct exchange and not a ring.
"""

from typing import NamedTuple

import numpy as np

from archsim.cluster.collectives.plan import Algorithm, CollectivePlan, phase_count, split_evenly
from archsim.cluster.collectives.ring import circulate
from archsim.cluster.graph.tasks import TaskIds
from archsim.core.arrays import Ints


class _Stage(NamedTuple):
    """One stage, in which several groups of ranks work side by side."""

    groups: Ints  # A row of ranks per group.
    size: int  # Bytes of all the groups' buffers together.
    laps: int  # How often the data goes round each group's ring.
    adds: bool  # Whether the receivers add during the first lap. In an allgather they only copy.
    first_block: int = 0  # The block that the first rank of a ring sends first.


class _Transfers(NamedTuple):
    """A stage's transfers, with the ranks at their ends. The three arrays broadcast against each other."""

    tasks: TaskIds
    sources: Ints
    targets: Ints


def build(plan: CollectivePlan) -> None:
    """Adds the stages to the plan. A rank starts a stage once it has received all that the last stage sent to it."""
    has_received = None  # For each rank, a task that ends with the last stage's transfers to that rank.
    for stage in _stages(plan):
        sends = _exchange_directly(plan, stage.groups) if plan.op == "alltoall" else _pass_round_rings(plan, stage)
        if has_received is not None:
            plan.graph.wait(sends.tasks, has_received[sends.sources])
        has_received = plan.graph.delay(np.zeros(plan.communicator.size))
        plan.graph.wait(has_received[sends.targets], sends.tasks)


def _stages(plan: CollectivePlan) -> list[_Stage]:
    """Returns the stages of the plan's operation in order, leaving out those whose groups have only one rank."""
    grid = plan.communicator.grid
    adds = plan.op != "allgather"
    within_hosts = _Stage(grid, size=plan.size * len(grid), laps=1, adds=adds)  # Each host works on the whole buffer.
    between_hosts = _Stage(grid.T, size=plan.size, laps=phase_count(plan.op), adds=adds)
    if plan.op == "allreduce":
        # The first stage leaves the rank at position p with the sum of block p + 1, which the last stage passes round.
        stages = [within_hosts, between_hosts, within_hosts._replace(adds=False, first_block=1)]
    elif plan.op == "allgather":
        stages = [between_hosts, within_hosts]
    else:
        stages = [within_hosts, between_hosts]
    return [stage for stage in stages if stage.groups.shape[1] > 1]


def _pass_round_rings(plan: CollectivePlan, stage: _Stage) -> _Transfers:
    """Adds a stage in which each group is a ring."""
    sends = circulate(plan, stage.groups, stage.size, stage.laps, stage.adds, stage.first_block)
    return _Transfers(sends, sources=stage.groups, targets=np.roll(stage.groups, -1, axis=1))


def _exchange_directly(plan: CollectivePlan, groups: Ints) -> _Transfers:
    """Adds a stage of an alltoall: each rank splits its buffer equally over its group, which is a row of `groups`."""
    count = groups.shape[1]
    peers = (np.arange(count)[:, None] + np.arange(1, count)) % count  # For each position in a group, all the others.
    sources = groups[:, :, None]
    targets = groups[:, peers]
    sends = plan.send(
        sources, targets, split_evenly(plan.size, count)[peers], efficiency=plan.library.direct_efficiency
    )
    plan.launch_time += float(plan.library.peer_time) * (count - 1)
    return _Transfers(sends, sources, targets)


def predict(plan: CollectivePlan) -> float:
    """Estimates the seconds for a ring within a host and then one between the hosts; twice in an allreduce."""
    hosts = plan.communicator.hosts
    ranks_per_host = plan.communicator.ranks_per_host
    step_within_host = plan.inside_latency + plan.time_within_host(plan.size / ranks_per_host)
    step_between_hosts = plan.step_time(plan.size / hosts / ranks_per_host)
    return phase_count(plan.op) * ((ranks_per_host - 1) * step_within_host + (hosts - 1) * step_between_hosts)


def why_infeasible(plan: CollectivePlan) -> str | None:
    """Returns why the hierarchical algorithm cannot run a plan, or None if it can."""
    if plan.sizes is not None:
        return "it takes equal sizes only"
    if not plan.communicator.is_balanced:
        return "it needs equally many members in each host"
    return None


HIERARCHICAL = Algorithm(("allreduce", "allgather", "reduce-scatter", "alltoall"), build, predict, why_infeasible)
