"""The tree algorithms, whose latency grows with the logarithm of the number of ranks.

An allreduce is NCCL's double binary tree. Within a host, the ranks form a chain that ends at a *head*. The hosts' heads
form two binary trees, and each tree carries half the data. Sums go along the chains and up the trees, and the total
comes back the same way, all pipelined in chunks. Each rail has its own chains and trees, and an equal share of the
buffer. With eight hosts, the two trees are:

    0 - 4 -+- 2 -+- 1          7 - 3 -+- 5 -+- 6
           |     +- 3                 |     +- 4
           +- 6 -+- 5                 +- 1 -+- 2
                 +- 7                       +- 0

A leaf of one tree is an inner node of the other, so every host sends and receives about as much as in a ring.

A broadcast pipelines chunks down one binary tree of all ranks, in which rank r sends to the ranks 2r + 1 and 2r + 2. A
scatter goes down a binomial tree: with eight ranks, rank 0 sends four blocks to rank 4, then two to rank 2 and one to
rank 1, while rank 4 passes two on to rank 6, and so on. A reduce and a gather go up the same trees.
"""

from typing import NamedTuple

import numpy as np

from archsim.cluster.collectives.communicator import Communicator
from archsim.cluster.collectives.plan import ALL_PARTS, Algorithm, CollectivePlan, ceil_log2, split_evenly
from archsim.cluster.graph.tasks import TaskIds
from archsim.core.arrays import Ints


class PipelineTimes(NamedTuple):
    """The predicted seconds that chunks take through a pipeline."""

    first_chunk: float  # From the start until the first chunk has come out.
    per_later_chunk: float  # From one chunk to the next.


def build(plan: CollectivePlan) -> None:
    """Adds to the plan the transfers along the tree that its operation uses."""
    if plan.op == "allreduce":
        _build_allreduce(plan)
    elif plan.op in ("broadcast", "reduce"):
        _build_binary_tree(plan)
    else:
        _build_binomial_tree(plan)


# Allreduce.


def _build_allreduce(plan: CollectivePlan) -> None:
    """Adds an allreduce: up each host's chain to its head, over the trees between the heads, and down the chains."""
    graph = plan.graph
    communicator = plan.communicator
    chains_by_host = [_chains(communicator, ranks) for ranks in communicator.ranks_by_host]
    heads = np.column_stack([chains[:, 0] for chains in chains_by_host])

    # A hop joins two neighbours in a chain. These have a row per rail, and a column per hop, host after host.
    nearer_to_head = np.hstack([chains[:, :-1] for chains in chains_by_host])
    farther_from_head = np.hstack([chains[:, 1:] for chains in chains_by_host])
    hops_per_host = [chains.shape[1] - 1 for chains in chains_by_host]
    host_of_hop = np.repeat(np.arange(communicator.hosts), hops_per_host)
    hosts_with_hops, hops_at_heads = np.unique(host_of_hop, return_index=True)  # A host of one rank has no hop.
    other_hops = np.delete(np.arange(len(host_of_hop)), hops_at_heads)

    size_per_rail = split_evenly(plan.size, communicator.rails, 1)
    chunks = plan.chunk_count(plan.size / communicator.rails)
    up = _send(plan, farther_from_head, nearer_to_head, size_per_rail, chunks)
    down = _send(plan, nearer_to_head, farther_from_head, size_per_rail, chunks)
    # Hop h - 1 is nearer to the head than hop h. So a sum crosses h and then h - 1, and the total goes the other way.
    graph.follow(up[:, other_hops - 1], up[:, other_hops])
    has_total_by_tree = allreduce_between_hosts(
        plan, heads, size_per_rail, chunks, up[:, hops_at_heads], hosts_with_hops
    )
    graph.follow(down[:, hops_at_heads], [has_total[:, hosts_with_hops] for has_total in has_total_by_tree])
    graph.follow(down[:, other_hops], down[:, other_hops - 1])


def _chains(communicator: Communicator, ranks: Ints) -> Ints:
    """Returns a chain through one host's ranks for each rail, as a row that starts at a head with a NIC of its own.

    For example, the ranks [4, 5, 6, 7] on two NICs give the chains [4, 5, 6, 7] and [6, 7, 4, 5].
    """
    heads = communicator.first_on_each_nic(ranks)[: communicator.rails]
    positions = (heads[:, None] + np.arange(len(ranks))) % len(ranks)
    chains: Ints = ranks[positions]
    return chains


