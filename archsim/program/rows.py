"""Arrays of rows, each of which lies whole at one place: `Matrix`, whose rows have one length, and `Ragged`.

In a kernel, `m[r]` is a row, which can be used as any array can, and `len(m)` is the number of rows. Outside a kernel,
`m[r]` is a numpy view of the row.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, overload

from archsim.program.language import Array, N


@dataclass(frozen=True, eq=False)
class Matrix(Generic[N]):
    """A two-dimensional array in simulated memory: `Matrix[int]` or `Matrix[float]`."""

    words: Any  # A SimArray that holds one row after another. In a kernel it is an Array[N].
    rows: int
    columns: int

    @property
    def values(self) -> Any:
        """The words, as a two-dimensional numpy view."""
        return self.words.values.reshape(self.rows, self.columns)

    @overload
    def __getitem__(self, index: int) -> Array[N]: ...
    @overload
    def __getitem__(self, index: tuple[int, int]) -> N: ...
    def __getitem__(self, index: int | tuple[int, int]) -> Any:
        return self.values[index]

    def __setitem__(self, index: tuple[int, int], value: N) -> None:
        self.values[index] = value

    def __len__(self) -> int:
        return self.rows


@dataclass(frozen=True, eq=False)
class Ragged(Generic[N]):
    """Rows of any lengths in simulated memory: `Ragged[int]` or `Ragged[float]`.

    Each field is a SimArray, and in a kernel an Array. A row's `start` and `length` lie at the row's own place.
    """

    words: Any
    start: Any  # For each row, the position of its first word in `words`.
    length: Any

    @property
    def values(self) -> list[Any]:
        """A numpy view of each row."""
        return [self[row] for row in range(len(self))]

    def __getitem__(self, row: int) -> Array[N]:
        start = self.start.values[row]
        view: Array[N] = self.words.values[start : start + self.length.values[row]]
        return view

    def __len__(self) -> int:
        return len(self.start)


class Row:
    """What a kernel holds of one row of a Matrix or a Ragged. Its fields are `words`, `start` and `length`."""
