"""Hash tables in simulated memory: cuckoo hashing, and separate chaining to compare it with."""
