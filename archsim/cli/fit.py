"""`archsim fit`: calibrates a machine to measurements."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from archsim.core.errors import ArchsimError, InputError, UserError
from archsim.core.host import end_with
from archsim.fit.calibration import BY_RATIO, Bench, Fit
from archsim.formats.measurements import Measurement, read_measurements
from archsim.io.guard import current_guard, guarding
from archsim.io.staging import new_file
from archsim.machines.catalog import MACHINES
from archsim.session.blame import users_line
from archsim.session.parser import Parser, path_argument
from archsim.workloads.catalog import WORKLOADS

FITTED = "the fitted machine"
CHICKS = (
    "memory.latency,memory.write_latency,memory.read_interval,memory.write_interval,"
    "nodelet.context_interval,nodelet.register_interval,network.topology.port_latency"
)


@guarding()
def fit_command(arguments: Sequence[str]) -> int:
    parser = Parser(prog="archsim fit", description="Compares a machine with measurements, and with -o fits it.")
    parser.add_argument(
        "measurements", type=path_argument, help="CSV with the columns workload, unit and hardware, and any flags"
    )
    parser.add_argument(
        "--machine",
        type=path_argument,
        default="emu-chick",
        help="where to start: a name or a file (default: emu-chick)",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=path_argument, help="fit, and write the machine to this new YAML file"
    )
    parser.add_argument("--free", metavar="A,B", default=CHICKS, help="keys of the machine (default: %(default)s)")
    parser.add_argument("--leave-out", metavar="A,B", default="", help="workloads that are only compared")
    parser.add_argument("--steps", type=int, default=8, help="most steps of the search (default: 8)")
    options = parser.parse_all(arguments)
    points, left_out = read_measurements(options.measurements), set(filter(None, options.leave_out.split(",")))
    MACHINES.load(options.machine)
    if not left_out < {point.workload for point in points}:
        raise InputError(options.measurements, None, "--leave-out must name some of its workloads, and not all")
    if options.output and (Path(options.output).exists() or not Path(options.output).parent.is_dir()):
        raise UserError(f"{options.output} must be a new file, in a folder that exists")
    if options.output:
        current_guard().claim(options.output, FITTED)
    if options.output and not find_spec("scipy"):
        raise UserError('fitting needs scipy; in the clone, run pip install ".[fit]"')
    _load_workloads(options.measurements, points)
    with _workers() as pool:
        bench, settings = Bench(options.machine, options.measurements, points, pool), dict[str, Any]()
        if options.output:
            fitted = bench._replace(points=[point for point in points if point.workload not in left_out])
            search = Fit(fitted, list(dict.fromkeys(options.free.split(","))))
            settings = search.solve(max(options.steps, 1), lambda errors: print(_errors(errors), file=sys.stderr))
            _write(Path(options.output), options.machine, settings)
        print(comparison(bench, bench.simulate(settings)[0]))
    print("".join(f"{path} = {value}\n" for path, value in settings.items()), end="")
    return 0


def _load_workloads(source: str, points: Sequence[Measurement]) -> None:
    """Finds a row's unknown or broken workload before any row runs, and says which Python files the rows name."""
    for point in {point.workload: point for point in reversed(points)}.values():
        try:
            WORKLOADS.load(point.workload, named_by=source)
        except UserError as error:
            raise InputError(source, point.line, str(error)) from None
        except Exception as error:
            raise UserError(f"{users_line(error, innermost=False)}{type(error).__name__}: {error}") from None


@contextmanager
def _workers() -> Iterator[Executor]:
    """Yields a pool whose processes end with the fit, however that ends."""
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(mp_context=context, initializer=_start_worker, initargs=(os.getpid(),)) as pool:
        try:
            yield pool
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()  # Shutting the pool down would wait for the rows that have started.
            if isinstance(error, BrokenExecutor):
                raise ArchsimError("a process of the fit was killed, perhaps for want of memory") from None
            raise


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    end_with(parent)


def comparison(bench: Bench, simulated: Any) -> str:
    """A Markdown table of every point, and the errors."""
    errors = bench.ratios(simulated) - 1
    lines = ["| Workload | Flags | Unit | Hardware | Simulated | Error |", "|---" * 6 + "|"]
    for point, value, error in zip(bench.points, simulated, errors, strict=True):
        flags = ", ".join(f"{name} {text}" for name, text in sorted(point.flags.items()))
        note = " in its ratio to the first" * (point.workload in BY_RATIO)
        lines.append(
            f"| {point.workload} | {flags} | {point.unit} | {point.value:g} | {value:.4g} | {error:+.1%}{note} |"
        )
    absolute = errors[[point.workload not in BY_RATIO for point in bench.points]]
    return "\n".join([*lines, *([_errors(absolute)] if absolute.size else [])])


def _errors(errors: Any) -> str:
    return f"mean error {np.abs(errors).mean():.1%}, worst {np.abs(errors).max():.1%}, {len(errors)} points"


def _write(path: Path, base: str, settings: Mapping[str, Any]) -> None:
    tree: dict[str, Any] = {
        "version": 1,
        "base": base if base in MACHINES.names() else os.path.relpath(base, path.parent),
    }
    for key, value in settings.items():
        *parents, name = key.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    try:
        with new_file(path, FITTED) as staged:
            staged.write_text(yaml.safe_dump(tree, sort_keys=False), encoding="utf-8")
    except UserError as error:
        raise UserError(f"{error}; the fit was {dict(settings)}") from None
