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
    MEMO = 16384

SHAPE = struct_dtype((<Shape*>probe())[0], sizeof(Shape))
CURSOR = struct_dtype((<Cursor*>probe())[0], sizeof(Cursor))


cdef class Recorder(Interpreter):
    cdef readonly dict shapes  # Each one's bytes, with its number.
    cdef readonly dict sync_words  # (array, index) -> what a lock's or a barrier's word held at its first use.
    cdef readonly uint64_t end, thread_count, steps
    cdef uint64_t main_threads
    cdef int file, index_file
    cdef object on_error
    cdef Table cursors, memo, memo_numbers  # The memo spares most steps a look in `shapes`.

    def __init__(self, program, arrays, int file, int index_file, uint64_t start, uint64_t main_threads, on_error):
        """Blocks go to `file` from `start`, and the offset of each thread's first to `index_file`."""
        Interpreter.__init__(self, program, arrays)
        self.file, self.index_file, self.end, self.on_error = file, index_file, start, on_error
        self.thread_count = main_threads
        self.shapes, self.sync_words = {}, {}
        self.cursors, self.memo, self.memo_numbers = Table(CURSOR), Table(SHAPE, MEMO), Table("u4", MEMO)

    def flush(self):
        cdef size_t row
        for row in range(self.cursors.rows):
            write_block(self, <Cursor*>self.cursors.data + row)

    cdef int born(self, uint32_t row, uint32_t parent) except -1 nogil:
        if row >= self.cursors.rows:
            with gil:
                self.cursors.resize(self.threads.rows)
        cdef Cursor* cursor = <Cursor*>self.cursors.data + row
        memset(cursor, 0, sizeof(Cursor) - BLOCK_BYTES)
        cursor.number = (<Cursor*>self.cursors.data)[parent].child if parent else self.main_threads
        self.main_threads += parent == 0
        return 0

    cdef int step(self, Thread* thread, const uint32_t* costs) except -1 nogil:
        cdef Cursor* cursor = <Cursor*>self.cursors.data + (<char*>thread - self.threads.data) // self.threads.itemsize
        cdef Shape shape
        memset(&shape, 0, sizeof(Shape))
        cdef int spent = self.tallied_step(thread, costs, shape.tally)
        cdef bint spawns = thread.op == Op.SPAWN or thread.op == Op.SPAWN_AT
        shape.pc, shape.op, shape.phase, shape.live = thread.pc, thread.op, thread.phase, thread.live
        shape.how = thread.how if thread.op <= Op.UPDATE else 0
        shape.array = thread.array if thread.op <= Op.SPAWN_AT else 0
        cdef uint8_t* at = put(steps_of(&cursor.block) + cursor.block.length, number_of(self, &shape))
        if thread.op <= Op.SPAWN_AT:
            at = put(at, zigzag(<int64_t>thread.index - cursor.recent[thread.array % RECENT]))
            cursor.recent[thread.array % RECENT] = thread.index
        if unlikely(Op.LOCK <= thread.op <= Op.BARRIER):
            note_sync_word(self, thread)
            at = put(at, thread.value) if thread.op == Op.BARRIER else at
        if unlikely(spawns):
            cursor.child = self.thread_count
            self.thread_count += 1
            at = put(at, cursor.child - cursor.number)
        cursor.block.length = at - steps_of(&cursor.block)
        self.steps += 1
        if unlikely(cursor.block.length > BLOCK_BYTES - STEP_BYTES or thread.op == Op.END):
            write_block(self, cursor)
        return spent


cdef inline int64_t number_of(Recorder self, Shape* shape) except -1 nogil:
    cdef uint64_t n, mixed = 0
    for n in range(sizeof(Shape) // 8):
        mixed = (mixed ^ (<uint64_t*>shape)[n]) * 0x9E3779B97F4A7C15ULL
    cdef size_t slot = (mixed >> 40) % MEMO
    cdef uint32_t* number = <uint32_t*>self.memo_numbers.data + slot
    if unlikely(memcmp(<Shape*>self.memo.data + slot, shape, sizeof(Shape)) != 0):  # No step is all zeros.
        (<Shape*>self.memo.data)[slot] = shape[0]
        with gil:
            number[0] = self.shapes.setdefault((<char*>shape)[:sizeof(Shape)], len(self.shapes))
    return number[0]


cdef int note_sync_word(Recorder self, const Thread* thread) except -1 nogil:
    cdef uint32_t home = home_of(self.layouts + thread.array, thread.index, thread.place)
    cdef int64_t value = locate(self.layouts + thread.array, thread.index, home).word.i
    with gil:
        self.sync_words.setdefault((thread.array, thread.index), value)
    return 0


cdef int write_block(Recorder self, Cursor* cursor) except -1 nogil:
    cdef uint64_t offset = self.end
    if not cursor.block.length:
        return 0
    cursor.block.check = check_of(&cursor.block, cursor.number)
    write(self, self.file, &cursor.block, stored_size(&cursor.block), offset)
    if cursor.link:
        write(self, self.file, &offset, 8, cursor.link)
    else:
        write(self, self.index_file, &offset, 8, 8 * cursor.number)
    self.end += stored_size(&cursor.block)
    cursor.link, cursor.block.length = offset, 0
    return 0


cdef int write(Recorder self, int file, const void* data, size_t size, uint64_t offset) except -1 nogil:
    cdef ssize_t written = pwrite(file, data, size, offset)
    if 0 < written < <ssize_t>size:  # The cause of a short write shows when the rest is tried.
        return write(self, file, <const char*>data + written, size - written, offset + written)
    cdef int error = errno if written < 0 else ENOSPC
    if written != <ssize_t>size:
        with gil:
            self.on_error(OSError(error, os.strerror(error)))
    return 0
