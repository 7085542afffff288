"""What each format can say."""

from fractions import Fraction
from typing import NamedTuple


class Format(NamedTuple):
    name: str
    example: str = ""  # Empty if it is binary.
    unit: Fraction | None = None  # Seconds in its unit of time, unless the file or the user says otherwise.
    block: int | None = None  # If it has no sizes: a request is the aligned block of this many bytes.
    has_pcs: bool = False

    @property
    def counts_cycles(self) -> bool:
        return self.name in ("dramsim3", "ramulator-cpu")

    @property
    def marks_fetches(self) -> bool:
        return self.name.partition(":")[0] in ("gem5", "gem5-ascii", "dramsim3", "din", "lackey")


PICOSECOND = Fraction(1, 10**12)
_GEM5_ASCII = Format("gem5-ascii", "r,128,64,4000", PICOSECOND, has_pcs=True)
FORMATS = {
    known.name: known
    for known in (
        Format("gem5", unit=PICOSECOND, has_pcs=True),
        _GEM5_ASCII,
        Format("dramsim3", "0x2000D5C0 READ 30", 833 * PICOSECOND, 64),  # A cycle of DDR4-2400.
        Format("ramulator", "0x12345680 R", block=64),
        Format("ramulator-cpu", "3 20734016", 1 / Fraction(3_200_000_000), 64),  # An instruction a cycle at 3.2 GHz.
        Format("ramulator2", "LD 0x12340", block=64),
        Format("din", "0 1000' or 'r 0x1000 4"),
        Format("lackey", "L 1fff000508,8", has_pcs=True),
        Format("champsim", block=8, has_pcs=True),
        Format("champsim-cloudsuite", block=8, has_pcs=True),
    )
}
# gem5's decoder may put flags before the tick and a pc after it. These say which, of a line that has one of them.
VARIANTS = {name: _GEM5_ASCII._replace(name=name) for name in ("gem5-ascii:flags", "gem5-ascii:pc")}
NAMED = FORMATS | VARIANTS
