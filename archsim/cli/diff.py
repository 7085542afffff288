"""`archsim diff`: compares the statistics of two runs."""

import argparse
import math
from pathlib import Path

from archsim.core.errors import UserError
from archsim.session.parser import Parser, path_argument
from archsim.stats.comparable import read_comparable
from archsim.stats.diff import differences, format_differences


def add_flags(parser: Parser) -> None:
    """Adds the arguments of `archsim diff`."""
    parser.epilog = "host* lines are left out. Exits 0 if the rest is the same, 1 if it differs, and 2 for a bad file."
    parser.add_argument("old", metavar="A", type=path_argument, help="one run's stats.txt, stats.json or folder")
    parser.add_argument("new", metavar="B", type=path_argument, help="the other run's stats.txt, stats.json or folder")
    parser.add_argument(
        "--rtol", metavar="R", type=float, default=0.0, help="allow a difference of R times the larger value"
    )
    parser.add_argument("--ignore", metavar="GLOB", action="append", default=[], help="skip statistics that match")


def run(options: argparse.Namespace) -> int:
    """Prints the differences. Returns 1 if there are any, and else 0."""
    if not 0 <= options.rtol < math.inf:
        raise UserError(f"--rtol is a finite number from 0 up, not {options.rtol}")
    old_dumps, new_dumps = read_comparable(Path(options.old), Path(options.new))
    found = differences(old_dumps, new_dumps, options.rtol, options.ignore)
    counts_differ = len(old_dumps) != len(new_dumps)
    if counts_differ:
        print(f"A has {len(old_dumps)} dump(s) and B has {len(new_dumps)}")
    print(format_differences(found, numbered=max(len(old_dumps), len(new_dumps)) > 1))
    return 1 if found or counts_differ else 0
