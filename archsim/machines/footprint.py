"""Refuses a machine whose parts each fit in the host's memory, but not all of them together."""

from archsim.config import built_in
from archsim.config.system import Root
from archsim.core.host import require_memory

# Host memory that was measured for each part. The figures are rounded down, so that no machine that fits is refused.
BYTES_PER_CHANNEL = 8_000
BYTES_PER_MONITOR = 200_000
BYTES_PER_CACHE_LINE = 28


def require_room_for_channels(channels: int, monitored: bool) -> None:
    """Refuses more memory channels than the host has room for. Call it first: building very many takes minutes."""
    bytes_per_channel = BYTES_PER_CHANNEL + BYTES_PER_MONITOR if monitored else BYTES_PER_CHANNEL
    require_memory(channels * bytes_per_channel, f"a machine of {channels:,} memory channels")


def require_room_for_caches(root: Root) -> None:
    """Refuses a system whose caches together have more lines than the host has room for."""
    caches = [
        member
        for member in root.descendants()
        if built_in.is_instance(member, "MemSideCache") or built_in.is_instance(member, "CoherentCache")
    ]
    if len(caches) > 1:  # A single cache checks itself.
        lines = sum(cache.size // max(cache.line_size, 1) for cache in caches)
        require_memory(lines * BYTES_PER_CACHE_LINE, f"a machine of {len(caches):,} caches, with {lines:,} lines,")
