"""`archsim sweep`: its flags, and how one of its points becomes a run of a script."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NoReturn

from archsim.config import units
from archsim.config.system import Root
from archsim.core.errors import ArchsimError, UserError, excerpt
from archsim.io.guard import current_guard, guarding
from archsim.io.outdir import Outdir
from archsim.io.reading import is_file
from archsim.io.scratch import Scratch
from archsim.runtime.checkpoint.restore import Restoration
from archsim.runtime.instance import check_tree
from archsim.runtime.run_files import input_files
from archsim.session.blame import users_line
from archsim.session.command_line import CommandLine
from archsim.session.extras import Debugging
from archsim.session.parser import Parser, path_argument
from archsim.session.run import find_script, run_in_session, run_script
from archsim.session.session import Session
from archsim.sweep.driver import Scripts, Sweep
from archsim.sweep.inputs import Reads, input_name
from archsim.sweep.job import LOG, Inspection, capture_output, last_output
from archsim.sweep.plan import MAX_POINTS, Setting, SweepPlan, canonical, read_plan, split_values
from archsim.sweep.store import Store

_USAGE = """archsim sweep [options] SCRIPT.py [script options] --vary NAME=a,b,c ...
       archsim sweep [options] SWEEP.yaml"""
_DESCRIPTION = f"""Runs a script for every combination of some values, up to {MAX_POINTS:,}, into OUTDIR/results.csv.
Run again, it does only what is missing or changed.

  archsim sweep se.py --samples 500 --vary nodelets=8,16 --vary caches=false,true

These options may stand anywhere. All else, and all that follows --, is the script's."""
_OUTPUT = re.compile(r"--(?:timeline|trace-out|checkpoint-dir)(?:=|$)|[^=]*(?:--param=[^=]*)?\.trace_out\s*=\s*")
_NOT_A_VALUE = re.compile(r"argument (\S+): ignored explicit argument")  # What argparse says of --switch=value.


@guarding()
def sweep_command(arguments: list[str], outdir: str = "m5out", quiet: bool = False) -> int:
    parser = Parser(prog="archsim sweep", usage=_USAGE, description=_DESCRIPTION)
    parser.add_argument(
        "-d", "--outdir", type=path_argument, default=outdir, help="folder for the results (default: m5out)"
    )
    parser.add_argument("-q", "--quiet", action="store_true", default=quiet, help="show only failures")
    parser.add_argument("--vary", metavar="NAME=a,b,c", action="append", default=[], help="a flag, or a -P path")
    parser.add_argument("--repeats", metavar="N", help="run each point with N seeds, from --seed or 0 up")
    parser.add_argument("--jobs", metavar="N", type=int, help="points at once (default: one a core, or Dask's choice)")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", type=path_argument, help="run them on this dask.distributed cluster"
    )
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options, command = parser.parse_known_args(arguments[:end])
    command += arguments[end + 1 :]
    if not command:
        raise UserError("name a script or a YAML file, as in 'archsim sweep se.py --vary nodelets=8,16'")
    if command[0].startswith("-"):
        raise UserError(f"{parser.explain_stray(command[0])} (a script's flags stand after its name)")
    if options.jobs is not None and options.jobs < 1:
        raise UserError(f"--jobs must be at least 1, not {options.jobs}")
    described = Path(command[0]).suffix.lower() in (".yaml", ".yml")
    plan, repeats = read_plan(Path(command[0]), command[1:]) if described else (SweepPlan(command), None)
    for text in options.vary:
        name, equals, values = text.partition("=")
        if not equals:
            raise UserError(f"--vary takes NAME=a,b,c, not {excerpt(text)}")
        plan.vary(name, split_values(values))
    if (repeats := repeats if options.repeats is None else options.repeats) is not None:
        plan.repeat(repeats)
    current_guard().note_input(find_script(plan.command[0]))
    sweep = Sweep(plan, Store(Path(options.outdir)), Scripts(_spell, _inspect, _run_point))
    ran, kept, failed = sweep.run(options.jobs, options.scheduler, options.quiet)
    if not options.quiet:
        print(f"points    {ran} ran, {kept} were up to date, {failed} failed")
        print(f"results   {Path(options.outdir) / 'results.csv'}")
    return int(failed > 0)


