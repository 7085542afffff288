"""Fast copies of large tables of structs.

numpy copies a struct field by field when it concatenates tables, or indexes one by an array or a mask. That takes ten
times as long as to copy the bytes, which `join_rows` does, and which the arrays' own `take` and `compress` do too.
"""

import numpy as np

from archsim.core.arrays import Rows


def join_rows(*tables: Rows) -> Rows:
    """Returns a new table with the rows of all these, which must have the same columns."""
    dtype = tables[0].dtype
    assert all(table.dtype == dtype for table in tables)
    as_bytes = np.dtype((np.void, dtype.itemsize))
    joined: Rows = np.concatenate([table.view(as_bytes) for table in tables]).view(dtype)
    return joined
