"""Every block goes straight to where it is wanted, all at once."""

import numpy as np

from archsim.cluster.collectives.plan import Algorithm, CollectivePlan, shares
from archsim.cluster.graph.tasks import OPS, require_room

_ROOTED = ("broadcast", "scatter", "reduce", "gather")


def build(plan: CollectivePlan) -> None:
    op, count, efficiency = plan.op, plan.communicator.size, plan.library.direct_efficiency
    ranks, blocks = np.arange(count), shares(plan.size, count)
    plan.launch_time += float(plan.library.peer_time) * (1 if op == "sendrecv" else count - 1)
    if op == "sendrecv":
        plan.send(ranks, np.roll(ranks, -1), plan.size, 1, efficiency)
    elif op in _ROOTED:
        sources, targets = (0, ranks[1:]) if op in ("broadcast", "scatter") else (ranks[1:], 0)
        sends = plan.send(sources, targets, plan.size if op in ("broadcast", "reduce") else blocks[1:], 1, efficiency)
        plan.carry(sends, op == "reduce")
    else:
        require_room(count * (count - 1), f"a direct {op} of {count:,} ranks")
        sources, targets = ranks[:, None], (ranks[:, None] + ranks[1:]) % count
        sizes = (
            blocks[sources if op == "allgather" else targets] if plan.sizes is None else plan.sizes[sources, targets]
        )
        sends = plan.send(sources, targets, sizes, 1, efficiency)
        if op in ("allreduce", "reduce-scatter"):
            plan.carry(sends, True, targets, count)
        if op == "allreduce":
            summed = plan.graph.delay(np.zeros(count))
            plan.graph.wait(summed[targets], sends)
            back = plan.send(sources, targets, blocks[sources], 1, efficiency)
            plan.graph.wait(back, summed[sources])
            plan.carry(back, False, sources, count)


def predict(plan: CollectivePlan) -> float:
    communicator = plan.communicator
    message = plan.size if plan.op in ("sendrecv", "broadcast", "reduce") else plan.size / communicator.size
    peers = 1 if plan.op == "sendrecv" else communicator.size - 1
    remote = min(peers, communicator.size - communicator.size // communicator.hosts)
    across = plan.network_latency + plan.outside(message / plan.library.direct_efficiency, remote)
    return max(across, plan.protocol.inside_latency + plan.inside(message * peers) / plan.library.direct_efficiency)


DIRECT = Algorithm(OPS, build, predict)
