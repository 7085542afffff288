"""The table of memory-trace formats, and of what each can express."""

from fractions import Fraction
from typing import NamedTuple


class Format(NamedTuple):
    """One format of memory trace."""

    name: str
    example: str = ""  # A line, which messages put in quotes. Empty if the format is binary.
    unit: Fraction | None = None  # Seconds per unit of its times, unless the file or the user says otherwise.
    block: int | None = None  # If it has no sizes: a request is the aligned block of this many bytes.
    has_pcs: bool = False  # Whether it can give the address of the instruction that makes an access.
    counts_cycles: bool = False  # Whether its times are cycles of a clock that the file does not state.
    marks_fetches: bool = False  # Whether it tells instruction fetches from other reads.
    counts_instructions: bool = False  # Whether it says how many instructions precede each access.

    @property
    def is_text(self) -> bool:
        """Whether the format has lines of text, and is not binary."""
        return bool(self.example)


PICOSECOND = Fraction(1, 10**12)
_DDR4_2400_CYCLE = 833 * PICOSECOND
_RAMULATOR_CPU_CYCLE = Fraction(1, 3_200_000_000)  # Its times count instructions, taken as one per cycle at 3.2 GHz.

_GEM5_ASCII = Format("gem5-ascii", "r,128,64,4000", PICOSECOND, has_pcs=True, marks_fetches=True)
FORMATS = {
    trace_format.name: trace_format
    for trace_format in (
        Format("gem5", unit=PICOSECOND, has_pcs=True, marks_fetches=True),
        _GEM5_ASCII,
        Format("dramsim3", "0x2000D5C0 READ 30", _DDR4_2400_CYCLE, block=64, counts_cycles=True, marks_fetches=True),
        Format("ramulator", "0x12345680 R", block=64),
        Format(
            "ramulator-cpu", "3 20734016", _RAMULATOR_CPU_CYCLE, block=64, counts_cycles=True, counts_instructions=True
        ),
        Format("ramulator2", "LD 0x12340", block=64),
        Format("din", "0 1000' or 'r 0x1000 4", marks_fetches=True),  # A message adds the outer quotes.
        Format("lackey", "L 1fff000508,8", has_pcs=True, marks_fetches=True),
        Format("champsim", block=8, has_pcs=True, counts_instructions=True),
        Format("champsim-cloudsuite", block=8, has_pcs=True, counts_instructions=True),
    )
}
# gem5's decoder may put flags before the tick, and a pc after it. For a line with just one, a variant says which.
VARIANTS = {name: _GEM5_ASCII._replace(name=name) for name in ("gem5-ascii:flags", "gem5-ascii:pc")}
NAMED = FORMATS | VARIANTS  # Everything that --format accepts.
