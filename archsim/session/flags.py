"""Makes a flag from a parameter's declaration."""

from __future__ import annotations

import argparse
from typing import TypeVar

from archsim.config import units
from archsim.config.parameter import REQUIRED, Parameter
from archsim.core.errors import excerpt
from archsim.session.parser import path_argument

T = TypeVar("T")


def add_flag(group: argparse._ActionsContainer, parameter: Parameter[T], dest: str, default: object) -> None:
    """Adds a parameter's flag to a parser or a group: --cache-size for `cache_size`, and a switch for a Bool.

    The options have the attribute `dest` only if the flag is given. `default` only appears in the help.
    """

    def parse(text: str) -> object:
        try:
            return parameter.parse(path_argument(text) if parameter.type.is_path else text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{excerpt(text)}: {error}") from None

    flag = flag_for(parameter.name)
    text = escape_help(parameter.description + _note_on_default(parameter, default))
    if parameter.type.parse is units.parse_bool and not parameter.vector:
        group.add_argument(flag, dest=dest, default=argparse.SUPPRESS, help=text, action=argparse.BooleanOptionalAction)
    else:
        metavar = _metavar(parameter)
        group.add_argument(flag, dest=dest, default=argparse.SUPPRESS, help=text, type=parse, metavar=metavar)


def flag_for(parameter_name: str) -> str:
    """Returns '--cache-size' for 'cache_size'."""
    return f"--{parameter_name.replace('_', '-')}"


def escape_help(text: str) -> str:
    """Returns a help text that argparse will not take for a format."""
    return text.replace("%", "%%")


def _metavar(parameter: Parameter[T]) -> str:
    """Returns what stands for the flag's value in the help: N for a number, and N,N,... for a list of numbers."""
    one = parameter.type.metavar
    return f"{one},{one},..." if parameter.vector else one


def _note_on_default(parameter: Parameter[T], default: object) -> str:
    """Returns the end of a flag's help, which gives the default as one would type it, if there is a default."""
    if default is REQUIRED:
        return " (required)"
    shown = parameter.show(default)
    if shown is None or shown == []:
        return ""
    if parameter.vector:
        shown = ",".join(map(str, shown))
    return f" (default: {shown})"
