"""Compares a machine with a file of measurements, and writes a machine that is fitted to them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence, Set
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import yaml

from archsim.core.arrays import Floats
from archsim.core.errors import InputError, UserError
from archsim.core.process_pool import process_pool
from archsim.fit.bench import Bench, MachineSettings
from archsim.fit.search import Search
from archsim.formats.measurements import Measurement, read_measurements
from archsim.io.guard import current_guard, guarding
from archsim.io.staging import new_file
from archsim.machines.catalog import MACHINES
from archsim.session.user_code import describe_exception
from archsim.workloads.catalog import WORKLOADS

_ROLE = "the fitted machine"


class FitRequest(NamedTuple):
    """What to fit, and where the fitted machine goes."""

    output: Path
    free_keys: Sequence[str]  # The parameters to fit, by their keys in a machine's file.
    max_steps: int
    on_step: Callable[[Floats], None]  # Gets the relative errors after each step of the search.


class Comparison(NamedTuple):
    """A machine's results beside the hardware's. The arrays have an element per measurement."""

    measurements: Sequence[Measurement]
    simulated: Floats
    errors: Floats  # Relative to the measured value.
    fitted: MachineSettings  # Empty without a fit.


@guarding()
def calibrate(source: str, machine: str, left_out: Set[str], fit: FitRequest | None) -> Comparison:
    """Compares a machine with the measurements in the file `source`, after fitting it to them if that is requested.

    The rows of the workloads in `left_out` are compared, but take no part in the fit.
    """
    measurements = read_measurements(source)
    MACHINES.load(machine)  # To report a mistake in it before any row runs.
    if not left_out < {measurement.workload for measurement in measurements}:
        raise InputError(source, None, "--leave-out must name some of its workloads, and not all")
    if fit:
        _prepare_for_fit(fit.output)
    _check_workloads(source, measurements)
    with process_pool() as pool:
        fitted: MachineSettings = {}
        if fit:
            used = [measurement for measurement in measurements if measurement.workload not in left_out]
            search = Search(Bench(machine, source, used, pool), fit.free_keys)
            fitted = search.solve(fit.max_steps, fit.on_step)
            _write_machine(fit.output, machine, fitted)
        bench = Bench(machine, source, measurements, pool)
        simulated = bench.simulate(fitted)[0]
    return Comparison(measurements, simulated, bench.ratios(simulated) - 1, fitted)


def _prepare_for_fit(output: Path) -> None:
    """Claims the output file, and checks that scipy is there, before any time is spent."""
    if output.exists() or not output.parent.is_dir():
        raise UserError(f"{output} must be a new file, in a folder that exists")
    current_guard().claim(output, _ROLE)
    if not find_spec("scipy"):
        raise UserError('fitting needs scipy; in the clone, run pip install ".[fit]"')


def _check_workloads(source: str, measurements: Sequence[Measurement]) -> None:
    """Loads each workload once, to report an unknown or broken one and to announce the Python files that will run."""
    first_lines: dict[str, int] = {}
    for measurement in measurements:
        first_lines.setdefault(measurement.workload, measurement.line)
    for workload, line in first_lines.items():
        try:
            WORKLOADS.load(workload, named_by=source)
        except UserError as error:
            raise InputError(source, line, str(error)) from None
        except Exception as error:
            raise UserError(describe_exception(error)) from None


def _write_machine(path: Path, base: str, settings: MachineSettings) -> None:
    """Writes a machine's YAML file, which is `base` with the settings applied."""
    if base not in MACHINES.names():
        base = os.path.relpath(base, path.parent)
    document = {"version": 1, "base": base, **_nested(settings)}
    try:
        with new_file(path, _ROLE) as staged:
            staged.write_text(yaml.safe_dump(document, sort_keys=False), encoding="utf-8")
    except UserError as error:
        raise UserError(f"{error}; the fit was {dict(settings)}") from None


def _nested(settings: MachineSettings) -> dict[str, object]:
    """Returns {'a': {'b': 1, 'c': 2}} for {'a.b': 1, 'a.c': 2}."""
    nested: dict[str, object] = {}
    for key, value in settings.items():
        name, dot, _ = key.partition(".")
        if dot:
            prefix = f"{name}."
            inner = {other.removeprefix(prefix): each for other, each in settings.items() if other.startswith(prefix)}
            nested[name] = _nested(inner)
        else:
            nested[name] = value
    return nested
