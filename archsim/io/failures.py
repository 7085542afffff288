"""Turns a failed write into one message."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from archsim.core.errors import UserError


def cause_of(error: OSError) -> str:
    """Returns the system's words for an error. Libraries raise some errors that have only a text of their own."""
    if isinstance(error, FileExistsError):  # Only the making of a folder raises it here.
        return "it is a file"
    return error.strerror or str(error) or type(error).__name__


@contextmanager
def writing(description: str) -> Iterator[None]:
    """Reports an OSError as "cannot write DESCRIPTION: cause". A closed pipe is left to the command line."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot write {description}: {cause_of(error)}") from None


def silence(descriptor: int) -> None:
    """Sends whatever is still written to a broken stream to the null device."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
