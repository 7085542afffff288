"""Rings, one for each rail, which each enter and leave a host once."""

from typing import Any

import numpy as np

from archsim.cluster.collectives.communicator import Communicator
from archsim.cluster.collectives.plan import ALL, Algorithm, CollectivePlan, shares
from archsim.core.arrays import Ints


def circulate(plan: CollectivePlan, rings: Ints, size: int, passes: int, sums: bool) -> Any:
    """Each row is a ring, and all share `size`. A rank sends a block on once it has the one before.

    Returns each rank's transfer.
    """
    steps = passes * (rings.shape[1] - 1)
    sends = plan.send(rings, np.roll(rings, -1, 1), shares(size * steps, *rings.shape), steps)
    plan.graph.follow(sends, np.roll(sends, 1, 1), lag=1)
    count = rings.shape[1]
    if len(rings) == 1:
        plan.carry(sends, (count - 1) * sums, 0, blocks=count, first=np.arange(count), step=-1)
    return sends


def _rings(communicator: Communicator) -> Ints:
    """A row of ranks for each rail. No two rings enter a host by the same NIC, or leave it by the same.

    A ring leaves a host from the rank before the one at which it entered. It enters the next host one step further
    back, so that it keeps to a rail between the two.
    """
    rails, stretches = np.arange(communicator.rails), []
    for host, members in enumerate(communicator.members_by_host):
        firsts = np.array(communicator.first_on_each_nic(members))
        evenly_spaced = np.array_equal(firsts * len(firsts), np.arange(len(firsts)) * len(members))
        # A step is one rank if each NIC has equally many. Otherwise two rings could meet, so it is a whole NIC.
        entries = firsts[rails] - host if evenly_spaced else firsts[(rails - host) % len(firsts)]
        stretches.append(members[(entries[:, None] + np.arange(len(members))) % len(members)])
    return np.hstack(stretches)


def build(plan: CollectivePlan) -> None:
    rings, count = _rings(plan.communicator), plan.communicator.size
    if plan.op in ("broadcast", "reduce"):
        chains = np.array([np.roll(ring, -int(ring.argmin())) for ring in rings])
        chains = chains if plan.op == "broadcast" else chains[:, ::-1]
        sizes = shares(plan.size, len(chains), 1)
        sends = plan.send(chains[:, :-1], chains[:, 1:], sizes, plan.chunks(sizes.max()))
        plan.graph.follow(sends[:, 1:], sends[:, :-1])
        plan.carry(sends, ALL * (plan.op == "reduce"))
    elif plan.op == "alltoall":  # In step k, a rank sends to the one k places on.
        step, position = np.ogrid[1:count, :count]
        sources, targets = rings[0][position], rings[0][(position + step) % count]
        sizes = shares(plan.size, count)[targets] if plan.sizes is None else plan.sizes[sources, targets]
        sends = plan.send(sources, targets, sizes)
        plan.graph.wait(sends[1:], [sends[:-1], sends[step[:-1] - 1, (position - step[:-1]) % count]])
    else:
        circulate(plan, rings, plan.size, 2 if plan.op == "allreduce" else 1, plan.op != "allgather")


def predict(plan: CollectivePlan) -> float:
    communicator, count = plan.communicator, plan.communicator.size
    if plan.op == "alltoall":
        return (count - 1) * plan.step(plan.size / count)
    along = plan.op in ("broadcast", "reduce")
    pieces = plan.chunks(plan.size / communicator.rails) if along else count
    message, crossings = plan.size / communicator.rails / pieces, communicator.hosts * (communicator.hosts > 1)
    inside, outside = plan.inside(message * communicator.rails), plan.outside(message)
    hop = (
        (count - crossings) * (plan.protocol.inside_latency + inside) + crossings * (plan.network_latency + outside)
    ) / count
    if along:
        return (count - 1) * hop + (pieces - 1) * max(inside, outside)
    return (count - 1) * (2 if plan.op == "allreduce" else 1) * max(hop, inside, outside)


RING = Algorithm(("allreduce", "allgather", "reduce-scatter", "alltoall", "broadcast", "reduce"), build, predict)
