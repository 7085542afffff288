"""`archsim diff`."""

import math
from pathlib import Path

from archsim.core.errors import UserError
from archsim.session.parser import Parser, path_argument
from archsim.stats.diff import differences, format_differences
from archsim.stats.reader import as_printed, read_stats


def diff(arguments: list[str]) -> int:
    parser = Parser(
        prog="archsim diff",
        description="Compares two stats.txt files, host* lines aside.\nExits 0 if they are the same, "
        "1 if they differ, and 2 if one cannot be read.",
    )
    parser.add_argument("a", metavar="A", type=path_argument, help="a stats.txt or stats.json, or a results folder")
    parser.add_argument("b", metavar="B", type=path_argument, help="the same")
    parser.add_argument("--rtol", metavar="R", type=float, default=0.0, help="allow R times the larger value")
    parser.add_argument("--ignore", metavar="GLOB", action="append", default=[], help="skip these names")
    options = parser.parse_all(arguments)
    if not 0 <= options.rtol < math.inf:
        raise UserError(f"--rtol is a finite number from 0 up, not {options.rtol}")
    old, new = (read_stats(p / "stats.txt" if p.is_dir() else p) for p in map(Path, (options.a, options.b)))
    if options.a.lower().endswith(".json") != options.b.lower().endswith(".json"):
        old, new = ([as_printed(dump) for dump in dumps] for dumps in (old, new))
    found = differences(old, new, options.rtol, options.ignore)
    if len(old) != len(new):
        print(f"A has {len(old)} dump(s) and B has {len(new)}")
    print(format_differences(found, numbered=max(len(old), len(new)) > 1))
    return 1 if found or len(old) != len(new) else 0
