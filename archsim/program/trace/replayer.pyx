"""An interpreter that runs no code, and takes each thread's steps from a trace."""

from archsim.program.trace.recorder import CURSOR

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset
from posix.unistd cimport pread

from archsim.core.bits cimport unlikely
from archsim.core.table cimport Table
from archsim.core.varint cimport varint
from archsim.program.bytecode cimport COST_CLASSES, Op
from archsim.program.interpreter cimport Interpreter, Thread, thread_of
from archsim.program.trace.blocks cimport (
    BLOCK_BYTES,
    RECENT,
    Block,
    Cursor,
    Shape,
    check_of,
    steps_of,
    stored_size,
    unzigzag,
)


cdef class Replayer(Interpreter):
    cdef object host  # Has `damaged(offset)`, which raises, and `ran_out()`.
    cdef Table shapes, cursors, child_live
    cdef int file
    cdef uint64_t index_offset, thread_count
    cdef uint64_t* progress  # The main threads born, and the steps taken.

    def __init__(self, program, arrays, shapes, child_live, int file, uint64_t index_offset, thread_count, host):
        """`shapes` have been checked. `child_live` has, for each pc after a spawn, its child's live registers."""
        Interpreter.__init__(self, program, arrays)
        self.file, self.index_offset, self.thread_count, self.host = file, index_offset, thread_count, host
        self.shapes, self.child_live = Table(shapes.dtype, len(shapes)), Table("u4", len(child_live))
        self.shapes.array[:], self.child_live.array[:] = shapes, child_live
        self.cursors = self.state["cursors"] = Table(CURSOR)
        self.state["progress"] = Table("u8", 2)
        self.state["progress"].growable = False
        self.progress = <uint64_t*>(<Table>self.state["progress"]).data

    @property
    def steps(self):
        return self.progress[1]

    cdef int born(self, uint32_t row, uint32_t parent) except -1 nogil:
        if row >= self.cursors.rows:
            with gil:
                self.cursors.resize(self.threads.rows)
        cdef Cursor* cursor = <Cursor*>self.cursors.data + row
        memset(cursor, 0, sizeof(Cursor) - BLOCK_BYTES)
        cursor.number = (<Cursor*>self.cursors.data)[parent].child if parent else self.progress[0]
        self.progress[0] += parent == 0
        thread_of(self, row).live = (<uint32_t*>self.child_live.data)[thread_of(self, parent).pc if parent else 0]
        if pread(self.file, &cursor.block.following, 8, self.index_offset + 8 * cursor.number) != 8:
            damaged(self, self.index_offset)
        return 0

    cdef int step(self, Thread* thread, const uint32_t* costs) except -1 nogil:
        cdef Cursor* cursor = <Cursor*>self.cursors.data + (<char*>thread - self.threads.data) // self.threads.itemsize
        if unlikely(cursor.position == cursor.block.length) and not read_block(self, cursor):
            thread.op = Op.COMPUTE
            return 0
        cdef const Shape* shape = <Shape*>self.shapes.data + field(self, cursor, self.shapes.rows)
        cdef uint64_t n, index, spent = 0
        thread.pc, thread.op, thread.how, thread.phase = shape.pc, shape.op, shape.how, shape.phase
        thread.live, thread.value = shape.live, 0
        if shape.op <= Op.SPAWN_AT:
            index = cursor.recent[shape.array % RECENT] + unzigzag(field(self, cursor, 1ULL << 33))
            if unlikely(index >= self.layouts[shape.array].length):
                damaged(self, cursor.link)
            thread.array, thread.index = shape.array, index
            cursor.recent[shape.array % RECENT] = index
        if unlikely(shape.op == Op.BARRIER):
            thread.value = field(self, cursor, 1ULL << 63)
        elif unlikely(shape.op == Op.SPAWN or shape.op == Op.SPAWN_AT):
            cursor.child = cursor.number + field(self, cursor, self.thread_count - cursor.number)
            if cursor.child == cursor.number:
                damaged(self, cursor.link)
        for n in range(COST_CLASSES):
            spent += <uint64_t>shape.tally[n] * costs[n]
        self.progress[1] += 1
        return spent


cdef inline uint64_t field(Replayer self, Cursor* cursor, uint64_t bound) except? 0xFFFFFFFFFFFFFFFF nogil:
    cdef uint64_t value
    cdef const uint8_t* steps = steps_of(&cursor.block)
    cdef const uint8_t* after = varint(steps + cursor.position, steps + cursor.block.length, &value)
    if unlikely(after == NULL or value >= bound):
        damaged(self, cursor.link)
    cursor.position = after - steps
    return value


cdef int read_block(Replayer self, Cursor* cursor) except -1 nogil:
    """Returns False if the thread has no more. `link` is the offset of the block that it holds."""
    cdef uint64_t offset = cursor.block.following
    if offset == 0:
        with gil:
            self.host.ran_out()
        return False
    if not cursor.link < offset < self.index_offset:
        damaged(self, cursor.link)
    cdef ssize_t size = pread(self.file, &cursor.block, sizeof(Block), offset)
    if not 0 < cursor.block.length <= BLOCK_BYTES or size < <ssize_t>stored_size(&cursor.block):
        damaged(self, offset)
    if cursor.block.check != check_of(&cursor.block, cursor.number):
        damaged(self, offset)
    cursor.link, cursor.position = offset, 0
    return True


cdef int damaged(Replayer self, uint64_t offset) except -1 nogil:
    with gil:
        self.host.damaged(offset)
    return 0
