from archsim.core.component import Component

class Decoder(Component):
    """The compiled half of an AddressMapping."""

    def __init__(self, mapping: object) -> None: ...

class ScriptedDecoder(Decoder):
    """Hands each address to an AddressMapping that is written in Python."""
