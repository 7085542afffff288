"""An interpreter that also writes each step to a file. It keeps one block for each living thread."""

import os

from libc.errno cimport ENOSPC, errno
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memset
from posix.unistd cimport pwrite

from archsim.core.bits cimport unlikely
from archsim.core.table cimport Table, probe, struct_dtype
from archsim.core.varint cimport put
from archsim.program.bytecode cimport Op
from archsim.program.interpreter cimport Interpreter, Thread
from archsim.program.layout cimport home_of, locate
from archsim.program.trace.blocks cimport (
    BLOCK_BYTES,
    RECENT,
    STEP_BYTES,
    Cursor,
    Shape,
    check_of,
    steps_of,
    stored_size,
    zigzag,
)

cdef enum:
    MEMO_SLOTS = 16384
    OFFSET_BYTES = 8

SHAPE = struct_dtype((<Shape*>probe())[0], sizeof(Shape))
CURSOR = struct_dtype((<Cursor*>probe())[0], sizeof(Cursor))


cdef class Recorder(Interpreter):
    """An interpreter that also writes each thread's steps to a file."""

    cdef readonly dict shapes  # The number of each Shape, by its bytes.
    cdef readonly dict sync_words  # (array, index) -> what a lock's or a barrier's word held at its first use.
    cdef readonly uint64_t end  # The offset after the last block.
    cdef readonly uint64_t thread_count, steps
    cdef uint64_t main_threads  # How many have been born so far.
    cdef int file, index_file
    cdef object on_error
    cdef Table cursors
    cdef Table memo, memo_numbers  # A direct-mapped cache of `shapes`, which spares most steps the GIL.

    def __init__(self, program, arrays, int file, int index_file, uint64_t start, uint64_t main_threads, on_error):
        """Blocks go to `file` from the offset `start`, and the offset of each thread's first block to `index_file`."""
        Interpreter.__init__(self, program, arrays)
        self.file = file
        self.index_file = index_file
        self.end = start
        self.on_error = on_error
        self.thread_count = main_threads
        self.shapes = {}
        self.sync_words = {}
        self.cursors = Table(CURSOR)
        self.memo = Table(SHAPE, MEMO_SLOTS)
        self.memo_numbers = Table("u4", MEMO_SLOTS)

    def flush(self):
        """Writes out the block that each living thread has begun."""
        cdef size_t row
        for row in range(self.cursors.rows):
            write_block(self, <Cursor*>self.cursors.data + row)

    cdef int born(self, uint32_t row, uint32_t parent) except -1 nogil:
        """Gives a new thread an empty cursor, and its number in the trace."""
        if row >= self.cursors.rows:
            with gil:
                self.cursors.resize(self.threads.rows)
        cdef Cursor* cursor = <Cursor*>self.cursors.data + row
        memset(cursor, 0, sizeof(Cursor) - BLOCK_BYTES)
        if parent:
            cursor.number = (<Cursor*>self.cursors.data)[parent].child
        else:
            cursor.number = self.main_threads
            self.main_threads += 1
        return 0

    cdef int step(self, Thread* thread, const uint32_t* costs) except -1 nogil:
        """Runs one step, and appends it to the thread's block.

        A step is its shape's number and then, where they apply: the change of index, a barrier's count of threads,
        and how far a spawned thread's number is beyond this one's.
        """
        cdef size_t row = (<char*>thread - self.threads.data) // self.threads.itemsize
        cdef Cursor* cursor = <Cursor*>self.cursors.data + row
        cdef Shape shape
        memset(&shape, 0, sizeof(Shape))
        cdef int spent = self.tallied_step(thread, costs, shape.tally)
        cdef bint spawns = thread.op == Op.SPAWN or thread.op == Op.SPAWN_AT
        shape.pc = thread.pc
        shape.op = thread.op
        shape.phase = thread.phase
        shape.live = thread.live
        shape.how = thread.how if thread.op <= Op.UPDATE else 0
        shape.array = thread.array if thread.op <= Op.SPAWN_AT else 0
        cdef uint8_t* at = put(steps_of(&cursor.block) + cursor.block.length, shape_number(self, &shape))
        if thread.op <= Op.SPAWN_AT:
            at = put(at, zigzag(<int64_t>thread.index - cursor.recent[thread.array % RECENT]))
            cursor.recent[thread.array % RECENT] = thread.index
        if unlikely(Op.LOCK <= thread.op <= Op.BARRIER):
            note_sync_word(self, thread)
            if thread.op == Op.BARRIER:
                at = put(at, thread.value)
        if unlikely(spawns):
            cursor.child = self.thread_count
            self.thread_count += 1
            at = put(at, cursor.child - cursor.number)
        cursor.block.length = at - steps_of(&cursor.block)
        self.steps += 1
        if unlikely(cursor.block.length > BLOCK_BYTES - STEP_BYTES or thread.op == Op.END):
            write_block(self, cursor)
        return spent


cdef inline int64_t shape_number(Recorder self, Shape* shape) except -1 nogil:
    """Returns a shape's number, and gives a new shape the next one."""
    cdef uint64_t n
    cdef uint64_t mixed = 0  # A hash of the shape.
    for n in range(sizeof(Shape) // 8):
        mixed = (mixed ^ (<uint64_t*>shape)[n]) * 0x9E3779B97F4A7C15ULL
    cdef size_t slot = (mixed >> 40) % MEMO_SLOTS
    cdef uint32_t* number = <uint32_t*>self.memo_numbers.data + slot
    if unlikely(memcmp(<Shape*>self.memo.data + slot, shape, sizeof(Shape)) != 0):  # No step is all zeros.
        (<Shape*>self.memo.data)[slot] = shape[0]
        with gil:
            number[0] = self.shapes.setdefault((<char*>shape)[:sizeof(Shape)], len(self.shapes))
    return number[0]


cdef int note_sync_word(Recorder self, const Thread* thread) except -1 nogil:
    """Keeps the value that a lock or a barrier has at its first use, since a replay has no other values."""
    cdef uint32_t home = home_of(self.layouts + thread.array, thread.index, thread.place)
    cdef int64_t value = locate(self.layouts + thread.array, thread.index, home).word.i
    with gil:
        self.sync_words.setdefault((thread.array, thread.index), value)
    return 0


cdef int write_block(Recorder self, Cursor* cursor) except -1 nogil:
    """Appends a thread's block to the file, links it from the thread's previous block or the index, and empties it."""
    cdef uint64_t offset = self.end
    if not cursor.block.length:
        return 0
    cursor.block.check = check_of(&cursor.block, cursor.number)
    write_at(self, self.file, &cursor.block, stored_size(&cursor.block), offset)
    if cursor.link:
        write_at(self, self.file, &offset, OFFSET_BYTES, cursor.link)  # A block starts with its `following`.
    else:
        write_at(self, self.index_file, &offset, OFFSET_BYTES, OFFSET_BYTES * cursor.number)
    self.end += stored_size(&cursor.block)
    cursor.link = offset
    cursor.block.length = 0
    return 0


cdef int write_at(Recorder self, int file, const void* data, size_t size, uint64_t offset) except -1 nogil:
    """Writes all of some bytes at an offset of a file, or calls `on_error`."""
    cdef ssize_t written = pwrite(file, data, size, offset)
    if 0 < written < <ssize_t>size:  # The cause of a short write shows when the rest is tried.
        return write_at(self, file, <const char*>data + written, size - written, offset + written)
    cdef int error = errno if written < 0 else ENOSPC
    if written != <ssize_t>size:
        with gil:
            self.on_error(OSError(error, os.strerror(error)))
    return 0
