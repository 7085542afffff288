"""What the host notes of the ring, at no simulated cost: tokens, stalls, and how many features changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.formats.samples import Samples
from archsim.workloads.svm.ring import cluster
from archsim.workloads.svm.ring.cluster import DRAWN, MAX_CLUSTERS, NEWS, STRIDES

_PER_TOKEN = ("tokens", "tokenSamples", "changed", "neighbourChanged")
COUNTERS = (*_PER_TOKEN, "exchangeTicks", "waitTicks")


class Witness:
    """`shards` are each queue's samples by their numbers in `samples`. All that changes is in `notes`."""

    def __init__(self, samples: Samples, shards: Sequence[NDArray[np.int64]], controls: Sequence[NDArray[Any]]) -> None:
        self._samples, self._shards, self._controls = samples, shards, controls
        self._flags = np.zeros(samples.features, bool)

    def first_notes(self) -> dict[str, Any]:
        """`stall` is, for each cluster, the counter that its time has gone to `since` a tick, or None."""
        each = {name: [0] * len(self._shards) for name in ("running", "since", "exchanged_at")}
        return {"last": 0, "stall": [None] * len(self._shards), **each, **dict.fromkeys(COUNTERS, 0)}

    def settle(self, notes: dict[str, Any], now: int, clusters: Iterable[int] | None = None) -> None:
        for number in range(len(self._shards)) if clusters is None else clusters:
            if counter := notes["stall"][number]:
                notes[counter] += now - notes["since"][number]
            notes["since"][number] = now

    def hear(self, notes: dict[str, Any], value: int, now: int) -> bool:
        """Returns whether an exchange has ended."""
        news, (count, number) = value % NEWS, divmod(value // NEWS, MAX_CLUSTERS)
        if len(self._shards) == 1:
            return False
        self.settle(notes, now, [number])
        notes["running"][number] += count - (news == cluster.TRAINER_ENDED)
        drawn = self._drawn(number)
        waits = not notes["running"][number] and drawn < self._total(number)
        notes["stall"][number] = "exchangeTicks" if news == cluster.EXCHANGE_STARTED else "waitTicks" if waits else None
        if news == cluster.EXCHANGE_STARTED:
            own, following = self._changed(notes, number), self._changed(notes, (number + 1) % len(self._shards))
            notes["pending"] = 1, drawn - notes["exchanged_at"][number], *self._count(own, following)
            notes["exchanged_at"][number] = drawn
        elif news == cluster.EXCHANGE_ENDED:
            for name, amount in zip(_PER_TOKEN, notes.pop("pending"), strict=True):
                notes[name] += amount
            notes["last"] = number
        return news == cluster.EXCHANGE_ENDED

    def _total(self, number: int) -> int:
        return (len(self._controls[number]) - STRIDES) * len(self._shards[number])

    def _drawn(self, number: int) -> int:
        return min(int(self._controls[number][DRAWN]), self._total(number))

    def _changed(self, notes: dict[str, Any], number: int) -> NDArray[Any]:
        """The features of the samples that a cluster has drawn since its last exchange, with repeats."""
        shard = self._shards[number]
        epoch, turn = np.divmod(np.arange(notes["exchanged_at"][number], self._drawn(number)), len(shard))
        rows = shard[(turn + 1) * self._controls[number][STRIDES + epoch] % len(shard)]
        rows = np.unique(rows) if len(rows) > len(shard) else rows
        return self._samples.index.take(self._samples.entries(rows))

    def _count(self, own: NDArray[Any], following: NDArray[Any]) -> tuple[int, int]:
        self._flags[own] = True
        changed = int(np.count_nonzero(self._flags))
        self._flags[following] = True
        either = int(np.count_nonzero(self._flags))
        self._flags[own] = self._flags[following] = False
        return changed, either - changed
