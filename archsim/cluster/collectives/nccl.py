"""NCCL's rules: which algorithms and protocols a collective may use, and what each pair costs beside its bytes.

The rules and their figures are those of NCCL 2.30.7. The library's parameters give the latencies of a ring's hops, and
the other algorithms' hops keep the ratios to those that NCCL's own table has.
"""

from __future__ import annotations

import math

from archsim.cluster.collectives.channels import channels_of
from archsim.cluster.collectives.generations import GENERATIONS
from archsim.cluster.collectives.library import PROTOCOLS, Protocol
from archsim.cluster.collectives.plan import CollectivePlan, Request
from archsim.cluster.hardware.transport import Transport

_US = 1e-6
# NCCL's table of latencies, in microseconds.
_BASE = {"ll": 6.6, "ll128": 14, "simple": 8.4}
_RING_INSIDE = {"ll": 0.6, "ll128": 1.9, "simple": 3.4}
_RING_INSIDE_BETWEEN_HOSTS = {"ll": 1, "ll128": 1.9, "simple": 3.4}  # A proxy thread then takes part in each step.
_RING_NETWORK = {"ll": 2.7, "ll128": 4, "simple": 14}
_TREE_INSIDE = {"ll": 0.6, "ll128": 1.25, "simple": 4}
_TREE_NETWORK = {"ll": 5, "ll128": 8.5, "simple": 14}
_NVLS_TREE_NETWORK = 41.8 / 2
_PAT_BASE = 8
_PAT_PER_RANK = 2.8
_PAT_NETWORK = 4

TREE_EFFICIENCY = 0.92
PAT_EFFICIENCY = 0.75
LL_SEND_LIMIT = 16 * 1024  # Bytes of the largest direct send that takes the protocol LL.
# With m ranks in a host, each sends 1 + 1/m buffers to reduce in the NVSwitch, and 2 (m - 1) / m round a ring. So with
# two ranks the switch only adds traffic.
MIN_RANKS_FOR_NVSWITCH = 3

# The operations for which NCCL has each algorithm. archsim's other pairs run without channels.
_OPS = {
    "ring": ("allreduce", "allgather", "reduce-scatter", "broadcast", "reduce"),
    "tree": ("allreduce",),
    "nvls": ("allreduce", "allgather", "reduce-scatter"),
    "nvls-tree": ("allreduce",),
    "pat": ("allgather", "reduce-scatter"),
    "direct": ("alltoall", "gather", "scatter", "sendrecv"),
}
_FREE_TRANSPORT = Transport()


def applies_to(request: Request) -> bool:
    """Returns whether a collective follows NCCL's rules, which are for two or more GPUs."""
    communicator = request.communicator
    return request.library.rules == "nccl" and communicator.size > 1 and communicator.generation in GENERATIONS


def has(algorithm: str, op: str) -> bool:
    """Returns whether NCCL has this algorithm for this operation."""
    return op in _OPS.get(algorithm, ())


def permitted_algorithms(request: Request) -> list[str]:
    """Returns the algorithms among which NCCL chooses for a collective."""
    communicator = request.communicator
    has_nvls = (
        request.library.switch_reduction
        and GENERATIONS[communicator.generation].has_nvls
        and communicator.has_nvswitch
        and communicator.is_balanced
        and communicator.ranks_per_host >= MIN_RANKS_FOR_NVSWITCH
    )
    is_permitted = {
        "nvls": has_nvls and communicator.hosts == 1,  # Between hosts it needs SHARP, which is off by default.
        "nvls-tree": has_nvls and communicator.hosts > 1,
        "pat": communicator.size == communicator.hosts,
    }
    names = [name for name in _OPS if has(name, request.op) and is_permitted.get(name, True)]
    return [name for name in names if permitted_protocols(request, name)] or names


