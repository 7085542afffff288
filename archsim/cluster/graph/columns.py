"""Turns the arguments of a TaskGraph's methods, which may be numbers, arrays or text with units, into table rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import DTypeLike

from archsim.config import units
from archsim.core.arrays import Floats, Ints, Rows
from archsim.core.errors import ConfigError, excerpt

_PLAIN_INT_LIMIT = 2**31  # A smaller int fits in a 32-bit column, so it skips the conversion, which is slow.


def make_rows(
    dtype: np.dtype[np.void], values: Mapping[str, object], check_count: Callable[[int], None] | None = None
) -> Rows:
    """Returns an array of rows whose fields have these values, broadcast against each other. Other fields are 0.

    For example, a `source` of shape (4, 1) and a `target` of shape (3,) give rows of shape (4, 3). `check_count` is
    told the number of rows before they are allocated, and may raise an error.
    """
    plain: dict[str, int] = {}
    arrays: dict[str, Ints | Floats] = {}
    for field, value in values.items():
        if isinstance(value, int) and abs(value) < _PLAIN_INT_LIMIT:
            plain[field] = value
        else:
            arrays[field] = parse_column(field, value, dtype[field])
    shapes = {field: array.shape for field, array in arrays.items() if array.ndim}
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{field} {each}" for field, each in shapes.items())
        raise ConfigError(f"arrays of these shapes do not pair up: {listed}") from None
    if check_count:
        check_count(math.prod(shape))
    rows = np.zeros(shape, dtype)
    for field, column in (plain | arrays).items():
        rows[field] = column
    return rows


def parse_column(field: str, value: object, dtype: DTypeLike = np.int64) -> Ints | Floats:
    """Converts a user's value for one field to an array of `dtype`. A size or a time may be text, such as "4MB"."""
    try:
        if isinstance(value, str) and field == "size":
            value = units.parse_data_size(value)
        elif isinstance(value, str) and field == "seconds":
            value = float(units.parse_time(value))
        elif isinstance(value, (list, tuple)) and any(isinstance(each, str) for each in value):
            value = [parse_column(field, each, dtype) for each in value]
        if np.dtype(dtype).kind == "f":
            return np.asarray(value, float)
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{field} = {excerpt(value)}: {error}") from None
    return whole_numbers(field, value, dtype)


def whole_numbers(name: str, value: object, dtype: DTypeLike = np.int64) -> Ints:
    """Converts a value to an array of integers, and refuses it if that would change any of its numbers."""
    try:
        given = np.asarray(value)
        if given.dtype.kind in "biuf":  # Booleans, integers or floats.
            with np.errstate(invalid="ignore"):
                converted: Ints = given.astype(dtype)
                if (converted == given).all():
                    return converted
    except ValueError:  # Lists of unequal lengths.
        pass
    greatest = np.iinfo(np.dtype(dtype).name).max
    raise ConfigError(f"{name} = {excerpt(value)}: expected whole numbers, up to {greatest:,}")
