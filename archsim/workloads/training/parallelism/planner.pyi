from collections.abc import Sequence

from archsim.workloads.training.parallelism.cuts import Cut
from archsim.workloads.training.parallelism.plans import Platform, Rules

class Planner:
    charges_first: bool
    def __init__(
        self,
        cuts: Sequence[Cut],
        platform: Platform,
        rules: Rules,
        fewest: Sequence[int],
        most: Sequence[int],
        traffic: float,
    ) -> None: ...
    def seconds(self, start: int, end: int, first: int, replicas: int) -> float: ...
    def memory(self, start: int, end: int, first: int, replicas: int) -> float: ...
    def within(self, bound: float, most_stages: bool) -> list[tuple[int, int, int, int]] | None: ...
