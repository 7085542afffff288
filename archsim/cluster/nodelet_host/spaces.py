"""Where each task's words are in its hosts' memories. graph/buffers.py explains what a task says of its words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.buffers import MAX_WORDS, PRIVATE, USE, Use, words_in
from archsim.cluster.graph.tasks import TaskKind
from archsim.cluster.hardware.layout import NO_HOST, Layout
from archsim.cluster.run.lowered import LoweredGraph
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Bools, Ints, Rows
from archsim.core.errors import ConfigError

STAGES = len(Use)  # One more kind of use: the buffer into which a transfer that adds is written first.
_USES_OF_VALUES = (Use.ADDS, Use.CLEARS, Use.MAKES, Use.CHECKS)


def share_of_words(words: range, number: int, count: int) -> range:
    """Returns one of `count` nearly equal shares of some words."""
    return words[len(words) * number // count : len(words) * (number + 1) // count]


class Region(NamedTuple):
    """A task's use of a buffer, with the place that the buffer has in a host's memory."""

    how: int  # A Use, or STAGES.
    host: int
    base: int  # Word w of the buffer is at base + w.
    copy_distance: int  # How much further on the buffer's second copy is, or 0 if it has only one.
    # The rest are the use's own columns.
    start: int
    words: int
    blocks: int
    first: int
    step: int
    count: int  # type: ignore[assignment]

    def origin(self, iteration: int) -> int:
        """Returns the address of word 0 in the copy that an iteration uses. It clears the next iteration's copy."""
        if self.how == Use.CLEARS:
            iteration += 1
        return self.base + iteration % 2 * self.copy_distance

    def words_in_part(self, iteration: int, part: int) -> range:
        """Returns the addresses of the block that one part of an iteration touches."""
        block = (self.first + self.step * part) % self.blocks
        start = self.origin(iteration) + self.start
        return share_of_words(range(start, start + self.words), block, self.blocks)


class _BufferKey(NamedTuple):
    """One host's instance of a buffer."""

    host: int
    buffer: int
    private_use: int | None  # Each private buffer belongs to one use, whose position this is.


class Spaces:
    """Lays out the graph's buffers in the hosts' memories.

    `alignments` has an entry for each host of nodelets: the words to whose multiples its buffers are aligned.
    Other hosts get a memory only if the sums are checked, and only for the words whose values matter.
    """

    def __init__(self, graph: LoweredGraph, layout: Layout, alignments: Mapping[int, int]) -> None:
        tasks = graph.tasks
        self._graph = graph
        self.parts: list[int] = tasks["parts"].tolist()  # By task.

        source_hosts, target_hosts = _hosts_of_tasks(tasks, layout)
        on_devices = _runs_on_devices(tasks)
        uses = _with_default_uses(tasks, graph.uses[on_devices[graph.uses["task"]]], source_hosts != target_hosts)
        adding_only = np.setdiff1d(uses["task"][uses["how"] == Use.ADDS], uses["task"][uses["how"] == Use.READS])
        if adding_only.size:
            raise ConfigError(f"{graph.name(adding_only[0])} has a use() that adds, and none that reads")

        hosts = np.where(uses["how"] == Use.READS, source_hosts[uses["task"]], target_hosts[uses["task"]])
        on_nodelets = np.isin(hosts, list(alignments))
        one_gpu_per_host = layout.of_hosts("gpus_per_node").max() == 1
        if graph.follows_values and one_gpu_per_host and (uses["how"] == Use.CHECKS).any():
            needed = on_nodelets | (_carries_values(tasks, uses) & (hosts != NO_HOST))
        else:
            needed = on_nodelets & (uses["how"] != Use.CHECKS)
        self.uses = uses[needed]
        self.hosts = hosts[needed]  # The host of each of those uses.

        self.words = dict.fromkeys(alignments, 0)  # The size of each host's memory.
        self.regions: dict[int, list[Region]] = {}  # By task.
        self._place_buffers(alignments)

    def words_of(self, task: int, region: Region, firing: int) -> range:
        """Returns the addresses that one firing of a task touches in a region. A stripe touches only its share."""
        words = region.words_in_part(*divmod(firing, self.parts[task]))
        return share_of_words(words, int(self._graph.stripe[task]), int(self._graph.stripe_count[task]))

    def _place_buffers(self, alignments: Mapping[int, int]) -> None:
        """Gives each buffer room for the words that its uses touch, and fills in `words` and `regions`."""
        uses = [dict(zip(USE.names or (), row, strict=True)) for row in self.uses.tolist()]
        keys = [
            _BufferKey(host, use["buffer"], position if use["buffer"] == PRIVATE else None)
            for position, (host, use) in enumerate(zip(self.hosts.tolist(), uses, strict=True))
        ]
        extents: dict[_BufferKey, tuple[int, int]] = {}
        for key, use in zip(keys, uses, strict=True):
            start = use["start"]
            end = start if use["how"] == Use.SPENDS else start + use["words"]  # Flops take no room.
            lowest, highest = extents.get(key, (start, end))
            extents[key] = (min(lowest, start), max(highest, end))

        homes = {key: self._allocate(key, *extent, alignments.get(key.host, 1)) for key, extent in extents.items()}
        for key, use in zip(keys, uses, strict=True):
            base, copy_distance = homes[key]
            region = Region(
                how=use["how"],
                host=key.host,
                base=base,
                copy_distance=copy_distance,
                start=use["start"],
                words=use["words"],
                blocks=use["blocks"] or self.parts[use["task"]],
                first=use["first"],
                step=use["step"],
                count=use["count"],
            )
            self.regions.setdefault(use["task"], []).append(region)

    def _allocate(self, key: _BufferKey, lowest: int, highest: int, alignment: int) -> tuple[int, int]:
        """Takes room for a buffer's words from `lowest` to `highest`. Returns a Region's base and copy_distance."""
        start = lowest // alignment * alignment
        end = ceil_div(highest, alignment) * alignment
        copy_distance = end - start if key.buffer % 2 else 0  # A buffer with an odd number has two copies.
        used = self.words.get(key.host, 0)
        self.words[key.host] = used + (end - start) + copy_distance
        return used - start, copy_distance


