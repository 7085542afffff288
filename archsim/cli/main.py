"""The archsim command. It imports little until it knows what is asked."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from archsim.cli.commands import COMMANDS, Command
from archsim.core.errors import ArchsimError, UserError
from archsim.core.version import VERSION
from archsim.io.failures import cause_of, silence
from archsim.io.notices import forget_notices
from archsim.session.parser import END_OF_FLAGS, Parser, path_argument

# The exit statuses that a shell gives for SIGINT and SIGPIPE.
INTERRUPTED = 130
BROKEN_PIPE = 141

_SCRIPT_USAGE = "archsim [-d OUTDIR] [-q] [--debug-flags A,B] SCRIPT.py [script options]"
_DESCRIPTION = """Runs a config script. SCRIPT.py is a file, one of the scripts that come with archsim,
or a run's config.json, to repeat that run.

  archsim se.py            train an SVM on a simulated Emu Chick
  archsim se.py --help     the flags of that script, its machine and its workload
  archsim replay.py FILE   replay a memory trace on a DRAM channel"""
_MISSPELLING_SIMILARITY = 0.8  # An unknown flag that is less like one of archsim's is more likely the script's.


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the archsim command, and returns its exit status. An error becomes one message on standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Any file's name can be printed.
    forget_notices()
    try:
        try:
            if arguments is None:
                return dispatch(sys.argv[1:], owns_process=True)
            return dispatch(list(arguments))
        finally:
            _flush_output()
    except ArchsimError as error:
        return _fail(str(error), error.exit_status)
    except MemoryError:
        return _fail("this run needs more memory than the host will give it", UserError.exit_status)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        return BROKEN_PIPE
    except OSError as error:  # Readers and writers of files report their own errors, so this is a `print`, as a rule.
        failure = f"cannot use {error.filename}" if error.filename else "cannot write the output"
        return _fail(f"{failure}: {cause_of(error)}", UserError.exit_status)


def dispatch(arguments: list[str], owns_process: bool = False) -> int:
    """Runs the command or the script that the arguments name, and returns its exit status. Errors are raised.

    `owns_process` says that the process does nothing else, and ends with this command.
    """
    if arguments and arguments[0] in COMMANDS:
        return _run_command(COMMANDS[arguments[0]], arguments[1:])
    parser = _main_parser()
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        hint = parser.suggest_flag(unknown[0].partition("=")[0], _MISSPELLING_SIMILARITY)
        ending = hint or "; a script's flags stand after its name"
        raise UserError(f"{unknown[0]} is not a flag of archsim itself{ending}")
    if options.debug_help:
        return dispatch(["list", "flags"])
    if not options.script or not options.script[0]:
        raise UserError("name a config script, as in 'archsim se.py'; 'archsim --help' says more")
    command = COMMANDS.get(options.script[0])
    if command is None or not command.runs_script:
        if owns_process:
            _import_for_good()
        return _run_script(options)
    if options.debug_flags or options.debug_start or options.debug_end or options.debug_file:
        raise UserError(f"a {command.name} takes no --debug flags; repeat one point with them, from its config.json")
    return _run_command(command, options.script[1:], outdir=options.outdir, quiet=options.quiet)


def _main_parser() -> Parser:
    """Returns the parser of the flags that stand before a script's name."""
    usages = [_SCRIPT_USAGE, *(f"archsim {command.name} {command.arguments}" for command in COMMANDS.values())]
    summaries = [f"  {command.name:<8} {command.summary}" for command in COMMANDS.values()]
    description = "\n".join([_DESCRIPTION, "", "commands:", *summaries])
    parser = Parser(prog="archsim", usage="\n       ".join(usages), description=description)
    parser.add_argument(
        "-d", "--outdir", type=path_argument, default="m5out", help="folder for the results (default: m5out)"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress and no summary")
    parser.add_argument("--debug-flags", metavar="A,B", action="append", default=[], help="print these events, or All")
    parser.add_argument("--debug-start", metavar="T", help="print events only from this tick or time on")
    parser.add_argument("--debug-end", metavar="T", help="print events only up to this tick or time")
    parser.add_argument(
        "--debug-file",
        metavar="FILE",
        type=path_argument,
        help="print events to this file in OUTDIR, and not to standard output",
    )
    parser.add_argument("--debug-help", action="store_true", help="list the debug flags")
    parser.add_argument("--version", action="version", version=f"archsim {VERSION}")
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _run_command(command: Command, arguments: list[str], **defaults: object) -> int:
    """Parses a command's arguments, and runs it. `defaults` are the options that stood before its name."""
    module = command.load()
    parser = Parser(prog=f"archsim {command.name}", description=command.summary)
    module.add_flags(parser)
    parser.set_defaults(**defaults)
    options = _parse_around_script(parser, arguments) if command.runs_script else parser.parse_all(arguments)
    return module.run(options)


def _parse_around_script(parser: Parser, arguments: list[str]) -> argparse.Namespace:
    """Returns a command's options, in which `script` has the unknown arguments and all those that follow --."""
    end = arguments.index(END_OF_FLAGS) if END_OF_FLAGS in arguments else len(arguments)
    options, unknown = parser.parse_known_args(arguments[:end])
    options.script = [*unknown, *arguments[end + 1 :]]
    if options.script and options.script[0].startswith("-"):
        raise UserError(f"{parser.explain_stray(options.script[0])} (a script's flags stand after its name)")
    return options


def _import_for_good() -> None:
    """Imports what every script needs, and hides it from the garbage collector, which would search it in vain."""
    # numpy's idle BLAS threads would spin for 0.1 s after the import. With this they sleep after 2**20 cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    gc.disable()
    try:
        import_module("archsim.session.run")
    finally:
        gc.freeze()
        gc.enable()


def _run_script(options: argparse.Namespace) -> int:
    from archsim.session.command_line import CommandLine
    from archsim.session.run import find_script, run_script
    from archsim.session.settings import Debugging

    name, *arguments = options.script
    command_line = CommandLine(find_script(name, COMMANDS), arguments)
    flags = [flag.strip() for listed in options.debug_flags for flag in listed.split(",")]
    debugging = Debugging(flags, options.debug_start, options.debug_end, options.debug_file)
    outcome = run_script(command_line, Path(options.outdir), options.quiet, debugging)
    if outcome.summary and not options.quiet:
        print(outcome.summary)
    return INTERRUPTED if outcome.interrupted else outcome.status


def _flush_output() -> None:
    """Flushes standard output. If that fails, the rest is dropped, because Python would try once more at exit."""
    try:
        print(end="", flush=True)
    except OSError:
        silence(sys.stdout.fileno())
        raise


def _fail(message: str, status: int) -> int:
    """Prints a message on standard error, if that still works, and returns the status."""
    try:
        print(f"archsim: {message}", file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr.fileno())
    return status
