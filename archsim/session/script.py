"""The flags of a config script. Those of its machine and workload derive from their parameters."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

from archsim.cluster.graph.file import is_task_graph
from archsim.config.catalog import Catalog
from archsim.config.simobject import SimObject
from archsim.config.system import Root, Workload
from archsim.core.errors import UserError, excerpt
from archsim.core.simulation import ExitEvent
from archsim.io.guard import current_guard, guarding
from archsim.io.outdir import Outdir
from archsim.io.reading import is_file
from archsim.machines.catalog import MACHINES, machine_for
from archsim.program.trace.container import is_program_trace
from archsim.runtime.instance import instantiate, observed_by, observer
from archsim.session.command_line import CommandLine, CommonParser, settings_of
from archsim.session.flags import add_flag, literal
from archsim.session.parser import Parser, path_argument
from archsim.session.session import Session
from archsim.workloads.catalog import WORKLOADS


class ScriptParser(CommonParser):
    """An ArgumentParser that has the flags that every script takes, which `instantiate` then applies.

    Given a default `machine` or `workload`, it also has that flag and the flags of whichever one is chosen.
    The options that `parse_args` returns then hold the Machine and the Workload, with their flags applied.
    """

    def __init__(
        self, description: str | None = None, *, machine: str | None = None, workload: str | None = None
    ) -> None:
        super().__init__(sys.argv[0], description)
        self._objects: dict[str, SimObject] = {}
        self._catalogs: list[tuple[Catalog[Any], str]] = []
        for catalog, default in ((MACHINES, machine), (WORKLOADS, workload)):
            if default is not None:
                self._catalogs.append((catalog, default))
                files = "a YAML or Python file" if catalog.load_python else "a YAML file"
                text = f"{', '.join(catalog.names())}, or {files} (default: {default})"
                self.add_argument(f"--{catalog.noun}", metavar="NAME", help=literal(text))
        self.add_common_flags()

    def add_object(self, name: str, member: SimObject, positional: str | None = None) -> None:
        """Makes an object's parameters flags, or one an optional argument. The options hold a copy as `name`."""
        self._objects[name] = member
        self._add_flags_of(member, name, name, positional)
        if positional:
            self.usage = f"archsim %(prog)s [{positional.upper()}] [options]"

    @staticmethod
    def names_program_trace() -> bool:
        """Whether an argument of the script is one. That decides the flags, so it cannot be parsed first."""
        return any(map(is_program_trace, sys.argv[1:]))

    @staticmethod
    def names_task_graph() -> bool:
        """Likewise. What follows --trace-out is to be written, so it does not count."""
        return any(is_task_graph(word) for before, word in pairwise(sys.argv) if before != "--trace-out")

    def parse_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        first = Parser(add_help=False)
        for catalog, _ in self._catalogs:
            first.add_argument(f"--{catalog.noun}", type=path_argument)
        names, chosen = vars(first.parse_known_args(args)[0]), dict[str, Any]()
        for catalog, default in reversed(self._catalogs):
            usual = chosen["workload"].usual_machine if chosen else None
            names[catalog.noun] = (usual or default) if names[catalog.noun] is None else names[catalog.noun]
            chosen = {catalog.noun: catalog.load(names[catalog.noun])} | chosen
        if "machine" in chosen and isinstance(work := chosen.get("workload", self._objects.get("workload")), Workload):
            chosen["machine"] = machine_for(chosen["machine"], work)
        for noun, member in chosen.items():
            self._add_flags_of(member, f"{noun} {names[noun]}", noun)
        options = self.parse_all(args)
        chosen |= {name: member.clone() for name, member in self._objects.items()}
        for key in [key for key in vars(options) if "." in key]:
            noun, _, name = key.partition(".")
            if (value := vars(options).pop(key)) is not None:  # An optional argument may be absent.
                setattr(next(o for o in chosen[noun].flag_owners() if name in o._parameters), name, value)
        vars(options).update(chosen)
        if isinstance(session := observer(), Session):
            parsed = settings_of(options)
            session.settings = parsed if args is None else session.command_line.settings_over(parsed, args)
        return options

    def explain_stray(self, word: str) -> str:
        if "player" in self._objects and word.startswith("-"):
            files = [w for w in sys.argv[1:2] if not w.startswith("-")]
            for name in files:
                kind = "is no task graph or program trace" if is_file(Path(name)) else "does not exist"
                return f"{super().explain_stray(word)} (the flags depend on the trace, and {excerpt(name)} {kind})"
        return super().explain_stray(word)

    def run(self, root: Root, options: argparse.Namespace) -> ExitEvent:
        """Instantiates and simulates. Under plain Python it also does the archsim command's part, in m5out."""
        if observer():
            return instantiate(root=root).simulate()
        with guarding(), Outdir(Path("m5out")) as results:
            current_guard().note_input(sys.argv[0])
            session = Session(results, CommandLine(Path(sys.argv[0]), sys.argv[1:]), quiet=False)
            session.settings = settings_of(options)
            with observed_by(session), closing(session):
                event = instantiate(root=root).simulate()
                summary = session.commit()
        print(summary)
        return event

    def _add_flags_of(self, member: SimObject, title: str, noun: str, positional: str | None = None) -> None:
        about = (member.__doc__ or "").strip().partition("\n")[0]
        group = self.add_argument_group(literal(title), about.replace("%(", "% ("))
        for owner, name, parameter in ((o, *item) for o in member.flag_owners() for item in o._parameters.items()):
            if name == positional:
                text = literal(parameter.description)
                kind = path_argument if parameter.type.is_path else str
                group.add_argument(f"{noun}.{name}", nargs="?", metavar=name.upper(), type=kind, help=text)
            elif not (parameter.type.holds or parameter.type.row):
                try:
                    add_flag(group, parameter, f"{noun}.{name}", owner._values[name])
                except argparse.ArgumentError as error:
                    raise UserError(f"the {title} has a flag that is already taken: {error.argument_name}") from None
