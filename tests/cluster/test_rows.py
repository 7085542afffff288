"""The fast operations on large tables give what plain Python and numpy give."""

import numpy as np
import pytest

from archsim.cluster.graph.hashing import first_equal_rows
from archsim.cluster.graph.rows import join_rows, tile_rows
from archsim.cluster.graph.tasks import TASK, WAIT


def random_table(dtype, count):
    """Returns a table in which many rows are equal, or differ in one column."""
    rng = np.random.default_rng(count)
    table = np.zeros(count, dtype)
    for column in dtype.names:
        table[column] = rng.random(count) < 0.1
    return table


@pytest.mark.parametrize("count", [0, 1, 5000])
@pytest.mark.parametrize("dtype", [TASK, WAIT], ids=["tasks", "waits"])
def test_equal_rows_are_those_that_a_dict_finds(dtype, count):
    table = random_table(dtype, count)
    for array in (table, table[::2], table[dtype.names[0]]):
        first = {}
        expected = [first.setdefault(row, position) for position, row in enumerate(array.tolist())]
        assert first_equal_rows(array).tolist() == expected


@pytest.mark.parametrize("count", [0, 1, 50])
def test_tables_are_joined_and_tiled_as_numpy_does_it(count):
    table = random_table(TASK, count)
    assert np.array_equal(join_rows(table, table[::2]), np.concatenate([table, table[::2]]))
    for copies in (0, 3):
        assert np.array_equal(tile_rows(table[::2], copies), np.tile(table[::2], (copies, 1)))
