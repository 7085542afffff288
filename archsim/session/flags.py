"""Makes a flag from a parameter's declaration."""

from __future__ import annotations

import argparse
from typing import Any

from archsim.config import units
from archsim.config.parameter import REQUIRED, Parameter
from archsim.core.errors import excerpt
from archsim.session.parser import path_argument


def add_flag(group: argparse._ActionsContainer, parameter: Parameter[Any], key: str, default: Any) -> None:
    def parse(text: str) -> Any:
        try:
            return parameter.parse(path_argument(text) if parameter.type.is_path else text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{excerpt(text)}: {error}") from None

    note = "" if default is None else " (required)" if default is REQUIRED else f" (default: {parameter.show(default)})"
    switch = parameter.type.parse is units.parse_bool and not parameter.vector
    options: dict[str, Any] = (
        {"action": argparse.BooleanOptionalAction} if switch else {"type": parse, "metavar": parameter.type.metavar}
    )
    flag = f"--{parameter.name.replace('_', '-')}"
    group.add_argument(flag, dest=key, default=argparse.SUPPRESS, help=literal(parameter.description + note), **options)


def literal(text: str) -> str:
    """Returns a help text that argparse will not take for a format."""
    return text.replace("%", "%%")
