from archsim.core.component import Component

class Picker(Component):
    """The compiled half of a DramScheduler."""

    def __init__(self, scheduler: object) -> None: ...

class ScriptedPicker(Picker):
    """Hands each choice to a DramScheduler that is written in Python."""
