"""What both tables hold. An entry is one word, a key above its value, and 0 is an empty slot."""

from archsim.program import kernel

VALUE_BITS = 24
ABSENT = -1


@kernel
def key_of(number: int, salt: int) -> int:
    """Different for each number, and never 0. Computing keys keeps their reads out of the table's counts."""
    return (number * 0x2545F4914F + salt & (1 << 38) - 1) + 1


@kernel
def hash_of(key: int, which: int, buckets: int) -> int:
    """SplitMix64's mixing steps. The masks give plain Python, which does not wrap, the same result."""
    bits = (2 * key + which) * -0x61C8864680B583EB
    bits = (bits ^ (bits >> 30 & (1 << 34) - 1)) * -0x40A7B892E31B1A47
    bits = (bits ^ (bits >> 27 & (1 << 37) - 1)) * -0x6B2FB644ECCEEE15
    return (bits >> 16 & (1 << 48) - 1) % buckets


@kernel
def value_of(entry: int) -> int:
    return entry & (1 << VALUE_BITS) - 1
