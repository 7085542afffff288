"""An interpreter that runs no code, and takes each thread's steps from a trace."""

from archsim.program.trace.recorder import CURSOR

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset
from posix.unistd cimport pread

from archsim.core.bits cimport unlikely
from archsim.core.table cimport Table
from archsim.core.varint cimport varint
from archsim.program.bytecode cimport COST_CLASSES, Op
from archsim.program.interpreter cimport Interpreter, Thread, enter_phase, thread_of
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


cdef enum:
    OFFSET_BYTES = 8

# The two rows of `Replayer.progress`.
cdef enum:
    MAIN_THREADS_BORN
    STEPS_TAKEN


cdef class Replayer(Interpreter):
    """An interpreter that runs no code, and takes each thread's steps from a trace."""

    cdef object host  # Has `damaged(offset)`, which raises, and `ran_out()`.
    cdef Table shapes, cursors, child_live
    cdef int file
    cdef uint64_t index_offset, thread_count
    cdef uint64_t* progress  # A table, so that a checkpoint saves it.

    def __init__(self, program, arrays, shapes, child_live, int file, uint64_t index_offset, thread_count, host):
        """Trusts `shapes`. `child_live` has, for each pc after a spawn, the live registers of the new thread."""
        Interpreter.__init__(self, program, arrays)
        self.file = file
        self.index_offset = index_offset
        self.thread_count = thread_count
        self.host = host
        self.shapes = Table(shapes.dtype, len(shapes))
        self.shapes.array[:] = shapes
        self.child_live = Table("u4", len(child_live))
        self.child_live.array[:] = child_live
        self.cursors = Table(CURSOR)
        self.state["cursors"] = self.cursors
        self.state["progress"] = Table("u8", 2)
        self.state["progress"].growable = False
        self.progress = <uint64_t*>(<Table>self.state["progress"]).data

    @property
    def steps(self):
        """The steps replayed so far."""
        return self.progress[STEPS_TAKEN]

    cdef int born(self, uint32_t row, uint32_t parent) except -1 nogil:
        """Gives a new thread its number in the trace, and looks up its first block in the index."""
        if row >= self.cursors.rows:
            with gil:
                self.cursors.resize(self.threads.rows)
        cdef Cursor* cursor = <Cursor*>self.cursors.data + row
        memset(cursor, 0, sizeof(Cursor) - BLOCK_BYTES)
        cdef uint32_t spawn_pc = 0  # `child_live` has a main thread's entry there.
        if parent:
            cursor.number = (<Cursor*>self.cursors.data)[parent].child
            spawn_pc = thread_of(self, parent).pc
        else:
            cursor.number = self.progress[MAIN_THREADS_BORN]
            self.progress[MAIN_THREADS_BORN] += 1
        thread_of(self, row).live = (<uint32_t*>self.child_live.data)[spawn_pc]
        cdef uint64_t index_entry = self.index_offset + OFFSET_BYTES * cursor.number
        if pread(self.file, &cursor.block.following, OFFSET_BYTES, index_entry) != OFFSET_BYTES:
            damaged(self, self.index_offset)
        return 0

    cdef int step(self, Thread* thread, const uint32_t* costs) except -1 nogil:
        """Reads a thread's next step, as `Recorder.step` wrote it, and returns its cost on this machine."""
        cdef size_t row = (<char*>thread - self.threads.data) // self.threads.itemsize
        cdef Cursor* cursor = <Cursor*>self.cursors.data + row
        if unlikely(cursor.position == cursor.block.length) and not read_block(self, cursor):
            thread.op = Op.COMPUTE
            return 0
        cdef const Shape* shape = <Shape*>self.shapes.data + read_field(self, cursor, self.shapes.rows)
        cdef uint64_t cost, index
        cdef uint64_t spent = 0
        thread.pc = shape.pc
        thread.op = shape.op
        thread.how = shape.how
        if shape.phase != thread.phase:
            enter_phase(self, thread, shape.phase)
        thread.live = shape.live
        thread.value = 0
        if shape.op <= Op.SPAWN_AT:
            index = cursor.recent[shape.array % RECENT] + unzigzag(read_field(self, cursor, 1ULL << 33))
            if unlikely(index >= self.layouts[shape.array].length):
                damaged(self, cursor.link)
            thread.array = shape.array
            thread.index = index
            cursor.recent[shape.array % RECENT] = index
        if unlikely(shape.op == Op.BARRIER):
            thread.value = read_field(self, cursor, 1ULL << 63)
        elif unlikely(shape.op == Op.SPAWN or shape.op == Op.SPAWN_AT):
            cursor.child = cursor.number + read_field(self, cursor, self.thread_count - cursor.number)
            if cursor.child == cursor.number:
                damaged(self, cursor.link)
        for cost in range(COST_CLASSES):
            spent += <uint64_t>shape.tally[cost] * costs[cost]
        self.progress[STEPS_TAKEN] += 1
        return spent


cdef inline uint64_t read_field(Replayer self, Cursor* cursor, uint64_t bound) except? 0xFFFFFFFFFFFFFFFF nogil:
    """Returns the next number in a thread's block. Unless it is below `bound`, the trace is damaged."""
    cdef uint64_t value
    cdef const uint8_t* steps = steps_of(&cursor.block)
    cdef const uint8_t* after = varint(steps + cursor.position, steps + cursor.block.length, &value)
    if unlikely(after == NULL or value >= bound):
        damaged(self, cursor.link)
    cursor.position = after - steps
    return value


cdef int read_block(Replayer self, Cursor* cursor) except -1 nogil:
    """Reads and checks a thread's next block. Returns False if the thread has no more."""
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
    cursor.link = offset
    cursor.position = 0
    return True


cdef int damaged(Replayer self, uint64_t offset) except -1 nogil:
    with gil:
        self.host.damaged(offset)
    return 0
