"""A sparse matrix times a vector, in three layouts."""

from typing import NamedTuple

import numpy as np

from archsim.config.param import Param
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints
from archsim.core.host import require_memory
from archsim.program import Array, Launch, Memory, clock, kernel, spawn, sync
from archsim.workloads.micro.benchmark import Microbenchmark


class Product(NamedTuple):
    """The operands of y = A x, where the matrix A is in compressed sparse rows (CSR)."""

    starts: Array[int]  # Row r has the entries from starts[r] up to ends[r + ends_shift].
    ends: Array[int]
    ends_shift: int  # 1 in plain CSR, where `ends` is `starts`; 0 where rows are padded, and `ends` is its own array.
    columns: Array[int]
    values: Array[int]
    x: Array[int]
    y: Array[int]


@kernel
def multiply(p: Product, first: int, end: int, grain: int) -> None:
    """Computes the rows of y from `first` up to `end`, with a thread for each `grain` rows or fewer."""
    # As Cilk's parallel loop does, it hands the upper half of its rows to a child until few enough are left.
    while end - first > grain:
        middle = (first + end) >> 1
        spawn(multiply, p, middle, end, grain)
        end = middle

    for row in range(first, end):
        total = 0
        for k in range(p.starts[row], p.ends[row + p.ends_shift]):
            total += p.values[k] * p.x[p.columns[k]]
        p.y[row] = total


@kernel
def main(p: Product, grain: int) -> int:
    """Computes all of y, and returns the ticks that it took."""
    start = clock()
    multiply(p, 0, len(p.y), grain)
    sync()
    return clock() - start


# The stencil's points are: above, left, centre, right, below.
_STEPS_DOWN = (-1, 0, 0, 0, 1)
_STEPS_ACROSS = (0, -1, 0, 1, 0)
_COEFFICIENTS = (-1, -1, 4, -1, -1)
STENCIL_POINTS = len(_COEFFICIENTS)
BYTES_PER_NON_ZERO = 16  # Its column and its value.
_SIMULATOR_BYTES_PER_ROW = 320
_X_MODULUS = 1009  # A prime. x holds squares modulo it, so that reading a wrong column changes the result.
_UNWRITTEN = -1  # What y starts as.


def laplacian(side: int) -> tuple[Ints, Ints]:
    """Returns the columns and the values of a square grid's 5-point Laplacian, each with five entries per row.

    Row r stands for the grid's point (r // side, r % side). Where it has no neighbour, column and value are 0.
    """
    point_down, point_across = np.divmod(np.arange(side * side)[:, None], side)
    down = point_down + _STEPS_DOWN
    across = point_across + _STEPS_ACROSS
    on_grid = (np.minimum(down, across) >= 0) & (np.maximum(down, across) < side)
    return np.where(on_grid, down * side + across, 0), np.where(on_grid, _COEFFICIENTS, 0)


class Spmv(Microbenchmark):
    """The product of a grid's 5-point Laplacian, in CSR, with a vector. It counts 16 bytes per non-zero."""

    grid = Param.Int(100, "Points on a side of the square grid", minimum=1, maximum=2**14)
    layout = Param.Choice(["local", "1d", "2d"])(
        "2d", "Where the matrix is: all on nodelet 0, striped by word, or each row whole on one nodelet"
    )
    grain = Param.Int(16, "Most rows per thread; raised if there would be more threads than `threads`", minimum=1)

    def load(self, memory: Memory) -> Launch:
        rows = self.grid**2
        require_memory(_SIMULATOR_BYTES_PER_ROW * rows, f"{self}, with a grid of {self.grid:,},")
        columns, values = laplacian(self.grid)
        x = np.arange(rows) ** 2 % _X_MODULUS
        self._expected_y = (values * x[columns]).sum(axis=1)
        self._counted_bytes = BYTES_PER_NON_ZERO * int(np.count_nonzero(values))
        self._description = f"SpMV, {rows:,} rows, {self.layout}"

        self._y = memory.local(np.full(rows, _UNWRITTEN))
        allocate = self._place_whole_rows if self.layout == "2d" else self._place_plain_csr
        product = allocate(memory, columns, values, x)

        # Halving the rows gives a power of two of threads, so take the largest that is allowed.
        threads = 1 << (self.count_threads().bit_length() - 1)
        return Launch(main, product, max(self.grain, ceil_div(rows, threads)))

    def is_right(self) -> bool:
        return bool((self._y.values == self._expected_y).all())

    def _place_plain_csr(self, memory: Memory, columns: Ints, values: Ints, x: Ints) -> Product:
        """Allocates the layouts "local", with everything on nodelet 0, and "1d", with the matrix striped by word."""
        place_matrix = memory.local if self.layout == "local" else memory.striped
        place_vector = memory.local if self.layout == "local" else memory.replicated
        bounds = place_matrix(np.append(0, np.cumsum(np.count_nonzero(values, axis=1))))
        return Product(
            starts=bounds,
            ends=bounds,
            ends_shift=1,
            columns=place_matrix(columns[values != 0]),
            values=place_matrix(values[values != 0]),
            x=place_vector(x),
            y=self._y,
        )

    def _place_whole_rows(self, memory: Memory, columns: Ints, values: Ints, x: Ints) -> Product:
        """Allocates the layout "2d": each row is padded to five entries, and rows are dealt round robin to nodelets."""
        non_zeros_first = np.argsort(values == 0, axis=1, kind="stable")
        starts = STENCIL_POINTS * np.arange(len(x))
        return Product(
            starts=memory.striped(starts),
            ends=memory.striped(starts + np.count_nonzero(values, axis=1)),
            ends_shift=0,
            columns=memory.blocked(np.take_along_axis(columns, non_zeros_first, axis=1).ravel(), block=STENCIL_POINTS),
            values=memory.blocked(np.take_along_axis(values, non_zeros_first, axis=1).ravel(), block=STENCIL_POINTS),
            x=memory.replicated(x),
            y=self._y,
        )
