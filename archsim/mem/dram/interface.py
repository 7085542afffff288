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
    return Param.Latency(default, description, minimum=minimum, maximum="1s")


class DRAMInterface(SimObject):
    """The devices of one channel. From its low bits, an address is byte in the row, bank, rank and row."""

    parameter_only = True

    size = Param.MemorySize("16GiB", "Capacity", minimum="64B")
    burst_size = Param.MemorySize("64B", "Bytes of a burst, a power of two", minimum="1B", maximum="4KiB")
    row_size = Param.MemorySize("8KiB", "Bytes of a row, over a rank's devices, a power of two", maximum="1GiB")
    ranks_per_channel = Param.Int(2, "Ranks, a power of two", minimum=1)
    banks_per_rank = Param.Int(16, "Banks of a rank, a power of two", minimum=1)
    bank_groups_per_rank = Param.Int(4, "Groups, a power of two; a bank's is its number mod this", minimum=1)
    page_policy = Param.Choice(PAGE_POLICIES)("open_adaptive", "When a row is closed", timing=True)
    max_accesses_per_row = Param.Int(
        16, "Bursts after which a row is closed; 0 for no limit", minimum=0, maximum=2**31, timing=True
    )
    activation_limit = Param.Int(4, "Activates of a rank within tXAW", minimum=1, maximum=16)

    tCK = _time("0.833ns", "A memory cycle, in which a dramsim3 trace counts", "1ps")
    tBURST = _time("3.332ns", "A burst on the data bus", "1ps")
    tCCD_L = _time("5ns", "From a column command to the next in its bank group")
    tRCD = _time("14.16ns", "From an activate to a column command")
    tCL = _time("14.16ns", "From a read command to its data")
    tCWL = _time("14.16ns", "From a write command to its data")
    tRP = _time("14.16ns", "From a precharge to an activate or a refresh")
    tRAS = _time("32ns", "From an activate to its precharge")
    tRRD = _time("3.332ns", "From an activate to the next in its rank")
    tRRD_L = _time("4.9ns", "From an activate to the next in its bank group")
    tXAW = _time("21ns", "The window of activation_limit")
    tWR = _time("15ns", "From the end of a write's data to a precharge")
    tWTR = _time("5ns", "From the end of a write's data to a read command in its rank")
    tWTR_L = _time("0ns", "The same in its bank group, if that is longer")
    tRTP = _time("7.5ns", "From a read command to a precharge")
    tRTW = _time("1.666ns", "With tBURST, the time from a read command to a write command in its rank")
    tCS = _time("1.666ns", "Gap on the bus between the data of two ranks")
    tRFC = _time("350ns", "A refresh, which stops its rank")
    tREFI = _time("7.8us", "From one refresh of a rank to the next")

    def times(self) -> dict[str, Fraction]:
        return {name: getattr(self, name) for name in DRAMInterface._parameters if name[0] == "t"}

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
