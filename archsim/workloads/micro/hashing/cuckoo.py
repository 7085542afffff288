"""Cuckoo hashing with buckets: a key is in one of its two buckets, or nowhere."""

from typing import NamedTuple

from archsim.program import Array, kernel, randrange
from archsim.workloads.micro.hashing.entries import ABSENT, VALUE_BITS, hash_of, value_of


class Table(NamedTuple):
    words: Array[int]  # Bucket b is the `slots` words from b * slots. It fills from the front.
    slots: int
    buckets: int


@kernel
def find(table: Table, key: int) -> int:
    for which in range(2):
        first = hash_of(key, which, table.buckets) * table.slots
        for slot in range(first, first + table.slots):
            entry = table.words[slot]
            if entry >> VALUE_BITS == key:
                return value_of(entry)
            if entry == 0:
                break
    return ABSENT


@kernel
def put(table: Table, bucket: int, entry: int) -> bool:
    for slot in range(bucket * table.slots, (bucket + 1) * table.slots):
        if table.words[slot] == 0:
            table.words[slot] = entry
            return True
    return False


@kernel
def insert(table: Table, entry: int, max_displacements: int) -> int:
    """Returns 0, or the entry that is left without a slot."""
    first, second = hash_of(entry >> VALUE_BITS, 0, table.buckets), hash_of(entry >> VALUE_BITS, 1, table.buckets)
    if put(table, first, entry) or put(table, second, entry):
        return 0
    bucket = first if randrange(2) else second
    for _ in range(max_displacements):
        slot = bucket * table.slots + randrange(table.slots)
        entry, table.words[slot] = table.words[slot], entry
        first, second = hash_of(entry >> VALUE_BITS, 0, table.buckets), hash_of(entry >> VALUE_BITS, 1, table.buckets)
        bucket = first if bucket == second else second
        if put(table, bucket, entry):
            return 0
    return entry
