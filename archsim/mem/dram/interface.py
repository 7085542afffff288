"""A DRAM channel's shape and times."""

from fractions import Fraction

from archsim.config.param import Param
from archsim.config.parameter import Parameter
from archsim.config.simobject import SimObject
from archsim.config.units import show_time
from archsim.core.errors import ConfigError
from archsim.mem.base import require_power_of_two

MAX_BANKS = 256  # As scheduler.pyx's masks allow.
PAGE_POLICIES = ("open", "open_adaptive", "close")


def _time(default: str, description: str, minimum: str = "0s") -> Parameter[Fraction]:
    """Declares a timing parameter. The limit of 1 s keeps sums of a few such times from overflowing a tick."""
    return Param.Latency(default, description, minimum=minimum, maximum="1s")


class DRAMInterface(SimObject):
    """The devices of one channel. From its low bits, an address is byte in the row, bank, rank and row."""

    parameter_only = True

    size = Param.MemorySize("16GiB", "Capacity of the channel", minimum="64B")
    burst_size = Param.MemorySize("64B", "Bytes per burst, a power of two", minimum="1B", maximum="4KiB")
    row_size = Param.MemorySize("8KiB", "Bytes per row, over a rank's devices, a power of two", maximum="1GiB")
    ranks_per_channel = Param.Int(2, "Ranks per channel, a power of two", minimum=1)
    banks_per_rank = Param.Int(16, "Banks per rank, a power of two", minimum=1)
    bank_groups_per_rank = Param.Int(
        4, "Bank groups per rank, a power of two; consecutive banks are in consecutive groups", minimum=1
    )
    page_policy = Param.Choice(PAGE_POLICIES)("open_adaptive", "Policy that decides when a row is closed", timing=True)
    max_accesses_per_row = Param.Int(
        16, "Bursts after which a row is closed; 0 for no limit", minimum=0, maximum=2**31, timing=True
    )
    activation_limit = Param.Int(4, "Most activates of a rank within tXAW", minimum=1, maximum=16)

    tCK = _time("0.833ns", "Length of a memory cycle, in which a dramsim3 trace counts", "1ps")
    tBURST = _time("3.332ns", "Time for which a burst occupies the data bus", "1ps")
    tCCD_L = _time("5ns", "Time from a column command to the next in its bank group")
    tRCD = _time("14.16ns", "Time from an activate to a column command")
    tCL = _time("14.16ns", "Time from a read command to its data")
    tCWL = _time("14.16ns", "Time from a write command to its data")
    tRP = _time("14.16ns", "Time from a precharge to an activate or a refresh")
    tRAS = _time("32ns", "Time from an activate to its precharge")
    tRRD = _time("3.332ns", "Time from an activate to the next in its rank")
    tRRD_L = _time("4.9ns", "Time from an activate to the next in its bank group")
    tXAW = _time("21ns", "Time within which a rank takes at most activation_limit activates")
    tWR = _time("15ns", "Time from the end of a write's data to a precharge")
    tWTR = _time("5ns", "Time from the end of a write's data to a read command in its rank")
    tWTR_L = _time("0ns", "Time from the end of a write's data to a read command in its bank group, if more than tWTR")
    tRTP = _time("7.5ns", "Time from a read command to a precharge")
    tRTW = _time("1.666ns", "Time from a read command to a write command in its rank, less tBURST")
    tCS = _time("1.666ns", "Gap on the bus between the data of two ranks")
    tRFC = _time("350ns", "Time for which a refresh stops its rank")
    tREFI = _time("7.8us", "Time from one refresh of a rank to the next")

    def times(self) -> dict[str, Fraction]:
        """Returns each timing parameter, in seconds, by its name."""
        return {name: getattr(self, name) for name in DRAMInterface._parameters if name.startswith("t")}

    def validate(self) -> None:
        for name in ("burst_size", "row_size", "ranks_per_channel", "banks_per_rank", "bank_groups_per_rank"):
            require_power_of_two(self, name)
        for part, whole in (("burst_size", "row_size"), ("bank_groups_per_rank", "banks_per_rank")):
            if getattr(self, part) > getattr(self, whole):
                raise ConfigError(f"{self}.{part} is {getattr(self, part)}, which is more than {whole}")
        if self.ranks_per_channel * self.banks_per_rank > MAX_BANKS:
            raise ConfigError(f"{self}: ranks_per_channel x banks_per_rank is more than the limit of {MAX_BANKS} banks")
        # A bound on any one wait, so that a refresh is over before the next is due and leaves time for a burst.
        needed = sum((time for name, time in self.times().items() if name != "tREFI"), self.tRP)
        if self.tREFI <= needed:
            raise ConfigError(f"{self}.tREFI must be more than the other times together, {show_time(needed)}")