def permitted_protocols(request: Request, algorithm: str) -> list[str]:
    """Returns the protocols that NCCL may use with an algorithm. One that the library names overrides most rules."""
    communicator = request.communicator
    named = request.library.protocol
    if algorithm in ("nvls", "nvls-tree", "pat"):
        return ["simple"] if named in ("auto", "simple") else []
    if named != "auto":
        return [named]
    if algorithm == "direct":
        per_peer = request.size if request.op == "sendrecv" else request.size / communicator.size
        return ["ll" if per_peer <= LL_SEND_LIMIT else "simple"]
    # LL128 relies on writes of 128 bytes arriving whole, which only NVLink and a NIC beside the GPU promise.
    over_nvlink = communicator.has_nvswitch or communicator.size == communicator.hosts
    has_near_nics = request.transport.gpudirect and request.transport.transport == "rdma"
    has_ll128 = over_nvlink and (communicator.hosts == 1 or has_near_nics)
    return [name for name in PROTOCOLS if has_ll128 or name != "ll128"]


def plan_at_the_site(request: Request, algorithm: str, protocol: Protocol) -> CollectivePlan:
    """Returns an empty plan with all the costs that an algorithm and a protocol have on this cluster."""
    return _plan(request, algorithm, protocol, float(request.library.channel_bandwidth or math.inf))


def plan_as_nccl_sees_it(request: Request, algorithm: str, protocol: Protocol) -> CollectivePlan:
    """Returns the plan by which NCCL estimates a time. NCCL knows the links' rates; all else is from its tables."""
    communicator = request.communicator._replace(inside_latency=0, network_latency=0)
    plan = _plan(request._replace(communicator=communicator, transport=_FREE_TRANSPORT), algorithm, protocol, math.inf)
    assert plan.channels
    plan.channels = plan.channels._replace(slices=1)  # NCCL adds the whole latency to the time for the bytes.
    return plan


def _plan(request: Request, algorithm: str, protocol: Protocol, channel_bandwidth: float) -> CollectivePlan:
    channels = channels_of(request, algorithm, protocol.name, channel_bandwidth)
    communicator = request.communicator
    with_costs = _with_costs(protocol, algorithm, request)
    if algorithm in ("ring", "tree") and channels.in_use < communicator.rails:  # A channel keeps to one NIC.
        request = request._replace(communicator=communicator._replace(rails=channels.in_use))
    return CollectivePlan(request, with_costs, channels)


def _with_costs(protocol: Protocol, algorithm: str, request: Request) -> Protocol:
    """Returns a protocol, which has the costs of a ring within one host, with its costs under an algorithm."""
    communicator = request.communicator
    generation = GENERATIONS[communicator.generation]
    name = protocol.name
    base = _BASE[name]
    inside = _RING_INSIDE[name]
    network = _RING_NETWORK[name]
    efficiency = 1.0
    if algorithm == "ring" and communicator.hosts > 1:
        factor = generation.simple_allreduce_factor if (request.op, name) == ("allreduce", "simple") else 1
        inside = factor * _RING_INSIDE_BETWEEN_HOSTS[name]
        network = factor * (_TREE_NETWORK if communicator.size == communicator.hosts else _RING_NETWORK)[name]
    elif algorithm == "tree":
        inside = _TREE_INSIDE[name]
        network = _TREE_NETWORK[name]
        efficiency = TREE_EFFICIENCY
    elif algorithm in ("nvls", "nvls-tree"):
        base = _BASE["ll"]  # The rest of NCCL's 25 us is the library's `switch_latency`, on each of four hops.
        network = _NVLS_TREE_NETWORK
    elif algorithm == "pat":
        base = _PAT_BASE + _PAT_PER_RANK * communicator.size
        network = _PAT_NETWORK
        efficiency = PAT_EFFICIENCY
    return protocol._replace(
        start_time=(base - _BASE["ll"]) * _US,  # The library's `launch_time` stands for LL's base.
        inside_latency=protocol.inside_latency * inside / _RING_INSIDE[name],
        network_latency=protocol.network_latency * network / _RING_NETWORK[name],
        efficiency=protocol.efficiency * efficiency,
        switch_efficiency=protocol.switch_efficiency * generation.nvls_efficiency,
    )
