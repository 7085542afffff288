"""The flags that every script takes, and how they are found among a script's arguments."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from archsim.config.param import Param
from archsim.config.system import Root
from archsim.session.extras import TIMELINE_SPANS, Settings
from archsim.session.flags import add_flag
from archsim.session.parser import Parser, path_argument


class CommonParser(Parser):
    """A parser of a script's arguments."""

    def __init__(self, script: str, description: str | None = None, add_help: bool = True) -> None:
        usage = "archsim %(prog)s [options]"
        super().__init__(prog=Path(script).name, description=description, usage=usage, add_help=add_help)

    def add_common_flags(self) -> None:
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
            help="Where to (default: OUTDIR/checkpoint). Without --checkpoint-at, write one where the run stops",
        )
        self.add_argument(
            "--restore", metavar="DIR", type=path_argument, help="Go on from a checkpoint. Only timing may differ"
        )
        self.add_argument("--timeline", metavar="FILE", type=path_argument, help="Write a trace that Perfetto opens")
        self.add_argument("--timeline-start", metavar="T", help="Begin it at T")
        spans = Param.Int(TIMELINE_SPANS, "End it after this many spans", minimum=1, maximum=10**7)
        add_flag(self, replace(spans, name="timeline_spans"), "timeline_spans", TIMELINE_SPANS)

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
        return self.script.suffix.lower() == ".json"

    def settings(self) -> Settings:
        """Returns the common flags, for a script that has not given its arguments to a ScriptParser.

        If the script reads its arguments itself, any other argument is its own, and so is a common flag that it
        defines too. If it does not, any other argument is a mistake.
        """
        if not self.arguments:
            return Settings()
        from archsim.session.script_source import OwnArguments, own_arguments

        own = OwnArguments(False, set()) if self.is_record else own_arguments(self.script)
        parser = CommonParser(str(self.script), add_help=not own.reads_them)
        parser.add_common_flags()
        if not own.reads_them:
            return settings_of(parser.parse_all(self.arguments))
        others = [word for word in self.arguments if word.partition("=")[0] not in own.flags]
        return settings_of(parser.parse_known_args(others)[0])

    def settings_over(self, parsed: Settings, parsed_arguments: Sequence[str]) -> Settings:
        """Returns the common flags for a script that has given a ScriptParser a list of its own making."""
        if set(self.arguments) <= set(parsed_arguments):
            return parsed
        typed = self.settings()
        given = {name: value for name, value in typed._asdict().items() if value is not None}
        given["param"] = [*parsed.param, *typed.param]
        return parsed._replace(**given)


def settings_of(options: argparse.Namespace) -> Settings:
    return Settings(**{name: value for name, value in vars(options).items() if name in Settings._fields})
