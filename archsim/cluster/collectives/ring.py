"""The ring algorithm: each rank sends only to the next, and passes on what the rank before has sent to it.

A reduce-scatter or an allgather of n ranks is one lap of n - 1 steps, and an allreduce is two laps. With three ranks,
an allreduce sends these blocks:

    step     0 -> 1   1 -> 2   2 -> 0
    0        0        1        2         the receiver adds
    1        2        0        1         the receiver adds, and now has that block's whole sum
    2        1        2        0         the receiver copies
    3        0        1        2         the receiver copies

A broadcast or a reduce opens the ring into a chain, and pipelines chunks along it. As in NCCL, there is one ring per
rail, so that all NICs are busy, and the rings share the buffer equally. An alltoall is a pairwise exchange instead.
"""

import numpy as np

from archsim.cluster.collectives.communicator import Communicator
from archsim.cluster.collectives.plan import ALL_PARTS, Algorithm, CollectivePlan, phase_count, split_evenly
from archsim.cluster.graph.tasks import TaskIds
from archsim.core.arrays import Ints

_OPS_ALONG_A_CHAIN = ("broadcast", "reduce")


def build(plan: CollectivePlan) -> None:
    """Adds to the plan the transfers of its operation, on one ring per rail."""
    rings = _rings(plan.communicator, alternate=plan.channels is not None)
    if plan.op in _OPS_ALONG_A_CHAIN:
        _build_chains(plan, rings)
    elif plan.op == "alltoall":
        _build_pairwise_exchange(plan, rings[0])
    else:
        circulate(plan, rings, plan.size, laps=phase_count(plan.op), adds=plan.op != "allgather")


def circulate(plan: CollectivePlan, rings: Ints, size: int, laps: int, adds: bool, first_block: int = 0) -> TaskIds:
    """Sends blocks round each row of `rings`, and returns the transfer from each of those ranks to the next.

    The rings share `size` bytes equally. A transfer has one part per step, and a rank sends a step's block once the
    last step's has arrived from the rank before. In step s, the rank at position p of a ring sends the block
    first_block + p - s. If `adds` is set, receivers add during the first lap. If the plan has slices, each is a part,
    and waits only for the same slice of the last step.
    """
    ring_count, length = rings.shape
    steps = laps * (length - 1)
    next_ranks = np.roll(rings, -1, axis=1)
    sends = plan.send(rings, next_ranks, split_evenly(size * steps, ring_count, length), parts=steps * plan.slices)
    incoming = np.roll(sends, 1, axis=1)
    plan.graph.follow(sends, incoming, lag=plan.slices)
    # Only a lone ring says which words it moves. That is enough for the workers of hosts simulated in detail, which
    # have one worker each, and so form one ring. Transfers that name no words copy between private ones.
    if ring_count == 1:
        added_parts = length - 1 if adds else 0
        first_blocks = first_block + np.arange(length)
        # The ring's one section is the whole buffer, through whose blocks each rank steps backwards.
        plan.use_section(sends, added_parts, section=0, section_count=1, blocks=length, first=first_blocks, step=-1)
    return sends


def _rings(communicator: Communicator, alternate: bool) -> Ints:
    """Returns one ring per rail, as a row of ranks. No two rings enter a host by the same NIC, or leave it by the same.

    A ring visits all ranks of a host in turn, so it leaves from the rank before the one at which it entered. It enters
    the next host one step further back, and so keeps to one rail between the two. For example, on two hosts with four
    ranks and four NICs each, the first two rings are:

        0 1 2 3   7 4 5 6
        1 2 3 0   4 5 6 7

    From the last host to the first, such a ring changes its rail. NCCL avoids that on an even number of hosts: if
    `alternate` is set, every second host is visited backwards, so that the first ring is 0 1 2 3 7 6 5 4.
    """
    rails = np.arange(communicator.rails)
    stretches = []  # For each host, the stretch of every ring that lies in it.
    for host, ranks in enumerate(communicator.ranks_by_host):
        first_on_nic = communicator.first_on_each_nic(ranks)
        nics = len(first_on_nic)
        ranks_on_nic = np.diff(first_on_nic, append=len(ranks))
        steps_back = host % 2 if alternate else host
        direction = 1
        if (ranks_on_nic == ranks_on_nic[0]).all():
            entries = first_on_nic[rails] - steps_back
            direction = -1 if alternate and steps_back else 1
        else:
            # A step back by one rank could bring two rings onto one NIC, so a step is a whole NIC.
            entries = first_on_nic[(rails - steps_back) % nics]
        positions = (entries[:, None] + direction * np.arange(len(ranks))) % len(ranks)
        stretches.append(ranks[positions])
    return np.hstack(stretches)


