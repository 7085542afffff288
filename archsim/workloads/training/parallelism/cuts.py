"""The places where a graph of layers can be cut: the sets of layers that are closed under predecessors.

Every list of cuts here starts with the empty one, ends with the whole graph, and has each cut after its subsets.
"""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from archsim.core.errors import ConfigError
from archsim.formats.profile import Layer


class Cut(NamedTuple):
    members: int = 0  # A bit for each layer before the cut. The next three fields are sums over these.
    seconds: float = 0.0  # Forward and backward.
    parameters: int = 0
    activations: int = 0
    sent: int = 0  # The activation bytes of the members that have a successor beyond the cut.


def positions(members: int) -> Iterator[int]:
    while members:
        lowest = members & -members
        yield lowest.bit_length() - 1
        members ^= lowest


class Graph:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers
        self._before = [sum(1 << k for k in set(layer.inputs)) for layer in layers]
        self._after = [0] * len(layers)
        for position, before in enumerate(self._before):
            for k in positions(before):
                self._after[k] |= 1 << position
        self._sources = sum(1 << k for k, before in enumerate(self._before) if not before)

    def all_cuts(self, limit: int) -> list[Cut] | None:
        """None as soon as there prove to be more than `limit`."""
        cuts, ready = [Cut()], {0: self._sources}
        for cut in cuts:  # The list is the queue of a breadth-first search.
            for position in positions(ready[cut.members]):
                if (members := cut.members | 1 << position) in ready:
                    continue
                if len(cuts) >= limit:
                    return None
                cuts.append(self._extend(cut, position))
                ready[members] = ready[cut.members] ^ 1 << position | self._freed(members, position)
        return cuts

    def some_cuts(self, limit: int) -> list[Cut]:
        """The prefixes of the layers' own order, and of as many seeded orders as keep the number within `limit`."""
        found = {cut.members: cut for cut in self._prefixes(range(len(self.layers)))}
        stream = random.Random(0)
        for attempt in range(2 * limit // len(self.layers)):
            order = self._random_order(stream, depth_first=attempt % 2 == 0)
            new = {cut.members: cut for cut in self._prefixes(order) if cut.members not in found}
            if len(found) + len(new) > limit:
                break
            found |= new
        return sorted(found.values(), key=lambda cut: cut.members.bit_count())

    def given_cuts(self) -> list[Cut]:
        """The cuts between the stages that the layers name."""
        stages = []
        for layer in self.layers:
            if layer.stage is None:
                raise ConfigError(f"the stages are to come from the profile, but layer '{layer.name}' has no stage_id")
            stages.append(layer.stage)
            for k in layer.inputs:
                if stages[k] > layer.stage:
                    raise ConfigError(
                        f"layer '{layer.name}' is in stage {layer.stage}, "
                        f"but its input '{self.layers[k].name}' is in the later stage {stages[k]}"
                    )
        order = sorted(range(len(stages)), key=stages.__getitem__)
        cuts = list(self._prefixes(order))
        inner = [cuts[k] for k in range(1, len(order)) if stages[order[k - 1]] != stages[order[k]]]
        return [cuts[0], *inner, cuts[-1]]

    def _extend(self, cut: Cut, position: int) -> Cut:
        layer, members = self.layers[position], cut.members | 1 << position
        spent = sum(self.layers[k].activation for k in set(layer.inputs) if self._after[k] | members == members)
        return Cut(
            members,
            cut.seconds + (layer.forward + layer.backward),
            cut.parameters + layer.parameters,
            cut.activations + layer.activation + layer.kept,
            cut.sent - spent + (layer.activation if self._after[position] else 0),
        )

    def _freed(self, members: int, position: int) -> int:
        """The successors of a layer that have all their inputs among `members`."""
        return sum(1 << k for k in positions(self._after[position]) if self._before[k] | members == members)

    def _prefixes(self, order: Iterable[int]) -> Iterator[Cut]:
        return itertools.accumulate(order, self._extend, initial=Cut())

    def _random_order(self, stream: random.Random, depth_first: bool) -> Iterator[int]:
        """Depth first, it finishes a branch before the next, so its prefixes cut few edges."""
        members, ready = 0, sorted(positions(self._sources), key=lambda _: stream.random())
        while ready:
            position = ready.pop(-1 if depth_first else int(stream.random() * len(ready)))
            members |= 1 << position
            ready += sorted(positions(self._freed(members, position)), key=lambda _: stream.random())
            yield position
