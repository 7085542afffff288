"""Collectives in switches that can sum and multicast. All hops are pipelined in chunks.

On a network of one switch, as with SHARP, an allreduce has two hops: every rank sends its buffer to the switch, and the
switch sends the sum to every rank.

With an NVSwitch in each host, each of a host's m GPUs owns one mth of the buffer, its *slice*. An allreduce is then:

    1. Every GPU sends its whole buffer to its NVSwitch.
    2. The NVSwitch sends each GPU the host's sum of that GPU's slice.
       The GPUs that own the same slice in different hosts then allreduce it.
    3. Every GPU sends its finished slice to its NVSwitch.
    4. The NVSwitch sends all the slices to every GPU.

Between the hosts, NCCL's *NVLS-tree* takes the trees of tree.py, and its *NVLS* the network's switch. NVLS also has a
reduce-scatter, which lacks the last two hops, and an allgather, which lacks the first two.
"""

from functools import partial

import numpy as np

from archsim.cluster.collectives.plan import Algorithm, CollectivePlan, phase_count, split_evenly
from archsim.cluster.collectives.tree import allreduce_between_hosts, predict_between_hosts
from archsim.cluster.graph.devices import SWITCH, nvswitch_of
from archsim.cluster.graph.tasks import TaskIds
from archsim.core.arrays import Ints

_HOPS_PER_PHASE = 2


def _has_nvswitches(plan: CollectivePlan) -> bool:
    """Returns whether the hosts' NVSwitches can make the sums."""
    communicator = plan.communicator
    return communicator.has_nvswitch and communicator.is_balanced and communicator.ranks_per_host > 1


def build(plan: CollectivePlan) -> None:
    """Adds to the plan an allreduce in the hosts' NVSwitches if that is possible, or else in the network's switch."""
    if _has_nvswitches(plan):
        _build_in_nvswitches(plan, with_trees=True)
    else:
        ranks = np.arange(plan.communicator.size)[:, None]
        _through_switches(plan, ranks, SWITCH, plan.size, plan.size, plan.chunk_count(plan.size), after=[])


def _build_in_nvswitches(plan: CollectivePlan, with_trees: bool) -> None:
    """Adds the hops through each host's NVSwitch, and between the hosts either the trees or the network's switch."""
    gpus = plan.communicator.grid.T  # A row per slice, and a column per host.
    slice_count, hosts = gpus.shape
    nvswitches = nvswitch_of(gpus[:1])
    slice_sizes = split_evenly(plan.size, slice_count, 1)
    chunks = plan.chunk_count(plan.size / slice_count)

    has_slice: TaskIds = []
    if plan.op != "allgather":
        has_slice = _through_switches(plan, gpus, nvswitches, plan.size, slice_sizes, chunks, after=[])
    if with_trees:
        has_slice = allreduce_between_hosts(plan, gpus, slice_sizes, chunks, has_slice, np.arange(hosts))
    elif hosts > 1:
        blocks = split_evenly(plan.size, hosts, slice_count)
        sent = blocks if plan.op == "allgather" else slice_sizes.T
        received = blocks if plan.op == "reduce-scatter" else slice_sizes.T
        after = [] if plan.op == "allgather" else has_slice.T
        has_slice = _through_switches(plan, gpus.T, SWITCH, sent, received, chunks, after).T
    if plan.op != "reduce-scatter":
        _through_switches(plan, gpus, nvswitches, slice_sizes, plan.size, chunks, after=has_slice)


def _through_switches(
    plan: CollectivePlan,
    ranks: Ints,
    switches: Ints | int,
    sent: Ints | int,
    received: Ints | int,
    chunks: int,
    after: TaskIds,
) -> TaskIds:
    """Adds a hop from each column of `ranks` to its switch, and one back. Returns the transfers of the second."""
    to_switches = _hop(plan, ranks, switches, sent, chunks, after)
    return _hop(plan, switches, ranks, received, chunks, after=_join_per_switch(plan, to_switches, chunks))


def _hop(
    plan: CollectivePlan, sources: Ints | int, targets: Ints | int, size: Ints | int, chunks: int, after: TaskIds
) -> TaskIds:
    """Adds transfers to or from a reducing switch, which follow the tasks in `after` chunk by chunk."""
    latency = float(plan.library.switch_latency)
    efficiency = plan.protocol.switch_efficiency
    sends = plan.graph.transfer(sources, targets, size, parts=chunks, latency=latency, efficiency=efficiency)
    plan.take_at_least(sends, plan.busy_time * np.divide(size, max(plan.size, 1)))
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
    if not _has_nvswitches(plan):  # The two hops through the network's switch overlap, and so count as one step.
        return plan.step_time(plan.size)
    communicator = plan.communicator
    phases = phase_count(plan.op)
    slice_count = communicator.ranks_per_host
    chunks = plan.chunk_count(plan.size / slice_count)

    bytes_per_gpu = (1 + (phases - 1) / slice_count) * plan.size  # An allreduce has a buffer and a slice each way.
    over_nvlink = bytes_per_gpu / chunks / (communicator.inside_bandwidth * plan.protocol.switch_efficiency)
    nvlink_seconds_per_chunk = max(over_nvlink, plan.busy_time / chunks)
    trees = predict_between_hosts(plan, plan.size / slice_count / chunks, chunks)
    slices_per_nic = slice_count / communicator.rails  # A rail is a NIC in use.

    latencies = phases * (_HOPS_PER_PHASE * float(plan.library.switch_latency) + communicator.inside_latency)
    first_chunk = latencies + phases * nvlink_seconds_per_chunk + trees.first_chunk
    per_later_chunk = max(nvlink_seconds_per_chunk, trees.per_later_chunk * slices_per_nic)
    return first_chunk + (chunks - 1) * per_later_chunk


def why_infeasible(plan: CollectivePlan) -> str | None:
    """Returns why no switch can reduce for the plan's group, or None if one can."""
    if _has_nvswitches(plan) or plan.communicator.has_reducing_switch:
        return None
    return "it needs an NVSwitch with equally many members in each host, or a network of one switch"


def why_no_nvls_tree(plan: CollectivePlan) -> str | None:
    """Returns why the hosts' NVSwitches cannot reduce for the plan's group, or None if they can."""
    return None if _has_nvswitches(plan) else "it needs an NVSwitch with equally many members in each host, two or more"


def why_no_nvls(plan: CollectivePlan) -> str | None:
    """Returns why the plan's group cannot do without trees, or None if it can."""
    if plan.communicator.hosts > 1 and not plan.communicator.has_reducing_switch:
        return "between hosts it needs a network of one switch, such as star's; try nvls-tree"
    return why_no_nvls_tree(plan)


SWITCH_REDUCTION = Algorithm(("allreduce",), build, predict, why_infeasible)
NVLS_TREE = Algorithm(("allreduce",), build, predict, why_no_nvls_tree)
NVLS = Algorithm(
    ("allreduce", "allgather", "reduce-scatter"), partial(_build_in_nvswitches, with_trees=False), predict, why_no_nvls
)
