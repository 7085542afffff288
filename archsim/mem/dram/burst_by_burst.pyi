from archsim.mem.dram.channel import DramChannel

class BurstByBurst(DramChannel):
    """A controller that has its scheduler pick one burst at a time, and books all of that burst's commands."""
