from archsim.core.errors import ConfigError
from archsim.mem.replacement.base import ReplacementPolicy

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from archsim.mem.replacement.ranking cimport Ranking


class TreePLRURP(ReplacementPolicy):
    """Evicts the line that a tree of bits points to; each use turns the bits on its path away from it."""

    def create(self, simulation):
        if self.cache.assoc & self.cache.assoc - 1:
            raise ConfigError(f"{self}: a tree needs a power of two of ways, and assoc is {self.cache.assoc}")
        return Tree(self)


cdef class Tree(Ranking):
    """A set's root is node 1, the children of n are 2n and 2n + 1, and way w is the leaf ways + w."""

    cdef uint8_t* bits  # For each inner node, the child that holds the next victim.

    def __init__(self, policy):
        Ranking.__init__(self, policy)
        self.bits = <uint8_t*>self.add_state("bits", "u1", self.sets * self.ways)

    cdef int insert(self, uint64_t set, uint32_t way) except -1 nogil:
        return self.touch(set, way)

    cdef int touch(self, uint64_t set, uint32_t way) except -1 nogil:
        cdef uint32_t node = self.ways + way
        while node > 1:
            self.bits[set * self.ways + node // 2] = ~node & 1
            node //= 2
        return 0

    cdef int victim(self, uint64_t set, const uint8_t* allowed) except -1 nogil:
        cdef uint32_t way, node = 1, leaves = self.ways
        cdef bint possible
        while leaves > 1:
            leaves //= 2
            node = 2 * node + self.bits[set * self.ways + node]
            possible = False
            for way in range(node * leaves - self.ways, (node + 1) * leaves - self.ways):
                possible |= allowed[way]
            node ^= not possible
        return node - self.ways
