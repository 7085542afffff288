"""`archsim trace info` and `archsim trace convert`: describe a trace, or write it in another format."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from archsim.cluster.graph.trace_info import describe_task_graph
from archsim.core.errors import InputError, UserError
from archsim.formats.chakra.ranks import find_ranks, is_rank_file
from archsim.formats.memtrace.conversion import TraceOptions, convert_trace
from archsim.formats.memtrace.reader import TraceReader
from archsim.formats.memtrace.trace_info import describe_memory_trace
from archsim.formats.memtrace.writer import WRITABLE
from archsim.formats.own_traces import is_program_trace, is_task_graph
from archsim.io.reading import is_file
from archsim.mem.traffic.player import TracePlayer
from archsim.program.trace.trace_info import describe_program_trace
from archsim.session.flags import add_flag
from archsim.session.parser import Parser, path_argument
from archsim.session.table import Row, format_table
from archsim.workloads.chakra.export import Export
from archsim.workloads.chakra.export_files import export_graph
from archsim.workloads.chakra.trace_info import describe_chakra_trace

# What to say if another kind of trace is treated as a memory trace.
_CHAKRA_REFUSAL = (
    "a Chakra trace has no memory requests; "
    "cluster.py --workload chakra runs it, and its --trace-out saves a task graph"
)
_GRAPH_REFUSAL = "a task graph has no memory requests; replay.py runs it, and convert --to chakra exports it"
_PROGRAM_REFUSAL = (
    "a program trace has no addresses, sizes or times; for a memory trace of it, replay it with --monitor"
)


def add_flags(parser: Parser) -> None:
    """Adds the two subcommands of `archsim trace`, and their arguments."""
    subcommands = parser.add_subparsers(dest="subcommand", required=True, metavar="info|convert")
    info = subcommands.add_parser("info", help="read a whole trace, and say what it holds")
    convert = subcommands.add_parser("convert", help="write a trace in another format")
    for subcommand in (info, convert):
        subcommand.add_argument("trace", metavar="FILE", type=path_argument, help="the trace to read")
        add_flag(subcommand, TracePlayer.format, "format", default=None)
        add_flag(subcommand, TracePlayer.request_size, "request_size", default=None)
        subcommand.add_argument("--trace-clock", metavar="FREQUENCY", help="Clock of a dramsim3 or ramulator-cpu trace")
        subcommand.set_defaults(format=None, request_size=None)
    convert.add_argument(
        "output",
        metavar="OUTPUT",
        type=path_argument,
        help="the file to write, compressed if its name ends in .gz, .bz2 or .xz; for chakra, the files' prefix",
    )
    convert.add_argument(
        "--to",
        choices=[*WRITABLE, "chakra"],
        default="gem5",
        help="the output's format; chakra is for a task graph (default: gem5)",
    )


def run(options: argparse.Namespace) -> int:
    """Finds out which kind of trace the file is, describes or converts it, and prints the result."""
    trace = options.trace
    memory_options = _memory_trace_options(options)
    converting = options.subcommand == "convert"

    def allow_only_plain_info(refusal: str) -> None:
        if converting or any(memory_options):
            raise InputError(trace, None, refusal)

    if (is_rank_file(trace) or not is_file(trace)) and find_ranks(trace):
        allow_only_plain_info(_CHAKRA_REFUSAL)
        rows = describe_chakra_trace(trace)
    elif converting and options.to == "chakra":
        if any(memory_options):
            raise UserError("--format, --request-size and --trace-clock are for memory traces, not for --to chakra")
        rows = [("wrote", export_graph(trace, options.output, _print_check))]
    elif is_task_graph(trace):
        allow_only_plain_info(_GRAPH_REFUSAL)
        rows = describe_task_graph(trace)
    elif is_program_trace(trace):
        allow_only_plain_info(_PROGRAM_REFUSAL)
        rows = describe_program_trace(trace)
    elif converting:
        rows = _convert_memory_trace(trace, memory_options, Path(options.output), options.to)
    else:
        rows = describe_memory_trace(TraceReader(trace, *memory_options))
    print(format_table(rows))
    return 0


def _memory_trace_options(options: argparse.Namespace) -> TraceOptions:
    if options.request_size and options.request_size.bit_count() != 1:
        raise UserError("--request-size must be a power of two")
    try:
        cycle = None if options.trace_clock is None else 1 / TracePlayer.trace_clock.parse(options.trace_clock)
    except ValueError as error:
        raise UserError(f"--trace-clock: {error}") from None
    return TraceOptions(options.format, options.request_size, cycle)


def _convert_memory_trace(trace: str, memory_options: TraceOptions, output: Path, output_format: str) -> list[Row]:
    done = convert_trace(trace, memory_options, output, output_format)
    if done.lost:
        print(f"archsim: {output_format} cannot hold these, so they are lost: {'; '.join(done.lost)}", file=sys.stderr)
    return [("wrote", f"{output}: {done.requests:,} requests, from {done.source_format} to {output_format}")]


def _print_check(export: Export) -> None:
    """Says how well a Chakra trace stands for the task graph that it was made from."""
    print(format_table([("check", export.check)]))
    for warning in export.warnings:
        print(f"archsim: warning: {warning}", file=sys.stderr)
