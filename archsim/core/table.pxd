# Flat arrays of structs, which hold all mutable state of the models.
#
# A row holds numbers and row indices, never pointers, and its numpy dtype names its fields. So state can be
# read, zeroed and saved without knowing the model. A module gets the dtype of its struct S from
#
#     S_DTYPE = struct_dtype((<S*>probe())[0], sizeof(S))

from libc.stdint cimport uint32_t

from archsim.core.bits cimport unlikely


# Returns bytes that, read as a struct, reveal the types of its fields; table.pyx explains how.
cdef void* probe() noexcept
# Returns the numpy dtype of a struct, given the probe read as that struct, and the struct's size.
cdef object struct_dtype(dict fields, size_t size)


# Every module that cimports any of our .pxd files looks this class up by name before it runs a line, so one that
# was compiled against another number fails to import, where it would otherwise crash. The number goes up with
# every change to a .pxd file; tests/test_plugins.py notices.
cdef class Abi9:
    pass


# An array of structs that both C and numpy can read.
cdef class Table:
    cdef readonly object array  # The rows, as numpy sees them. They start zeroed, on a host cache line.
    cdef char* data             # The same memory. `resize` moves it.
    cdef size_t itemsize        # Bytes from one row to the next.
    cdef readonly size_t rows
    cdef public bint growable   # False if its owner keeps a pointer to the rows, so that they must not move.

    cpdef int resize(self, size_t rows) except -1


# A table whose rows are taken and given back. The struct's first field must be `uint32_t next`.
# Row 0 is never handed out: index 0 means "none", and its `next` heads the free list.
# `take` may move the table, so take first and form pointers afterwards.
cdef class Pool(Table):
    cdef int refill(self) except -1 nogil


# A queue of a pool's rows, linked through their `next`. All zeros is the empty queue.
cdef struct Fifo:
    uint32_t head
    uint32_t tail  # Meaningless while `head` is 0.


# Returns the address of a row's `next`.
cdef inline uint32_t* next_of(Pool pool, uint32_t row) noexcept nogil:
    return <uint32_t*>(pool.data + row * pool.itemsize)


# Returns a free row, growing the pool if it has none. The row still holds whatever its last user left.
cdef inline uint32_t take(Pool pool) except 0 nogil:
    if unlikely(next_of(pool, 0)[0] == 0):
        pool.refill()
    cdef uint32_t row = next_of(pool, 0)[0]
    next_of(pool, 0)[0] = next_of(pool, row)[0]
    return row


# Gives a row back to the pool.
cdef inline void give(Pool pool, uint32_t row) noexcept nogil:
    next_of(pool, row)[0] = next_of(pool, 0)[0]
    next_of(pool, 0)[0] = row


# Adds a row to the end of a queue.
cdef inline void push(Pool pool, Fifo* fifo, uint32_t row) noexcept nogil:
    next_of(pool, row)[0] = 0
    if fifo.head:
        next_of(pool, fifo.tail)[0] = row
    else:
        fifo.head = row
    fifo.tail = row


# Removes and returns the first row of a queue, which must not be empty.
cdef inline uint32_t pop(Pool pool, Fifo* fifo) noexcept nogil:
    cdef uint32_t row = fifo.head
    fifo.head = next_of(pool, row)[0]
    return row
