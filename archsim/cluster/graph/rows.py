"""Fast copies of large tables of structs.

numpy copies a struct field by field when it copies, tiles or concatenates tables, or indexes one by an array or a mask.
That takes ten times as long as to copy the bytes, which these functions do, as do an array's `take` and `compress`.
"""

import numpy as np

from archsim.core.arrays import Rows


def join_rows(*tables: Rows) -> Rows:
    """Returns a new table with the rows of all these, which must have the same columns."""
    dtype = tables[0].dtype
    assert all(table.dtype == dtype for table in tables)
    joined: Rows = np.concatenate([np.ascontiguousarray(table).view(np.uint8) for table in tables]).view(dtype)
    return joined


def fill_rows(destination: Rows, table: Rows) -> None:
    """Copies a table into a contiguous one of its length, or into each row of a contiguous matrix of that width."""
    assert destination.dtype == table.dtype
    destination.view(np.uint8)[...] = np.ascontiguousarray(table).view(np.uint8)


def tile_rows(table: Rows, count: int) -> Rows:
    """Returns a matrix of structs, in which each of `count` rows is a copy of the table."""
    copies = np.empty((count, len(table)), table.dtype)
    fill_rows(copies, table)
    return copies
