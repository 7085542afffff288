from archsim.mem.replacement.base import ReplacementPolicy

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from archsim.mem.replacement.ranking cimport Ranking


class TreePLRURP(ReplacementPolicy):
    """Evicts the line that a tree of bits points to; each use turns the bits on its path away from it."""

    def create(self, simulation):
        return Tree(self)


cdef class Tree(Ranking):
    """Keeps a binary tree of bits for each set.

    A set's root is node 1, the children of n are 2n and 2n + 1, and way w is the leaf ways + w.

    Unless the ways are a power of two, the first ways lie one level nearer to the root than the others.
    """

    cdef uint8_t* bits  # For each inner node, the child that holds the next victim.

    def __init__(self, policy):
        Ranking.__init__(self, policy)
        self.bits = <uint8_t*>self.add_state("bits", "u1", self.sets * self.ways)

    cdef int insert(self, uint64_t set, uint32_t way) except -1 nogil:
        return self.touch(set, way)

    cdef int touch(self, uint64_t set, uint32_t way) except -1 nogil:
        cdef uint32_t node = self.ways + way
        while node > 1:
            self.bits[set * self.ways + node // 2] = ~node & 1  # The parent points to the sibling.
            node //= 2
        return 0

    cdef int victim(self, uint64_t set, const uint8_t* allowed) except -1 nogil:
        return victim_below(self.bits + set * self.ways, self.ways, allowed, 1)


cdef int victim_below(const uint8_t* bits, uint32_t ways, const uint8_t* allowed, uint32_t node) noexcept nogil:
    """Follows the bits from a node, and turns aside where they lead to no allowed way. Returns -1 if there is none."""
    if node >= ways:
        return <int>(node - ways) if allowed[node - ways] else -1
    cdef uint32_t child = 2 * node + bits[node]
    cdef int way = victim_below(bits, ways, allowed, child)
    return way if way >= 0 else victim_below(bits, ways, allowed, child ^ 1)
