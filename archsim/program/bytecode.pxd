# The register bytecode. An instruction writes register `a` and reads `b`, `c`, `d` and `e`, in that order.
# Constants are registers too: they are copied into a thread's frame when it starts.

from libc.stdint cimport int64_t, uint8_t, uint16_t


cpdef enum Op:
    # Operations on the word b[c]. They end the interpreter's step and are the machine's to carry out.
    LOAD
    STORE     # Stores d.
    ATOMIC    # `variant` is a Modify, with operand d; compare-and-swap stores e. Returns the old value.
    UPDATE    # An ATOMIC with no result, so that it can be posted.
    FLUSH_WORD
    LOCK
    UNLOCK
    BARRIER   # Waits until d threads have arrived.
    SPAWN_AT  # Starts function `variant`, with the registers that the program's `arguments` list from e on.
    # The machine's other operations, which name no word.
    SPAWN     # A SPAWN_AT at the thread's own place.
    SYNC
    FENCE
    CLOCK
    NOTIFY    # Passes b to the workload. If `variant` is set, it has the workload show the program's message for it.
    END       # Ends the thread, with the result b.
    COMPUTE   # Not an instruction: the step ended only to give other threads a turn.
    # Integers.
    MOVE
    ADD
    SUBTRACT
    MULTIPLY
    FLOOR_DIVIDE
    MODULO
    POWER
    AND
    OR
    XOR
    SHIFT_LEFT
    SHIFT_RIGHT
    MINIMUM
    MAXIMUM
    ABSOLUTE
    # Floats.
    FLOAT_ADD
    FLOAT_SUBTRACT
    FLOAT_MULTIPLY
    FLOAT_DIVIDE
    FLOAT_FLOOR_DIVIDE
    FLOAT_MODULO
    FLOAT_POWER
    FLOAT_MINIMUM
    FLOAT_MAXIMUM
    FLOAT_ABSOLUTE
    FLOAT_NEGATE
    FUNCTION  # `variant` is a position in MATH_FUNCTIONS.
    TO_FLOAT
    TO_INT
    # Jumps to e. A comparison of b with c jumps if its truth equals `variant`.
    JUMP
    JUMP_EQUAL
    JUMP_LESS
    JUMP_AT_MOST
    JUMP_FLOAT_EQUAL
    JUMP_FLOAT_LESS
    JUMP_FLOAT_AT_MOST
    RANGE     # Jumps if range(b, c, d) is empty.
    LOOP      # If b + d is still within a range that ends at c, stores it and jumps.
    # The thread and its surroundings.
    LENGTH    # The length of the array b.
    HERE
    RANDOM
    RANDOM_BELOW
    PHASE     # Enters the phase with the number `variant`.
    # Checkpoints hold these numbers, so a new one goes at the end.
    LOWEST_BIT
    POPULATION_COUNT
    CHECK_INDEX  # Faults unless c is an index of a row of b words.
    LOCAL_LOAD   # Reads word c of the local array that is the `variant` registers from b on.
    LOCAL_STORE  # Stores d there.


# What a store, an atomic or an update does to its word.
cpdef enum Modify:
    SET
    COMPARE_AND_SET
    ADD_INT
    AND_BITS
    OR_BITS
    XOR_BITS
    MIN_INT
    MAX_INT
    ADD_FLOAT
    MIN_FLOAT
    MAX_FLOAT


# A machine says how many of its own instructions a bytecode of each class stands for.
cpdef enum Cost:
    COST_NOTHING
    COST_INTEGER
    COST_MULTIPLY
    COST_DIVIDE
    COST_FLOAT
    COST_FUNCTION
    COST_BRANCH
    COST_LOOP
    COST_MEMORY
    COST_SPAWN


cdef enum:
    COST_CLASSES = 10


cdef struct Instruction:
    uint8_t op        # An Op.
    uint8_t cost      # A Cost.
    uint16_t variant  # Each Op above says what this means to it.
    uint16_t live     # Registers, constants aside, whose values are needed from this instruction on.
    uint16_t a
    uint16_t b
    uint16_t c
    uint16_t d
    uint16_t e


# A register, or a word of memory. The instruction decides whether it is an int or a float.
cdef union Word:
    int64_t i
    double f
