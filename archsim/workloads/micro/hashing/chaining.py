"""Separate chaining. A chain lives at the place of its head, so following it never migrates."""

from typing import NamedTuple

from archsim.program import Array, kernel
from archsim.workloads.micro.hashing.entries import ABSENT, VALUE_BITS, hash_of, value_of


class Chains(NamedTuple):
    heads: Array[int]
    nodes: Array[int]  # Replicated: each place's own pairs of entry and next. Word 0 is how many words are in use.


@kernel
def find(chains: Chains, key: int) -> int:
    node = chains.heads[hash_of(key, 0, len(chains.heads))]
    while node:
        entry = chains.nodes[node]
        if entry >> VALUE_BITS == key:
            return value_of(entry)
        node = chains.nodes[node + 1]
    return ABSENT


@kernel
def insert(chains: Chains, entry: int) -> None:
    bucket = hash_of(entry >> VALUE_BITS, 0, len(chains.heads))
    following = chains.heads[bucket]  # This takes the thread to the chain's place.
    node = chains.nodes[0] + 2
    chains.nodes[0] = node
    chains.nodes[node], chains.nodes[node + 1] = entry, following
    chains.heads[bucket] = node
