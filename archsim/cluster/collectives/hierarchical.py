"""A stage inside the hosts, and one between them in which each member talks to its likes, one after the other."""

from typing import Any

import numpy as np

from archsim.cluster.collectives.plan import Algorithm, CollectivePlan, shares
from archsim.cluster.collectives.ring import circulate
from archsim.core.arrays import Ints


def _exchange(plan: CollectivePlan, rows: Ints) -> tuple[Any, Any, Any]:
    """An alltoall within each row. Returns the transfers, and their sources and targets."""
    count = rows.shape[1]
    peers = (np.arange(count)[:, None] + np.arange(1, count)) % count
    sources, targets = rows[:, :, None], rows[:, peers]
    return (
        plan.send(sources, targets, shares(plan.size, count)[peers], 1, plan.library.direct_efficiency),
        sources,
        targets,
    )


def build(plan: CollectivePlan) -> None:
    grid = plan.communicator.grid
    inside, across = (grid, plan.size * len(grid), 1), (grid.T, plan.size, 2 if plan.op == "allreduce" else 1)
    stages = {"allreduce": [inside, across, inside], "allgather": [across, inside]}.get(plan.op, [inside, across])
    done = None  # For each rank, a task that ends when it has all that the last stage sent it.
    for rows, size, passes in (stage for stage in stages if stage[0].shape[1] > 1):
        if plan.op == "alltoall":
            sends, sources, targets = _exchange(plan, rows)
            plan.launch_time += float(plan.library.peer_time) * (rows.shape[1] - 1)
        else:
            sends, sources, targets = (
                circulate(plan, rows, size, passes, plan.op != "allgather"),
                rows,
                np.roll(rows, -1, 1),
            )
        plan.graph.wait(sends, [] if done is None else done[sources])
        done = plan.graph.delay(np.zeros(grid.size))
        plan.graph.wait(done[targets], sends)


def predict(plan: CollectivePlan) -> float:
    hosts, members = plan.communicator.hosts, plan.communicator.size // plan.communicator.hosts
    inside = (members - 1) * (plan.protocol.inside_latency + plan.inside(plan.size / members))
    return (2 if plan.op == "allreduce" else 1) * (inside + (hosts - 1) * plan.step(plan.size / hosts / members))


def why_infeasible(plan: CollectivePlan) -> str | None:
    if plan.sizes is not None:
        return "it takes equal sizes only"
    return None if plan.communicator.even else "it needs equally many members in each host"


HIERARCHICAL = Algorithm(("allreduce", "allgather", "reduce-scatter", "alltoall"), build, predict, why_infeasible)
