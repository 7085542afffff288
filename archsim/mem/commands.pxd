# The commands that a cache sends, beyond those of core/component.pxd. They tell a lower cache or a crossbar what a
# request is for. Only an object that `knows_cache_commands` gets them, and all others get the plain Command.

from libc.stdint cimport uint32_t

cdef enum:
    CLAIM = 4       # Asks for the right to write a whole line, without the line's data. It has no plain Command.
    EVICTION = 5    # Says that a clean line has been dropped. It has no plain Command either, and gets no response.
    FILL = 6        # Reads a line for a demand.
    PREFETCH = 7    # Reads a line that no demand waits for.
    WRITE_BACK = 8  # Writes a dirty line.
    CACHE_COMMANDS = 9


# Returns the Command that stands for a cache's command. Any other command stays as it is.
cdef inline uint32_t plain(uint32_t command) noexcept nogil:
    return command if command < FILL else command == WRITE_BACK
