from enum import IntEnum

from archsim.core.component import Component

class Outcome(IntEnum):
    """What a demand found: its line, nothing, another demand's miss, or a prefetched line that was still unused."""

    HIT = ...
    MISS = ...
    JOINED = ...
    FIRST_USE = ...

class Predictor(Component):
    """The compiled half of a Prefetcher. predictor.pxd is its interface."""

    def __init__(self, prefetcher: object) -> None: ...

class ScriptedPredictor(Predictor):
    """Hands each demand to the `predict` method of a Prefetcher that is written in Python."""
