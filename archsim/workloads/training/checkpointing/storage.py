"""The phases that follow an iteration: writing a checkpoint, draining it, and restoring it. They run in turn."""

from __future__ import annotations

from typing import Any

import numpy as np

from archsim.cluster import STORAGE, Layout, TaskGraph, disk_of, host_of
from archsim.workloads.training.parallelism.split import Split

MODES = ("direct", "async", "hierarchical", "distributed")


def partners_of(layout: Layout, gpus: Any) -> Any:
    """The same GPU, half the cluster away, so that the two seldom share a rack."""
    hosts = len(set(layout.gpu_hosts.tolist()))
    return (gpus + layout.gpus // hosts * (hosts // 2)) % layout.gpus


def add_phases(
    graph: TaskGraph, layout: Layout, split: Split, size: float, mode: str, partner: bool, all_read: bool, start: int
) -> dict[str, tuple[int, int]]:
    """Returns the tasks before and after each phase."""
    phases: dict[str, tuple[int, int]] = {}
    everyone = split.gpus.transpose(1, 0, 2).reshape(split.data, -1)  # A row a replica.
    writers = everyone.ravel() if mode == "distributed" else everyone[0]

    def move(name: str, sources: Any, targets: Any, files: int = len(writers)) -> Any:
        return graph.transfer(sources, targets, round(size / files), after=last(), name=name)

    def last() -> int:
        return next(reversed(phases.values()))[1] if phases else start

    def close(name: str, *tasks: Any) -> None:
        phases[name] = last(), graph.delay(after=list(tasks), name=f"end of {name}")

    def restore(name: str, sources: Any, everywhere: bool) -> None:
        files = everyone.shape[1]
        reads = move(name, sources, everyone if everywhere else everyone[0], files)
        groups = zip(everyone.T, reads, strict=True) if split.data > 1 and not everywhere else ()
        close(name, reads, *(graph.collective("broadcast", g, round(size / files), after=r) for g, r in groups))

    close("stall", move("checkpoint", writers, STORAGE if mode in ("direct", "distributed") else host_of(writers)))
    if mode == "async":
        close("drain", move("drain", host_of(writers), STORAGE))
    if mode == "hierarchical":
        homes = [writers, *[partners_of(layout, writers)] * partner]
        close("local", *(move("local copy", host_of(writers), disk_of(home)) for home in homes))
        close("drain", move("drain", disk_of(writers), STORAGE))
        lost = layout.gpu_hosts[writers] == layout.gpu_hosts[writers[0]]
        restore("localRestore", disk_of(np.where(lost, homes[-1], writers)), False)
    restore("restore", STORAGE, all_read)
    graph.watch([start, *(end for _, end in phases.values())])
    return phases
