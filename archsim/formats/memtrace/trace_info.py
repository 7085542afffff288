"""Says what a memory trace holds, for `archsim trace info`."""

from archsim.config.units import brief_seconds, show_time
from archsim.formats.memtrace.census import Census
from archsim.formats.memtrace.reader import TraceReader
from archsim.formats.memtrace.record import Kind

_KIND_NAMES = {Kind.FETCH: "fetches", Kind.LOAD: "loads", Kind.STORE: "stores", Kind.MODIFY_LOAD: "modifies"}


def describe_memory_trace(reader: TraceReader) -> list[tuple[str, str]]:
    """Reads a trace to its end, and returns rows of a label and a text."""
    census = Census(reader)
    counts = census.kinds
    rows = [
        ("file", str(reader.path)),
        ("format", reader.format.name),
        ("requests", f"{census.reads + census.writes:,}"),
        ("reads", f"{census.reads:,}"),
        ("writes", f"{census.writes:,}"),
    ]
    if counts[Kind.FETCH] or counts[Kind.MODIFY_LOAD]:  # Otherwise the reads and the writes say it all.
        kinds = [f"{counts[kind]:,} {name}" for kind, name in _KIND_NAMES.items() if counts[kind]]
        rows.append(("by kind", ", ".join(kinds)))
    if counts[Kind.NO_DATA]:
        rows.append(("skipped", f"{counts[Kind.NO_DATA]:,} records that move no data"))
    if census.ranges:
        lowest, highest = census.ranges["address"]
        _, highest_pc = census.ranges["pc"]
        rows += [
            ("bytes", _bytes(reader, census)),
            ("addresses", f"{lowest:#x} to {highest:#x}, {highest.bit_length()} bits"),
            ("times", _times(reader, census)),
            ("pcs", "yes" if highest_pc else "none"),
        ]
    return rows


def _bytes(reader: TraceReader, census: Census) -> str:
    smallest, largest = census.ranges["size"]
    sizes = f"{smallest:,} to {largest:,}" if largest > smallest else f"{smallest:,}"
    note = " (assumed)" if reader.block else ""  # The format has no sizes.
    return f"{census.bytes:,}, at {sizes} per request{note}"


def _times(reader: TraceReader, census: Census) -> str:
    if not reader.unit:
        return "none"
    first, last = census.ranges["time"]
    unit = f"{'cycles' if reader.format.counts_cycles else 'ticks'} of {show_time(reader.unit)}"
    text = f"{first:,} to {last:,} {unit}, ending at {brief_seconds(float(last * reader.unit))}"
    if census.falls:
        text += f"; it falls {census.falls:,} times, and requests keep the file's order"
    return text
