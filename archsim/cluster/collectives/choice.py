"""Picks a collective's algorithm and protocol, by least predicted time."""

from __future__ import annotations

from typing import NamedTuple

from archsim.cluster.collectives import nccl
from archsim.cluster.collectives.direct import DIRECT
from archsim.cluster.collectives.halving import HALVING_DOUBLING, PAT
from archsim.cluster.collectives.hierarchical import HIERARCHICAL
from archsim.cluster.collectives.plan import CollectivePlan, Request
from archsim.cluster.collectives.ring import RING
from archsim.cluster.collectives.switch import NVLS, NVLS_TREE, SWITCH_REDUCTION
from archsim.cluster.collectives.tree import TREE
from archsim.core.errors import ConfigError, excerpt, suggestion

ALGORITHMS = {
    "ring": RING,
    "tree": TREE,
    "halving-doubling": HALVING_DOUBLING,
    "direct": DIRECT,
    "hierarchical": HIERARCHICAL,
    "switch": SWITCH_REDUCTION,
    "nvls": NVLS,
    "nvls-tree": NVLS_TREE,
    "pat": PAT,
}
_IN_SWITCHES = ("switch", "nvls", "nvls-tree")


class Choice(NamedTuple):
    """How a collective runs."""

    algorithm: str  # A key of ALGORITHMS.
    protocol: str  # One of the library's PROTOCOLS.


def choose(request: Request, algorithm: str) -> Choice:
    """Returns the algorithm and the protocol with the least predicted time for one collective.

    `algorithm` is "auto", or the name of the only one to consider.
    """
    if algorithm != "auto":
        _require_feasible(algorithm, CollectivePlan(request, request.library.protocols()[0]))
        names = [algorithm]
    else:
        names = nccl.permitted_algorithms(request) if nccl.applies_to(request) else _plain_algorithms(request)
    choices = [Choice(name, protocol) for name in names for protocol in _protocols(request, name)]
    return min(choices, key=lambda choice: _expected_time(request, choice))


def plan_for(request: Request, choice: Choice) -> CollectivePlan:
    """Returns an empty plan with the costs of a choice, for the algorithm's `build` to fill."""
    protocol = request.library.protocol_named(choice.protocol)
    name_in_nccl = _name_in_nccl(request, choice.algorithm)
    return nccl.plan_at_the_site(request, name_in_nccl, protocol) if name_in_nccl else CollectivePlan(request, protocol)


def estimate_time(request: Request, choice: Choice) -> float:
    """Estimates the seconds of a whole collective. A fit is guided by this; results are simulated."""
    plan = plan_for(request, choice)
    return plan.launch_time + ALGORITHMS[choice.algorithm].predict(plan)


def _expected_time(request: Request, choice: Choice) -> float:
    """Returns the seconds that the library expects of a choice, without those that all choices have in common."""
    protocol = request.library.protocol_named(choice.protocol)
    if name_in_nccl := _name_in_nccl(request, choice.algorithm):
        plan = nccl.plan_as_nccl_sees_it(request, name_in_nccl, protocol)
    else:
        plan = CollectivePlan(request, protocol)
    return plan.protocol.start_time + ALGORITHMS[choice.algorithm].predict(plan)


def _name_in_nccl(request: Request, algorithm: str) -> str | None:
    """Returns NCCL's name for an algorithm, or None if the collective does not follow NCCL's rules under it."""
    if not nccl.applies_to(request):
        return None
    if (
        algorithm == "switch"
        and NVLS_TREE.why_infeasible(CollectivePlan(request, request.library.protocols()[0])) is None
    ):
        algorithm = "nvls-tree"
    return algorithm if nccl.has(algorithm, request.op) else None


def _protocols(request: Request, algorithm: str) -> list[str]:
    """Returns the names of the protocols with which to try an algorithm."""
    allowed = [protocol.name for protocol in request.library.protocols()]
    if name_in_nccl := _name_in_nccl(request, algorithm):
        return nccl.permitted_protocols(request, name_in_nccl) or allowed
    # A reduction in a switch has costs of its own, so it is tried with the first protocol only.
    return allowed[:1] if algorithm in _IN_SWITCHES else allowed


def _require_feasible(name: str, plan: CollectivePlan) -> None:
    """Refuses an algorithm that does not exist, lacks the plan's operation, or cannot run on the plan's group."""
    if name not in ALGORITHMS:
        raise ConfigError(f"there is no algorithm {excerpt(name)}{suggestion(name, ['auto', *ALGORITHMS])}")
    if plan.op not in ALGORITHMS[name].ops:
        fitting = ", ".join(other for other, algorithm in ALGORITHMS.items() if plan.op in algorithm.ops)
        raise ConfigError(f"the algorithm {name} has no {plan.op}; choose from auto, {fitting}")
    if cause := ALGORITHMS[name].why_infeasible(plan):
        raise ConfigError(f"the algorithm {name} cannot run this {plan.op}: {cause}")


def _plain_algorithms(request: Request) -> list[str]:
    """Returns the algorithms among which a library chooses that does not follow NCCL's rules.

    Only an allreduce has a choice, and only if all hosts have equally many ranks. Trees need several hosts.
    """
    op = request.op
    communicator = request.communicator
    if op in ("allgather", "reduce-scatter", "broadcast", "reduce"):
        return ["ring"]
    if op != "allreduce":
        return ["direct"]
    names = ["ring"]
    if communicator.is_balanced:
        if communicator.hosts > 1:
            names.append("tree")
        has_enough_ranks = communicator.ranks_per_host >= nccl.MIN_RANKS_FOR_NVSWITCH
        if request.library.switch_reduction and communicator.has_nvswitch and has_enough_ranks:
            names.append("switch")
    return names
