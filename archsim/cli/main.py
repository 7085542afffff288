"""The archsim command. It imports little until it knows what is asked."""

import argparse
import io
import sys
from collections.abc import Sequence

from archsim.core.errors import ArchsimError, UserError, suggestion
from archsim.core.version import VERSION
from archsim.io.failures import cause_of, silence
from archsim.io.notices import forget_notices
from archsim.session.parser import Parser, path_argument

INTERRUPTED = 130
BROKEN_PIPE = 141
_USAGE = """archsim [-d OUTDIR] [-q] [--debug-flags A,B] SCRIPT.py [script options]
       archsim sweep SCRIPT.py [script options] --vary NAME=a,b,c
       archsim report OUTDIR
       archsim list [NAME]
       archsim diff A B [--rtol R] [--ignore GLOB]
       archsim fit MEASUREMENTS.csv [--machine M] [-o FITTED.yaml]
       archsim trace info|convert ..."""
_DESCRIPTION = """Runs a config script or a sweep, draws the results, lists what can be built, compares two runs,
fits a machine, or reads a trace.

  archsim se.py            train an SVM on a simulated Emu Chick
  archsim se.py --help     the flags of that script, its machine and its workload
  archsim replay.py FILE   replay a memory trace on a DRAM channel

SCRIPT.py is a file, one of the scripts that come with archsim, or a run's config.json, to repeat it."""


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Any file's name can be printed.
    forget_notices()
    try:
        try:
            return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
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


def _flush_output() -> None:
    """If that fails, the rest of the output is dropped, because Python would try once more at exit."""
    try:
        print(end="", flush=True)
    except OSError:
        silence(sys.stdout.fileno())
        raise


def _fail(message: str, status: int) -> int:
    try:
        print(f"archsim: {message}", file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr.fileno())
    return status


def _dispatch(arguments: list[str]) -> int:
    if arguments[:1] == ["diff"]:
        from archsim.cli.diff import diff

        return diff(arguments[1:])
    if arguments[:1] == ["trace"]:
        from archsim.cli.trace import trace_command

        return trace_command(arguments[1:])
    if arguments[:1] == ["fit"]:
        from archsim.cli.fit import fit_command

        return fit_command(arguments[1:])
    if arguments[:1] == ["report"]:
        from archsim.cli.report import report_command

        return report_command(arguments[1:])
    if arguments[:1] == ["list"]:
        from archsim.cli.listing import list_command

        return list_command(arguments[1:])
    parser = Parser(prog="archsim", usage=_USAGE, description=_DESCRIPTION)
    parser.add_argument(
        "-d", "--outdir", type=path_argument, default="m5out", help="folder for the results (default: m5out)"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress and no summary")
    parser.add_argument("--debug-flags", metavar="A,B", action="append", default=[], help="print these events, or All")
    parser.add_argument("--debug-start", metavar="T", help="from this tick, or time")
    parser.add_argument("--debug-end", metavar="T", help="up to this one")
    parser.add_argument(
        "--debug-file", metavar="FILE", type=path_argument, help="to this file in OUTDIR, not to standard output"
    )
    parser.add_argument("--debug-help", action="store_true", help="list the debug flags")
    parser.add_argument("--version", action="version", version=f"archsim {VERSION}")
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options, rest = parser.parse_known_args(arguments)
    if rest:
        hint = suggestion(rest[0].partition("=")[0], parser._option_string_actions, cutoff=0.8)
        ending = hint if hint.endswith("?") else "; a script's flags stand after its name"
        raise UserError(f"{rest[0]} is not a flag of archsim itself{ending}")
    if options.debug_help:
        return _dispatch(["list", "flags"])
    if not options.script or not options.script[0]:
        raise UserError("name a config script, as in 'archsim se.py'; 'archsim --help' says more")
    if options.script[0] == "sweep":
        if options.debug_flags or options.debug_start or options.debug_end or options.debug_file:
            raise UserError("a sweep takes no --debug flags; repeat one point with them, from its config.json")
        from archsim.cli.sweep import sweep_command

        return sweep_command(options.script[1:], options.outdir, options.quiet)
    from archsim.session.extras import Debugging
    from archsim.session.run import run_script

    flags = [flag.strip() for listed in options.debug_flags for flag in listed.split(",")]
    debugging = Debugging(flags, options.debug_start, options.debug_end, options.debug_file)
    return run_script(options.script[0], options.script[1:], options.outdir, options.quiet, debugging)
