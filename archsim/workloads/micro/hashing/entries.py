"""What both tables hold. An entry is one word, with a key in its upper bits and the key's value in the lower."""

from archsim.program import kernel

VALUE_BITS = 24
KEY_BITS = 38  # A key is from 1 to 2^KEY_BITS.
EMPTY = 0  # No entry is 0, since no key is.
ABSENT = -1  # The value found for a key that is not in the table.

_KEY_MULTIPLIER = 0x2545F4914F  # Odd, so multiplying by it permutes the numbers below 2^KEY_BITS.
# SplitMix64's three constants, as signed words.
_GOLDEN_GAMMA = -0x61C8864680B583EB
_FIRST_MIX = -0x40A7B892E31B1A47
_SECOND_MIX = -0x6B2FB644ECCEEE15


@kernel
def nth_key(number: int, salt: int) -> int:
    """Returns a pseudo-random key, which differs for each number and is never 0.

    Keys are computed and not stored, so that reading them does not count among a table's memory operations.
    """
    return ((number * _KEY_MULTIPLIER + salt) & ((1 << KEY_BITS) - 1)) + 1


@kernel
def hash_of(key: int, function: int, buckets: int) -> int:
    """Returns a key's bucket under the hash function 0 or 1, by SplitMix64's mixing steps."""
    bits = (2 * key + function) * _GOLDEN_GAMMA
    bits = (bits ^ shift_unsigned(bits, 30)) * _FIRST_MIX
    bits = (bits ^ shift_unsigned(bits, 27)) * _SECOND_MIX
    return shift_unsigned(bits, 16) % buckets


@kernel
def shift_unsigned(word: int, count: int) -> int:
    """Shifts a 64-bit word right, filling it with zeros. Plain Python, whose ints do not wrap, gets the same result."""
    return (word >> count) & ((1 << (64 - count)) - 1)


@kernel
def make_entry(key: int, value: int) -> int:
    """Returns the entry that holds a key and its value."""
    return (key << VALUE_BITS) | value


@kernel
def key_of(entry: int) -> int:
    """Returns an entry's key."""
    return entry >> VALUE_BITS


@kernel
def value_of(entry: int) -> int:
    """Returns an entry's value."""
    return entry & ((1 << VALUE_BITS) - 1)
