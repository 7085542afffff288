"""How Megatron splits a model and a batch over GPUs, and which splits can run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.config.units import brief_bytes
from archsim.core.arrays import Ints
from archsim.workloads.training.models.gpt import LOGIT_BYTES, STATE_BYTES, Transformer


class Split(NamedTuple):
    """A model and a batch, divided among tensor x pipeline x data GPUs."""

    model: Transformer
    tensor: int  # t: the GPUs that share a layer, which form a tensor group.
    pipeline: int  # p: the stages.
    data: int  # d: the replicas.
    batch: int  # Sequences per iteration, over all replicas.
    microbatch: int  # Sequences per microbatch.
    chunks: int  # Runs of layers on each stage. Above 1, the schedule is the interleaved one.
    recompute: bool

    @property
    def name(self) -> str:
        """The text "(t, p, d)", with this split's numbers."""
        return f"({self.tensor}, {self.pipeline}, {self.data})"

    @property
    def gpus(self) -> Ints:
        """The GPUs' numbers by stage, replica and position in the tensor group, which is Megatron's order of ranks."""
        return np.arange(self.pipeline * self.data * self.tensor).reshape(self.pipeline, self.data, self.tensor)

    @property
    def microbatches(self) -> int:
        """The microbatches that each replica runs per iteration."""
        return self.batch // (self.data * self.microbatch)

    @property
    def chunk_layers(self) -> int:
        """The layers in one chunk."""
        return self.model.layers // (self.pipeline * self.chunks)

    def warmup(self, stage: int) -> int:
        """Returns how many forward steps a stage runs before it begins to alternate forward and backward steps.

        That is one for each later stage. Megatron's interleaved schedule has two for each later stage, and p for each
        chunk but the last.
        """
        later_stages = self.pipeline - 1 - stage
        if self.chunks == 1:
            return later_stages
        return 2 * later_stages + (self.chunks - 1) * self.pipeline

    def parameters_of(self, stage: int) -> int:
        """Returns the number of parameters on one GPU of a stage. The first and the last stage hold the embedding."""
        parameters = self.chunk_layers * self.chunks * self.model.layer_parameters
        if stage in (0, self.pipeline - 1):
            parameters += self.model.embedding_parameters
        return parameters // self.tensor

    def memory_of(self, stage: int) -> int:
        """Returns the peak bytes on one GPU of a stage: its parameters' state, and the activations in flight."""
        model = self.model
        steps_in_flight = min(self.warmup(stage) + 1, self.microbatches * self.chunks)
        layers_in_flight = steps_in_flight * self.chunk_layers
        if self.recompute:  # Each layer keeps only its input, and the one that is being recomputed keeps everything.
            bytes_per_sequence = layers_in_flight * model.activation_bytes + model.kept_bytes(self.tensor)
        else:
            bytes_per_sequence = layers_in_flight * model.kept_bytes(self.tensor)
        if stage == self.pipeline - 1:
            bytes_per_sequence += LOGIT_BYTES * model.sequence * model.vocabulary / self.tensor
        return int(STATE_BYTES * self.parameters_of(stage) + bytes_per_sequence * self.microbatch)

    @property
    def memory(self) -> int:
        """The peak bytes on any GPU. The first stage has the most activations in flight, and the last the logits."""
        return max(self.memory_of(0), self.memory_of(self.pipeline - 1))

    def why_infeasible(self, room: int) -> str | None:
        """Returns why this split cannot run on GPUs with `room` bytes of memory, or None if it can."""
        if cause := self.why_indivisible():
            return cause
        if self.memory > room:
            return f"a GPU would hold {brief_bytes(self.memory)}, and has {brief_bytes(room)}"
        return None

    def why_indivisible(self) -> str | None:
        """Returns which of the heads, layers, batch or microbatches do not divide evenly, or None if all do."""
        model = self.model
        if model.heads % self.tensor:
            return f"a tensor group of {self.tensor} does not divide the {model.heads} heads"
        if model.layers % (self.pipeline * self.chunks):
            return f"{self.pipeline} stages of {self.chunks} chunks do not divide the {model.layers} layers"
        if self.batch % (self.data * self.microbatch):
            return (
                f"{self.data} replicas with microbatches of {self.microbatch} do not divide the batch of {self.batch}"
            )
        if self.chunks > 1 and (self.pipeline == 1 or self.microbatches % self.pipeline):
            return f"interleaving needs two stages or more, which divide the {self.microbatches} microbatches"
        return None
