"""Lets a point on a Dask worker open its inputs under the absolute names that they have on the sweep's host.

A worker has the inputs as copies in a temporary folder. Relative names reach the copies, since the point runs in
that folder. For absolute names, `install` wraps the few functions through which Python opens and looks for files,
so that archsim, the user's script and `import` all get the copy. The point's arguments and its files' contents
thus stay exactly as the user wrote them.

Only a helper process of the worker is ever changed in this way.
"""

from __future__ import annotations

import _io
import builtins
import importlib.util
import io
import os
import pathlib
import posix
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path

_WRAPPED_FUNCTIONS = ("open", "open_code", "stat", "lstat", "access", "listdir", "scandir", "chdir")
_copies: dict[str, str] = {}  # Each absolute name that is redirected, with the path of its copy.


def install() -> None:
    """Wraps the functions that take a path. Call it before importing libraries, as some keep their own reference."""
    # `import` uses posix and _io directly. Python 3.10's pathlib has the functions on an object of its own.
    holders = (builtins, io, _io, os, posix, getattr(pathlib, "_normal_accessor", None))
    for holder in holders:
        for name in _WRAPPED_FUNCTIONS:
            if hasattr(holder, name):
                setattr(holder, name, _redirecting(getattr(holder, name)))


def redirect(copies: Mapping[Path, Path]) -> None:
    """Makes each absolute name lead to its copy, for the rest of this process.

    The copies lie in folders named like the originals'. A folder on the way to an input leads to its copy too, unless
    this host has the folder with the needed entry in it.
    """
    redirected = dict(copies)
    for original, copy in copies.items():
        for depth, folder in enumerate(original.parents):
            entry = original if depth == 0 else original.parents[depth - 1]
            if not os.path.lexists(entry):
                redirected[folder] = copy.parents[depth]
        if original.suffix == ".py":  # Bytecode that this host has cached may be of another file of that name.
            redirected[_bytecode_of(original)] = _bytecode_of(copy)
    sys.dont_write_bytecode = True
    _copies.update({str(original): str(copy) for original, copy in redirected.items()})


def _bytecode_of(source: Path) -> Path:
    return Path(importlib.util.cache_from_source(str(source)))


def _redirecting(function: Callable[..., object]) -> Callable[..., object]:
    """Wraps a function whose first argument is a path, so that it gets the copy's path where there is a copy."""

    @wraps(function)
    def call(*arguments: object, **keywords: object) -> object:
        if arguments and isinstance(arguments[0], (str, bytes, os.PathLike)):
            copy = _copies.get(os.path.normpath(os.fsdecode(arguments[0])))
            if copy:
                return function(copy, *arguments[1:], **keywords)
        return function(*arguments, **keywords)

    return call
