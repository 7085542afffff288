"""Finds the line of a user's own Python that led to an error."""

import traceback
from pathlib import Path

from archsim.io.own_files import folder_of

SHIPPED_SCRIPTS = folder_of("archsim.configs")
_PACKAGE = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(traceback.__file__).parent


def users_line(error: BaseException, innermost: bool) -> str:
    """Returns 'FILE:LINE: ' for the last line of the user's own code in an error's traceback, or else ''.

    With `innermost`, it is also '' if archsim's code ran after that line, since the fault may then be archsim's.
    The frames of libraries count for neither side.
    """
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if frame.name in ("__getitem__", "__setitem__"):  # They pass the caller's index on to numpy.
            continue
        if _is_archsims(path):
            if innermost:
                break
        elif not _is_a_librarys(path):
            return f"{frame.filename}:{frame.lineno}: "
    return ""


def describe_exception(error: BaseException) -> str:
    """Returns one line such as "run.py:3: NameError: name 'x' is not defined"."""
    return f"{users_line(error, innermost=False)}{type(error).__name__}: {error}"


def _is_archsims(path: Path) -> bool:
    is_compiled = path.suffix in (".pyx", ".pxd")
    return is_compiled or path.is_relative_to(_PACKAGE) or path.resolve().is_relative_to(SHIPPED_SCRIPTS)


def _is_a_librarys(path: Path) -> bool:
    has_no_file = str(path).startswith("<")  # Such as <frozen importlib._bootstrap>.
    return has_no_file or "site-packages" in path.parts or path.is_relative_to(_STANDARD_LIBRARY)
