"""A GPT's size, work and memory, after Narayanan et al. (2021). Values are 16-bit."""

from __future__ import annotations

import math
from typing import NamedTuple

HEAD_WIDTH = 128
WIDTH_A_LAYER = 128  # What published models have, roughly.
STATE_BYTES = 16  # Of a parameter: its value and gradient, and Adam's three 32-bit values.
UPDATE_BYTES = 28  # That the optimiser reads and writes for it.


class Transformer(NamedTuple):
    layers: int
    hidden: int
    heads: int
    sequence: int
    vocabulary: int

    @property
    def layer_parameters(self) -> int:
        return 12 * self.hidden**2 + 13 * self.hidden

    @property
    def embedding_parameters(self) -> int:
        return (self.vocabulary + self.sequence) * self.hidden

    @property
    def parameters(self) -> int:
        return self.layers * self.layer_parameters + self.embedding_parameters

    # The rest is for one sequence, and but for `flops` for a forward pass.

    @property
    def activation_bytes(self) -> int:
        return 2 * self.sequence * self.hidden

    @property
    def layer_flops(self) -> float:
        return 24.0 * self.sequence * self.hidden**2 + 4.0 * self.sequence**2 * self.hidden

    @property
    def logit_flops(self) -> float:
        return 2.0 * self.sequence * self.hidden * self.vocabulary

    def flops(self, recompute: bool) -> float:
        return (3 + recompute) * self.layers * self.layer_flops + 3 * self.logit_flops

    def streamed_bytes(self, tensor: int) -> float:
        """What a layer's GPU reads and writes outside matrix products.

        Norms, dropouts and residuals are not split; the GeLU, the transposes and the attention's scores are.
        """
        values = self.sequence * self.hidden
        return 22 * values + (32 * values + 13 * self.sequence**2 * self.heads) / tensor

    def kept_bytes(self, tensor: int) -> float:
        """What a layer's GPU keeps for the backward pass, as Korthikanti et al. (2022) count it."""
        values = self.sequence * self.hidden
        return 10 * values + (24 * values + 5 * self.sequence**2 * self.heads) / tensor


def shaped_for(parameters: float, tensor: int, stages: int, sequence: int, vocabulary: int) -> Transformer:
    """A model of about this size and the usual proportions, which this many GPUs and stages divide."""

    def shape(heads: int) -> Transformer:
        flat = Transformer(0, heads * HEAD_WIDTH, heads, sequence, vocabulary)
        return flat._replace(
            layers=stages * max(1, round((parameters - flat.parameters) / flat.layer_parameters / stages))
        )

    def misfit(model: Transformer) -> float:
        return 60 * abs(math.log(model.parameters / parameters)) + abs(
            math.log(model.hidden / model.layers / WIDTH_A_LAYER)
        )

    return min(map(shape, range(tensor, 1025, tensor)), key=misfit)
