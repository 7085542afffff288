"""Picks a collective's algorithm and protocol, by least predicted time."""

from __future__ import annotations

from typing import Any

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
from archsim.core.errors import ConfigError, excerpt, suggestion

ALGORITHMS = {
    "ring": RING,
    "tree": TREE,
    "halving-doubling": HALVING_DOUBLING,
    "direct": DIRECT,
    "hierarchical": HIERARCHICAL,
    "switch": SWITCH_REDUCTION,
}


def choose(
    op: str,
    algorithm: str,
    size: int,
    sizes: Any,
    communicator: Communicator,
    library: CollectiveLibrary,
    transport: Transport,
) -> tuple[str, CollectivePlan]:
    """Returns the algorithm's name, and a plan that it has yet to build."""
    if algorithm != "auto" and algorithm not in ALGORITHMS:
        raise ConfigError(f"there is no algorithm {excerpt(algorithm)}{suggestion(algorithm, ['auto', *ALGORITHMS])}")
    if algorithm != "auto" and op not in ALGORITHMS[algorithm].ops:
        fitting = ", ".join(name for name, each in ALGORITHMS.items() if op in each.ops)
        raise ConfigError(f"the algorithm {algorithm} has no {op}; choose from auto, {fitting}")
    size = size if sizes is None else int(sizes.sum(axis=1).max())
    plans = [
        CollectivePlan(op, size, sizes, communicator, library, protocol, transport) for protocol in library.protocols()
    ]
    if algorithm != "auto" and (cause := ALGORITHMS[algorithm].why_infeasible(plans[0])):
        raise ConfigError(f"the algorithm {algorithm} cannot run this {op}: {cause}")
    names = _as_nccl(op, communicator, library) if algorithm == "auto" else [algorithm]
    choices = [(name, plan) for name in names for plan in (plans[:1] if name == "switch" else plans)]
    return min(choices, key=lambda choice: ALGORITHMS[choice[0]].predict(choice[1]))


def _as_nccl(op: str, communicator: Communicator, library: CollectiveLibrary) -> list[str]:
    """The algorithms that NCCL has."""
    if op != "allreduce":
        return ["ring" if op in ("allgather", "reduce-scatter", "broadcast", "reduce") else "direct"]
    in_switch = (
        library.switch_reduction
        and communicator.has_nvswitch
        and communicator.even
        and communicator.size > 2 * communicator.hosts
    )
    return ["ring", *["tree"] * (communicator.hosts > 1 and communicator.even), *["switch"] * in_switch]
