"""Finds other paths for the transfers whose usual ones cross a dead link.

A transfer first looks for another way through the network between its usual NICs. Then it goes without NVLink, and then
it tries the other NICs of its two hosts.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from archsim.cluster.hardware.layout import Layout
from archsim.cluster.hardware.routing import Detour, Paths, route
from archsim.core.arrays import Bools, Ints


def find_detours(
    layout: Layout, sources: Ints, targets: Ints, stripes: Ints, seed: int, dead: Bools
) -> Iterator[tuple[Ints, Paths]]:
    """Yields the positions of some of these transfers, with paths for them that cross no `dead` link.

    A transfer that is cut off never appears. An ideal link carries no flow, so a path of only such links is no detour.
    """
    left = np.arange(len(sources))
    for variant, detour in _attempts(layout, dead):
        if not len(left):
            return
        paths = route(variant, sources[left], targets[left], stripes[left], seed, detour)
        works = ~paths.crosses(dead) & (np.diff(paths.offsets) > 0)
        if works.any():
            yield left[works], paths.take(np.flatnonzero(works))
        left = left[~works]


def _attempts(layout: Layout, dead: Bools) -> Iterator[tuple[Layout, Detour]]:
    """Yields the ways to try, the best first. Those that move both ends by as many NICs keep to one rail."""
    variants = [layout, layout.without_nvlink()] if layout.of_hosts("has_nvswitch").any() else [layout]
    nics = int(layout.nics.max())
    for rails_apart in range(nics):
        for shift in range(nics):
            for variant in variants:
                yield variant, Detour(dead, sender_shift=shift, receiver_shift=shift + rails_apart)
