"""The functional memory: arrays' values, and the places that hold them."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from archsim.config.units import show_capacity
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError, excerpt
from archsim.core.host import require_memory
from archsim.core.table import Table
from archsim.program.rows import Matrix, Ragged

WORD_BYTES = 8
ALIGNMENT = 64  # An array starts on a cache line.
MAX_WORDS = 2**31 - 1

Words: TypeAlias = NDArray[Any]  # Of int64 or of float64. Only the workload that allocated an array knows which.


class Role(IntEnum):
    """What an array is for. It changes no timing: the traffic statistics count each role apart."""

    PLAIN = 0
    STREAM = 1  # It is read in order.
    MARKS = 2  # It tracks which words of another have changed.
    HEADER = 3  # It says where in a stream a record is.


class SimArray:
    """An array in simulated memory. The host reads and writes `values` at no simulated cost."""

    def __init__(self, values: Words, places: range, block: int, base: int) -> None:
        self._values = values
        self.places = places  # The places that hold it.
        self.block = block  # Consecutive words at one place, before the next place has its turn.
        self.base = base  # The address of its first word, the same at each of its places.
        self.role = Role.PLAIN
        self.name = ""  # The first kernel parameter that it is passed to.
        self.original: SimArray | None = None  # For a view of a replicated array's copies, that array.

    @property
    def values(self) -> Words:
        """The array's words, as a numpy view of int64 or float64. A replicated array has a row for each copy."""
        return self._values.view()

    @property
    def replicated(self) -> bool:
        """Whether each of the array's places has a whole copy of it."""
        return self._values.ndim == 2

    def homes(self, indices: Ints) -> Ints:
        """Returns the places that hold the words at these indices of an array that is not replicated."""
        return self.places.start + indices // self.block % len(self.places)

    def __getitem__(self, index: int) -> Any:
        return self._values[..., index]

    def __setitem__(self, index: int, value: ArrayLike) -> None:
        self._values[..., index] = value

    def __len__(self) -> int:
        return int(self._values.shape[-1])


