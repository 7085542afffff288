"""Picks a collective's algorithm and protocol, by least predicted time."""

from __future__ import annotations

from typing import NamedTuple

from archsim.cluster.collectives.communicator import Communicator
from archsim.cluster.collectives.direct import DIRECT
from archsim.cluster.collectives.halving import HALVING_DOUBLING
from archsim.cluster.collectives.hierarchical import HIERARCHICAL
from archsim.cluster.collectives.library import CollectiveLibrary
from archsim.cluster.collectives.plan import CollectivePlan
from archsim.cluster.collectives.ring import RING
from archsim.cluster.collectives.switch import SWITCH_REDUCTION
from archsim.cluster.collectives.tree import TREE
from archsim.cluster.hardware.transport import Transport
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError, excerpt, suggestion

ALGORITHMS = {
    "ring": RING,
    "tree": TREE,
    "halving-doubling": HALVING_DOUBLING,
    "direct": DIRECT,
    "hierarchical": HIERARCHICAL,
    "switch": SWITCH_REDUCTION,
}

# With m ranks in a host, each sends 1 + 1/m buffers to reduce in the NVSwitch, and 2 (m - 1) / m round a ring. So with
# two ranks the switch only adds traffic.
MIN_RANKS_FOR_NVSWITCH = 3


class Choice(NamedTuple):
    """An algorithm, and an empty plan with a protocol, for the algorithm's `build` to fill."""

    algorithm: str  # A key of ALGORITHMS.
    plan: CollectivePlan


def choose(
    op: str,
    algorithm: str,
    size: int,
    sizes: Ints | None,
    communicator: Communicator,
    library: CollectiveLibrary,
    transport: Transport,
) -> Choice:
    """Returns the algorithm and the protocol with the least predicted time for one collective.

    `algorithm` is "auto", or the name of the only one to consider. `sizes` is the matrix of an alltoall of unequal
    sizes, and otherwise None.
    """
    if sizes is not None:
        size = int(sizes.sum(axis=1).max())  # The busiest sender's bytes.
    plan_per_protocol = [
        CollectivePlan(op, size, sizes, communicator, library, protocol, transport) for protocol in library.protocols()
    ]
    if algorithm == "auto":
        names = _algorithms_of_nccl(op, communicator, library)
    else:
        _require_feasible(algorithm, plan_per_protocol[0])
        names = [algorithm]
    choices = []
    for name in names:
        # A reduction in a switch has costs of its own, so it is tried with the first protocol only.
        plans = plan_per_protocol[:1] if name == "switch" else plan_per_protocol
        choices += [Choice(name, plan) for plan in plans]
    return min(choices, key=lambda choice: ALGORITHMS[choice.algorithm].predict(choice.plan))


def _require_feasible(name: str, plan: CollectivePlan) -> None:
    """Refuses an algorithm that does not exist, lacks the plan's operation, or cannot run on the plan's group."""
    if name not in ALGORITHMS:
        raise ConfigError(f"there is no algorithm {excerpt(name)}{suggestion(name, ['auto', *ALGORITHMS])}")
    if plan.op not in ALGORITHMS[name].ops:
        fitting = ", ".join(other for other, algorithm in ALGORITHMS.items() if plan.op in algorithm.ops)
        raise ConfigError(f"the algorithm {name} has no {plan.op}; choose from auto, {fitting}")
    if cause := ALGORITHMS[name].why_infeasible(plan):
        raise ConfigError(f"the algorithm {name} cannot run this {plan.op}: {cause}")


def _algorithms_of_nccl(op: str, communicator: Communicator, library: CollectiveLibrary) -> list[str]:
    """Returns the names of the algorithms among which NCCL would choose, for this operation on this group.

    Only an allreduce has a choice, and only if all hosts have equally many ranks. Trees need several hosts.
    """
    if op in ("allgather", "reduce-scatter", "broadcast", "reduce"):
        return ["ring"]
    if op != "allreduce":
        return ["direct"]
    names = ["ring"]
    if communicator.is_balanced:
        if communicator.hosts > 1:
            names.append("tree")
        has_enough_ranks = communicator.ranks_per_host >= MIN_RANKS_FOR_NVSWITCH
        if library.switch_reduction and communicator.has_nvswitch and has_enough_ranks:
            names.append("switch")
    return names
