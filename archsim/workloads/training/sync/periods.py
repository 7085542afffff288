"""Changes in the set of CPU machines during a run, planned or not, and the traffic that each takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsim.cluster import TaskGraph, cpu_node
from archsim.core.arrays import Ints
from archsim.workloads.training.sync.servers import Servers

ROUNDING_BYTES = 0.5  # A server whose share changes by no more than this moves nothing.


class Period(NamedTuple):
    """Consecutive iterations that use the same CPU machines."""

    start: int  # The first iteration.
    cpu_nodes: tuple[int, ...]
    failed: int | None  # The CPU machine whose failure began the period, if one did.


def periods_of(
    counts: Sequence[int], resize_at: Sequence[int], fail_at: int | None, failing_node: int, available: int
) -> list[Period]:
    """Divides a run into periods, with a new one at each resize and at the failure.

    The run starts with `counts[0]` of the `available` CPU machines, and has `counts[k + 1]` from the iteration
    `resize_at[k]` on. `failing_node` is lost before the iteration `fail_at`, and is not replaced until the next
    resize. Raises ValueError if a change is impossible.
    """
    count_from = dict(zip([0, *resize_at], counts, strict=True))
    starts = set(count_from)
    if fail_at is not None:
        starts.add(fail_at)
    alive = list(range(available))
    in_use: list[int] = []
    periods = []
    for start in sorted(starts):
        failed = failing_node if start == fail_at else None
        if failed is not None:
            if failed not in in_use:
                raise ValueError(f"CPU machine {failed} is no server at iteration {start}")
            alive.remove(failed)
            in_use.remove(failed)
        if start in count_from:
            wanted = count_from[start]
            if wanted > len(alive):
                raise ValueError(f"it wants {wanted} CPU machines at iteration {start}, and there are {len(alive)}")
            in_use = alive[:wanted]
        periods.append(Period(start, tuple(in_use), failed))
    return periods


def move_weights(
    graph: TaskGraph,
    old: Servers,
    new: Servers,
    failed: int | None,
    worker_cpus: Ints,
    model_bytes: int,
    replicate: bool,
    after: int,
) -> Ints:
    """Adds the transfers that hand the weights from the old parameter servers to the new, and returns the last ones.

    A server keeps what it can. Each device with a surplus divides that among the servers that lack weights, in
    proportion to what they lack. With `replicate`, the servers then bring their replicas up to date.
    """
    held = _bytes_held_after_failure(old, failed, worker_cpus, model_bytes, replicate)
    wanted = new.bytes_held(model_bytes)
    devices = np.array(sorted({*held, *wanted}))
    gains = np.array([wanted.get(device, 0) - held.get(device, 0) for device in devices.tolist()])
    gives = gains < -ROUNDING_BYTES
    takes = gains > ROUNDING_BYTES
    sizes = np.rint(np.outer(-gains[gives], gains[takes] / gains[takes].sum()))  # By giver and taker.
    moves: Ints = graph.transfer(
        devices[gives, None], devices[takes], sizes, after=after, repeat=1, name="move weights"
    )
    if not replicate or len(new.devices) == 1:
        return moves
    moved = graph.delay(after=[after, moves], repeat=1, name="weights moved")
    return _renew_replicas(graph, old, new, model_bytes, moved)


def _bytes_held_after_failure(
    servers: Servers, failed: int | None, worker_cpus: Ints, model_bytes: int, replicate: bool
) -> dict[int, float]:
    """Returns the bytes of weights that each device can supply, once the CPU machine `failed`, if any, is lost.

    The lost weights come from the failed server's replica if there is one, and otherwise from the workers' copies.
    """
    held = servers.bytes_held(model_bytes)
    if failed is None or cpu_node(failed) not in held:
        return held
    lost_bytes = held.pop(cpu_node(failed))
    has_replica = replicate and len(servers.devices) > 1
    suppliers = servers.backups[servers.devices == cpu_node(failed)] if has_replica else worker_cpus
    for supplier in suppliers.tolist():
        held[supplier] = held.get(supplier, 0) + lost_bytes / len(suppliers)
    return held


def _renew_replicas(graph: TaskGraph, old: Servers, new: Servers, model_bytes: int, after: int) -> Ints:
    """Adds a transfer from each new server to its backup, of the weights that the backup does not have yet."""
    old_backups = dict(zip(old.devices.tolist(), old.backups.tolist(), strict=True))
    old_bytes = old.bytes_held(model_bytes)
    new_bytes = new.bytes_held(model_bytes)
    missing = []
    for server, backup in zip(new.devices.tolist(), new.backups.tolist(), strict=True):
        already_there = old_bytes[server] if old_backups.get(server) == backup else 0
        missing.append(max(0.0, new_bytes[server] - already_there))
    transfers: Ints = graph.transfer(
        new.devices, new.backups, np.rint(missing), after=after, repeat=1, name="renew replica"
    )
    return transfers