class Memory:
    """Allocates a program's arrays among the places of a machine.

    Each method copies `values`. `places` is a range, and by default the whole machine. On two places, the words of
    [a, b, c, d] lie like this:

        local       0: a b c d
        striped     0: a c        1: b d
        blocked     0: a b        1: c d
        replicated  0: a b c d    1: a b c d
    """

    def __init__(self, capacities: Sequence[int], owner: str) -> None:
        self.arrays: list[SimArray] = []
        self._capacities = capacities  # Bytes at each place.
        self._used = [0] * len(capacities)
        self._host_bytes = 0
        self._owner = owner  # The workload's path, for messages.

    @property
    def places(self) -> int:
        """How many places (nodelets) the machine has."""
        return len(self._capacities)

    def require_room(self, words: int, what: str, minimum: int = 0) -> None:
        """Refuses an array's length before the host computes its values, which may take all the host's memory.

        `what` names the words in the message, as in `require_room(size, "keys")`.
        """
        if not minimum <= words <= MAX_WORDS:
            raise ConfigError(f"{self._owner}: there can be {minimum} to {MAX_WORDS:,} {what}, not {words:,}")
        size = self._host_bytes + 2 * words * WORD_BYTES  # The values, and their copy in simulated memory.
        require_memory(size, f"{self._owner}, with {words:,} {what},")

    def local(self, values: ArrayLike, place: int = 0) -> SimArray:
        """Returns a new array that lies wholly at one place."""
        if not isinstance(place, numbers.Integral):
            raise ConfigError(f"{self._owner}: a local array's place is an int, not {excerpt(place)}")
        return self._allocate(values, range(place, place + 1), block=1)

    def striped(self, values: ArrayLike, places: range | None = None) -> SimArray:
        """Returns a new array whose words are dealt to the places one by one, round robin."""
        return self._allocate(values, places, block=1)

    def blocked(self, values: ArrayLike, places: range | None = None, block: int | None = None) -> SimArray:
        """Returns a new array that is dealt to the places in blocks of `block` words, by default one block each."""
        if block is not None and not (isinstance(block, numbers.Integral) and 1 <= block <= MAX_WORDS):
            raise ConfigError(f"{self._owner}: a block's length is an int from 1 to {MAX_WORDS}, not {excerpt(block)}")
        return self._allocate(values, places, block)

    def replicated(self, values: ArrayLike, places: range | None = None) -> SimArray:
        """Returns a new array with a copy at each place. A thread reads and writes only the copy where it is."""
        return self._allocate(values, places, block=1, replicated=True)

    def matrix(self, values: ArrayLike, places: range | None = None) -> Matrix[Any]:
        """Returns a new two-dimensional array whose rows are dealt whole to the places, round robin."""
        table = _as_array(values)
        if table.ndim != 2:
            raise ConfigError(f"{self._owner}: a matrix is a list of rows of one length; ragged() takes any lengths")
        rows, columns = table.shape
        return Matrix(self._allocate(table.ravel(), places, block=columns), rows, columns)

    def ragged(
        self, values: ArrayLike | Sequence[ArrayLike], places: range | None = None, bounds: ArrayLike | None = None
    ) -> Ragged[Any]:
        """Returns a new array of rows of any lengths, which are dealt whole to the places, round robin.

        `values` is a list of rows. With `bounds` it is flat, and row r is values[bounds[r]:bounds[r + 1]], as in CSR.
        """
        flat, lengths = self._flat_rows(values, bounds)
        group = self._group(places)
        # Column p of this table has the lengths of the rows at the group's place p, in order.
        by_place = np.append(lengths, np.zeros(-len(lengths) % len(group), int)).reshape(-1, len(group))
        block = max(1, int(by_place.sum(axis=0).max()))  # Every place has room for as many words as the fullest.
        self.require_room(block * len(group), "words in ragged rows, with their padding")
        starts = (np.cumsum(by_place, axis=0) - by_place + block * np.arange(len(group))).ravel()[: len(lengths)]
        words = self._allocate(np.broadcast_to(flat.dtype.type(0), block * len(group)), group, block)
        shifts = starts - (np.cumsum(lengths) - lengths)
        words.values[np.repeat(shifts, lengths) + np.arange(len(flat))] = flat
        return Ragged(words, self.striped(starts, group), self.striped(lengths, group))

    def copies(self, array: SimArray) -> Matrix[Any]:
        """Returns a replicated array as a matrix with a row per copy, through which a thread can reach any copy."""
        if array not in self.arrays or not array.replicated:
            raise ConfigError(f"{self._owner}: copies() takes an array that memory.replicated(...) has returned")
        view = SimArray(array.values.reshape(-1), array.places, max(1, len(array)), array.base)
        view.original = array
        self.arrays.append(view)
        return Matrix(view, len(array.places), len(array))

    def like(self, values: ArrayLike, places: range, block: int, replicated: bool) -> SimArray:
        """Returns a new array in any layout, given as a SimArray's attributes describe it."""
        return self._allocate(values, places, block, replicated)

    def _allocate(
        self, values: ArrayLike, places: range | None, block: int | None, replicated: bool = False
    ) -> SimArray:
        group = self._group(places)
        source = self._row_of_numbers(values)
        length = len(source)
        copies = len(group) if replicated else 1
        block = block or max(1, ceil_div(length, len(group)))
        full_rounds, rest = divmod(length, block * len(group))
        words_at_first_place = length if replicated else full_rounds * block + min(rest, block)
        base = self._reserve(group, words_at_first_place)
        if length * copies > MAX_WORDS:
            raise ConfigError(f"{self._owner}: an array has at most {MAX_WORDS:,} words, not {length * copies:,}")
        self._host_bytes += length * copies * WORD_BYTES
        require_memory(self._host_bytes, f"{self._owner}: the simulated memory")
        shape = (copies, length) if replicated else (length,)
        word = np.float64 if source.dtype.kind == "f" else np.int64
        stored = Table(word, length * copies).array.reshape(shape)
        stored[...] = source
        self.arrays.append(SimArray(stored, group, block, base))
        return self.arrays[-1]

    def _group(self, places: range | None) -> range:
        """Returns the places that were asked for, or else all, or raises ConfigError."""
        group = range(self.places) if places is None else places
        if not isinstance(group, range) or group.step != 1 or not 0 <= group.start < group.stop <= self.places:
            raise ConfigError(f"{self._owner}: an array's places must be a range within 0 to {self.places - 1}")
        return group

    def _flat_rows(self, values: Any, bounds: ArrayLike | None) -> tuple[Words, Ints]:
        """Returns the words of some rows one after another, and the rows' lengths, or raises ConfigError."""
        if bounds is None:
            rows = [self._row_of_numbers(row) for row in (values if np.iterable(values) else [values])]
            filled = [row for row in rows if len(row)]  # numpy takes an empty list for floats.
            return np.concatenate(filled or [np.zeros(0, int)]), np.array([len(row) for row in rows], np.int64)
        flat = self._row_of_numbers(values)
        ends = self._row_of_numbers(bounds)
        lengths: Ints = np.subtract(ends[1:], ends[:-1], dtype=np.int64, casting="unsafe")
        if ends.dtype.kind == "f" or not len(ends) or ends[0] != 0 or ends[-1] != len(flat) or (lengths < 0).any():
            raise ConfigError(f"{self._owner}: the bounds of rows are ints that rise from 0 to {len(flat):,}")
        return flat, lengths

    def _row_of_numbers(self, values: ArrayLike) -> Words:
        """Returns the values as a one-dimensional array of bools, ints or floats, or raises ConfigError."""
        row = _as_array(values)
        if row.ndim != 1 or row.dtype.kind not in "biuf":
            raise ConfigError(
                f"{self._owner}: an array holds one row of ints or floats, not {row.dtype} of shape {row.shape}"
            )
        return row

    def _reserve(self, group: range, words: int) -> int:
        """Takes the same addresses at each place of a group, and returns the first."""
        first_free = max(self._used[place] for place in group)
        base = ceil_div(first_free, ALIGNMENT) * ALIGNMENT
        for place in group:
            self._used[place] = base + words * WORD_BYTES
            if self._used[place] > self._capacities[place]:
                raise ConfigError(
                    f"{self._owner} does not fit: its arrays need at least {self._used[place]:,} bytes at "
                    f"place {place}, whose memory size is {show_capacity(self._capacities[place])}"
                )
        return base


def _as_array(values: ArrayLike) -> Words:
    """Returns the values as a numpy array. Rows of different lengths become an array of objects."""
    try:
        return np.asarray(values)
    except ValueError:
        return np.asarray(values, object)
