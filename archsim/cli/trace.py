"""`archsim trace info` and `archsim trace convert`."""

from __future__ import annotations

import argparse
import bz2
import gzip
import lzma
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from archsim.cli.chakra import chakra_info, export_chakra
from archsim.cluster.graph import file as graph_file
from archsim.cluster.graph.tasks import TaskKind
from archsim.config.units import brief_seconds, show_time
from archsim.core.errors import InputError, UserError
from archsim.formats.chakra.ranks import find_ranks, is_rank_file
from archsim.formats.memtrace.census import Census
from archsim.formats.memtrace.reader import TraceReader
from archsim.formats.memtrace.record import Kind
from archsim.formats.memtrace.writer import WRITABLE, TraceEncoder
from archsim.io.guard import same_file
from archsim.io.reading import is_file
from archsim.io.staging import new_file
from archsim.mem.traffic.player import TracePlayer
from archsim.program.trace.container import VERSION, is_program_trace, read_description
from archsim.session.flags import add_flag
from archsim.session.parser import Parser, path_argument
from archsim.session.summary import table


def trace_command(arguments: list[str]) -> int:
    parser = Parser(prog="archsim trace", description="Describes a trace, or writes it in another format.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="info|convert")
    info = commands.add_parser("info", help="read a whole trace, and say what it holds")
    convert = commands.add_parser("convert", help="write it in another format")
    for command in (info, convert):
        command.add_argument("trace", metavar="FILE", type=path_argument)
        for parameter in (TracePlayer.format, TracePlayer.request_size):
            add_flag(command, parameter, parameter.name, None)
        command.add_argument("--trace-clock", metavar="FREQUENCY", help="Clock of a dramsim3 or ramulator-cpu trace")
        command.set_defaults(format=None, request_size=None)
    convert.add_argument(
        "output",
        metavar="OUTPUT",
        type=path_argument,
        help="compressed if it ends in .gz, .bz2 or .xz; for chakra, a prefix",
    )
    convert.add_argument(
        "--to",
        choices=[*WRITABLE, "chakra"],
        default="gem5",
        help="the output's format; chakra is for a task graph (default: gem5)",
    )
    options = parser.parse_all(arguments)
    if options.request_size and options.request_size.bit_count() != 1:
        raise UserError("--request-size must be a power of two")
    try:
        options.cycle = None if options.trace_clock is None else 1 / TracePlayer.trace_clock.parse(options.trace_clock)
    except ValueError as error:
        raise UserError(f"--trace-clock: {error}") from None
    of_memory = options.format or options.request_size or options.cycle
    if (is_rank_file(options.trace) or not is_file(options.trace)) and find_ranks(options.trace):
        if options.command != "info" or of_memory:
            advice = "cluster.py --workload chakra runs it, and its --trace-out saves a task graph"
            raise InputError(options.trace, None, f"a Chakra trace has no memory requests; {advice}")
        print(chakra_info(options.trace))
        return 0
    if options.command == "convert" and options.to == "chakra":
        if of_memory:
            raise UserError("--format, --request-size and --trace-clock are for memory traces, not for --to chakra")
        print(export_chakra(options.trace, options.output))
        return 0
    if graph_file.is_task_graph(options.trace):
        print(_graph_info(options))
        return 0
    if is_program_trace(options.trace):
        print(_program_info(options))
        return 0
    print(_info(options) if options.command == "info" else _convert(options))
    return 0


def _graph_info(options: argparse.Namespace) -> str:
    if options.command != "info" or options.format or options.request_size or options.cycle:
        advice = "replay.py runs it, and convert --to chakra exports it"
        raise InputError(options.trace, None, f"a task graph has no memory requests; {advice}")
    graph, workload = graph_file.read_graph(options.trace)
    counts = ((job.name.lower(), int((graph.tasks["kind"] == job).sum())) for job in TaskKind)
    rows = [
        ("file", options.trace),
        ("format", f"task graph, version {graph_file.VERSION}"),
        ("recorded from", workload),
    ]
    rows.append(("tasks", ", ".join(f"{count:,} {name}" for name, count in counts if count)))
    return table([*rows, ("needs", "{:,} GPUs and {:,} CPU machines".format(*graph.needs()))])


def _program_info(options: argparse.Namespace) -> str:
    if options.command != "info" or options.format or options.request_size or options.cycle:
        advice = "for a memory trace of it, replay it with --monitor"
        raise InputError(options.trace, None, f"a program trace has no addresses, sizes or times; {advice}")
    about = read_description(options.trace)
    facts = {"workload": "recorded from", "places": "nodelets", "threads": "threads", "steps": "steps"}
    rows = [("file", options.trace), ("format", f"program trace, version {VERSION}")]
    rows += [(label, str(about.get(key))) for key, label in facts.items()]
    return table([*rows, ("whole", "yes" if about.get("whole") else "no: the recording stopped early")])


def _info(options: argparse.Namespace) -> str:
    reader = TraceReader(options.trace, options.format, options.request_size, options.cycle)
    census = Census(reader)
    count = census.kinds
    kinds = {
        "fetches": count[Kind.FETCH],
        "loads": count[Kind.LOAD],
        "stores": count[Kind.STORE],
        "modifies": count[Kind.MODIFY_LOAD],
    }
    rows = [
        ("file", options.trace),
        ("format", reader.format.name),
        ("requests", f"{census.reads + census.writes:,}"),
        ("reads", f"{census.reads:,}"),
        ("writes", f"{census.writes:,}"),
    ]
    if kinds["fetches"] or kinds["modifies"]:
        rows.append(("by kind", ", ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number)))
    if count[Kind.NO_DATA]:
        rows.append(("skipped", f"{count[Kind.NO_DATA]:,} records that move no data"))
    if census.ranges:
        (smallest, largest), (lowest, highest) = census.ranges["size"], census.ranges["address"]
        sizes = f"{smallest:,}" + f" to {largest:,}" * (largest > smallest)
        rows += [
            ("bytes", f"{census.bytes:,}, at {sizes} a request{' (assumed)' * bool(reader.block)}"),
            ("addresses", f"{lowest:#x} to {highest:#x}, {highest.bit_length()} bits"),
            ("times", _times(reader, census)),
            ("pcs", "yes" if census.ranges["pc"][1] else "none"),
        ]
    return table(rows)


def _times(reader: TraceReader, census: Census) -> str:
    if not reader.unit:
        return "none"
    first, last = census.ranges["time"]
    unit = f"{'cycles' if reader.format.counts_cycles else 'ticks'} of {show_time(reader.unit)}"
    falls = f"; it falls {census.falls:,} times, and requests keep the file's order" * bool(census.falls)
    return f"{first:,} to {last:,} {unit}, ending at {brief_seconds(float(last * reader.unit))}{falls}"


def _open_compressed(staged: Path, suffix: str) -> AbstractContextManager[Any]:
    """Opens a file for writing, with the compression that the output's suffix asks for, if any."""
    match suffix.lower():
        case ".gz":
            return gzip.GzipFile(staged, "wb", compresslevel=6, mtime=0)
        case ".bz2":
            return bz2.open(staged, "wb")
        case ".xz":
            return lzma.open(staged, "wb", preset=1)
    return staged.open("wb")


def _convert(options: argparse.Namespace) -> str:
    output = Path(options.output)
    for_output = options.to == "dramsim3"  # Then --trace-clock may be meant for the output alone.
    reader = TraceReader(options.trace, options.format, options.request_size, None if for_output else options.cycle)
    if for_output and options.cycle and reader.format.counts_cycles:
        raise UserError("--trace-clock could be the input's or the output's; convert to gem5 first")
    if same_file(output, options.trace):
        raise UserError(f"{output} is the trace itself; give the output another name")
    encoder, written = TraceEncoder(options.to, reader.unit, options.cycle), 0
    with new_file(output, "the converted trace") as staged, _open_compressed(staged, output.suffix) as file:
        file.write(encoder.start(Path(options.trace).name))
        for records in reader:
            try:
                file.write(encoder.encode(records))
            except ValueError as error:
                raise InputError(options.trace, None, f"it cannot be written as {options.to}: {error}") from None
            written += int((records["kind"] != Kind.NO_DATA).sum())
    if encoder.lost:
        print(f"archsim: {options.to} cannot hold these, so they are lost: {'; '.join(encoder.lost)}", file=sys.stderr)
    return table([("wrote", f"{output}: {written:,} requests, from {reader.format.name} to {options.to}")])
