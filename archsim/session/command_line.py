"""The flags that every script takes, and how they are found among a script's arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from archsim.config.param import Param
from archsim.config.system import Root
from archsim.io.notices import notify
from archsim.session.flags import add_flag
from archsim.session.parser import END_OF_FLAGS, Parser, path_argument
from archsim.session.settings import DEFAULT_TIMELINE_SPANS, Settings

if TYPE_CHECKING:
    from archsim.session.script_source import OwnArguments

_MAX_TIMELINE_SPANS = 10**7
_MISSPELLING_SIMILARITY = 0.85  # By difflib's measure, in which --max-tik and --max-tick have 0.95.


class CommonParser(Parser):
    """A parser of a script's arguments, which can add the flags that every script takes."""

    def __init__(self, script: str, description: str | None = None, add_help: bool = True) -> None:
        usage = "archsim %(prog)s [options]"
        super().__init__(prog=Path(script).name, description=description, usage=usage, add_help=add_help)

    def add_common_flags(self) -> None:
        """Adds a flag for each field of `Settings`."""
        add_flag(self, Root.seed, "seed", Root.seed.default)
        self.add_argument(
            "-P",
            "--param",
            metavar="PATH=VALUE",
            action="append",
            default=[],
            help="Set any parameter, such as 'system.nodelet[:].memory.latency=100ns'",
        )
        self.add_argument("--max-tick", metavar="T", help="Stop at this tick, or at a time such as 5ms")
        self.add_argument("--stats-period", metavar="T", help="Dump and reset the statistics at each multiple of T")
        self.add_argument("--checkpoint-at", metavar="T", help="Write a checkpoint at T, and go on")
        self.add_argument(
            "--checkpoint-dir",
            metavar="DIR",
            type=path_argument,
            help="Folder for the checkpoint (default: OUTDIR/checkpoint). "
            "Without --checkpoint-at, the checkpoint is written where the run stops",
        )
        self.add_argument(
            "--restore",
            metavar="DIR",
            type=path_argument,
            help="Go on from a checkpoint. Only timing parameters may differ from those of its run",
        )
        self.add_argument("--timeline", metavar="FILE", type=path_argument, help="Write a timeline that Perfetto opens")
        self.add_argument("--timeline-start", metavar="T", help="Begin the timeline at T")
        spans = Param.Int(
            DEFAULT_TIMELINE_SPANS, "End the timeline after this many spans", minimum=1, maximum=_MAX_TIMELINE_SPANS
        )
        add_flag(self, replace(spans, name="timeline_spans"), "timeline_spans", DEFAULT_TIMELINE_SPANS)

    def explain_stray(self, word: str) -> str:
        if word.partition("=")[0] in ("-d", "--outdir", "-q", "--quiet") or word.startswith("--debug-"):
            return f"{word} is a flag of archsim itself, so it stands before the script's name"
        return super().explain_stray(word)


@dataclass(frozen=True)
class CommandLine:
    """A script, or a run's config.json, with the arguments that follow its name."""

    script: Path
    arguments: Sequence[str]

    @property
    def is_record(self) -> bool:
        """Whether the script is a run's config.json."""
        return self.script.suffix.lower() == ".json"

    def settings(self) -> Settings:
        """Returns the common flags, for a script that has not given its arguments to a ScriptParser.

        If the script reads its arguments itself, any other argument is its own, and so is a common flag that it
        defines too. If it does not, any other argument is a mistake.
        """
        if not self.arguments:
            return Settings()
        from archsim.session.script_source import OwnArguments, own_arguments

        own = OwnArguments() if self.is_record else own_arguments(self.script)
        parser = CommonParser(str(self.script), add_help=not own.are_read)
        parser.add_common_flags()
        if not own.are_read:
            return Settings.from_options(parser.parse_all(self.arguments))
        not_the_scripts = [word for word in self.arguments if not own.claims(word)]
        _announce_guesses(self.arguments, own, parser)
        options, unknown = parser.parse_known_args(not_the_scripts)
        _warn_of_unclaimed_flags(unknown, own, parser)
        return Settings.from_options(options)

    def scripts_own_arguments(self) -> list[str]:
        """Returns the arguments without the common flags that `settings` takes, each of which has one value."""
        from archsim.session.script_source import own_arguments

        own = own_arguments(self.script)
        parser = CommonParser(str(self.script), add_help=False)
        parser.add_common_flags()
        kept: list[str] = []
        words = iter(self.arguments)
        for word in words:
            flag = word.partition("=")[0] if word.startswith("--") else word[:2]
            if word == END_OF_FLAGS:
                return [*kept, word, *words]
            if flag not in parser.known_flags or own.claims(word):
                kept.append(word)
            elif word == flag:
                next(words, None)
        return kept

    def settings_over(self, parsed: Settings, parsed_arguments: Sequence[str]) -> Settings:
        """Returns the common flags for a script that has given a ScriptParser a list of its own making.

        `parsed` is what the parser found in that list. What the user typed overrides it.
        """
        if set(self.arguments) <= set(parsed_arguments):
            return parsed
        return parsed.overridden_by(self.settings())


def _announce_guesses(arguments: Sequence[str], own: OwnArguments, parser: CommonParser) -> None:
    """Says which common flags are left to the script although its source does not spell them out as flags."""
    for word in arguments:
        flag = word.partition("=")[0]
        if flag in parser.known_flags and own.claims(word) and flag not in own.flags:
            notify(f"{parser.prog} seems to define {flag} itself, so archsim leaves that flag to the script")


def _warn_of_unclaimed_flags(unknown: Sequence[str], own: OwnArguments, parser: CommonParser) -> None:
    """Warns of each flag that looks like a misspelt common flag, or that the script's own parser does not define.

    This is no error, since a script's source need not show every flag that the script takes.
    """
    for word in unknown:
        if word == END_OF_FLAGS:
            break
        flag = word.partition("=")[0]
        if not flag.startswith("--") or own.defines(flag):
            continue
        hint = parser.suggest_flag(flag, _MISSPELLING_SIMILARITY)
        if hint or own.flags_are_complete:
            notify(f"warning: neither archsim nor {parser.prog} defines {flag}, so it may have no effect{hint}")
