"""The bytecode interpreter. interpreter.pxd is the interface, and bytecode.pxd describes the instructions."""

import numpy as np

from archsim.core.errors import KernelFault
from archsim.program.memory import Role

from libc cimport math
from libc.stdint cimport UINT64_MAX

from archsim.core.bits cimport lowest_bit, prefetch, unlikely
from archsim.core.random cimport random_below, random_fraction
from archsim.core.table cimport probe, struct_dtype
from archsim.program cimport arithmetic
from archsim.program.bytecode cimport Op

THREAD = struct_dtype((<Thread*>probe())[0], sizeof(Thread))
WORK = struct_dtype((<Work*>probe())[0], sizeof(Work))
WATCH = struct_dtype((<Watch*>probe())[0], sizeof(Watch))

MATH_FUNCTIONS = (
    "log", "log2", "log10", "log1p", "sqrt", "exp", "expm1", "sin", "cos", "tan", "atan", "tanh",
    "floor", "ceil", "round",
)
cdef enum:
    LOGARITHMS = 4  # These come first. C gives them -inf at the pole, where Python raises an error.


cdef double apply(uint32_t function, double x) noexcept nogil:
    if function == 0:
        return math.log(x)
    elif function == 1:
        return math.log2(x)
    elif function == 2:
        return math.log10(x)
    elif function == 3:
        return math.log1p(x)
    elif function == 4:
        return math.sqrt(x)
    elif function == 5:
        return math.exp(x)
    elif function == 6:
        return math.expm1(x)
    elif function == 7:
        return math.sin(x)
    elif function == 8:
        return math.cos(x)
    elif function == 9:
        return math.tan(x)
    elif function == 10:
        return math.atan(x)
    elif function == 11:
        return math.tanh(x)
    elif function == 12:
        return math.floor(x)
    elif function == 13:
        return math.ceil(x)
    return math.nearbyint(x)


cdef class Interpreter:
    def __init__(self, program, arrays):
        cdef Layout* layout
        self.program = program
        self.arrays = list(arrays)
        registers = (program.frame_size + 7) // 8 * 8  # Whole host cache lines.
        self.threads = Pool([*THREAD.descr, ("registers", np.int64, (registers,))])
        self.code_table = Table(program.code.dtype, len(program.code))
        self.code_table.array[:] = program.code
        self.code = <Instruction*>self.code_table.data
        self.layout_table = Table(np.dtype((np.void, sizeof(Layout))), len(arrays))
        self.layouts = <Layout*>self.layout_table.data
        self.work_table = Table(WORK, len(program.phases))
        self.work = <Work*>self.work_table.data
        self.state = {"watch": Table(WATCH)}
        self.watch = <Watch*>(<Table>self.state["watch"]).data
        self.work_table.growable = self.state["watch"].growable = False
        self.watched = len(program.phases)
        for number, array in enumerate(arrays):
            layout = self.layouts + <size_t>number
            layout.words = <Word*><size_t>array.values.ctypes.data
            layout.base = array.base
            layout.length = len(array)
            layout.block = array.block
            layout.count = len(array.places)
            layout.first = array.places.start
            layout.replicated = array.replicated
            layout.role = Role(array.role)
            layout.block_inverse = UINT64_MAX // layout.block
            layout.count_inverse = UINT64_MAX // layout.count

    def watch_until(self, uint64_t entries):
        self.watch.until = entries

    @property
    def entries(self):
        """Of the watched phase, since tick 0."""
        return self.watch.entries

    cdef int step(self, Thread* thread, const uint32_t* costs) except -1 nogil:
        return run(self, thread, costs, NULL)

    cdef int tallied_step(self, Thread* thread, const uint32_t* costs, uint32_t* tally) except -1 nogil:
        return run(self, thread, costs, tally)

    cdef int born(self, uint32_t row, uint32_t parent) except -1 nogil:
        return 0

    cdef int fault(self, uint32_t pc, const char* cause, int64_t number) except -1 nogil:
        with gil:
            raise KernelFault(self.program.source[pc - 1].explain(cause.decode().format(number)))

    cdef int out_of_range(self, uint32_t pc, int64_t array, int64_t index) except -1 nogil:
        with gil:
            cause = f"index {index} is out of range for '{self.arrays[array].name}'"
            length = f"which has {len(self.arrays[array])} elements"
            raise KernelFault(self.program.source[pc - 1].explain(f"{cause}, {length}"))


