"""Finds the *slack* links, which the flows can never overfill, so that the sharing can leave them out.

For example, an uplink of 400 Gb/s is slack if all its lanes come from four NICs of 100 Gb/s. Whatever rates fit those
NICs also fit the uplink, so the max-min shares are the same without it.
"""

import numpy as np

from archsim.core.arrays import AnyArray, Bools, Floats, Ints

_TIE = 1 + 1e-12  # Capacities within this ratio are equal but for rounding.


def find_slack_links(capacities: Floats, offsets: Ints, hops: AnyArray, is_used: Bools) -> Bools:
    """Returns which links are slack. Lane n has the links hops[offsets[n]:offsets[n + 1]], and counts if it is used.

    A lane's *entry* and *exit* are the first and the last of its slowest links, and are never slack. Any other link is
    slack if it has as much capacity as all its lanes' entries together, or as all their exits.
    """
    lengths = np.diff(offsets)
    links = hops[np.repeat(is_used, lengths)].astype(np.int64)
    lengths = lengths[is_used]
    if not len(links):
        return np.ones(len(capacities), bool)
    starts = np.cumsum(lengths) - lengths
    least_capacity = np.minimum.reduceat(capacities[links], starts)
    slowest = np.flatnonzero(capacities[links] == np.repeat(least_capacity, lengths))
    entries = links[slowest[np.searchsorted(slowest, starts)]]
    exits = links[slowest[np.searchsorted(slowest, starts + lengths) - 1]]

    most_load = np.minimum(
        _capacity_of_limits(capacities, links, np.repeat(entries, lengths)),
        _capacity_of_limits(capacities, links, np.repeat(exits, lengths)),
    )
    is_slack: Bools = most_load <= capacities * _TIE
    is_slack[entries] = False
    is_slack[exits] = False
    return is_slack


def _capacity_of_limits(capacities: Floats, links: Ints, limits: Ints) -> Floats:
    """Returns for each link the total capacity of the distinct `limits` that stand beside it in `links`."""
    pairs = np.sort(links * len(capacities) + limits)
    link, limit = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], len(capacities))
    return np.bincount(link, capacities[limit], len(capacities)).astype(float)
