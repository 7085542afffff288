# Deals addresses out to several channels, a stripe at a time. The crossbar, the nodelets and the multicore all use it.
#
# Each channel sees its own addresses, which have no gaps, so that a cache in front of it uses all of its sets and a
# DRAM all of its banks.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.bits cimport lowest_bit


cdef struct Interleaving:
    uint64_t stripe_bytes
    uint32_t ways
    uint32_t xor_bit    # If not 0, a stripe's way is XORed with the address's bits from this one up.
    bint by_shifts      # Both `stripe_bytes` and `ways` are powers of two, so that no division is needed.
    uint32_t stripe_bits
    uint32_t way_bits


cdef inline Interleaving interleaving_of(uint64_t stripe_bytes, uint32_t ways, uint32_t xor_bit) noexcept nogil:
    cdef bint by_shifts = stripe_bytes & (stripe_bytes - 1) == 0 and ways & (ways - 1) == 0
    return Interleaving(stripe_bytes, ways, xor_bit, by_shifts, lowest_bit(stripe_bytes), lowest_bit(ways))


# Returns an address's way, and changes the address to that way's own.
cdef inline uint32_t deal(const Interleaving* rule, uint64_t* address) noexcept nogil:
    cdef uint64_t stripe, key
    if rule.ways == 1:
        return 0
    if rule.by_shifts:
        stripe = address[0] >> rule.stripe_bits
        key = address[0] >> rule.xor_bit if rule.xor_bit else 0
        address[0] -= (stripe - (stripe >> rule.way_bits)) << rule.stripe_bits
        return (stripe ^ key) & (rule.ways - 1)
    stripe = address[0] // rule.stripe_bytes
    address[0] -= (stripe - stripe // rule.ways) * rule.stripe_bytes
    return stripe % rule.ways


# Undoes `deal`: returns the address that a way knows as `own_address`.
cdef inline uint64_t gather(const Interleaving* rule, uint32_t way, uint64_t own_address) noexcept nogil:
    cdef uint64_t in_way_zero = own_address + own_address // rule.stripe_bytes * (rule.ways - 1) * rule.stripe_bytes
    cdef uint64_t key = (in_way_zero >> rule.xor_bit) & (rule.ways - 1) if rule.xor_bit else 0
    return in_way_zero + (way ^ key) * rule.stripe_bytes


# Returns how many bytes there are from an address to the end of its stripe.
cdef inline uint64_t rest_of_stripe(const Interleaving* rule, uint64_t address) noexcept nogil:
    cdef uint64_t within = address & (rule.stripe_bytes - 1) if rule.by_shifts else address % rule.stripe_bytes
    return rule.stripe_bytes - within