def _spell(command: list[str], settings: list[Setting]) -> list[str]:
    words = list(command)
    for name, _, value in settings:
        if name == "trace" and Path(command[0]).name == "replay.py":
            words.insert(1, value)
        else:
            words += ["-P", f"{name}={value}"] if "." in name else [f"--{canonical(name)}={value}"]
    return words


def _into(folder: Path, words: list[str]) -> list[str]:
    """Each point writes its own timeline, trace or checkpoint."""
    moved = list(words)
    for at, word in enumerate(words):
        if match := _OUTPUT.match(word):
            value = word[match.end() :].strip("'\"")
            if value not in ("", "None"):
                moved[at] = f"{match[0]}{folder / Path(value).name}"
            elif "=" not in word and any(words[at + 1 : at + 2]):
                moved[at + 1] = str(folder / Path(words[at + 1]).name)
    return moved


def _run_point(words: list[str], folder: Path) -> int:
    return run_script(words[0], _into(folder, words[1:]), str(folder), True, Debugging(), in_sweep=True)


class _Reached(BaseException):
    def __init__(self, files: list[str], seed: int) -> None:
        self.files, self.seed = files, seed


class _Inspector(Session):
    """Applies the flags as a run would, and stops before the simulation is built."""

    def starting(self, root: Root) -> NoReturn:
        restore = super().starting(root)
        files = [str(Restoration(restore).path)] if restore else []
        check_tree(list(root.descendants()))
        for member in root.descendants():
            files += input_files(member)
        for file in filter(is_file, files):
            if not Path(file).is_file():
                raise UserError(f"{file} is a pipe or a device, and each point of a sweep must read it anew")
        raise _Reached(files, root.seed)


def _inspect(command: list[str], settings: list[Setting]) -> Inspection:
    """Only the script's parser knows which flags are switches, so each is spelt as one once it has said so."""
    words, home = _spell(command, settings), Path.cwd()
    with Scratch() as folder:
        capture_output(folder / LOG)
        reads = Reads(folder, hashing=False)
        while True:
            try:
                _run_to_instantiate(words, folder)
            except _Reached as reached:
                files = {*reads.files, *(input_name(file, home) for file in reached.files)}
                return Inspection(words, sorted(files), reached.seed)
            except UserError as error:
                if not _respell_switch(words, len(command), str(error)):
                    raise


def _run_to_instantiate(words: list[str], folder: Path) -> NoReturn:
    command_line = CommandLine(find_script(words[0]), _into(folder, words[1:]))
    try:
        status = run_in_session(_Inspector(Outdir(folder), command_line, quiet=True, in_sweep=True))
    except ArchsimError:
        raise
    except Exception as error:
        raise UserError(f"{users_line(error, innermost=False)}{type(error).__name__}: {error}") from None
    raise UserError(f"{words[0]} exited with {status} before it called instantiate(){last_output(folder / LOG)}")


def _respell_switch(words: list[str], first: int, complaint: str) -> bool:
    match = _NOT_A_VALUE.search(complaint)
    spellings = match[1].split("/") if match else []
    for at in range(first, len(words)):
        flag, equals, value = words[at].partition("=")
        if equals and flag in spellings:
            try:
                wanted = units.parse_bool(value)
            except ValueError:
                raise UserError(f"{flag} is a switch, so its values are true and false, not {excerpt(value)}") from None
            words[at : at + 1] = [flag] if wanted else [other for other in spellings if _negates(other, flag)]
            return True
    return False


def _negates(one: str, other: str) -> bool:
    return one == f"--no-{other[2:]}" or other == f"--no-{one[2:]}"
