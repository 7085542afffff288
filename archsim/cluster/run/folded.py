"""What the engine needs to know of the replicas that are folded into others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from archsim.core.arrays import Ints

NO_LEADER = -1
FOLDING_DIGEST = "folding of replicas (see --no-fold-replicas)"  # Its name in a checkpoint, and in a refusal.


@dataclass(frozen=True)
class FoldedReplicas:
    """Says which replica runs for which. A *leader* runs its tasks once, for itself and for the replicas like it."""

    leaders: Ints  # For each replica, its leader, which may be itself.
    copies: Ints  # For each task of the lowered graph, how many tasks it stands for, itself included.
    gpu_leaders: Ints  # For each GPU, the GPU whose folded computations stand for its own; or NO_LEADER.
    # If a tensor group's ranks are folded too: their number, and for each task the one that fires in its place.
    ranks: int = 1
    stand_ins: Ints | None = None

    @property
    def followers(self) -> int:
        """The number of replicas that are not leaders."""
        return len(self.leaders) - len(set(self.leaders.tolist()))

    def gpus_led_by(self, gpu: int) -> list[int]:
        """Returns the GPUs for which a leader's GPU computes, itself included."""
        return np.flatnonzero(self.gpu_leaders == gpu).tolist()
