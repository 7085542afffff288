"""Where a cache stands among the other caches of its hierarchy."""

from archsim.config.simobject import SimObject
from archsim.mem.hierarchy import in_front, is_cache, is_origin, peers, ports_of, reachable


def level_of(cache: SimObject, passed: tuple[SimObject, ...] = ()) -> int:
    """Returns 1 for a cache with no other in front of it, and otherwise one more than the highest level in front."""
    nearest = [member for member in in_front(cache, stops=is_cache) if is_cache(member) and member not in passed]
    return 1 + max((level_of(member, (*passed, cache)) for member in nearest), default=0)


def takes_only_from_caches(cache: SimObject) -> bool:
    """Returns whether every request reaches a cache through another cache, so that each write is a write-back."""
    return not any(is_origin(member) for member in in_front(cache, stops=is_cache))


def is_last_level(cache: SimObject) -> bool:
    """Returns whether no other cache lies between a cache and its memories."""
    return not any(map(is_cache, reachable(ports_of(cache, "request"), "request")))


def rivals_of(cache: SimObject) -> list[SimObject]:
    """Returns the caches that stand beside a cache: their requests meet its requests, but neither passes the other.

    The search ends wherever requests fan out, since the addresses on the two sides may differ.
    """
    downstream = list(reachable(ports_of(cache, "request"), "request", stops=_fans_out))
    if not any(port.declaration.vector for member in downstream for port in ports_of(member, "response")):
        return []
    on_its_way = {cache, *downstream, *in_front(cache)}
    upstream = (other for member in downstream for other in in_front(member, stops=_fans_out))
    return [other for other in dict.fromkeys(upstream) if is_cache(other) and other not in on_its_way]


def _fans_out(member: SimObject) -> bool:
    return sum(len(peers(port)) for port in ports_of(member, "request")) > 1
