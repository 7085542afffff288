"""The direct algorithm: every block goes straight to the rank that wants it, and all blocks go at once.

With three ranks, rank 0 sends the following, and in the first four rows the other ranks do likewise:

    alltoall, reduce-scatter   block 1 to rank 1, and block 2 to rank 2
    allgather                  block 0 to both
    allreduce                  as in a reduce-scatter, and then the summed block 0 to both
    sendrecv                   the whole buffer to rank 1
    scatter                    block 1 to rank 1, and block 2 to rank 2; a gather is the reverse
    broadcast                  the whole buffer to both; a reduce is the reverse
"""

import numpy as np

from archsim.cluster.collectives.plan import Algorithm, CollectivePlan, split_evenly
from archsim.cluster.graph.tasks import OPS, TaskIds, require_room
from archsim.core.arrays import Ints

ROOT = 0
_OPS_WITH_A_ROOT = ("broadcast", "scatter", "reduce", "gather")
_OPS_THAT_SEND_THE_WHOLE_BUFFER = ("sendrecv", "broadcast", "reduce")


def build(plan: CollectivePlan) -> None:
    """Adds to the plan a transfer for each pair of ranks that exchange data, and the time to queue those transfers."""
    plan.launch_time += float(plan.library.peer_time) * _peer_count(plan)
    if plan.op == "sendrecv":
        ranks = np.arange(plan.communicator.size)
        _send(plan, ranks, np.roll(ranks, -1), plan.size)
    elif plan.op in _OPS_WITH_A_ROOT:
        _build_with_root(plan)
    else:
        _build_all_pairs(plan)


def _build_with_root(plan: CollectivePlan) -> None:
    """Adds the transfers between the root and each other rank, for a broadcast, scatter, reduce or gather."""
    count = plan.communicator.size
    others = np.arange(1, count)
    sizes = plan.size if plan.op in _OPS_THAT_SEND_THE_WHOLE_BUFFER else split_evenly(plan.size, count)[others]
    if plan.op in ("broadcast", "scatter"):
        sends = _send(plan, ROOT, others, sizes)
    else:
        sends = _send(plan, others, ROOT, sizes)
    plan.use_private_words(sends, added_parts=1 if plan.op == "reduce" else 0)


def _build_all_pairs(plan: CollectivePlan) -> None:
    """Adds a transfer from each rank to each other, for an alltoall, allgather, reduce-scatter or allreduce."""
    count = plan.communicator.size
    require_room(count * (count - 1), f"a direct {plan.op} of {count:,} ranks")
    # Row r of the transfers goes from rank r to the ranks r + 1, r + 2, ..., wrapping around.
    sources = np.arange(count)[:, None]
    targets = (sources + np.arange(1, count)) % count
    block_sizes = split_evenly(plan.size, count)
    if plan.sizes is not None:
        sizes = plan.sizes[sources, targets]
    elif plan.op == "allgather":
        sizes = block_sizes[sources]
    else:
        sizes = block_sizes[targets]
    sends = _send(plan, sources, targets, sizes)
    if plan.op in ("allreduce", "reduce-scatter"):
        plan.use_section(sends, added_parts=1, section=targets, section_count=count)
    if plan.op == "allreduce":
        # Once a rank has all the copies of its own block, it sends their sum to every other rank.
        has_sum = plan.graph.delay(np.zeros(count))
        plan.graph.wait(has_sum[targets], sends)
        sends_of_sums = _send(plan, sources, targets, block_sizes[sources])
        plan.graph.wait(sends_of_sums, has_sum[sources])
        plan.use_section(sends_of_sums, added_parts=0, section=sources, section_count=count)


def _send(plan: CollectivePlan, sources: Ints | int, targets: Ints | int, sizes: Ints | int) -> TaskIds:
    """Adds transfers of one part each, at the efficiency of direct sends."""
    sends = plan.send(sources, targets, sizes, efficiency=plan.library.direct_efficiency)
    if plan.channels:
        host_of_rank = np.array(plan.communicator.host_of_rank)
        is_remote = host_of_rank[sources] != host_of_rank[targets]
        plan.take_at_least(sends, is_remote * (sizes / plan.channels.peer_bandwidth))
    return sends


def _peer_count(plan: CollectivePlan) -> int:
    """Returns the number of peers of the busiest rank."""
    return 1 if plan.op == "sendrecv" else plan.communicator.size - 1


def predict(plan: CollectivePlan) -> float:
    """Estimates the seconds for the busiest rank to send to all its peers, through its NIC or within its host."""
    communicator = plan.communicator
    efficiency = plan.library.direct_efficiency
    message = plan.size if plan.op in _OPS_THAT_SEND_THE_WHOLE_BUFFER else plan.size / communicator.size
    peers = _peer_count(plan)
    remote_peers = min(peers, communicator.size - communicator.ranks_per_host)
    through_nic = plan.time_through_nic(message / efficiency, messages=remote_peers)
    through_channels = message / plan.channels.peer_bandwidth if plan.channels and remote_peers else 0
    between_hosts = plan.network_latency + max(through_nic, through_channels)
    within_host = plan.inside_latency + plan.time_within_host(message * peers) / efficiency
    return max(between_hosts, within_host)


DIRECT = Algorithm(OPS, build, predict)
