"""Where each task's words are in its hosts' memories."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.buffers import PRIVATE, USE, Use, words_in
from archsim.cluster.graph.tasks import TaskKind
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.run.lowering import Lowered
from archsim.core.errors import ConfigError

STAGES = len(Use)  # Where a transfer that adds is written first.
_OF_VALUES = (Use.ADDS, Use.CLEARS, Use.MAKES, Use.CHECKS)


class Region(NamedTuple):
    """A use, placed. Its word w is at `base` + w, and `copy` further on in odd iterations."""

    how: int
    host: int
    base: int
    copy: int
    start: int
    words: int
    blocks: int
    first: int
    step: int
    count: int  # type: ignore[assignment]

    def origin(self, iteration: int) -> int:
        return self.base + (iteration + (self.how == Use.CLEARS)) % 2 * self.copy

    def span(self, iteration: int, part: int) -> range:
        block, start = (self.first + self.step * part) % self.blocks, self.origin(iteration) + self.start
        return range(start + self.words * block // self.blocks, start + self.words * (block + 1) // self.blocks)


class Spaces:
    """`lines` has the words of a line on all its nodelets, for each host of nodelets. Buffers keep their alignment."""

    def __init__(self, lowered: Lowered, layout: Layout, lines: Mapping[int, int]) -> None:
        tasks = lowered.tasks
        placed = (tasks["kind"] >= TaskKind.COMPUTE) & (tasks["kind"] <= TaskKind.TRANSFER) & (tasks["repeat"] > 0)
        self.sources = np.where(placed, layout.locate(tasks["source"] * placed).host, -1)
        moves = placed & (tasks["kind"] == TaskKind.TRANSFER)
        self.targets = np.where(moves, layout.locate(tasks["target"] * moves).host, self.sources)
        uses = _with_defaults(tasks, lowered.uses[placed[lowered.uses["task"]]], self.sources != self.targets, placed)
        reading, adding = (uses["task"][uses["how"] == how] for how in (Use.READS, Use.ADDS))
        for task in np.setdiff1d(adding, reading)[:1]:
            raise ConfigError(f"{lowered.graph().name(task)} has a use() that adds, and none that reads")
        self.follows_values = bool(
            lowered.follows_values and layout.of_hosts("gpus_per_node").max() == 1 and (uses["how"] == Use.CHECKS).any()
        )
        hosts = np.where(uses["how"] == Use.READS, self.sources[uses["task"]], self.targets[uses["task"]])
        of_values = np.isin(uses["how"], _OF_VALUES) | np.isin(
            tasks["kind"][uses["task"]], (TaskKind.TRANSFER, TaskKind.SUM)
        )
        kept = np.where(
            np.isin(hosts, list(lines)),
            self.follows_values | (uses["how"] != Use.CHECKS),
            self.follows_values & of_values & (uses["buffer"] != PRIVATE) & (hosts >= 0),
        )
        self.uses, self.hosts = uses[kept], hosts[kept]
        self.words = dict.fromkeys(lines, 0)  # Of each host that has any.
        self.regions: dict[int, list[Region]] = {}  # By task.
        self._place(tasks["parts"], lines)

    def _place(self, parts: NDArray[Any], lines: Mapping[int, int]) -> None:
        rows, extents = [], dict[tuple[int, int], tuple[int, int]]()
        for number, (host, use) in enumerate(zip(self.hosts.tolist(), self.uses.tolist(), strict=True)):
            start, words, _, buffer, *_, how = use
            rows.append((key := (host, buffer or -2 * number - 2), use))
            low, high = extents.get(key, (start, start))
            extents[key] = min(low, start), max(high, start + words * (how != Use.SPENDS))
        homes = {}
        for (host, buffer), (low, high) in extents.items():
            line = lines.get(host, 1)
            length, used = (-(-high // line) - low // line) * line, self.words.get(host, 0)
            homes[host, buffer] = used - low // line * line, length * (buffer % 2)
            self.words[host] = used + length * (1 + buffer % 2)
        for key, (start, words, task, _, blocks, *rest, how) in rows:
            region = Region(how, key[0], *homes[key], start, words, blocks or int(parts[task]), *rest)
            self.regions.setdefault(task, []).append(region)


def _with_defaults(tasks: NDArray[Any], uses: NDArray[Any], crosses: Any, placed: Any) -> NDArray[Any]:
    """A task that names no words gets buffers of its own. Within a host, such a transfer has nothing to move."""
    job, sized = tasks["kind"], placed & (tasks["size"] > 0)
    bare = np.bincount(uses["task"], minlength=len(tasks)) == 0
    computes = placed & (job == TaskKind.COMPUTE) & (tasks["size"] + tasks["flops"] > 0)
    staged = uses[(uses["how"] == Use.ADDS) & (job[uses["task"]] == TaskKind.TRANSFER)]
    staged["how"], staged["buffer"] = STAGES, PRIVATE
    added, words = [uses, staged], words_in(tasks["size"])
    for chosen, hows in (
        (
            bare & (crosses | (sized & (job == TaskKind.TRANSFER) & (tasks["source"] == tasks["target"]))),
            "READS WRITES",
        ),
        (bare & sized & (job == TaskKind.SUM), "READS ADDS"),
        (bare & sized & (job == TaskKind.UPDATE), "READS READS WRITES"),
        (computes, "READS SPENDS"),
    ):
        for how in hows.split():
            rows = np.zeros(chosen.sum(), USE)
            rows["task"], rows["how"], rows["step"] = np.flatnonzero(chosen), Use[how], 1
            rows["words"] = np.minimum(tasks["flops"][chosen], 2.0**62) if how == "SPENDS" else words[chosen]
            added.append(rows)
    return np.concatenate(added)
