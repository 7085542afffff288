"""`archsim fit`: compares a machine with measurements, and fits it to them."""

import argparse
import sys
from pathlib import Path

import numpy as np

from archsim.core.arrays import Floats
from archsim.fit.bench import COMPARED_BY_RATIO
from archsim.fit.calibration import Comparison, FitRequest, calibrate
from archsim.session.parser import Parser, path_argument

_FREE_KEYS_OF_THE_CHICK = (
    "memory.latency,memory.write_latency,memory.read_interval,memory.write_interval,"
    "nodelet.context_interval,nodelet.register_interval,network.topology.port_latency"
)


def add_flags(parser: Parser) -> None:
    """Adds the arguments of `archsim fit`."""
    parser.add_argument(
        "measurements", type=path_argument, help="CSV file with the columns workload, unit and hardware, and any flags"
    )
    parser.add_argument(
        "--machine",
        type=path_argument,
        default="emu-chick",
        help="name or file of the machine to start from (default: emu-chick)",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=path_argument, help="fit, and write the machine to this new YAML file"
    )
    parser.add_argument(
        "--free",
        metavar="A,B",
        default=_FREE_KEYS_OF_THE_CHICK,
        help="parameters to fit, by their keys in the machine's file (default: %(default)s)",
    )
    parser.add_argument("--leave-out", metavar="A,B", default="", help="workloads that are compared, but not fitted to")
    parser.add_argument("--steps", type=int, default=8, help="most steps that the search takes (default: 8)")


def run(options: argparse.Namespace) -> int:
    """Prints the comparison as a Markdown table, and then the fitted values, if any."""
    request = None
    if options.output:
        request = FitRequest(
            output=Path(options.output),
            free_keys=list(dict.fromkeys(options.free.split(","))),
            max_steps=max(options.steps, 1),
            on_step=lambda errors: print(_summarize_errors(errors), file=sys.stderr),
        )
    left_out = {workload for workload in options.leave_out.split(",") if workload}
    comparison = calibrate(options.measurements, options.machine, left_out, request)
    _print_comparison(comparison)
    for key, value in comparison.fitted.items():
        print(f"{key} = {value}")
    return 0


def _print_comparison(comparison: Comparison) -> None:
    print("| Workload | Flags | Unit | Hardware | Simulated | Error |")
    print("|---|---|---|---|---|---|")
    for row, simulated, error in zip(comparison.measurements, comparison.simulated, comparison.errors, strict=True):
        flags = ", ".join(f"{name} {text}" for name, text in sorted(row.flags.items()))
        note = " in its ratio to the first" if row.workload in COMPARED_BY_RATIO else ""
        print(f"| {row.workload} | {flags} | {row.unit} | {row.value:g} | {simulated:.4g} | {error:+.1%}{note} |")
    is_compared_directly = [row.workload not in COMPARED_BY_RATIO for row in comparison.measurements]
    if any(is_compared_directly):
        print(_summarize_errors(comparison.errors[is_compared_directly]))


def _summarize_errors(errors: Floats) -> str:
    return f"mean error {np.abs(errors).mean():.1%}, worst {np.abs(errors).max():.1%}, {len(errors)} points"
