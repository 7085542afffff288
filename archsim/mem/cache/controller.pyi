from archsim.mem.cache.state import CacheState

class CacheController(CacheState):
    """The timing of a MemSideCache."""
