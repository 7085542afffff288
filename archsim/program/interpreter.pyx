"""The bytecode interpreter. interpreter.pxd is the interface, and steps.pxd has the loop over the instructions."""

import numpy as np

from archsim.core.errors import KernelFault
from archsim.program.memory import Role

from libc cimport math
from libc.stdint cimport UINT64_MAX

from archsim.core.table cimport probe, struct_dtype
from archsim.program cimport arithmetic
from archsim.program.bytecode cimport Op
from archsim.program.steps cimport interpret

THREAD = struct_dtype((<Thread*>probe())[0], sizeof(Thread))
WORK = struct_dtype((<Work*>probe())[0], sizeof(Work))
WATCH = struct_dtype((<Watch*>probe())[0], sizeof(Watch))

# In the order of bytecode.pyx's MATH_FUNCTIONS. The logarithms come first.
cdef enum:
    LOG, LOG2, LOG10, LOG1P, SQRT, EXP, EXPM1, SIN, COS, TAN, ATAN, TANH, FLOOR, CEIL, ROUND


cdef double math_function(uint32_t function, double x) noexcept nogil:
    if function == LOG:
        return math.log(x)
    elif function == LOG2:
        return math.log2(x)
    elif function == LOG10:
        return math.log10(x)
    elif function == LOG1P:
        return math.log1p(x)
    elif function == SQRT:
        return math.sqrt(x)
    elif function == EXP:
        return math.exp(x)
    elif function == EXPM1:
        return math.expm1(x)
    elif function == SIN:
        return math.sin(x)
    elif function == COS:
        return math.cos(x)
    elif function == TAN:
        return math.tan(x)
    elif function == ATAN:
        return math.atan(x)
    elif function == TANH:
        return math.tanh(x)
    elif function == FLOOR:
        return math.floor(x)
    elif function == CEIL:
        return math.ceil(x)
    return math.nearbyint(x)


cdef class Interpreter:
    """Runs the threads of one program, each up to its next operation."""

    def __init__(self, program, arrays):
        cdef Layout* layout
        self.is_subclass = type(self) is not Interpreter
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
        self.work_table.growable = False
        self.state["watch"].growable = False
        self.watched = len(program.phases)  # No phase has this number.
        for number, array in enumerate(arrays):
            layout = self.layouts + <size_t>number
            layout.words = <Word*><size_t>array.values.ctypes.data
            layout.base = array.base
            layout.length = len(array)
            layout.block = array.block
            layout.count = len(array.places)
            layout.first = array.places.start
            layout.replicated = array.replicated
            layout.original = number if array.original is None else self.arrays.index(array.original)
            layout.role = Role(array.role)
            layout.block_inverse = UINT64_MAX // layout.block
            layout.count_inverse = UINT64_MAX // layout.count

    def watch_until(self, uint64_t entries):
        """Has `on_watch` called when the watched phase has been entered this many times."""
        self.watch.until = entries

    @property
    def entries(self):
        """How often the watched phase has been entered since tick 0."""
        return self.watch.entries

    cdef int step(self, Thread* thread, const uint32_t* costs) except -1 nogil:
        return interpret(self, thread, costs, NULL)

    cdef int tallied_step(self, Thread* thread, const uint32_t* costs, uint32_t* tally) except -1 nogil:
        return interpret(self, thread, costs, tally)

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

    cdef int beyond_length(self, uint32_t pc, int64_t index, int64_t length) except -1 nogil:
        with gil:
            cause = f"index {index} is out of range for a row or a local array of {length} elements"
            raise KernelFault(self.program.source[pc - 1].explain(cause))

    cdef int enter_watched(self) except -1 nogil:
        self.watch.entries += 1
        if self.watch.entries == self.watch.until:
            with gil:
                self.watch.until = self.on_watch()
        return 0

    cdef int checked_arithmetic(self, uint32_t pc, Word* a, Word b, Word c) except -1 nogil:
        return compute_checked(self, pc, a, b, c)


cdef inline int compute_checked(Interpreter self, uint32_t pc, Word* a, Word b, Word c) except -1 nogil:
    """Computes `a` for the instruction before `pc`, which is one of those that can fault."""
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
        if math.isnan(a.f) and not math.isnan(b.f) and not math.isnan(c.f):
            self.fault(pc, "a negative number to a fractional power is not a float", 0)
    elif at.op == Op.FUNCTION:
        a.f = math_function(at.variant, b.f)
        # C gives a logarithm -inf at its pole, where Python raises an error.
        if (math.isnan(a.f) and not math.isnan(b.f)) or (at.variant <= LOG1P and a.f == -math.INFINITY):
            self.fault(pc, "the argument is outside the function's domain", 0)
    elif at.op == Op.TO_INT:
        if not -9223372036854775808.0 <= b.f < 9223372036854775808.0:  # 2^63.
            self.fault(pc, "the float is nan, or too large for an int", 0)
        a.i = <int64_t>b.f
    return 0
