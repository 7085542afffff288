# What the recorder and the replayer share: a thread's steps are a chain of blocks in the file.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from archsim.program.bytecode cimport COST_CLASSES

cdef enum:
    BLOCK_WORDS = 60
    BLOCK_BYTES = 8 * BLOCK_WORDS
    STEP_BYTES = 24  # The most that a step takes.
    RECENT = 8  # A step's index is stored as its difference from the thread's last, of which this many are kept.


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


# Some consecutive steps of one thread. Each is a few varints: its shape's number, and what the shape leaves open.
cdef struct Block:
    uint64_t following  # The offset of the thread's next block, or 0.
    uint32_t length     # The bytes of `words` that are in use.
    uint32_t check      # See `check_of`.
    uint64_t words[BLOCK_WORDS]  # Its steps. An array of bytes would get no dtype.


# Where one living thread is in its chain of blocks. It has the same row as the interpreter's Thread.
cdef struct Cursor:
    uint64_t number         # The thread's number in the trace: the main threads first, and then in order of spawning.
    uint64_t child          # The number of the thread that its pending spawn starts.
    uint64_t link           # The offset of the block that it last wrote or read, or 0.
    uint32_t recent[RECENT]  # Its last index in an array whose number is this mod RECENT.
    uint64_t position       # When replaying: the next byte of the block to read.
    Block block


# Returns a block's steps as bytes.
cdef inline uint8_t* steps_of(const Block* block) noexcept nogil:
    return <uint8_t*>block.words


# Returns the bytes that a block takes in the file: its header, and the steps in use.
cdef inline size_t stored_size(const Block* block) noexcept nogil:
    return sizeof(Block) - BLOCK_BYTES + block.length


# Returns a block's checksum: FNV-1a of the steps, started from the thread's number so that a wrong link shows too.
cdef inline uint32_t check_of(const Block* block, uint64_t number) noexcept nogil:
    cdef uint32_t n, check = 0x811C9DC5U ^ <uint32_t>number
    for n in range(block.length):
        check = (check ^ steps_of(block)[n]) * 0x01000193U
    return check


# Maps 0, -1, 1, -2, ... to 0, 1, 2, 3, ..., so that a small difference of either sign makes a short varint.
cdef inline uint64_t zigzag(int64_t value) noexcept nogil:
    return <uint64_t>value << 1 ^ <uint64_t>(value >> 63)


# The inverse of `zigzag`.
cdef inline int64_t unzigzag(uint64_t value) noexcept nogil:
    return <int64_t>(value >> 1) ^ -<int64_t>(value & 1)
