"""gem5's `m5.params`."""

from archsim.config.param import Param, VectorParam
from archsim.config.units import parse_int
from archsim.core.errors import ConfigError
from archsim.gem5.values import Number
from archsim.mem import address_range

__all__ = ["NULL", "Addr", "AddrRange", "AllMemory", "MaxAddr", "MaxTick", "Param", "VectorParam"]

NULL = None
MaxAddr = MaxTick = 2**64 - 1


class AddrRange(address_range.AddrRange):
    """A range of addresses, with gem5's arguments. `intlvBits` bits, from `intlvHighBit` down, select its way."""

    def __init__(
        self,
        *bounds: int | str,
        start: int | str | None = None,
        end: int | str | None = None,
        size: int | str | None = None,
        intlvHighBit: int = 0,
        intlvBits: int = 0,
        intlvMatch: int = 0,
        xorHighBit: int = 0,
        masks: object = None,
    ) -> None:
        if masks:
            raise ConfigError("AddrRange takes no masks here; give intlvHighBit, intlvBits and perhaps xorHighBit")
        bits = parse_int(intlvBits)
        if bits and not bits - 1 <= intlvHighBit < 64:
            raise ConfigError(f"AddrRange: an address has no {bits} bits from intlvHighBit = {intlvHighBit} down")
        super().__init__(
            *(bound for bound in (start, *bounds, end) if bound is not None),
            size=size,
            ways=2**bits,
            way=intlvMatch,
            interleave=2 ** (intlvHighBit + 1 - bits) if bits else 1,
            xor_bit=xorHighBit + 1 - bits if xorHighBit else 0,
        )
        vars(self).update(start=Number(self.start), end=Number(self.end))


def Addr(value: int | str) -> int:
    """Returns an address, given a number or a size such as "512MiB"."""
    return Number(address_range.parse_address(value))


AllMemory = AddrRange(0, MaxAddr)
