"""argparse with our manners: flags never abbreviate, and a mistake is one message with the nearest name."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from archsim.core.errors import UserError, excerpt, suggestion

COMMANDS = ("diff", "fit", "list", "report", "sweep", "trace")


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"formatter_class": argparse.RawDescriptionHelpFormatter, **options}, allow_abbrev=False)
        # argparse takes -1e-3 and -5ns for flags. No flag of ours starts with a digit.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise UserError(message)

    def print_help(self, file: Any = None) -> None:
        print(self.format_help(), end="", file=file)  # argparse's own would hide a failed write.

    def parse_all(self, arguments: Sequence[str] | None) -> argparse.Namespace:
        options, rest = self.parse_known_args(arguments)
        if rest:
            raise UserError(self.explain_stray(rest[0]))
        return options

    def explain_stray(self, word: str) -> str:
        flag = word.partition("=")[0]
        if not flag.startswith("-"):
            return f"unexpected argument {excerpt(word)}"
        hint = suggestion(flag, self._option_string_actions)
        return f"{self.prog} has no flag {flag}{hint if hint.endswith('?') else '; --help lists them'}"


def path_argument(text: str) -> str:
    """The type of an argument that names a file. An empty one is most often a shell variable that was not set."""
    if not text:
        raise argparse.ArgumentTypeError("the name is empty")
    return text
