"""Finds how a file of ratings is laid out: its separator, its header, and which column holds what."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from archsim.core.errors import InputError, excerpt
from archsim.formats.delimited import BLANKS, split_line
from archsim.formats.ratings.fields import is_number
from archsim.io.notices import notify

ADD_HEADER = "start the file with a header that names user, item and rating"
_SEPARATORS = ("::", "\t", ";", ",", "|", BLANKS)  # A file's is the first that gives enough fields.
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
# What a header may call each column, in lower case and without punctuation.
_NAMES = {
    "user": re.compile(r"(user|customer|reviewer|u)(id|name)?"),
    "item": re.compile(r"(item|movie|film|product|book|business|song|anime|i)(id)?|isbn|asin"),
    "rating": re.compile(r"(book|user)?ratings?|score|stars|overall|r"),
}
_TIME_NAME = re.compile(r"time|date", re.IGNORECASE)
_IN_ORDER = (0, 1, 2)
_WITH_TIMESTAMP = 4  # Fields.


class Line(NamedTuple):
    """A line of a file that is neither blank nor a comment."""

    number: int
    text: str


class Columns(NamedTuple):
    """The layout of a file's lines."""

    separator: str
    positions: tuple[int, ...]  # Those of the user, the item and the rating.
    first: Line  # The header, or else the first rating. Any lines above it are a title.
    header: list[str] | None
    width: int  # The fields of `first`.

    def fields(self, text: str) -> list[str]:
        """Returns a line's fields, of which there are at least `width`, or raises ValueError."""
        fields = split_line(text, self.separator)
        if len(fields) == self.width:
            return fields
        if self.separator == "\t" and len(aligned := split_line(text, BLANKS)) == self.width:
            return aligned  # The line has several tabs in a row, or spaces in their place.
        if len(fields) < self.width or any(fields[self.width :]):
            raise ValueError(
                f"line {self.first.number} has {self.width} fields, and this line has {len(fields)}: {excerpt(text)}"
            )
        return fields


def find_columns(path: str | Path, lines: Sequence[Line]) -> Columns:
    """Returns the layout of a file, given its first few lines."""
    for count, line in enumerate(lines):
        separator, fields = _separate(line.text)
        named = _named_columns(fields)
        if all(named) and not any(map(is_number, fields)):
            for noun, positions in zip(_NAMES, named, strict=True):
                if len(positions) > 1:
                    choices = " and ".join(excerpt(fields[position]) for position in positions)
                    raise InputError(path, line.number, f"{choices} could each be the {noun}; rename all but one")
            columns = Columns(separator, tuple(positions[0] for positions in named), line, fields, len(fields))
            if not any(_holds_rating(above, columns) for above in lines[:count]):
                return columns
    return _columns_in_order(path, lines[0])


def _columns_in_order(path: str | Path, line: Line) -> Columns:
    """Returns the layout of a file in which no header names all three columns, given its first line."""
    separator, fields = _separate(line.text)
    if len(fields) < len(_IN_ORDER):
        raise InputError(path, line.number, f"expected a user, an item and a rating, not {excerpt(line.text)}")
    ends_in_time = len(fields) == _WITH_TIMESTAMP + 1 and _TIME_OF_DAY.match(fields[-1])
    if len(fields) > _WITH_TIMESTAMP and not ends_in_time:
        raise InputError(
            path, line.number, f"it is not clear which of these {len(fields)} columns to read; {ADD_HEADER}"
        )
    if any(map(is_number, fields)):
        return Columns(separator, _IN_ORDER, line, None, len(fields))
    named = _named_columns(fields)
    out_of_order = any(found not in ([], [usual]) for usual, found in enumerate(named))
    if out_of_order or not all(fields) or any(_TIME_NAME.search(fields[position]) for position in _IN_ORDER):
        raise InputError(
            path, line.number, f"it is not clear which column of {excerpt(line.text)} is which; {ADD_HEADER}"
        )
    notify(f"{path}:{line.number}: {excerpt(line.text)} is taken for a header above user, item and rating")
    return Columns(separator, _IN_ORDER, line, fields, len(fields))


def _named_columns(fields: Sequence[str]) -> list[list[int]]:
    """Returns the positions of the fields that name a user, those that name an item, and those that name a rating."""
    plain = [re.sub(r"[^a-z]", "", re.split(r"[(\[:]", field.casefold())[0]) for field in fields]
    return [[position for position, name in enumerate(plain) if names.fullmatch(name)] for names in _NAMES.values()]


def _holds_rating(line: Line, columns: Columns) -> bool:
    """Returns whether a line has a number in the rating's column."""
    try:
        return is_number(columns.fields(line.text)[columns.positions[-1]])
    except ValueError:
        return False


def _separate(text: str) -> tuple[str, list[str]]:
    """Returns the separator of a line, and its fields without the empty ones at the end."""
    for separator in _SEPARATORS:
        try:
            fields = split_line(text, separator)
        except ValueError:
            continue
        while fields and not fields[-1]:
            fields.pop()
        if len(fields) >= len(_IN_ORDER):
            return separator, fields
    return BLANKS, []
