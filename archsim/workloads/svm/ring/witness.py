"""What the host notes of the ring, at no simulated cost: tokens, stalls, and how many features changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.formats.samples import Samples
from archsim.workloads.svm.ring import cluster
from archsim.workloads.svm.ring.cluster import DRAWN, MAX_CLUSTERS, NEWS, STRIDES

COUNTERS = ("tokens", "changed", "neighbourChanged", "exchangeTicks", "waitTicks")


class Witness:
    """`shards` are each queue's samples by their numbers in `samples`. All that changes is in `notes`."""

    def __init__(self, samples: Samples, shards: Sequence[NDArray[np.int64]], controls: Sequence[NDArray[Any]]) -> None:
        self._samples, self._shards, self._controls = samples, shards, controls
        self._flags = np.zeros(samples.features, bool)

    def first_notes(self) -> dict[str, Any]:
        each = {name: [0] * len(self._shards) for name in ("running", "since", "exchanged_at")}
        return {"last": 0, **each, **dict.fromkeys(COUNTERS, 0)}

    def hear(self, notes: dict[str, Any], value: int, now: int) -> None:
        news, (count, number) = value % NEWS, divmod(value // NEWS, MAX_CLUSTERS)
        running, since = notes["running"], notes["since"]
        if news == cluster.TRAINERS_STARTED:
            notes["waitTicks"] += now - since[number] if count and not running[number] else 0
            running[number] += count
            return
        running[number] -= news == cluster.TRAINER_ENDED
        if len(self._shards) > 1 and news == cluster.EXCHANGE_STARTED:
            own, following = self._changed(notes, number), self._changed(notes, (number + 1) % len(self._shards))
            notes["pending"] = self._count(own, following)
            notes["exchanged_at"][number] = self._drawn(number)
        elif len(self._shards) > 1 and news == cluster.EXCHANGE_ENDED:
            for name, amount in zip(COUNTERS, (1, *notes.pop("pending"), now - since[number]), strict=False):
                notes[name] += amount
            notes["last"] = number
        since[number] = now

    def _drawn(self, number: int) -> int:
        control = self._controls[number]
        return min(int(control[DRAWN]), (len(control) - STRIDES) * len(self._shards[number]))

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