def _runs_on_devices(tasks: Rows) -> Bools:
    """Returns whether each task is a computation, sum, update or transfer that fires at all."""
    kinds = (TaskKind.COMPUTE, TaskKind.SUM, TaskKind.UPDATE, TaskKind.TRANSFER)
    return np.isin(tasks["kind"], kinds) & (tasks["repeat"] > 0)


def _hosts_of_tasks(tasks: Rows, layout: Layout) -> tuple[Ints, Ints]:
    """Returns the host on which each task reads, and the host on which it writes; or NO_HOST."""
    on_devices = _runs_on_devices(tasks)
    transfers = on_devices & (tasks["kind"] == TaskKind.TRANSFER)
    sources = np.full(len(tasks), NO_HOST)
    sources[on_devices] = layout.locate(tasks["source"][on_devices]).host
    targets = sources.copy()
    targets[transfers] = layout.locate(tasks["target"][transfers]).host
    return sources, targets


def _carries_values(tasks: Rows, uses: Rows) -> Bools:
    """Returns whether each use makes, moves, adds, clears or checks the values in a shared buffer."""
    moves_values = np.isin(tasks["kind"][uses["task"]], (TaskKind.TRANSFER, TaskKind.SUM))
    shared: Bools = uses["buffer"] != PRIVATE
    return shared & (moves_values | np.isin(uses["how"], _USES_OF_VALUES))


def _with_default_uses(tasks: Rows, uses: Rows, between_hosts: Bools) -> Rows:
    """Returns the uses, with private buffers for staging and for the tasks that name no words.

    A transfer between two devices of one host gets none, since it has nothing to move.
    """
    kind = tasks["kind"]
    on_devices = _runs_on_devices(tasks)
    has_bytes = on_devices & (tasks["size"] > 0)
    names_no_words = np.bincount(uses["task"], minlength=len(tasks)) == 0
    local_copies = has_bytes & (kind == TaskKind.TRANSFER) & (tasks["source"] == tasks["target"])
    computations = on_devices & (kind == TaskKind.COMPUTE) & (tasks["size"] + tasks["flops"] > 0)
    defaults = (
        (names_no_words & (between_hosts | local_copies), (Use.READS, Use.WRITES)),
        (names_no_words & has_bytes & (kind == TaskKind.SUM), (Use.READS, Use.ADDS)),
        (names_no_words & has_bytes & (kind == TaskKind.UPDATE), (Use.READS, Use.READS, Use.WRITES)),
        (computations, (Use.READS, Use.SPENDS)),
    )
    staging = uses[(uses["how"] == Use.ADDS) & (kind[uses["task"]] == TaskKind.TRANSFER)]
    staging["how"] = STAGES
    staging["buffer"] = PRIVATE
    private = [_private_uses(tasks, np.flatnonzero(chosen), how) for chosen, hows in defaults for how in hows]
    return np.concatenate([uses, staging, *private])


def _private_uses(tasks: Rows, numbers: Ints, how: Use) -> Rows:
    """Returns, for each of these tasks, a use of a buffer of its own that is as large as the task."""
    uses = np.zeros(len(numbers), USE)
    uses["task"] = numbers
    uses["how"] = how
    uses["step"] = 1
    if how == Use.SPENDS:
        uses["words"] = np.minimum(tasks["flops"][numbers], float(MAX_WORDS))
    else:
        uses["words"] = words_in(tasks["size"][numbers])
    return uses
