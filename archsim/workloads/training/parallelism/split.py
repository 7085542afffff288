"""How a model and a batch are split over GPUs, and which splits can run."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.config.units import brief_bytes
from archsim.workloads.training.models.gpt import STATE_BYTES, Transformer


class Split(NamedTuple):
    model: Transformer
    tensor: int
    pipeline: int
    data: int
    batch: int
    microbatch: int
    chunks: int  # Of layers, on each stage.
    recompute: bool

    @property
    def name(self) -> str:
        return f"({self.tensor}, {self.pipeline}, {self.data})"

    @property
    def gpus(self) -> NDArray[Any]:
        """By stage, replica and position in the tensor group, which is Megatron's order of ranks."""
        return np.arange(self.pipeline * self.data * self.tensor).reshape(self.pipeline, self.data, self.tensor)

    @property
    def microbatches(self) -> int:
        return self.batch // (self.data * self.microbatch)

    @property
    def chunk_layers(self) -> int:
        return self.model.layers // (self.pipeline * self.chunks)

    def warmup(self, stage: Any) -> Any:
        """Forward passes that a stage is ahead of its backward ones."""
        later = self.pipeline - 1 - stage
        return later if self.chunks == 1 else 2 * later + (self.chunks - 1) * self.pipeline

    def parameters_of(self, stage: int) -> int:
        """On one GPU. The first and the last stage each hold the embedding."""
        layers = self.chunk_layers * self.chunks * self.model.layer_parameters
        return (layers + self.model.embedding_parameters * (stage in (0, self.pipeline - 1))) // self.tensor

    def memory_of(self, stage: int) -> int:
        """With recomputation, a layer keeps only its input, but for the one that is at work."""
        model, whole = self.model, self.model.kept_bytes(self.tensor)
        layers = min(self.warmup(stage) + 1, self.microbatches * self.chunks) * self.chunk_layers
        kept = layers * model.activation_bytes + whole if self.recompute else layers * whole
        logits = 6 * model.sequence * model.vocabulary / self.tensor * (stage == self.pipeline - 1)
        return int(STATE_BYTES * self.parameters_of(stage) + (kept + logits) * self.microbatch)

    @property
    def memory(self) -> int:
        return max(map(self.memory_of, (0, self.pipeline - 1)))

    def why_infeasible(self, room: int) -> str | None:
        model, stages = self.model, self.pipeline * self.chunks
        if model.heads % self.tensor:
            return f"a tensor group of {self.tensor} does not divide the {model.heads} heads"
        if model.layers % stages:
            return f"{self.pipeline} stages of {self.chunks} chunks do not divide the {model.layers} layers"
        if self.batch % (self.data * self.microbatch):
            return (
                f"{self.data} replicas with microbatches of {self.microbatch} do not divide the batch of {self.batch}"
            )
        if self.chunks > 1 and (self.pipeline == 1 or self.microbatches % self.pipeline):
            return f"interleaving needs two stages or more, which divide the {self.microbatches} microbatches"
        if self.memory > room:
            return f"a GPU would hold {brief_bytes(self.memory)}, and has {brief_bytes(room)}"
        return None