def allreduce_between_hosts(
    plan: CollectivePlan, heads: Ints, sizes: Ints, chunks: int, inputs: TaskIds, hosts_with_inputs: Ints
) -> list[TaskIds]:
    """Adds an allreduce among each row of `heads`, over two binary trees that each carry half of the row's bytes.

    `heads` has a row of ranks per rail, and a column per host, and `sizes` is a column with each row's bytes. `inputs`
    are the tasks that bring the heads their own hosts' sums, with a column for each of `hosts_with_inputs`.

    Returns an array of tasks per tree, shaped like `heads`. The kth part of such a task ends once its head has chunk k
    of that tree's total.
    """
    graph = plan.graph
    hosts = np.arange(heads.shape[1])
    halves = (sizes + 1) // 2, sizes // 2
    has_total_by_tree = []
    for tree, parent_of in enumerate(_double_binary_tree(len(hosts))):
        children = hosts[parent_of != hosts]
        parents = parent_of[children]
        has_subtree_sum = graph.delay(np.zeros(heads.shape), parts=chunks)
        has_total = graph.delay(np.zeros(heads.shape), parts=chunks)
        up = _send(plan, heads[:, children], heads[:, parents], halves[tree], chunks)
        down = _send(plan, heads[:, parents], heads[:, children], halves[tree], chunks)
        plan.use_section(up, added_parts=ALL_PARTS, section=tree, section_count=len(halves))
        plan.use_section(down, added_parts=0, section=tree, section_count=len(halves))

        # A head sends a chunk up once it has that chunk from its own host and from its children.
        graph.follow(has_subtree_sum[:, hosts_with_inputs], inputs)
        graph.follow(up, has_subtree_sum[:, children])
        graph.follow(has_subtree_sum[:, parents], up)
        # The root's sum is the total. Every other head gets the total from its parent.
        graph.follow(has_total, has_subtree_sum)
        graph.follow(down, has_total[:, parents])
        graph.follow(has_total[:, children], down)
        has_total_by_tree.append(has_total)
    return has_total_by_tree


def _double_binary_tree(count: int) -> tuple[Ints, Ints]:
    """Returns each node's parent in each of NCCL's two trees of `count` nodes. A root is its own parent.

    In the first tree, a node's height is the position of its lowest set bit, so the odd nodes are the leaves. The
    second tree is the first mirrored, or for an odd count shifted by one, which makes those nodes the inner ones.
    """
    nodes = np.arange(count)
    lowest_bit = nodes & -nodes
    without_lowest_bit = nodes ^ lowest_bit
    parent_in_full_tree = without_lowest_bit | (lowest_bit << 1)
    first = np.where(parent_in_full_tree < count, parent_in_full_tree, without_lowest_bit)
    mirrored = count - 1 - first[::-1]
    shifted = (np.roll(first, 1) + 1) % count
    return first, shifted if count % 2 else mirrored


# Operations with a root. A tree's nodes are the ranks' positions, host by host. Its edge e joins node e + 1 to that
# node's parent, so `parents` and the arrays of transfers have an entry for each node but the root.


def _build_binary_tree(plan: CollectivePlan) -> None:
    """Adds a broadcast or a reduce, in which chunks of the whole buffer are pipelined along a binary tree."""
    children = np.arange(1, plan.communicator.size)
    parents = (children - 1) // 2
    sends = _send_along_edges(plan, parents, plan.size, plan.chunk_count(plan.size))
    _forward_along_edges(plan, sends, parents)


def _build_binomial_tree(plan: CollectivePlan) -> None:
    """Adds a scatter or a gather, in which each edge of a binomial tree carries the blocks of all the nodes below."""
    count = plan.communicator.size
    children = np.arange(1, count)
    lowest_bit = children & -children
    parents = children - lowest_bit
    ends_of_subtrees = np.minimum(children + lowest_bit, count)  # Node 4's subtree is the nodes 4 to 7.
    block_offsets = np.append(0, np.cumsum(split_evenly(plan.size, count)))
    sizes = block_offsets[ends_of_subtrees] - block_offsets[children]
    sends = _send_along_edges(plan, parents, sizes, chunks=1)
    if plan.op == "scatter":
        _serve_largest_subtree_first(plan, sends, parents, sizes)
    _forward_along_edges(plan, sends, parents)


def _goes_down(plan: CollectivePlan) -> bool:
    """Returns whether the plan's data moves away from the root."""
    return plan.op in ("broadcast", "scatter")


