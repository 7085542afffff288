"""Trees. An allreduce takes a chain through each host, and two binary trees between the hosts, for each rail."""

from typing import Any

import numpy as np

from archsim.cluster.collectives.communicator import Communicator
from archsim.cluster.collectives.plan import ALL, Algorithm, CollectivePlan, shares
from archsim.core.arrays import Ints


def _parents(count: int) -> tuple[Ints, Ints]:
    """Two trees, in which a root is its own parent. The leaves of one are the inner nodes of the other."""
    node = np.arange(count)
    low = node & -node
    above = (node ^ low) | low << 1
    first = np.where(above < count, above, node ^ low)
    return first, (np.roll(first, 1) + 1) % count if count % 2 else count - 1 - first[::-1]


def between_hosts(plan: CollectivePlan, heads: Ints, sizes: Ints, chunks: int, ready: Ints, waiting: Ints) -> list[Any]:
    """Sums what the ranks in `heads` have, by rail and host. Returns tasks, shaped alike, that end as they know.

    The heads of the hosts in `waiting` first follow the tasks in `ready`, which has a column for each such host.
    """
    graph, node, known = plan.graph, np.arange(heads.shape[1]), []
    for side, parent in enumerate(_parents(len(node))):
        half = (sizes + 1 - side) // 2
        child = node[parent != node]
        below, above = heads[:, child], heads[:, parent[child]]
        summed, result = (graph.delay(np.zeros(heads.shape), parts=chunks) for _ in range(2))
        up = plan.send(below, above, half, chunks, plan.library.tree_efficiency)
        down = plan.send(above, below, half, chunks, plan.library.tree_efficiency)
        plan.carry(up, ALL, side, 2)
        plan.carry(down, 0, side, 2)
        graph.follow(summed[:, waiting], ready)
        graph.follow(up, summed[:, child])
        graph.follow(summed[:, parent[child]], up)
        graph.follow(result, summed)
        graph.follow(down, result[:, parent[child]])
        graph.follow(result[:, child], down)
        known.append(result)
    return known


def between_costs(plan: CollectivePlan, chunk: float) -> tuple[float, float]:
    """The time for a chunk to go up and down the trees, and the time from one chunk to the next."""
    hosts, overhead = plan.communicator.hosts, plan.outside(chunk / 2, 0)
    wire = (plan.outside(chunk / 2) - overhead) / plan.library.tree_efficiency
    hop = plan.network_latency + overhead + wire * min(hosts - 1, 2)
    return 2 * (hosts - 1).bit_length() * hop, max(wire * min(hosts, 4), overhead + wire)


def _allreduce(plan: CollectivePlan) -> None:
    graph, communicator = plan.graph, plan.communicator
    chains = [_chains(communicator, members) for members in communicator.members_by_host]
    heads = np.column_stack([chain[:, 0] for chain in chains])
    # The links of all hosts' chains stand side by side, in a row for each rail.
    nearer = np.hstack([chain[:, :-1] for chain in chains])
    farther = np.hstack([chain[:, 1:] for chain in chains])
    host_of_link = np.repeat(np.arange(communicator.hosts), [chain.shape[1] - 1 for chain in chains])
    chained_hosts, first_links = np.unique(host_of_link, return_index=True)
    later_links = np.setdiff1d(np.arange(len(host_of_link)), first_links)

    sizes = shares(plan.size, communicator.rails, 1)
    chunks = plan.chunks(plan.size / communicator.rails)
    up = plan.send(farther, nearer, sizes, chunks, plan.library.tree_efficiency)
    down = plan.send(nearer, farther, sizes, chunks, plan.library.tree_efficiency)
    graph.follow(up[:, later_links - 1], up[:, later_links])
    known = between_hosts(plan, heads, sizes, chunks, up[:, first_links], chained_hosts)
    graph.follow(down[:, first_links], [each[:, chained_hosts] for each in known])
    graph.follow(down[:, later_links], down[:, later_links - 1])


def _chains(communicator: Communicator, members: Ints) -> Ints:
    """A chain through one host's members for each rail. Each chain's head has a NIC of its own."""
    heads = np.array(communicator.first_on_each_nic(members)[: communicator.rails])
    chains: Ints = members[(heads[:, None] + np.arange(len(members))) % len(members)]
    return chains


def _largest_subtree_first(plan: CollectivePlan, sends: Ints, parents: Ints, sizes: Ints) -> None:
    """Has each parent serve one child at a time. The child with most to pass on can then start soonest."""
    order = np.lexsort((-sizes, parents))
    siblings = parents[order[1:]] == parents[order[:-1]]
    plan.graph.wait(sends[order[1:][siblings]], sends[order[:-1][siblings]])


def build(plan: CollectivePlan) -> None:
    if plan.op == "allreduce":
        return _allreduce(plan)
    ranks, count = plan.communicator.grid.ravel(), plan.communicator.size
    child = np.arange(1, count)
    if plan.op in ("broadcast", "reduce"):
        parent, sizes, chunks = (child - 1) // 2, np.array(plan.size), plan.chunks(plan.size)
    else:  # A binomial tree, whose edge carries the blocks of all below it.
        low, before = child & -child, np.append(0, np.cumsum(shares(plan.size, count)))
        parent, sizes, chunks = child - low, before[np.minimum(child + low, count)] - before[child], 1
    way = 1 if plan.op in ("broadcast", "scatter") else -1
    sources, targets = (ranks[parent], ranks[child])[::way]
    sends = plan.send(sources, targets, sizes, chunks, plan.library.tree_efficiency)
    plan.carry(sends, ALL * (plan.op == "reduce"))
    if plan.op == "scatter":
        _largest_subtree_first(plan, sends, parent, sizes)
    later, earlier = (sends[parent > 0], sends[parent[parent > 0] - 1])[::way]
    return plan.graph.follow(later, earlier)


def predict(plan: CollectivePlan) -> float:
    communicator = plan.communicator
    if plan.op != "allreduce":
        return (communicator.size - 1).bit_length() * plan.step(0) + plan.step(plan.size)
    members, chunks = int(np.bincount(communicator.homes).max()), plan.chunks(plan.size / communicator.rails)
    inside = plan.inside(plan.size / chunks) / plan.library.tree_efficiency
    across, period = between_costs(plan, plan.size / communicator.rails / chunks)
    load = (
        2 * (members - 1) / members + (1 / members if communicator.hosts > 1 else 0)
        if communicator.rails > 1
        else min(members - 1, 2)
    )
    chain = 2 * (members - 1) * (plan.protocol.inside_latency + inside / min(members, communicator.rails))
    return chain + across + (chunks - 1) * max(period, load * inside)


TREE = Algorithm(("allreduce", "broadcast", "reduce", "gather", "scatter"), build, predict)
