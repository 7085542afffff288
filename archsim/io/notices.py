"""Warnings on standard error. Each is printed once, however many simulations of a command give cause for it."""

import sys

PREFIX = "archsim: "
_printed: set[str] = set()


def notify(message: str) -> None:
    """Prints a warning on standard error, unless this command has already printed the same."""
    if message not in _printed:
        _printed.add(message)
        print(f"{PREFIX}{message}", file=sys.stderr)


def announce_code(python_file: object, named_by: object) -> None:
    """Says that a Python file runs because a data file names it. Nobody expects a data file to run code."""
    notify(f"running the Python file {python_file}, which {named_by} names")


def forget_notices() -> None:
    """Forgets which warnings were printed, so that the next command of this process prints them again."""
    _printed.clear()
