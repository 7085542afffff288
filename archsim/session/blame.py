"""Finds the line of a user's own Python that led to an error."""

import traceback
from importlib import resources
from pathlib import Path

import archsim

SHIPPED = Path(str(resources.files("archsim.configs")))


def users_line(error: BaseException, innermost: bool) -> str:
    """'file:line: ' for the last line of the user's own code that led to an error, if there is one.

    With `innermost`, it is empty if our code ran after that line. Libraries' frames do not count either way.
    """
    package = Path(archsim.__file__).parent
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if frame.name in ("__getitem__", "__setitem__"):  # They pass the caller's index on to numpy.
            continue
        if path.is_relative_to(package) or path.resolve().is_relative_to(SHIPPED) or path.suffix in (".pyx", ".pxd"):
            if innermost:
                break
        elif not (frame.filename.startswith("<") or _in_library(path)):
            return f"{frame.filename}:{frame.lineno}: "
    return ""


def _in_library(path: Path) -> bool:
    return "site-packages" in path.parts or path.is_relative_to(Path(traceback.__file__).parent)
