"""The command line that tools/validate and tools/study share."""

import argparse
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from tools.manual import PROJECT, Manual, MissingData

Measurement = Callable[[Manual], None]
DATA = PROJECT.parent / "shared" / "data"


def main(about: str | None, usual: Mapping[str, Measurement], long: Mapping[str, Measurement] | None = None) -> int:
    """Runs the measurements that are named, or else the usual ones. Returns 1 if the manual has a fault."""
    known = {**usual, **(long or {})}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the manual differs")
    parser.add_argument("--data", type=Path, default=DATA, help="folder of other people's files")
    options = parser.parse_args()
    for name in set(options.names) - set(known):
        parser.error(f"there is no '{name}'; choose from {', '.join(known)}")
    manual = Manual(PROJECT, options.data, options.check)
    for name in options.names or usual:
        print(f"\n# {name}", flush=True)
        try:
            known[name](manual)
        except MissingData as error:
            print(f"skipped, since it needs a file that belongs to others: {error}", flush=True)
    for fault in manual.faults:
        print(fault, file=sys.stderr)
    if manual.faults and options.check:
        print(f"If the change is meant, run {parser.prog} without --check, and read the pages again.", file=sys.stderr)
    return 1 if manual.faults else 0
