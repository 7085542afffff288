"""The flags of a config script. Those of its machine and workload derive from their parameters."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from archsim.config.simobject import SimObject
from archsim.config.system import Root, Workload
from archsim.core.errors import UserError, excerpt
from archsim.core.simulation import ExitEvent
from archsim.formats.own_traces import is_program_trace, is_task_graph
from archsim.io.guard import current_guard, guarding
from archsim.io.outdir import Outdir
from archsim.io.reading import is_file
from archsim.machines.catalog import MACHINES, machine_for
from archsim.runtime.instance import instantiate, observed_by, observer
from archsim.session.command_line import CommandLine, CommonParser
from archsim.session.flags import add_flag, escape_help, flag_for
from archsim.session.parser import Parser, path_argument
from archsim.session.session import Session
from archsim.session.settings import Settings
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
        self._default_machine = machine
        self._default_workload = workload
        self._added_objects: dict[str, SimObject] = {}
        self._choices: list[str] = []  # The --machine and the --workload that have added their flags.
        if machine is not None:
            self._machine_flag = self.add_argument("--machine", metavar="NAME")
        if workload is not None:
            self._workload_flag = self.add_argument("--workload", metavar="NAME")
        self.add_common_flags()

    def format_help(self) -> str:
        """Returns the help. Only now are the machines and workloads listed, since finding the plugins is slow."""
        if self._default_machine is not None:
            text = f"{', '.join(MACHINES.names())}, or a YAML file (default: {self._default_machine})"
            self._machine_flag.help = escape_help(text)
        if self._default_workload is not None:
            text = f"{', '.join(WORKLOADS.names())}, or a YAML or Python file (default: {self._default_workload})"
            self._workload_flag.help = escape_help(text)
        return super().format_help()

    def add_object(self, name: str, member: SimObject, positional: str | None = None) -> None:
        """Adds a flag for each parameter of an object. The options get a copy of the object, as the attribute `name`.

        The parameter that `positional` names becomes an optional argument, and not a flag.
        """
        self._added_objects[name] = member
        self._add_flags_of(member, title=name, attribute=name, positional=positional)
        if positional:
            self.usage = f"archsim %(prog)s [{positional.upper()}] [options]"

    @staticmethod
    def names_program_trace() -> bool:
        """Returns whether an argument of the script is a program trace. A script may choose its flags by that."""
        return any(map(is_program_trace, sys.argv[1:]))

    @staticmethod
    def names_task_graph() -> bool:
        """Returns whether an argument of the script is a saved task graph, other than the value of --trace-out."""
        return any(is_task_graph(word) for before, word in pairwise(sys.argv) if before != "--trace-out")

    def parse_args(  # type: ignore[override]
        self, args: Sequence[str] | None = None, namespace: object = None
    ) -> argparse.Namespace:
        """Returns the options, in which the machine, the workload and each added object have their flags applied."""
        objects = self._load_machine_and_workload(args)
        options = self.parse_all(args)
        objects |= {name: member.clone() for name, member in self._added_objects.items()}
        _move_flags_into_objects(options, objects)
        vars(options).update(objects)
        if isinstance(session := observer(), Session):
            parsed = Settings.from_options(options)
            session.settings = parsed if args is None else session.command_line.settings_over(parsed, args)
        return options

    def explain_stray(self, word: str) -> str:
        message = super().explain_stray(word)
        # replay.py takes a memory trace's flags for any file that it does not recognise, such as a misspelt one.
        trace = sys.argv[1] if len(sys.argv) > 1 and not sys.argv[1].startswith("-") else None
        if "player" in self._added_objects and word.startswith("-") and trace is not None:
            cause = "is no task graph or program trace" if is_file(trace) else "does not exist"
            message += f" (the flags depend on the trace, and {excerpt(trace)} {cause})"
        elif self._choices and word.startswith("-"):
            message += f" (the flags are those of {' and '.join(self._choices)})"
        return message

    def run(self, root: Root, options: argparse.Namespace) -> ExitEvent:
        """Instantiates the tree and simulates it to its end.

        Under plain Python, it also does the archsim command's part: it writes the results to m5out, and prints
        the summary.
        """
        if observer():
            return instantiate(root=root).simulate()
        with guarding(), Outdir(Path("m5out")) as results:
            current_guard().note_input(sys.argv[0])
            session = Session(results, CommandLine(Path(sys.argv[0]), sys.argv[1:]), quiet=False)
            session.settings = Settings.from_options(options)
            with observed_by(session), closing(session):
                event = instantiate(root=root).simulate()
                summary = session.commit()
        print(summary)
        return event

    def _load_machine_and_workload(self, arguments: Sequence[str] | None) -> dict[str, SimObject]:
        """Returns the objects that --machine and --workload choose, by their attributes, and adds their flags."""
        chooser = Parser(add_help=False)
        if self._default_machine is not None:
            chooser.add_argument("--machine", type=path_argument)
        if self._default_workload is not None:
            chooser.add_argument("--workload", type=path_argument, default=self._default_workload)
        names, _ = chooser.parse_known_args(arguments)

        workload = None if self._default_workload is None else WORKLOADS.load(names.workload)
        chosen: dict[str, SimObject] = {}
        if self._default_machine is not None:
            usual_machine = workload.usual_machine if workload else None
            names.machine = names.machine or usual_machine or self._default_machine
            machine = MACHINES.load(names.machine)
            to_run = workload or self._added_objects.get("workload")
            chosen["machine"] = machine_for(machine, to_run) if isinstance(to_run, Workload) else machine
        if workload:
            chosen["workload"] = workload
        self._choices = [f"--{attribute} {getattr(names, attribute)}" for attribute in chosen]
        for attribute, member in chosen.items():
            self._add_flags_of(member, title=f"{attribute} {getattr(names, attribute)}", attribute=attribute)
        return chosen

    def _add_flags_of(self, member: SimObject, title: str, attribute: str, positional: str | None = None) -> None:
        """Adds a group with a flag for each of an object's parameters. Their `dest` is 'ATTRIBUTE.PARAMETER'."""
        about = (member.__doc__ or "").strip().partition("\n")[0]
        group = self.add_argument_group(escape_help(title), about.replace("%(", "% ("))  # argparse would format %(.
        for owner in member.flag_owners():
            for name, parameter in owner._parameters.items():
                dest = f"{attribute}.{name}"
                if name == positional:
                    parse = path_argument if parameter.type.is_path else str
                    text = escape_help(parameter.description)
                    group.add_argument(dest, nargs="?", metavar=name.upper(), type=parse, help=text)
                elif not (parameter.type.holds or parameter.type.row):  # Objects and tables are too much for a flag.
                    try:
                        add_flag(group, parameter, dest, owner._values[name])
                    except argparse.ArgumentError:
                        raise UserError(f"the {title} has a flag that is already taken: {flag_for(name)}") from None


def _move_flags_into_objects(options: argparse.Namespace, objects: dict[str, SimObject]) -> None:
    """Removes each 'ATTRIBUTE.PARAMETER' from the options, and sets that parameter of `objects[ATTRIBUTE]`."""
    for dest in [dest for dest in vars(options) if "." in dest]:
        attribute, _, name = dest.partition(".")
        value = vars(options).pop(dest)
        if value is not None:  # An optional argument may be absent.
            owner = next(owner for owner in objects[attribute].flag_owners() if name in owner._parameters)
            setattr(owner, name, value)
