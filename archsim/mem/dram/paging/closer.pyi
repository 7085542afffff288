from archsim.core.component import Component

class Closer(Component):
    """The compiled half of a PagePolicy."""

    def __init__(self, policy: object) -> None: ...

class ScriptedCloser(Closer):
    """Hands each access to a PagePolicy that is written in Python."""
