"""gem5's `m5.util`."""

import sys
from pathlib import Path
from typing import NoReturn

from archsim.core.errors import ConfigError
from archsim.gem5.util import convert
from archsim.io.notices import notify

__all__ = ["addToPath", "convert", "fatal", "inform", "panic", "warn"]


def addToPath(path: str) -> None:
    """Lets the script import from a folder, which is given relative to the script's own."""
    sys.path.insert(1, str(Path(sys.path[0], path).resolve()))


def fatal(text: str, *values: object) -> NoReturn:
    """Ends the script with a message, which is formatted as by `%`."""
    raise ConfigError(text % values if values else text)


def inform(text: str, *values: object) -> None:
    """Prints a message on standard error."""
    notify(text % values if values else text)


def warn(text: str, *values: object) -> None:
    """Prints a warning on standard error."""
    inform(f"warning: {text}", *values)


panic = fatal
