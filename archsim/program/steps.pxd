# The interpreter's loop. It is here so that a machine can inline it; see `step`.

from libc cimport math
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from archsim.core.bits cimport lowest_bit, population_count, prefetch, unlikely
from archsim.core.random cimport random_below, random_fraction
from archsim.program cimport arithmetic
from archsim.program.bytecode cimport Instruction, Op, Word
from archsim.program.interpreter cimport BURST, Interpreter, Thread, enter_phase, frame_of
from archsim.program.layout cimport Layout


cdef inline int check_index(Interpreter self, uint32_t pc, int64_t index, int64_t length) except -1 nogil:
    """Raises KernelFault for an index outside a row or a local array."""
    if unlikely(<uint64_t>index >= <uint64_t>length):
        self.beyond_length(pc, index, length)
    return 0


cdef inline int interpret(Interpreter self, Thread* thread, const uint32_t* costs, uint32_t* tally) except -1 nogil:
    """Runs a thread up to its next operation, leaves that in the thread, and returns the machine instructions spent.

    `r` is the thread's registers and `at` the current instruction, so `r[at.b].i` is the operand b as an int.
    """
    cdef Word* r = frame_of(thread)
    cdef const Instruction* code = self.code
    cdef const Instruction* at
    cdef const Layout* layout
    cdef uint32_t pc = thread.pc
    cdef int spent = 0
    cdef bint jump
    cdef Op op
    while True:
        at = code + pc
        pc += 1
        spent += costs[at.cost]
        if tally != NULL:
            tally[at.cost] += 1
        op = <Op>at.op
        if op <= Op.SPAWN_AT:  # An operation on the word b[c].
            layout = self.layouts + r[at.b].i
            if unlikely(<uint64_t>r[at.c].i >= layout.length):
                self.out_of_range(pc, r[at.b].i, r[at.c].i)
            thread.array = <uint32_t>r[at.b].i
            thread.index = <uint32_t>r[at.c].i
            # Other threads' events run before this word is touched, which hides the host's cache miss.
            prefetch(layout.words + thread.index)
            thread.value = r[at.d].i
            break
        jump = False
        if op == Op.MOVE:
            r[at.a].i = r[at.b].i
        elif op == Op.ADD:
            r[at.a].i = r[at.b].i + r[at.c].i
        elif op == Op.SUBTRACT:
            r[at.a].i = r[at.b].i - r[at.c].i
        elif op == Op.MULTIPLY:
            r[at.a].i = r[at.b].i * r[at.c].i
        elif op == Op.AND:
            r[at.a].i = r[at.b].i & r[at.c].i
        elif op == Op.OR:
            r[at.a].i = r[at.b].i | r[at.c].i
        elif op == Op.XOR:
            r[at.a].i = r[at.b].i ^ r[at.c].i
        elif op == Op.MINIMUM:
            r[at.a].i = min(r[at.b].i, r[at.c].i)
        elif op == Op.MAXIMUM:
            r[at.a].i = max(r[at.b].i, r[at.c].i)
        elif op == Op.ABSOLUTE:
            r[at.a].i = -r[at.b].i if r[at.b].i < 0 else r[at.b].i
        elif op == Op.FLOAT_ADD:
            r[at.a].f = r[at.b].f + r[at.c].f
            self.work[thread.phase].phaseAdds += 1
        elif op == Op.FLOAT_SUBTRACT:
            r[at.a].f = r[at.b].f - r[at.c].f
            self.work[thread.phase].phaseAdds += 1
        elif op == Op.FLOAT_MULTIPLY:
            r[at.a].f = r[at.b].f * r[at.c].f
            self.work[thread.phase].phaseMultiplies += 1
        elif op == Op.FLOAT_MINIMUM:
            r[at.a].f = r[at.c].f if r[at.c].f < r[at.b].f else r[at.b].f
        elif op == Op.FLOAT_MAXIMUM:
            r[at.a].f = r[at.c].f if r[at.c].f > r[at.b].f else r[at.b].f
        elif op == Op.FLOAT_ABSOLUTE:
            r[at.a].f = math.fabs(r[at.b].f)
        elif op == Op.FLOAT_NEGATE:
            r[at.a].f = -r[at.b].f
        elif op == Op.TO_FLOAT:
            r[at.a].f = <double>r[at.b].i
        elif op == Op.JUMP:
            jump = True
        elif op == Op.JUMP_EQUAL:
            jump = (r[at.b].i == r[at.c].i) == at.variant
        elif op == Op.JUMP_LESS:
            jump = (r[at.b].i < r[at.c].i) == at.variant
        elif op == Op.JUMP_AT_MOST:
            jump = (r[at.b].i <= r[at.c].i) == at.variant
        elif op == Op.JUMP_FLOAT_EQUAL:
            jump = (r[at.b].f == r[at.c].f) == at.variant
        elif op == Op.JUMP_FLOAT_LESS:
            jump = (r[at.b].f < r[at.c].f) == at.variant
        elif op == Op.JUMP_FLOAT_AT_MOST:
            jump = (r[at.b].f <= r[at.c].f) == at.variant
        elif op == Op.RANGE:
            if unlikely(r[at.d].i == 0):
                self.fault(pc, "the step of range() is zero", 0)
            jump = r[at.b].i >= r[at.c].i if r[at.d].i > 0 else r[at.b].i <= r[at.c].i
        elif op == Op.LOOP:
            jump = arithmetic.has_next(r[at.b].i, r[at.c].i, r[at.d].i)
            if jump:
                r[at.a].i = r[at.b].i + r[at.d].i
        elif op == Op.LENGTH:
            r[at.a].i = self.layouts[r[at.b].i].length
        elif op == Op.HERE:
            r[at.a].i = thread.place
        elif op == Op.RANDOM:
            r[at.a].f = random_fraction(&thread.stream)
        elif op == Op.RANDOM_BELOW:
            if unlikely(r[at.b].i <= 0):
                self.fault(pc, "randrange({}) has nothing to choose from", r[at.b].i)
            r[at.a].i = random_below(&thread.stream, r[at.b].i)
        elif op == Op.PHASE:
            enter_phase(self, thread, at.variant)
            self.work[at.variant].phaseEntries += 1
            if at.variant == self.watched:
                self.enter_watched()
        elif op == Op.LOWEST_BIT:
            r[at.a].i = lowest_bit(r[at.b].i) if r[at.b].i else 64
        elif op == Op.POPULATION_COUNT:
            r[at.a].i = population_count(r[at.b].i)
        elif op == Op.CHECK_INDEX:
            check_index(self, pc, r[at.c].i, r[at.b].i)
        elif op == Op.LOCAL_LOAD:
            check_index(self, pc, r[at.c].i, at.variant)
            r[at.a].i = r[at.b + r[at.c].i].i
        elif op == Op.LOCAL_STORE:
            check_index(self, pc, r[at.c].i, at.variant)
            r[at.b + r[at.c].i].i = r[at.d].i
        elif op in (Op.SPAWN, Op.SYNC, Op.FENCE, Op.CLOCK, Op.NOTIFY, Op.END):
            thread.value = r[at.b].i
            break
        else:
            self.checked_arithmetic(pc, r + at.a, r[at.b], r[at.c])
        if jump:
            pc = at.e
            if unlikely(spent >= BURST):
                op = Op.COMPUTE
                break
    thread.pc = pc
    thread.op = op
    thread.how = <uint8_t>at.variant
    thread.result = at.a
    thread.live = at.live
    return spent


cdef inline int step(Interpreter self, Thread* thread, const uint32_t* costs) except -1 nogil:
    """Does as `self.step`, and saves the call unless a subclass defines that method. It is for a machine's hot path."""
    if unlikely(self.is_subclass):
        return self.step(thread, costs)
    return interpret(self, thread, costs, NULL)
