"""gem5's `m5.ticks`, for ticks of 1 ps."""

from archsim.core.errors import ConfigError, excerpt

_TICKS_PER_SECOND = 10**12


def fromSeconds(seconds: float) -> int:
    """Returns a time in ticks."""
    return round(seconds * _TICKS_PER_SECOND)


def fixGlobalFrequency() -> None:
    """Does nothing, since the tick is always 1 ps."""


def setGlobalFrequency(frequency: object) -> None:
    """Refuses any tick but 1 ps."""
    if frequency not in ("1THz", "1ps", _TICKS_PER_SECOND):
        raise ConfigError(f"setGlobalFrequency({excerpt(frequency)}): a gem5 script runs here with a tick of 1ps")
