"""What can go wrong, sorted by whose fault it is. The command line maps each family to an exit status."""

import difflib
from collections.abc import Iterable


class ArchsimError(Exception):
    """An error whose message is complete without a traceback."""

    exit_status = 1


class UserError(ArchsimError):
    """A mistake in a script, a flag or a file."""

    exit_status = 2


class ConfigError(UserError):
    """The machine or the workload cannot be built as described."""


class InputError(UserError):
    """A file cannot be used. The message starts with the file and, where there is one, the line."""

    def __init__(self, file: object, line: int | None, cause: str) -> None:
        super().__init__(f"{file}: {cause}" if line is None else f"{file}:{line}: {cause}")


class SimulationError(ArchsimError):
    """The simulated machine cannot go on."""


class Deadlock(SimulationError):
    """No event is left, but work is."""


class KernelFault(SimulationError):
    """A kernel did something illegal, such as indexing out of range."""


class InternalError(ArchsimError):
    """The simulator has produced something that cannot be true."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """Returns the end of a message about an unknown name: "; did you mean 'x'?", or else a list of the valid names."""
    names = sorted(valid)
    if not names:
        return ""
    return did_you_mean(name, names) or f"; choose from {', '.join(names)}"


def did_you_mean(name: str, valid: Iterable[str], cutoff: float = 0.6) -> str:
    """Returns "; did you mean 'x'?" if a valid name is at least `cutoff` similar to this one, or else ""."""
    folded = {known.casefold(): known for known in sorted(valid)}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=cutoff)
    return f"; did you mean '{folded[nearest[0]]}'?" if nearest else ""


def excerpt(value: object, limit: int = 48) -> str:
    """Returns a value as a message quotes it: short, on one line, with control characters escaped."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."
