"""Fits a task graph to a cluster: collectives become transfers, and transfers are striped over NICs.

The result's size does not depend on the number of steps or iterations. A ring of n ranks is n tasks.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from archsim.cluster.collectives.choice import ALGORITHMS, choose
from archsim.cluster.collectives.communicator import communicator_of
from archsim.cluster.collectives.library import CollectiveLibrary
from archsim.cluster.collectives.plan import CollectivePlan
from archsim.cluster.graph.buffers import PRIVATE, Use, words_in
from archsim.cluster.graph.devices import SPAN, DeviceKind
from archsim.cluster.graph.tasks import MAX_FIRINGS, TaskKind, TaskRole, TaskTables, require_room
from archsim.cluster.hardware.layout import Layout
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError


class Lowered:
    """The original tasks keep their numbers. That of a collective only ends it, and frees its lane."""

    def __init__(self, graph: TaskTables, layout: Layout, library: CollectiveLibrary) -> None:
        self.original, self._layout = graph, layout
        self.choices: dict[str, int] = {}  # How often each algorithm and protocol was taken.
        self._check_devices()
        self.tasks, self.waits = graph.tasks.copy(), graph.waits.copy()
        self._detailed = bool(layout.in_detail.any())
        self.uses = graph.uses[: len(graph.uses) * self._detailed]
        self.follows_values = True  # Whether each collective that works in place says what goes where.
        self._unfold_collectives(library)
        self.ways = np.ones(len(self.tasks), np.int64)
        self.stripe = np.zeros(len(self.tasks), np.int64)
        self._stripe()

    def graph(self) -> TaskTables:
        """For names and messages."""
        return replace(self.original, tasks=self.tasks, waits=self.waits)

    def _check_devices(self) -> None:
        owners, devices = self.original.devices()
        if fault := self._layout.lacks(devices):
            raise ConfigError(f"{self.original.name(owners[fault[0]])} cannot run: {fault[1]}")

    def _unfold_collectives(self, library: CollectiveLibrary) -> None:
        alike: dict[tuple[Any, ...], list[int]] = {}
        holds = self.uses["how"] == Use.HOLDS
        self._held = {use["task"].item(): use for use in self.uses[holds]}
        self._uses, self._next_buffer = [self.uses[~holds]], (int(self.uses["buffer"].max(initial=0)) | 1) + 1
        communicator = cache(partial(communicator_of, self._layout))
        for row in np.flatnonzero(self.tasks["kind"] == TaskKind.COLLECTIVE).tolist():
            task = self.tasks[row]
            op, algorithm, group, sizes, _ = self.original.collectives[task["source"]]
            size = -(-int(task["size"]) // int(task["parts"]))
            words = int(self._held[row]["words"]) if row in self._held else words_in(size)
            alike.setdefault(
                (op, algorithm, size, words, communicator(group), None if sizes is None else row), []
            ).append(row)
        tasks, waits, owners = [self.tasks], [self.waits], [np.full(len(self.tasks), -1)]
        start, count = np.arange(len(self.tasks)), len(self.tasks)
        for (op, algorithm, size, words, members, _), rows in alike.items():
            sizes = self.original.collectives[self.tasks["source"][rows[0]]].sizes
            try:
                name, plan = choose(op, algorithm, size, sizes, members, library, self._layout.transport)
                plan.words = words if self._detailed else None
                if members.size > 1:
                    ALGORITHMS[name].build(plan)
                template = _enclosed(plan)
                require_room(count + len(rows) * len(template.tasks), "the graph")
                start[rows] = count + np.arange(1, len(rows) + 1) * len(template.tasks) - 2
                self._copy(template, np.array(rows), count, tasks, waits)
            except ConfigError as error:
                raise ConfigError(f"{self.original.name(rows[0])}: {error}") from None
            self.follows_values &= plan.places_all or not self._held.keys() & set(rows)
            label = f"{name}, {plan.protocol.name} protocol"
            self.choices[label] = self.choices.get(label, 0) + len(rows)
            count += len(tasks[-1])
            owners.append(np.repeat(rows, len(template.tasks)))
        self.waits["task"] = start[self.waits["task"]]
        self.tasks, self.waits = np.concatenate(tasks), np.concatenate(waits)
        self.uses = np.concatenate(self._uses)
        self.owner, self.launch = np.concatenate(owners), start  # A task's collective, or -1; and its launch.
        self.launches = start[start != np.arange(len(start))]

    def _copy(self, template: TaskTables, rows: Ints, base: int, tasks: list[Any], waits: list[Any]) -> None:
        """One for each of these collectives."""
        owners, length = self.tasks[rows], len(template.tasks)
        groups = np.array([self.original.collectives[number].group for number in owners["source"].tolist()])
        copies = np.tile(template.tasks, (len(rows), 1))
        for end in ("source", "target"):
            kind, rank = np.divmod(template.tasks[end], SPAN)
            copies[end] = kind * SPAN + groups[:, rank] * (kind != DeviceKind.SWITCH)
        runs = owners["repeat"] * owners["parts"]
        if int(runs.max()) * int(template.tasks["parts"].max()) > MAX_FIRINGS:
            raise ConfigError(f"it has more than {MAX_FIRINGS:g} steps")
        copies["repeat"], copies["label"] = runs[:, None], owners["label"][:, None]
        copies["role"] = np.maximum(owners["role"], TaskRole.OPTIONAL)[:, None]
        copies["lane"][:, -2], copies["priority"][:, -2] = owners["lane"], owners["priority"]
        inner = np.tile(template.waits, (len(rows), 1))
        for end in ("task", "on"):  # The template's last task stands for the collective's own.
            own = base + length * np.arange(len(rows))[:, None] + template.waits[end]
            inner[end] = np.where(template.waits[end] == length - 1, rows[:, None], own)
        copies["repeat"][:, -1] = 0
        tasks.append(copies.ravel())
        waits.append(inner.ravel())
        for number, row in enumerate(rows.tolist() if len(template.uses) else ()):
            uses, held = template.uses.copy(), self._held.get(row)
            uses["task"] += base + length * number
            uses["start"] += 0 if held is None else held["start"]
            uses["buffer"][uses["buffer"] != PRIVATE] = self._next_buffer if held is None else held["buffer"]
            self._next_buffer += 2
            self._uses.append(uses)

    def _stripe(self) -> None:
        """A striped transfer is several, each with all of its waits and followers."""
        layout, tasks = self._layout, self.tasks
        moves = np.flatnonzero(tasks["kind"] == TaskKind.TRANSFER)
        if layout.nics.max() == 1 or layout.transport.stripes == 1 or not moves.size:
            return
        source, target = (layout.locate(tasks[end][moves]) for end in ("source", "target"))
        most = np.maximum(layout.nics[source.host], layout.nics[target.host])
        usable = (np.where(end.kind == DeviceKind.GPU, layout.own_nics[end.host], most) for end in (source, target))
        wanted = layout.transport.stripes or np.minimum(*usable)
        crosses = (source.host != target.host) & (np.minimum(source.host, target.host) >= 0)
        extra = np.zeros(len(tasks), np.int64)
        extra[moves] = (np.minimum(wanted, most) - 1) * crosses
        require_room(len(tasks) + int(extra.sum()), "the graph, striped over the NICs,")
        owners, stripes = _spread(extra)
        first = len(tasks) + np.cumsum(extra) - extra
        self.owner = np.append(self.owner, self.owner[owners])
        self.stripe = np.append(self.stripe, stripes + 1)
        self.tasks = tasks = np.append(tasks, tasks[owners])
        self.ways = ways = 1 + np.append(extra, extra[owners])
        tasks["size"] = tasks["size"] // ways + (self.stripe < tasks["size"] % ways)
        rows, copies = _spread(extra[self.uses["task"]])
        uses = self.uses[rows]
        uses["task"] = first[uses["task"]] + copies
        self.uses = np.append(self.uses, uses)
        for end in ("task", "on"):
            rows, copies = _spread(np.append(extra, 0 * owners)[self.waits[end]])
            more = self.waits[rows]
            more[end] = first[more[end]] + copies
            self.waits = np.append(self.waits, more)


def _enclosed(plan: CollectivePlan) -> TaskTables:
    """With two more tasks: the launch, which follows the last run's end, and the end."""
    graph = plan.graph
    inner = np.arange(launch := graph.delay(plan.launch_time))
    graph.wait(inner, launch)
    graph.wait(launch, graph.delay(after=[launch, inner]), lag=1)
    return graph.finish(DeviceKind.SWITCH)


def _spread(counts: Ints) -> tuple[Ints, Ints]:
    """Each position as often as it counts, and which of its copies that is."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