def _build_chains(plan: CollectivePlan, rings: Ints) -> None:
    """Adds a broadcast or a reduce: each ring becomes a chain from or to the root, along which chunks are pipelined."""
    from_root = np.array([np.roll(ring, -int(ring.argmin())) for ring in rings])  # The root is the lowest rank.
    chains = from_root if plan.op == "broadcast" else from_root[:, ::-1]
    size_per_chain = split_evenly(plan.size, len(chains), 1)
    sends = plan.send(chains[:, :-1], chains[:, 1:], size_per_chain, parts=plan.chunk_count(size_per_chain.max()))
    plan.graph.follow(sends[:, 1:], sends[:, :-1])
    plan.use_private_words(sends, added_parts=ALL_PARTS if plan.op == "reduce" else 0)


def _build_pairwise_exchange(plan: CollectivePlan, ring: Ints) -> None:
    """Adds an alltoall of n - 1 steps, in the kth of which each rank sends to the kth rank after it in the ring.

    A rank starts a step once it has sent and received in the step before.
    """
    count = len(ring)
    # The transfers have a row per step, and a column per position in the ring.
    distances = np.arange(1, count)[:, None]
    positions = np.arange(count)
    targets = ring[(positions + distances) % count]
    sizes = split_evenly(plan.size, count)[targets] if plan.sizes is None else plan.sizes[ring, targets]
    sends = plan.send(ring, targets, sizes)
    incoming = np.take_along_axis(sends, (positions - distances) % count, axis=1)
    plan.graph.wait(sends[1:], [sends[:-1], incoming[:-1]])


def predict(plan: CollectivePlan) -> float:
    """Estimates the seconds for the rings' steps, or for the chunks to pass along the chains."""
    communicator = plan.communicator
    count = communicator.size
    if plan.op == "alltoall":
        return (count - 1) * plan.step_time(plan.size / count)

    size_per_ring = plan.size / communicator.rails  # It goes in chunks along a chain, and in blocks round a ring.
    messages = plan.chunk_count(size_per_ring) if plan.op in _OPS_ALONG_A_CHAIN else count
    message = size_per_ring / messages
    steps = messages if plan.op in _OPS_ALONG_A_CHAIN else (count - 1) * phase_count(plan.op)
    in_kernel = plan.busy_time / max(steps, 1)
    within_host = max(plan.time_within_host(message * communicator.rails), in_kernel)  # The rings share a rank's link.
    through_nic = max(plan.time_through_nic(message), in_kernel)

    hops_between_hosts = communicator.hosts if communicator.hosts > 1 else 0
    hops_within_hosts = count - hops_between_hosts
    slices = 1 if plan.op in _OPS_ALONG_A_CHAIN else plan.slices
    hop_within_host = plan.inside_latency + within_host / slices
    hop_between_hosts = plan.network_latency + through_nic / slices
    mean_hop = (hops_within_hosts * hop_within_host + hops_between_hosts * hop_between_hosts) / count
    slowest = max(within_host, through_nic)

    if plan.op in _OPS_ALONG_A_CHAIN:
        # The first chunk crosses every hop, and the others follow at the pace of the slowest link.
        return (count - 1) * mean_hop + (messages - 1) * slowest
    return steps * max(mean_hop, slowest)


RING = Algorithm(("allreduce", "allgather", "reduce-scatter", "alltoall", "broadcast", "reduce"), build, predict)
