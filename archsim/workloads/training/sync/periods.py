"""Changes in the set of CPU machines during a run, planned or not, and the traffic that each takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from archsim.cluster import TaskGraph, cpu_node
from archsim.workloads.training.sync.servers import Servers


class Period(NamedTuple):
    """Iterations with the same CPU machines."""

    start: int
    cpu_nodes: tuple[int, ...]
    failed: int | None  # The machine whose failure began it.


def periods_of(
    counts: Sequence[int], resize_at: Sequence[int], fail_at: int | None, failing: int, available: int
) -> list[Period]:
    """A machine that has failed is not replaced until the next resize."""
    periods, alive, wanted = [], list(range(available)), dict(zip([0, *resize_at], counts, strict=True))
    used: list[int] = []
    for start in sorted({*wanted, *([] if fail_at is None else [fail_at])}):
        failed = failing if start == fail_at else None
        if failed is not None and failed not in used:
            raise ValueError(f"CPU machine {failed} is no server at iteration {start}")
        alive, used = ([node for node in nodes if node != failed] for nodes in (alive, used))
        if wanted.get(start, 0) > len(alive):
            raise ValueError(f"it wants {wanted[start]} CPU machines at iteration {start}, and there are {len(alive)}")
        used = alive[: wanted[start]] if start in wanted else used
        periods.append(Period(start, tuple(used), failed))
    return periods


def move_weights(
    graph: TaskGraph,
    old: Servers,
    new: Servers,
    failed: int | None,
    workers: Any,
    size: int,
    replicate: bool,
    after: int,
) -> list[Any]:
    """Servers keep what they can. What a failed one held comes from its replica, or else from the workers' copies."""
    held: dict[int, float] = dict(zip(old.devices.tolist(), (old.shares * size).tolist(), strict=True))
    wanted = dict(zip(new.devices.tolist(), (new.shares * size).tolist(), strict=True))
    if failed is not None and (lost := held.pop(cpu_node(failed), 0)):
        heirs = [np.roll(old.devices, -1)[old.devices == cpu_node(failed)][0]] if replicate and held else workers
        for heir in map(int, heirs):
            held[heir] = held.get(heir, 0) + lost / len(heirs)
    devices = np.array(sorted({*held, *wanted}))
    change = np.array([wanted.get(device, 0) - held.get(device, 0) for device in devices.tolist()])
    given, taken = change < -0.5, change > 0.5
    sizes = np.rint(np.outer(-change[given], change[taken] / change[taken].sum()))
    moves = graph.transfer(devices[given, None], devices[taken], sizes, after=after, repeat=1, name="move weights")
    if not replicate or len(new.devices) == 1:
        return [moves]
    moved = graph.delay(after=[after, moves], repeat=1, name="weights moved")
    backups = dict(zip(old.devices.tolist(), np.roll(old.devices, -1).tolist(), strict=True))
    before = dict(zip(old.devices.tolist(), (old.shares * size).tolist(), strict=True))
    following = np.roll(new.devices, -1)
    missing = [
        max(0.0, wanted[own] - before.get(own, 0) * (backups.get(own) == backup))
        for own, backup in zip(new.devices.tolist(), following.tolist(), strict=True)
    ]
    return [graph.transfer(new.devices, following, np.rint(missing), after=moved, repeat=1, name="renew replica")]
