"""Separate chaining. A chain lives at the place of its head, so following it never migrates."""

from typing import NamedTuple

from archsim.program import Array, kernel
from archsim.workloads.micro.hashing.entries import ABSENT, hash_of, key_of, value_of

WORDS_PER_NODE = 2  # A node is an entry, and then a pointer to the next node.
NEXT = 1
NULL = 0  # The pointer that ends a chain. The first node's words are reserved, so no node is there.
NEWEST = 0  # The reserved word that points to the node that was allocated last.


class ChainedTable(NamedTuple):
    """A table with a linked list of nodes for each bucket. A pointer is an index into `nodes`."""

    heads: Array[int]  # For each bucket, a pointer to its first node.
    nodes: Array[int]  # Replicated, so that each place has its own pool, for the chains whose heads it holds.

    @kernel
    def find(self, key: int) -> int:
        """Returns a key's value, or ABSENT."""
        node = self.heads[hash_of(key, 0, len(self.heads))]
        while node != NULL:
            entry = self.nodes[node]
            if key_of(entry) == key:
                return value_of(entry)
            node = self.nodes[node + NEXT]
        return ABSENT

    @kernel
    def insert(self, entry: int) -> None:
        """Puts an entry in a new node at the front of its bucket's chain. Only one thread may insert at a time."""
        bucket = hash_of(key_of(entry), 0, len(self.heads))
        old_head = self.heads[bucket]  # This takes the thread to the chain's place.
        node = self.nodes[NEWEST] + WORDS_PER_NODE
        self.nodes[NEWEST] = node
        self.nodes[node], self.nodes[node + NEXT] = entry, old_head
        self.heads[bucket] = node
