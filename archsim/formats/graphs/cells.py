"""Splits the lines of a graph's file into cells, and reads vertex ids from the cells."""

import io
import re
from decimal import Decimal

import numpy as np

from archsim.core.arrays import Ints
from archsim.core.errors import excerpt
from archsim.formats.delimited import BLANKS, BadLine, split_line

MAX_ID_DIGITS = 40
_SEPARATOR = re.compile(r'(?:"[^"]*"|[^,;|\s]*) *([,;|\t]?)')  # It is whatever follows the first cell.
# A line may end in a comment, or in the dictionary of attributes that networkx writes.
_REMARK = re.compile(r'((?:"[^"]*"|[^"])*?)(?:\s[#%]|(?<=\d)#|\s\{)')
# Excel's line that names the separator has no cells. An error value, such as #REF!, is a cell and not a comment.
_NO_CELLS = re.compile(r'[\s,;"]*$|"?sep=.?[\s,;"]*$|[\s"]*(?!#N/A|#[A-Z/0]+[!?]"?[\s,;]+"?[#\d])[#%]')
_WHOLE = re.compile(r"\+?([0-9]+)(?:\.(?!000$)0+)?")  # In much of the world, 1.000 is a thousand.
_SCIENTIFIC = re.compile(r"[0-9](?:\.(?P<decimals>[0-9]{1,20}))?[eE]\+?(?P<exponent>[0-9]{1,2})")
_EXACT_DIGITS = 15  # A float holds any whole number of so many digits.


def has_cells(line: str) -> bool:
    """Returns whether a line holds anything but a comment or a spreadsheet's empty cells."""
    return not _NO_CELLS.match(line)


def separator_of(line: str) -> str:
    """Returns the character that separates a line's cells, which may be BLANKS."""
    found = _SEPARATOR.match(line.strip())
    return found[1] if found and found[1] else BLANKS


def split(line: str, separator: str) -> list[str]:
    """Returns a line's cells, without a remark that follows them."""
    if ("#" in line or "%" in line or "{" in line) and (before_remark := _REMARK.match(line)):
        line = before_remark[1]
    return split_line(line, separator)


def cells_of(line: str) -> list[str]:
    """Returns the cells of a line of numbers, whichever separator it has."""
    separator = separator_of(line)
    cells = split(line, separator)
    if separator == "\t" and not all(cell and " " not in cell for cell in cells[:2]):
        return split(line, BLANKS)  # These tabs only align the columns.
    return cells


def count_filled(cells: list[str]) -> int:
    """Returns the number of cells, leaving out the empty ones at the end."""
    count = len(cells)
    while count and not cells[count - 1]:
        count -= 1
    return count


def whole_number(cell: str, what: str) -> int:
    """Returns the whole number in a cell, or raises BadLine. `what` names the cell, as in "the vertex id"."""
    if whole := _WHOLE.fullmatch(cell):
        if len(whole[1]) > MAX_ID_DIGITS:
            raise BadLine(f"{what} {excerpt(cell)} has more than {MAX_ID_DIGITS} digits")
        return int(whole[1])
    if _is_exact_scientific(cell):
        return int(Decimal(cell))
    if not cell:
        raise BadLine(f"{what} is missing")
    raise BadLine(f"{what} is {excerpt(cell)}, which is not a whole number from 0 up in plain digits")


def _is_exact_scientific(cell: str) -> bool:
    """Returns whether a cell is a whole number with an exponent, from which no digit has been rounded away.

    numpy's 1.200000000000000000e+01 is one, and so is R's 1e+05. A spreadsheet's 1.23457E+11 is not.
    """
    found = _SCIENTIFIC.fullmatch(cell)
    if not found or int(found["exponent"]) >= _EXACT_DIGITS or Decimal(cell) != int(Decimal(cell)):
        return False
    decimals = len(found["decimals"] or "")
    return decimals >= int(found["exponent"]) or (decimals == 0 and "e" in cell)


def plain_pairs(text: bytes, columns: int) -> Ints | None:
    """Returns the first two numbers of each line, or None unless all lines are plain numbers in so many columns.

    This is the quick way through most of a large file. Where it gives a result, `cells_of` gives the same.
    """
    number = rb"[-+]?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"
    for separator, delimiter in ((rb"[ \t]+", None), (b",", ","), (b";", ";")):
        line = rb" *[0-9]{1,18}%b[0-9]{1,18}(?:%b%b){%d} *\n" % (separator, separator, number, columns - 2)
        # The second pattern finds a line that is not plain. It needs no memory for the lines that it has passed.
        if re.match(line, text) and not re.search(rb"\n(?!%b|\Z)" % line, text):
            return np.loadtxt(io.BytesIO(text), np.int64, delimiter=delimiter, usecols=(0, 1), ndmin=2)
    return None
