"""Cuckoo hashing with buckets: a key is in one of its two buckets, or nowhere."""

from typing import NamedTuple

from archsim.program import Array, kernel, randrange
from archsim.workloads.micro.hashing.entries import ABSENT, EMPTY, hash_of, key_of, value_of


class CuckooTable(NamedTuple):
    """A table of buckets, each of which fills from its first slot. Its three fields follow the methods."""

    @kernel
    def find(self, key: int) -> int:
        """Returns a key's value, or ABSENT. It reads the key's two buckets, each up to its first empty slot."""
        for function in range(2):
            # Bucket b is the `slots` words from b * slots.
            first = hash_of(key, function, self.buckets) * self.slots

            for slot in range(first, first + self.slots):
                entry = self.words[slot]
                if key_of(entry) == key:
                    return value_of(entry)
                if entry == EMPTY:
                    break
        return ABSENT

    @kernel
    def try_put(self, bucket: int, entry: int) -> bool:
        """Stores an entry in a bucket's first empty slot, and returns False if the bucket is full."""
        for slot in range(bucket * self.slots, (bucket + 1) * self.slots):
            if self.words[slot] == EMPTY:
                self.words[slot] = entry
                return True
        return False

    @kernel
    def insert(self, entry: int, max_displacements: int) -> int:
        """Inserts an entry, displacing others if need be. Returns EMPTY, or the entry that is left without a slot."""
        first, second = hash_of(key_of(entry), 0, self.buckets), hash_of(key_of(entry), 1, self.buckets)
        if self.try_put(first, entry) or self.try_put(second, entry):
            return EMPTY
        # A random walk: the entry takes a random slot of a full bucket, and that slot's entry tries its other bucket.
        bucket = first if randrange(2) else second
        for _ in range(max_displacements):
            slot = bucket * self.slots + randrange(self.slots)
            entry, self.words[slot] = self.words[slot], entry
            first, second = hash_of(key_of(entry), 0, self.buckets), hash_of(key_of(entry), 1, self.buckets)
            bucket = first if bucket == second else second
            if self.try_put(bucket, entry):
                return EMPTY
        return entry

    words: Array[int]  # The slots of all buckets.
    slots: int  # Slots per bucket.
    buckets: int
