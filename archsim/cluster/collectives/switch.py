"""Allreduce in a switch: each host's NVSwitch, with trees between the hosts, or else the network's one switch."""

from typing import Any

import numpy as np

from archsim.cluster.collectives.plan import Algorithm, CollectivePlan, shares
from archsim.cluster.collectives.tree import between_costs, between_hosts
from archsim.cluster.graph.devices import SWITCH, nvswitch_of


def _in_hosts(plan: CollectivePlan) -> bool:
    return (
        plan.communicator.has_nvswitch and plan.communicator.even and plan.communicator.size > plan.communicator.hosts
    )


def build(plan: CollectivePlan) -> None:
    """With an NVSwitch, each GPU reads the sum of its slice, and has the switch write it to all."""
    graph, library, in_hosts = plan.graph, plan.library, _in_hosts(plan)
    grid = plan.communicator.grid.T if in_hosts else np.arange(plan.communicator.size)[:, None]  # A column a switch.
    switches = nvswitch_of(grid[:1]) if in_hosts else SWITCH
    slices, chunks = shares(plan.size, len(grid), 1), plan.chunks(plan.size / (len(grid) if in_hosts else 1))

    def hop(sources: Any, targets: Any, size: Any, after: list[Any]) -> Any:
        costs = {"latency": float(library.switch_latency), "efficiency": library.switch_efficiency}
        sends = graph.transfer(sources, targets, size, parts=chunks, **costs)
        graph.follow(sends, after)
        return sends

    def from_all(sends: Any) -> list[Any]:
        joined = graph.delay(np.zeros(grid.shape[1]), parts=chunks)
        graph.follow(joined, sends)
        return [joined]

    ready = from_all(hop(grid, switches, plan.size, []))
    if in_hosts:
        summed = hop(switches, grid, slices, ready)
        known = between_hosts(plan, grid, slices, chunks, summed, np.arange(plan.communicator.hosts))
        ready = from_all(hop(grid, switches, slices, known))
    hop(switches, grid, plan.size, ready)


def predict(plan: CollectivePlan) -> float:
    if not _in_hosts(plan):
        return plan.step(plan.size)
    members, library = plan.communicator.size // plan.communicator.hosts, plan.library
    chunks = plan.chunks(plan.size / members)
    inside = (1 + 1 / members) * plan.size / chunks / (plan.communicator.inside_bandwidth * library.switch_efficiency)
    across, period = between_costs(plan, plan.size / members / chunks)
    period *= members / plan.communicator.rails
    return 4 * float(library.switch_latency) + 2 * inside + across + (chunks - 1) * max(inside, period)


def why_infeasible(plan: CollectivePlan) -> str | None:
    if _in_hosts(plan) or plan.communicator.has_reducing_switch:
        return None
    return "it needs an NVSwitch with equally many members in each host, or a network of one switch"


SWITCH_REDUCTION = Algorithm(("allreduce",), build, predict, why_infeasible)
