"""`archsim report`: draws the results of a run or a sweep."""

import argparse
from pathlib import Path

from archsim.report.folder import write_report
from archsim.session.parser import Parser, path_argument


def add_flags(parser: Parser) -> None:
    """Adds the arguments of `archsim report`."""
    parser.epilog = "The figures are also written to OUTDIR/figures/, as PDF and PNG."
    parser.add_argument(
        "outdir",
        metavar="OUTDIR",
        nargs="?",
        type=path_argument,
        default="m5out",
        help="folder of the results (default: m5out)",
    )
    parser.add_argument("--stat", metavar="NAME", action="append", default=[], help="for a sweep: plot this statistic")


def run(options: argparse.Namespace) -> int:
    """Writes the report, and prints its path."""
    print(write_report(Path(options.outdir), options.stat))
    return 0
