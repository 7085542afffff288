"""Splits one line of a table that people have saved as text, such as an edge list or a file of ratings."""

import csv
import re

from archsim.core.errors import excerpt

BLANKS = " "  # As a separator, it stands for any run of white space.
_UNIT_SEPARATOR = "\x1f"  # It stands in for a longer separator, because the csv module takes only one character.


class BadLine(ValueError):
    """A line cannot be used. The reader adds the file and the line's number to the message."""


def split_line(line: str, separator: str) -> list[str]:
    """Returns a line's fields, without their quotes and the blanks around them, or raises BadLine."""
    if '"' not in line:
        return line.split() if separator == BLANKS else [field.strip() for field in line.split(separator)]
    text = line
    if len(separator) > 1:
        text = text.replace(separator, _UNIT_SEPARATOR)
        separator = _UNIT_SEPARATOR
    if separator == BLANKS:
        text = " ".join(text.split())
    else:
        blanks_after_quote = f'" +(?={re.escape(separator)}|$)'  # The csv module would refuse them.
        text = re.sub(blanks_after_quote, '"', text)
    try:
        fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise BadLine(f"a quoted field does not end at a separator on this line: {excerpt(line)}") from None
    return [field.strip() for field in fields]
