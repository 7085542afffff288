"""archsim's argument parser: flags never abbreviate, and a mistake is one message with the nearest valid name."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from archsim.core.errors import UserError, did_you_mean, excerpt

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

END_OF_FLAGS = "--"
_FLAG_SIMILARITY = 0.65  # Above the usual 0.6, because any two flags have their dashes in common.


class ValueForSwitch(UserError):
    """A flag that takes no value was given one, as in --caches=true."""

    def __init__(self, flag: str, spellings: Sequence[str]) -> None:
        self.flag = flag
        # The spelling that undoes the flag, if there is one: --no-caches for --caches, and the other way round.
        opposites = (f"--no-{flag.removeprefix('--')}", f"--{flag.removeprefix('--no-')}")
        self.opposite = next((spelling for spelling in spellings if spelling in opposites), None)
        super().__init__(f"{flag} is a switch, and takes no value; write {' or '.join(spellings)}")


class Parser(argparse.ArgumentParser):
    """An ArgumentParser that raises UserError for a mistake, where argparse would print its usage and exit."""

    def __init__(self, **keywords: Any) -> None:
        """Takes ArgumentParser's keywords."""
        keywords.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(allow_abbrev=False, **keywords)
        # argparse takes -1e-3 and -5ns for flags. No flag of ours starts with a digit.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    @property
    def known_flags(self) -> Mapping[str, argparse.Action]:
        """Each spelling of each flag, with the flag's action."""
        return self._option_string_actions

    def error(self, message: str) -> NoReturn:
        raise UserError(message)

    def print_help(self, file: SupportsWrite[str] | None = None) -> None:
        print(self.format_help(), end="", file=file)  # argparse's own would hide a failed write.

    def parse_all(self, arguments: Sequence[str] | None) -> argparse.Namespace:
        """Returns the options, and refuses any argument that this parser does not know. None means `sys.argv`."""
        options, unknown = self.parse_known_args(arguments)
        if unknown:
            raise UserError(self.explain_stray(unknown[0]))
        return options

    def parse_known_args(  # type: ignore[override]
        self, args: Sequence[str] | None = None, namespace: argparse.Namespace | None = None
    ) -> tuple[argparse.Namespace, list[str]]:
        """Returns the options and the unknown arguments. A switch that has a value raises ValueForSwitch."""
        try:
            return super().parse_known_args(args, namespace or argparse.Namespace())
        except UserError:
            self._refuse_values_for_switches(sys.argv[1:] if args is None else args)
            raise

    def explain_stray(self, word: str) -> str:
        """Returns the message for an argument that this parser does not know."""
        flag = word.partition("=")[0]
        if not flag.startswith("-"):
            return f"unexpected argument {excerpt(word)}"
        return f"{self.prog} has no flag {flag}{self.suggest_flag(flag) or '; --help lists them'}"

    def suggest_flag(self, flag: str, cutoff: float = _FLAG_SIMILARITY) -> str:
        """Returns "; did you mean '--x'?" if a known flag is at least `cutoff` similar to this one, or else ''."""
        return did_you_mean(flag, self.known_flags, cutoff)

    def _refuse_values_for_switches(self, arguments: Sequence[str]) -> None:
        for word in arguments:
            if word == END_OF_FLAGS:
                break
            flag, equals, _ = word.partition("=")
            action = self.known_flags.get(flag)
            if equals and action and action.nargs == 0:
                raise ValueForSwitch(flag, action.option_strings) from None


def path_argument(text: str) -> str:
    """Checks an argument that names a file. An empty one is most often a shell variable that was not set."""
    if not text:
        raise argparse.ArgumentTypeError("the name is empty")
    return text
