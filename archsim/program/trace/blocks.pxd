# What the recorder and the replayer share: a thread's steps are a chain of blocks in the file.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from archsim.program.bytecode cimport COST_CLASSES

cdef enum:
    BLOCK_WORDS = 60
    BLOCK_BYTES = 8 * BLOCK_WORDS
    STEP_BYTES = 24  # The most that a step takes.
    RECENT = 8


# All of a step but its index and operand. A program has few, so a step is little more than its shape's number.
cdef struct Shape:
    uint32_t pc
    uint32_t array
    uint32_t tally[COST_CLASSES]
    uint16_t live
    uint8_t op
    uint8_t how
    uint8_t phase
    uint8_t padding
    uint16_t more_padding


cdef struct Block:
    uint64_t following  # The offset of the thread's next block, or 0.
    uint32_t length
    uint32_t check
    uint64_t words[BLOCK_WORDS]  # Its steps. An array of bytes would get no dtype.


# For each row of the interpreter's threads.
cdef struct Cursor:
    uint64_t number         # In the trace: the main threads, and then in the order in which the spawns were stepped.
    uint64_t child          # Of its pending spawn.
    uint64_t link           # Recording: the offset of its last block, or 0.
    uint32_t recent[RECENT]  # Its last index in an array whose number is this mod RECENT.
    uint64_t position       # Replaying: within the block.
    Block block


cdef inline uint8_t* steps_of(const Block* block) noexcept nogil:
    return <uint8_t*>block.words


cdef inline size_t stored_size(const Block* block) noexcept nogil:
    return sizeof(Block) - BLOCK_BYTES + block.length


# FNV-1a of the steps, started from the thread's number so that a wrong link shows too.
cdef inline uint32_t check_of(const Block* block, uint64_t number) noexcept nogil:
    cdef uint32_t n, check = 0x811C9DC5U ^ <uint32_t>number
    for n in range(block.length):
        check = (check ^ steps_of(block)[n]) * 0x01000193U
    return check


cdef inline uint64_t zigzag(int64_t value) noexcept nogil:
    return <uint64_t>value << 1 ^ <uint64_t>(value >> 63)


cdef inline int64_t unzigzag(uint64_t value) noexcept nogil:
    return <int64_t>(value >> 1) ^ -<int64_t>(value & 1)
