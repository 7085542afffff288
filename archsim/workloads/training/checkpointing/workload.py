"""`--workload llm-checkpoint`: the whole training run of Megatron's GPT, with its checkpoints and its failures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from archsim.cluster import Layout, TaskGraph
from archsim.config.param import Declare, Param
from archsim.core.errors import ConfigError
from archsim.workloads.training.checkpointing.state import state_of_split
from archsim.workloads.training.checkpointing.statistics import checkpoint_invariants, checkpoint_statistics
from archsim.workloads.training.checkpointing.storage import Scheme
from archsim.workloads.training.checkpointing.summary import describe_checkpoints, describe_sheet
from archsim.workloads.training.checkpointing.training import CheckpointedTraining, TrainedModel
from archsim.workloads.training.megatron import DEFAULT_PARAMETERS, Megatron
from archsim.workloads.training.models.gpt import Transformer
from archsim.workloads.training.tasks import only_host

MODES = {
    "direct": Scheme("storage", "one"),
    "async": Scheme("memory", "one"),
    "hierarchical": Scheme("partner", "all"),
    "distributed": Scheme("storage", "all"),
}
DEFAULT_MODE = "direct"
# To a saved simulation, no mode is the default mode.
_Mode = Declare(replace(Param.Choice(list(MODES)).value_type, structure=lambda mode: mode or DEFAULT_MODE))


def _writers_before_added(workload: LlmCheckpoint) -> str | None:
    """Returns the writers of a stored run that names none. Only a hierarchical one differs from its mode's."""
    return "one" if workload.mode == "hierarchical" else None


class LlmCheckpoint(Megatron, CheckpointedTraining):
    """Simulates an iteration, a checkpoint and a restore, and from those a campaign under failures."""

    usual_machine = "ndv5-1024"
    needs_storage = True
    model_flags = (
        *("parameters", "layers", "hidden", "heads", "sequence", "vocabulary"),
        *("tensor_parallel", "pipeline_parallel", "mode"),
    )

    mode = _Mode(None, f"Shorthand for a destination and its writers; {DEFAULT_MODE} if neither is given")
    partner = Param.Bool(True, "Whether a hierarchical checkpoint also goes to another node's disks")
    values_before_added: ClassVar[Mapping[str, object]] = {"writers": _writers_before_added}
    follows_checkpoint: ClassVar[tuple[str, ...]] = ("writers",)

    statistics = checkpoint_statistics()
    invariants = checkpoint_invariants()

    @property
    def scheme(self) -> Scheme:
        """How checkpoints are written: as the destination and the writers say, and otherwise as the mode does."""
        if self.destination and not self.mode:
            return Scheme(self.destination, self.writers or "all")
        destination, writers = MODES[self.mode or DEFAULT_MODE]
        if self.mode == "hierarchical" and not self.partner:
            destination = "disks"
        return Scheme(destination, self.writers or writers)

    @property
    def trained_model(self) -> TrainedModel:
        if not self.sheet_only:
            split = self.split
            parameters = self.parameters or split.model.parameters
            return TrainedModel(parameters, parameters, split.tensor * split.pipeline, split.batch * self.sequence)
        parameters = self.parameters or DEFAULT_PARAMETERS
        if self.layers and self.hidden and self.heads:
            parameters = Transformer(self.layers, self.hidden, self.heads, self.sequence, self.vocabulary).parameters
        replica_gpus = (self.tensor_parallel or 1) * (self.pipeline_parallel or 1)
        return TrainedModel(parameters, parameters, replica_gpus, self.batch * self.sequence if self.batch else None)

    def validate(self) -> None:
        self.refuse_unless(self.mode == "hierarchical", "it is for --mode hierarchical", "partner")
        if self.mode and self.destination not in (None, self.scheme.destination):
            raise ConfigError(
                f"{self}: --mode {self.mode} means --destination {self.scheme.destination}, not {self.destination}; "
                "give only one of the two"
            )
        if self.mode and self.mode != "hierarchical" and self.scheme != MODES[self.mode]:
            destination, writers = MODES[self.mode]
            raise ConfigError(
                f"{self}: --mode {self.mode} means --writers {writers}; "
                f"give --destination {destination} --writers {self.writers} in its place"
            )
        Megatron.validate(self)
        CheckpointedTraining.validate(self)

    def build(self, layout: Layout) -> TaskGraph:
        """Returns one of Megatron's iterations, followed by the phases of a checkpoint and of its restore."""
        graph, iteration_end = self.add_iteration(layout)
        self.add_checkpoint(graph, state_of_split(self.split, self.size), after=iteration_end)
        return graph

    def iteration_graph(self) -> TaskGraph:
        graph, _ = self._graph_of(self.split, only_host(self, self.layout))
        return graph

    def decisions(self) -> object:
        """Returns Megatron's decisions, the size of a checkpoint, and the names of its phases in their order."""
        if self.sheet_only:
            return None
        return {"training": super().decisions(), "checkpoint_bytes": self.size, "phases": self.phase_names}

    def charted(self) -> tuple[Mapping[int, str], int]:
        return ({}, 0) if self.sheet_only else super().charted()

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        return describe_sheet(self) if self.sheet_only else super().summary(values) + describe_checkpoints(self)

    def own_limit(self, values: Mapping[str, float]) -> str:
        return self.limit_of_campaign(values)
