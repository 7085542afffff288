"""Flat arrays of structs. table.pxd is the interface."""

import mmap
from contextlib import suppress

import numpy as np

from archsim.core.errors import SimulationError
from archsim.core.host import memory_bytes

from libc.stdint cimport uint64_t
from libc.string cimport memset

cdef enum:
    HOST_LINE_BYTES = 64
    HUGE_PAGE_BYTES = 1 << 21
    PROBE_BYTE = 0x81

# Cython turns a struct into a dict, which gives its fields' names. Filled with PROBE_BYTE, each type of field
# reads as a different number, which gives their types. (Cython's own route, a cast to a memoryview, does not
# compile against its shared utility module.)
cdef uint64_t[2048] probe_bytes
memset(probe_bytes, PROBE_BYTE, sizeof(probe_bytes))
TYPE_OF_READING = {
    np.frombuffer(bytes([PROBE_BYTE] * 8), code)[0].item(): np.dtype(code)
    for code in ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8")
}


cdef void* probe() noexcept:
    return probe_bytes


cdef object field_dtype(reading):
    """Returns the dtype of a struct, an array or a number, from what Cython has read of the probe as that type."""
    if isinstance(reading, dict):
        return np.dtype([(name, field_dtype(part)) for name, part in reading.items()], align=True)
    if isinstance(reading, list):
        return np.dtype((field_dtype(reading[0]), len(reading)))
    return TYPE_OF_READING[reading]


cdef object struct_dtype(dict fields, size_t size):
    dtype = field_dtype(fields)
    if dtype.itemsize != size:
        raise TypeError(f"a struct of {size} bytes does not have the layout {dtype}")
    return dtype


FIFO = struct_dtype((<Fifo*>probe())[0], sizeof(Fifo))


cdef class Abi9:
    pass


def __getattr__(name):
    """Explains the failure of a plugin that looks for the Abi class of another release."""
    if name.startswith("Abi"):
        raise ImportError("it was compiled against another release of archsim; build and install it again")
    raise AttributeError(name)


cdef huge_pages(size_t size):
    """Returns zeroed bytes that the system may put on huge pages. numpy's could be small pages that it has recycled."""
    try:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    with suppress(AttributeError, OSError):  # The system has no transparent huge pages.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


cdef class Table:
    """An array that both C and numpy can read. Its rows start zeroed."""

    def __init__(self, dtype, size_t rows=1):
        self.array = np.zeros(0, dtype)
        self.itemsize = np.dtype(dtype).itemsize
        self.growable = True
        self.resize(rows)

    cpdef int resize(self, size_t rows) except -1:
        """Moves the table into new memory, keeping the rows that fit and zeroing the new ones."""
        cdef size_t size = rows * self.itemsize
        # A large table is read at random, and would miss the host's TLB unless it is on huge pages.
        cdef bint is_large = size >= HUGE_PAGE_BYTES // 2
        cdef size_t alignment = HUGE_PAGE_BYTES if is_large else HOST_LINE_BYTES
        cdef size_t room = alignment + size + -size % alignment  # The table can start and end on a boundary.
        cdef unsigned char[::1] raw = huge_pages(room) if is_large else np.zeros(room, np.uint8)
        cdef size_t skip = -<size_t>&raw[0] % alignment  # From the allocation's start to the first boundary.
        cdef size_t kept = min(rows, self.rows)
        array = np.ndarray((rows, *self.array.shape[1:]), self.array.dtype, raw.base, skip)
        array[:kept] = self.array[:kept]
        self.array = array
        self.data = <char*>&raw[skip]
        self.rows = rows
        return 0


cdef class Pool(Table):
    """A table whose rows are taken and given back."""

    cdef int refill(self) except -1 nogil:
        """Doubles the table and makes the new rows the free list."""
        cdef size_t row
        cdef size_t old = self.rows
        with gil:
            # A row's number has 32 bits, and the old table lives until it has been copied into the new.
            if 2 * old > 0xFFFFFFFFU or 3 * old * self.itemsize > memory_bytes():
                raise SimulationError(f"{old} items are in flight, and the host has no memory for more")
            self.resize(2 * old)
        for row in range(2 * old - 1, old - 1, -1):
            give(self, row)
        return 0
