"""A cache's energy per access."""

import math

from archsim.config.simobject import SimObject

ACCESS_ENERGY = "Energy per lookup, fill or write-back; if not given, 20pJ x sqrt(size / 32KiB) (after Horowitz, 2014)"

# Horowitz (ISSCC 2014) gives 10, 20 and 100 pJ for a word of caches of 8 KiB, 32 KiB and 1 MiB at 45 nm.
_JOULES_AT_32_KIB = 20e-12


def joules_per_access(cache: SimObject) -> float:
    """Returns the `access_energy` of a cache, or what its `size` suggests if it has none."""
    if cache.access_energy is not None:
        return float(cache.access_energy)
    return _JOULES_AT_32_KIB * math.sqrt(cache.size / 2**15)