def _send_along_edges(plan: CollectivePlan, parents: Ints, sizes: Ints | int, chunks: int) -> TaskIds:
    """Adds a transfer along each edge of a tree, down or up as the plan's operation requires."""
    ranks = plan.communicator.grid.ravel()
    if _goes_down(plan):
        sends = _send(plan, ranks[parents], ranks[1:], sizes, chunks)
    else:
        sends = _send(plan, ranks[1:], ranks[parents], sizes, chunks)
    plan.use_private_words(sends, added_parts=ALL_PARTS if plan.op == "reduce" else 0)
    return sends


def _forward_along_edges(plan: CollectivePlan, sends: TaskIds, parents: Ints) -> None:
    """Makes each inner node of a tree send a chunk on only once it has received that chunk."""
    below_inner_node = parents > 0
    lower_edges = sends[below_inner_node]
    upper_edges = sends[parents[below_inner_node] - 1]
    if _goes_down(plan):
        plan.graph.follow(lower_edges, upper_edges)
    else:
        plan.graph.follow(upper_edges, lower_edges)


def _serve_largest_subtree_first(plan: CollectivePlan, sends: TaskIds, parents: Ints, sizes: Ints) -> None:
    """Makes each parent serve one child at a time, so that the child with most to pass on can start soonest."""
    order = np.lexsort((-sizes, parents))  # By parent, and then by falling size.
    earlier = order[:-1]
    later = order[1:]
    are_siblings = parents[later] == parents[earlier]
    plan.graph.wait(sends[later[are_siblings]], sends[earlier[are_siblings]])


def _send(plan: CollectivePlan, sources: Ints, targets: Ints, sizes: Ints | int, chunks: int) -> TaskIds:
    """Adds transfers in chunks, at the efficiency of a tree's kernels."""
    return plan.send(sources, targets, sizes, parts=chunks, efficiency=plan.library.tree_efficiency)


# Predictions.


def predict(plan: CollectivePlan) -> float:
    """Estimates the seconds for the plan's operation on a tree."""
    if plan.op == "allreduce":
        return _predict_allreduce(plan)
    depth = ceil_log2(plan.communicator.size)
    return depth * plan.step_time(0) + plan.step_time(plan.size)  # A latency per level, and the bytes once.


def _predict_allreduce(plan: CollectivePlan) -> float:
    """Estimates the seconds for the first chunk to go up and down, and for the others to follow at the slowest pace."""
    communicator = plan.communicator
    rails = communicator.rails
    chain_length = int(np.bincount(communicator.host_of_rank).max())
    chunks = plan.chunk_count(plan.size / rails)
    # The time for one link within a host to carry a chunk of every rail.
    within_host = plan.time_within_host(plan.size / chunks) / plan.library.tree_efficiency

    # The busiest rank sends `load` times the buffer over its own links.
    if rails == 1:
        load: float = min(chain_length - 1, 2)  # A rank in the middle of the chain sends both up and down.
    else:
        load = 2 * (chain_length - 1) / chain_length  # The rails' chains start at different ranks, which evens it out.
        if communicator.hosts > 1:
            load += 1 / chain_length  # As the head of its share of the rails, it also sends to other hosts.

    hop_in_chain = plan.inside_latency + max(within_host / min(chain_length, rails), plan.busy_time / chunks)
    up_and_down_chain = 2 * (chain_length - 1) * hop_in_chain
    trees = predict_between_hosts(plan, plan.size / rails / chunks, chunks)
    per_later_chunk = max(trees.per_later_chunk, load * within_host, plan.busy_time / chunks)
    return up_and_down_chain + trees.first_chunk + (chunks - 1) * per_later_chunk


def predict_between_hosts(plan: CollectivePlan, chunk_size: float, chunks: int) -> PipelineTimes:
    """Estimates the times that so many chunks of this size take up and down one rail's two trees."""
    hosts = plan.communicator.hosts
    message = chunk_size / 2  # Each tree carries half.
    overhead = plan.time_through_nic(message, messages=0)
    on_the_wire = (plan.time_through_nic(message) - overhead) / plan.library.tree_efficiency
    children = min(hosts - 1, 2)  # They share their parent's NIC.
    hop = plan.network_latency + overhead + max(on_the_wire * children, plan.busy_time / chunks)
    messages_per_nic = min(hosts, 4)  # To a parent in each tree, and to two children in one of the trees.
    return PipelineTimes(
        first_chunk=2 * ceil_log2(hosts) * hop,
        per_later_chunk=max(on_the_wire * messages_per_nic, overhead + on_the_wire),
    )


TREE = Algorithm(("allreduce", "broadcast", "reduce", "gather", "scatter"), build, predict)
