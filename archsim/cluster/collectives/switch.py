"""Allreduce in a switch that can sum. All hops are pipelined in chunks.

On a network of one switch, as with SHARP, there are two hops: every rank sends its buffer to the switch, and the switch
sends the sum to every rank.

With an NVSwitch in each host, as with NCCL's NVLS, each of a host's m GPUs owns one mth of the buffer, its *slice*:

    1. Every GPU sends its whole buffer to its NVSwitch.
    2. The NVSwitch sends each GPU the host's sum of that GPU's slice.
       The GPUs that own the same slice in different hosts then allreduce it, over the trees of tree.py.
    3. Every GPU sends its finished slice to its NVSwitch.
    4. The NVSwitch sends all the slices to every GPU.
"""

import numpy as np

from archsim.cluster.collectives.plan import Algorithm, CollectivePlan, split_evenly
from archsim.cluster.collectives.tree import allreduce_between_hosts, predict_between_hosts
from archsim.cluster.graph.devices import SWITCH, nvswitch_of
from archsim.cluster.graph.tasks import TaskIds
from archsim.core.arrays import Ints

_HOPS_WITH_NVSWITCH = 4


def _uses_nvswitches(plan: CollectivePlan) -> bool:
    """Returns whether the sums are made in the hosts' NVSwitches, rather than in the network's switch."""
    communicator = plan.communicator
    return communicator.has_nvswitch and communicator.is_balanced and communicator.ranks_per_host > 1


def build(plan: CollectivePlan) -> None:
    """Adds to the plan an allreduce in the hosts' NVSwitches if that is possible, or else in the network's switch."""
    if _uses_nvswitches(plan):
        _build_in_nvswitches(plan)
    else:
        _build_in_network_switch(plan)


def _build_in_network_switch(plan: CollectivePlan) -> None:
    """Adds a transfer of the buffer from every rank to the network's switch, and one of the sum back."""
    ranks = np.arange(plan.communicator.size)[:, None]
    chunks = plan.chunk_count(plan.size)
    to_switch = _hop(plan, ranks, SWITCH, plan.size, chunks, after=[])
    _hop(plan, SWITCH, ranks, plan.size, chunks, after=_join_per_switch(plan, to_switch, chunks))


def _build_in_nvswitches(plan: CollectivePlan) -> None:
    """Adds the four hops through each host's NVSwitch, with the trees between the hosts after the second."""
    gpus = plan.communicator.grid.T  # A row per slice, and a column per host.
    slice_count, hosts = gpus.shape
    nvswitches = nvswitch_of(gpus[:1])
    slice_sizes = split_evenly(plan.size, slice_count, 1)
    chunks = plan.chunk_count(plan.size / slice_count)

    buffers = _hop(plan, gpus, nvswitches, plan.size, chunks, after=[])
    hosts_sums = _hop(plan, nvswitches, gpus, slice_sizes, chunks, after=_join_per_switch(plan, buffers, chunks))
    has_total = allreduce_between_hosts(plan, gpus, slice_sizes, chunks, hosts_sums, np.arange(hosts))
    totals = _hop(plan, gpus, nvswitches, slice_sizes, chunks, after=has_total)
    _hop(plan, nvswitches, gpus, plan.size, chunks, after=_join_per_switch(plan, totals, chunks))


def _hop(
    plan: CollectivePlan, sources: Ints | int, targets: Ints | int, size: Ints | int, chunks: int, after: TaskIds
) -> TaskIds:
    """Adds transfers to or from a reducing switch, which follow the tasks in `after` chunk by chunk."""
    latency = float(plan.library.switch_latency)
    efficiency = plan.library.switch_efficiency
    sends = plan.graph.transfer(sources, targets, size, parts=chunks, latency=latency, efficiency=efficiency)
    plan.graph.follow(sends, after)
    return sends


def _join_per_switch(plan: CollectivePlan, sends: TaskIds, chunks: int) -> TaskIds:
    """Returns a task per switch, whose kth part ends once chunk k has come from all that switch's ranks.

    `sends` has a column of transfers per switch.
    """
    has_all = plan.graph.delay(np.zeros(sends.shape[1]), parts=chunks)
    plan.graph.follow(has_all, sends)
    return has_all


def predict(plan: CollectivePlan) -> float:
    """Estimates the seconds for the first chunk to make all hops, and for the others to follow at the slowest pace."""
    if not _uses_nvswitches(plan):  # The two hops through the network's switch overlap, and so count as one step.
        return plan.step_time(plan.size)
    communicator = plan.communicator
    slice_count = communicator.ranks_per_host
    chunks = plan.chunk_count(plan.size / slice_count)

    bytes_per_gpu = (1 + 1 / slice_count) * plan.size  # The buffer and a slice, in each direction.
    nvlink_seconds_per_chunk = bytes_per_gpu / chunks / (communicator.inside_bandwidth * plan.library.switch_efficiency)
    trees = predict_between_hosts(plan, plan.size / slice_count / chunks)
    slices_per_nic = slice_count / communicator.rails  # A rail is a NIC in use.

    latencies = _HOPS_WITH_NVSWITCH * float(plan.library.switch_latency)
    first_chunk = (
        latencies + 2 * nvlink_seconds_per_chunk + trees.first_chunk
    )  # NVLink carries it to the switch, and back.
    per_later_chunk = max(nvlink_seconds_per_chunk, trees.per_later_chunk * slices_per_nic)
    return first_chunk + (chunks - 1) * per_later_chunk


def why_infeasible(plan: CollectivePlan) -> str | None:
    """Returns why no switch can reduce for the plan's group, or None if one can."""
    if _uses_nvswitches(plan) or plan.communicator.has_reducing_switch:
        return None
    return "it needs an NVSwitch with equally many members in each host, or a network of one switch"


SWITCH_REDUCTION = Algorithm(("allreduce",), build, predict, why_infeasible)
