"""Reads one field of a file of ratings. A field that cannot be used raises ValueError, whose text is the cause."""

import re
from decimal import Decimal
from functools import lru_cache

from archsim.core.errors import excerpt

MAX_RATING = 1e12  # In magnitude.
MAX_ID_LENGTH = 256
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,\s]\d{3})+")
_MISSING = {"", "NA", "N/A", "n/a", "#N/A", "nan", "NaN", "null", "NULL", "None", "\\N"}


def is_number(text: str) -> bool:
    """Returns whether a field is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-")) is not None


def number(text: str) -> float:
    """Returns the value of a field that `is_number`."""
    return float(text.replace("\N{MINUS SIGN}", "-").replace(",", "."))


@lru_cache(maxsize=1024)  # Most files spell only a few different ratings.
def parse_rating(text: str) -> float:
    """Returns a rating's value."""
    if not text:
        raise ValueError("the rating is missing")
    if not is_number(text):
        raise ValueError(f"the rating {excerpt(text)} is not a number")
    if "," in text and _THOUSANDS.fullmatch(text):
        raise ValueError(f"the comma in the rating {excerpt(text)} may mark decimals or thousands; use a decimal point")
    value = number(text)
    if abs(value) > MAX_RATING:
        raise ValueError(f"the rating {excerpt(text)} is beyond the limit of {MAX_RATING:g}")
    return value


def parse_id(text: str, noun: str) -> str:
    """Returns the id of a user or an item, which is any text. A whole number such as 7.0 or 1,234 becomes digits."""
    if text in _MISSING:
        raise ValueError(f"the {noun} is missing" + (f": it is {excerpt(text)}" if text else ""))
    if len(text) > MAX_ID_LENGTH:
        raise ValueError(f"the {noun} {excerpt(text)} is longer than {MAX_ID_LENGTH} characters")
    if "\N{REPLACEMENT CHARACTER}" in text:  # Two names that differ only there would become one.
        raise ValueError(f"the {noun} {excerpt(text)} is not valid text; save the file as UTF-8")
    if _GROUPED.fullmatch(text):
        return re.sub(r"\D", "", text)
    if "." not in text or not _NUMBER.fullmatch(text):
        return " ".join(text.split())  # A no-break space is a space.
    if _THOUSANDS.fullmatch(text):
        raise ValueError(f"the point in the {noun} {excerpt(text)} may mark decimals or thousands; leave it out")
    value = Decimal(text)
    if value != value.to_integral_value():
        raise ValueError(f"the {noun} {excerpt(text)} is a fraction; the columns must be user, item and rating")
    if int(value.as_tuple().exponent) > 0:
        raise ValueError(f"the {noun} {excerpt(text)} has lost its last digits; save the column as text")
    return str(int(value))