cdef inline int run(Interpreter self, Thread* thread, const uint32_t* costs, uint32_t* tally) except -1 nogil:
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
        if op <= Op.SPAWN_AT:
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
            thread.phase = <uint8_t>at.variant
            self.work[at.variant].phaseEntries += 1
            if at.variant == self.watched:
                enter_watched(self)
        elif op == Op.LOWEST_BIT:
            r[at.a].i = lowest_bit(r[at.b].i) if r[at.b].i else 64
        elif op in (Op.SPAWN, Op.SYNC, Op.FENCE, Op.CLOCK, Op.NOTIFY, Op.END):
            thread.value = r[at.b].i
            break
        else:
            checked(self, pc, r + at.a, r[at.b], r[at.c])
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


cdef int enter_watched(Interpreter self) except -1 nogil:
    self.watch.entries += 1
    if self.watch.entries == self.watch.until:
        with gil:
            self.watch.until = self.on_watch()
    return 0


cdef int checked(Interpreter self, uint32_t pc, Word* a, Word b, Word c) except -1 nogil:
    """The arithmetic that can fault."""
    cdef const Instruction* at = self.code + pc - 1
    if at.op in (Op.FLOOR_DIVIDE, Op.MODULO):
        if c.i == 0:
            self.fault(pc, "division by zero", 0)
        a.i = arithmetic.modulo(b.i, c.i) if at.op == Op.MODULO else arithmetic.floor_divide(b.i, c.i)
    elif at.op in (Op.FLOAT_DIVIDE, Op.FLOAT_FLOOR_DIVIDE, Op.FLOAT_MODULO):
        if c.f == 0:
            self.fault(pc, "division by zero", 0)
        if at.op == Op.FLOAT_DIVIDE:
            a.f = b.f / c.f
        elif at.op == Op.FLOAT_MODULO:
            a.f = arithmetic.float_modulo(b.f, c.f)
        else:
            a.f = arithmetic.float_floor_divide(b.f, c.f)
    elif at.op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT):
        if c.i < 0:
            self.fault(pc, "the shift count {} is negative", c.i)
        if at.op == Op.SHIFT_RIGHT:
            a.i = b.i >> min(c.i, 63)
        else:
            a.i = <int64_t>(<uint64_t>b.i << c.i) if c.i < 64 else 0
    elif at.op == Op.POWER:
        if c.i < 0:
            self.fault(pc, "an int to the power {} is not an int; make the base a float", c.i)
        a.i = arithmetic.power(b.i, c.i)
    elif at.op == Op.FLOAT_POWER:
        a.f = math.pow(b.f, c.f)
        if b.f == 0 and -math.INFINITY < c.f < 0:
            self.fault(pc, "division by zero: 0.0 to a negative power", 0)
        if a.f != a.f and b.f == b.f and c.f == c.f:
            self.fault(pc, "a negative number to a fractional power is not a float", 0)
    elif at.op == Op.FUNCTION:
        a.f = apply(at.variant, b.f)
        if (a.f != a.f and b.f == b.f) or (at.variant < LOGARITHMS and a.f == -math.INFINITY):
            self.fault(pc, "the argument is outside the function's domain", 0)
    elif at.op == Op.TO_INT:
        if not -9223372036854775808.0 <= b.f < 9223372036854775808.0:
            self.fault(pc, "the float is nan, or too large for an int", 0)
        a.i = <int64_t>b.f
    return 0
