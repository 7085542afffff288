from collections.abc import Sequence

from archsim.workloads.training.parallelism.cuts import Cut
from archsim.workloads.training.parallelism.plans import Platform, Rules, StageSpan

class Planner:
    """PipeDream's cost of a stage, and the search for a chain of stages that all keep within a bound."""

    charges_first_stage: bool  # Whether the first stage pays for what it sends, which PipeDream's formula leaves out.
    def __init__(
        self,
        cuts: Sequence[Cut],
        platform: Platform,
        rules: Rules,
        fewest_replicas: Sequence[int],
        most_replicas: Sequence[int],
        sync_traffic: float,
    ) -> None: ...
    def stage_seconds(self, start: int, end: int, first_worker: int, replicas: int) -> float:
        """Returns a stage's time per minibatch, by the formula in partition.py."""
    def stage_memory(self, start: int, end: int, first_worker: int, replicas: int) -> float:
        """Returns the peak bytes on one of a stage's workers: weights, gradients and the activations in flight."""
    def plan_within(self, bound: float, most_stages: bool) -> list[StageSpan] | None:
        """Returns stages that use all workers, fit their memory and each take at most `bound` seconds, or None."""
