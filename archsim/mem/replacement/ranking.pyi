from archsim.core.component import Component

class Ranking(Component):
    """The compiled half of a ReplacementPolicy. ranking.pxd is its interface."""

    def __init__(self, policy: object) -> None: ...

class ScriptedRanking(Ranking):
    """Hands each call to a ReplacementPolicy that is written in Python."""
