"""`archsim sweep`: runs a script for every combination of some values."""

import argparse
from pathlib import Path

from archsim.core.errors import UserError, excerpt
from archsim.io.guard import guarding
from archsim.session.parser import Parser, path_argument
from archsim.sweep.driver import Sweep
from archsim.sweep.plan import MAX_POINTS, split_values
from archsim.sweep.plan_file import make_plan
from archsim.sweep.store import TABLE

_USAGE = """archsim sweep [options] SCRIPT.py [script options] --vary NAME=a,b,c ...
       archsim sweep [options] SWEEP.yaml"""
_EPILOG = f"""These options may stand anywhere. All else, and all that follows --, is the script's.
A sweep has at most {MAX_POINTS:,} points. Run again, it does only those that are missing or have changed.

  archsim sweep se.py --samples 500 --vary nodelets=8,16 --vary caches=false,true"""


def add_flags(parser: Parser) -> None:
    """Adds the flags of `archsim sweep`."""
    parser.usage = _USAGE
    parser.epilog = _EPILOG
    parser.add_argument(
        "-d", "--outdir", type=path_argument, default="m5out", help="folder for the results (default: m5out)"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="show only failures")
    parser.add_argument(
        "--vary",
        metavar="NAME=a,b,c",
        action="append",
        default=[],
        help="give a flag, or a -P path, each of these values",
    )
    parser.add_argument("--repeats", metavar="N", help="run each point with N seeds, from --seed or 0 up")
    parser.add_argument(
        "--jobs", metavar="N", type=int, help="points that run at once (default: one per core, or Dask's choice)"
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", type=path_argument, help="run the points on this dask.distributed cluster"
    )


@guarding()
def run(options: argparse.Namespace) -> int:
    """Runs the sweep, and prints its totals. Returns 1 if any point failed, and else 0."""
    if not options.script:
        raise UserError("name a script or a YAML file, as in 'archsim sweep se.py --vary nodelets=8,16'")
    if options.jobs is not None and options.jobs < 1:
        raise UserError(f"--jobs must be at least 1, not {options.jobs}")
    plan = make_plan(options.script, [_parse_vary(text) for text in options.vary], options.repeats)
    outdir = Path(options.outdir)
    totals = Sweep(plan, outdir).run(options.jobs, options.scheduler, options.quiet)
    if not options.quiet:
        print(f"points    {totals.ran} ran, {totals.kept} were up to date, {totals.failed} failed")
        print(f"results   {outdir / TABLE}")
    return 1 if totals.failed else 0


def _parse_vary(text: str) -> tuple[str, list[str]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise UserError(f"--vary takes NAME=a,b,c, not {excerpt(text)}")
    return name, split_values(values)
