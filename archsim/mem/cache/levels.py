"""Where a cache stands among the other caches of its hierarchy."""

from archsim.config.simobject import SimObject
from archsim.mem.hierarchy import in_front, is_cache, peers, ports_of, reachable

SHARING_WARNING = (
    "a private cache shares written lines with another requester, and caches do not snoop, so they miss less than "
    "coherent caches would; sharedWrittenLines counts those lines"
)


def level_of(cache: SimObject, passed: tuple[SimObject, ...] = ()) -> int:
    """Returns 1 for a cache with no other in front of it, and otherwise one more than the highest level in front."""
    nearest = [member for member in in_front(cache, stops=is_cache) if is_cache(member) and member not in passed]
    return 1 + max((level_of(member, (*passed, cache)) for member in nearest), default=0)


def is_last_level(cache: SimObject) -> bool:
    """Returns whether no other cache lies between a cache and its memories."""
    return not any(map(is_cache, reachable(ports_of(cache, "request"), "request")))


def rivals_of(member: SimObject) -> list[SimObject]:
    """Returns the caches that stand beside a cache or a requester: their requests meet its own, which do not pass them.

    The search ends wherever requests fan out, since the addresses on the two sides may differ. A requester's search
    also ends at its first cache, which then looks out for it.
    """
    stops = _fans_out if is_cache(member) else lambda other: _fans_out(other) or is_cache(other)
    downstream = list(reachable(ports_of(member, "request"), "request", stops))
    if not any(port.declaration.vector for each in downstream for port in ports_of(each, "response")):
        return []
    on_its_way = {member, *downstream, *in_front(member)}
    upstream = (other for each in downstream for other in in_front(each, stops=_fans_out))
    return [other for other in dict.fromkeys(upstream) if is_cache(other) and other not in on_its_way]


def _fans_out(member: SimObject) -> bool:
    return sum(len(peers(port)) for port in ports_of(member, "request")) > 1
