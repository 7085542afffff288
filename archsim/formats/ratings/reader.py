"""Reads a file of ratings, and numbers its users and its items in the order in which they first appear."""

import re
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from archsim.core.arrays import Ints
from archsim.core.errors import InputError, excerpt
from archsim.core.host import memory_bytes
from archsim.formats.ratings.columns import ADD_HEADER, Columns, Line, find_columns
from archsim.formats.ratings.fields import is_number, number, parse_id, parse_rating
from archsim.formats.ratings.matrix import UNKNOWN, Ratings
from archsim.io.notices import notify
from archsim.io.reading import text_chunks, whole_lines

MAX_LINE_BYTES = 2**20
BYTES_PER_RATING = 160  # Host memory for a rating, with its copies while it is laid out in simulated memory.
BYTES_PER_ID = 256  # Host memory for the id of a user or an item.
_HEADER_WITHIN = 20  # Lines, not counting blank ones and comments.
_LINES_PER_MEMORY_CHECK = 2**16
_SMALL = 10  # A column with no number above this holds ratings or their decimals, and not timestamps.
# A blank line, a spreadsheet's empty row, a comment, or Excel's hint at the separator.
_SKIPPED = re.compile(r'[\s,;"\x1a]*$|\s*(#(?!N/A)|%)|"?sep=.?"?[\s,;]*$')


class _Numbering:
    """Gives each id of a user, or each of an item, a number."""

    def __init__(self, noun: str, known: list[str] | None) -> None:
        """With the `known` ids of a training set, any other id gets UNKNOWN."""
        self.ids = [] if known is None else known
        self._noun = noun
        self._is_closed = known is not None
        self._numbers = {name: position for position, name in enumerate(self.ids)}  # Also by other spellings.

    def number(self, text: str) -> int:
        """Returns the number of the id that a field holds, or raises ValueError."""
        if text not in self._numbers:
            name = parse_id(text, self._noun)
            if name not in self._numbers:
                if self._is_closed:
                    return UNKNOWN
                self._numbers[name] = len(self.ids)
                self.ids.append(name)
            self._numbers[text] = self._numbers[name]
        return self._numbers[text]


def read_ratings(path: str | Path, training: Ratings | None = None) -> Ratings:
    """Reads a training file or, given that file's ratings, a test file."""
    lines = _lines(path)
    top = list(islice(lines, _HEADER_WITHIN))
    if not top:
        raise InputError(path, None, "the file holds no ratings")
    columns = find_columns(path, top)
    users = _Numbering("user", training.user_ids if training else None)
    items = _Numbering("item", training.item_ids if training else None)
    ratings = _read_rows(path, chain(top[top.index(columns.first) :], lines), columns, users, items)
    if not ratings:
        raise InputError(path, None, "the file holds no ratings")
    if columns.header is None:
        _check_start(path, top, columns)
    if training:
        _compare_with_training(path, ratings, training)
    elif repeats := len(ratings) - len(np.unique(_cells(ratings))):
        notify(f"{path}: {repeats:,} of the ratings repeat an earlier one's user and item; all are trained on")
    return ratings


def _lines(path: str | Path) -> Iterator[Line]:
    """Yields the lines of a file that are neither blank nor comments."""
    count = 0
    pieces = whole_lines(path, text_chunks(path), MAX_LINE_BYTES, lambda: count)
    for piece in pieces:
        if b"\0" in piece:
            raise InputError(path, None, "this is not a text file")
        for text in piece.decode().replace("\N{BYTE ORDER MARK}", "").split("\n")[:-1]:
            count += 1
            if not _SKIPPED.match(text):
                yield Line(count, text)
            elif text.startswith("%%MatrixMarket"):  # Its line of sizes would pass for a rating.
                raise InputError(path, count, "this is a Matrix Market file; remove this line and the line of sizes")


def _read_rows(
    path: str | Path, lines: Iterator[Line], columns: Columns, users: _Numbering, items: _Numbering
) -> Ratings:
    """Reads a rating from each line but the header, which recurs where files have been joined."""
    user = array("q")
    item = array("q")
    value = array("d")
    user_at, item_at, rating_at = columns.positions
    for line in lines:
        try:
            fields = columns.fields(line.text)
            if columns.header and fields[: columns.width] == columns.header:
                continue
            value.append(parse_rating(fields[rating_at]))
            user.append(users.number(fields[user_at]))
            item.append(items.number(fields[item_at]))
        except ValueError as error:
            raise InputError(path, line.number, str(error)) from None
        if len(value) % _LINES_PER_MEMORY_CHECK == 0:
            size = len(value) * BYTES_PER_RATING + (len(users.ids) + len(items.ids)) * BYTES_PER_ID
            if size > memory_bytes():
                raise InputError(path, line.number, "the ratings up to here already exceed the host's memory")
    return Ratings(np.array(user, np.int64), np.array(item, np.int64), np.array(value), users.ids, items.ids)


def _check_start(path: str | Path, top: list[Line], columns: Columns) -> None:
    """Refuses or warns about a file without a header whose first lines can be read as ratings, but may be none."""
    first, *others = rows = [columns.fields(line.text) for line in top]
    numbered_below = len(others) > 1 and all(is_number(text) for row in others for text in row[:2])
    if numbered_below and not any(map(is_number, first[:2])):
        raise InputError(path, top[0].number, f"{excerpt(top[0].text)} may be a title or a rating; {ADD_HEADER}")
    if first == [str(position) for position in range(len(first))]:  # This is how pandas heads unnamed columns.
        notify(f"{path}:{top[0].number}: {excerpt(top[0].text)} is taken for a rating; if it is a header, remove it")
    fourth = [text for row in rows for text in row[len(columns.positions) : columns.width]]
    if fourth and all(map(is_number, fourth)) and 0 < max(map(number, fourth)) <= _SMALL:
        raise InputError(
            path, top[0].number, f"the fourth column looks more like ratings than timestamps; {ADD_HEADER}"
        )


def _compare_with_training(path: str | Path, test: Ratings, training: Ratings) -> None:
    """Refuses a test set about which the training set says nothing, and warns if it is not held out."""
    cells = _cells(test)
    if not len(cells):
        raise InputError(path, None, "no rating has both a user and an item of the training set")
    if shared := np.count_nonzero(np.isin(cells, _cells(training))):
        notify(f"{path}: {shared:,} of the {len(test):,} test ratings have the user and item of a training rating")


def _cells(ratings: Ratings) -> Ints:
    """Returns a number for each rating's pair of a user and an item, leaving out those with an UNKNOWN."""
    known = (ratings.user != UNKNOWN) & (ratings.item != UNKNOWN)
    cells: Ints = ratings.user[known] * len(ratings.item_ids) + ratings.item[known]
    return cells
