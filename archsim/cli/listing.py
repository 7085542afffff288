"""`archsim list`: lists what can be built."""

import argparse

from archsim.core.errors import UserError
from archsim.report.listing import Table, listing_of, reference_page
from archsim.session.parser import Parser


def add_flags(parser: Parser) -> None:
    """Adds the arguments of `archsim list`."""
    parser.add_argument(
        "name",
        metavar="NAME",
        nargs="?",
        help="an object, a machine or a workload; or objects, machines, workloads, flags, parameters or statistics",
    )
    parser.add_argument("--markdown", action="store_true", help="print the reference page, without plugins")


def run(options: argparse.Namespace) -> int:
    """Prints the list, or the reference page."""
    if options.markdown:
        if options.name:
            raise UserError("--markdown prints the whole reference, and takes no name")
        print(reference_page())
    else:
        listing = listing_of(options.name)
        headings = [listing.heading] if listing.heading else []
        print("\n\n".join([*headings, *map(_as_text, listing.tables)]))
    return 0


def _as_text(table: Table) -> str:
    """Returns the title, and below it the rows in aligned columns. A column with no text at all is left out."""
    widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
    lines = [table.title]
    for row in table.rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width]
        lines.append("  " + "  ".join(cells).rstrip())
    return "\n".join(lines)
