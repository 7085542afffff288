"""Turns the files that a user gives to `archsim fit` into measurements. A file is a table, or a log of nccl-tests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from archsim.core.errors import InputError, UserError, excerpt, suggestion
from archsim.formats import nccl_log
from archsim.formats.measurements import Measurement, parse_measurements
from archsim.formats.nccl_log import OPS, Run
from archsim.io.guard import current_guard
from archsim.io.notices import notify
from archsim.io.reading import read_text
from archsim.workloads.micro.collective import bus_factor

MAX_MEASUREMENTS = 20_000
MAX_LISTED_SITES = 8
_ROUNDING = 0.011  # Of a bandwidth in a log, in GB/s, and somewhat more.


class Hints(NamedTuple):
    """What the user says of the files, where those do not say it themselves."""

    ops: Sequence[str] = ()  # One for all the runs that do not name their operation, or one for each.
    nodes: int | None = None  # These two are for the runs that list no devices.
    gpus_per_node: int | None = None
    site: str | None = None  # Picks the rows of a table whose column `machine` has several names.


class LoggedRun(NamedTuple):
    """A run of nccl-tests, with the file that it is in."""

    source: str
    run: Run

    def error(self, cause: str) -> InputError:
        """Returns an error that names the run's file and first line."""
        return InputError(self.source, self.run.line, cause)


class Sources(NamedTuple):
    """All that the files hold."""

    measurements: list[Measurement]
    logged_runs: list[LoggedRun]  # Those that have rows.


def read_sources(paths: Sequence[str], hints: Hints, machine: str) -> Sources:
    """Reads tables and logs. Of a table of several sites, it takes the one that `hints` or else `machine` names."""
    from_tables: list[Measurement] = []
    runs: list[LoggedRun] = []
    for path in dict.fromkeys(paths):
        current_guard().note_input(path)
        text = read_text(Path(path), nccl_log.MAX_BYTES)
        if nccl_log.is_log(text):
            runs += _usable_runs(path, nccl_log.parse_log(text))
        else:
            from_tables += _of_one_site(parse_measurements(path, text), hints.site, machine)
    _refuse_needless_hints(hints, runs, from_tables)
    ops = _operations(runs, hints.ops)
    from_logs = [row for logged, op in zip(runs, ops, strict=True) for row in _measurements_of(logged, op, hints)]
    if len(from_tables) + len(from_logs) > MAX_MEASUREMENTS:
        raise UserError(f"the files have more than {MAX_MEASUREMENTS:,} measurements; give fewer")
    return Sources(from_tables + from_logs, runs)


def _of_one_site(measurements: list[Measurement], site: str | None, machine: str) -> list[Measurement]:
    """Returns the rows of one site. A table that names one site, or none, is taken whole unless `site` is another."""
    sites = list(dict.fromkeys(row.remarks.get("machine", "") for row in measurements))
    if sites == [""] or (len(sites) == 1 and site is None):
        return measurements
    wanted = site or machine
    if wanted not in sites:
        listed = ", ".join(map(excerpt, sites[:MAX_LISTED_SITES]))
        cause = f"its column 'machine' has {listed}, and not {excerpt(wanted)}; choose its rows with --site"
        raise InputError(measurements[0].source, None, cause)
    return [row for row in measurements if row.remarks.get("machine", "") == wanted]


def _usable_runs(path: str, runs: Sequence[Run]) -> list[LoggedRun]:
    """Returns the runs that archsim can simulate, and says why it passes over others. It refuses a log with none."""
    reasons = [_why_unusable(run) for run in runs]
    usable = [LoggedRun(path, run) for run, reason in zip(runs, reasons, strict=True) if not reason]
    if not any(row.size for run in runs for row in run.rows):
        raise InputError(
            path,
            None,
            "the log has no rows of results, so nccl-tests failed or was stopped; "
            "mend what its messages report, run it again, and give the new log",
        )
    for run, reason in zip(runs, reasons, strict=True):
        if reason and not usable:
            raise InputError(path, run.line, f"this run cannot be used, since {reason}; give the log of another")
        if reason:
            notify(f"{path}:{run.line}: this run is left out, since {reason}")
    return usable


def _why_unusable(run: Run) -> str | None:
    if not any(row.size for row in run.rows):
        return "it has no rows of results"
    if run.program is not None and run.program not in OPS:
        return f"archsim has no operation {excerpt(run.program)}"
    if len(set(Counter(rank.host for rank in run.ranks).values())) > 1:
        return "its hosts have different numbers of ranks"
    groups = _group_count(run)
    if any(rank.group != run.ranks[number % groups].group for number, rank in enumerate(run.ranks)):
        return "its groups do not take the ranks in turn"
    return "it has only one rank in a group" if len(run.ranks) == groups else None


def _group_count(run: Run) -> int:
    return max(1, len({rank.group for rank in run.ranks}))


def _refuse_needless_hints(hints: Hints, runs: Sequence[LoggedRun], from_tables: Sequence[Measurement]) -> None:
    if hints.ops and all(logged.run.program for logged in runs):
        raise UserError("--op does not apply: it is for a log that does not name its operation")
    if (hints.nodes or hints.gpus_per_node) and all(logged.run.ranks for logged in runs):
        raise UserError("--nodes and --gpus-per-node do not apply: they are for a log that lists no devices")
    if hints.site and not any("machine" in row.remarks for row in from_tables):
        raise UserError("--site does not apply: it is for a table with a column 'machine'")


def _operations(runs: Sequence[LoggedRun], given: Sequence[str]) -> list[str]:
    """Returns each run's operation: the one that its log names, or else the next that the user has given."""
    names = list(OPS.values())
    given = [OPS.get(op.removesuffix("_perf"), op) for op in given]
    for op in given:
        if op not in names:
            raise UserError(f"--op: there is no operation {excerpt(op)}{suggestion(op, names)}")
    unnamed = [logged for logged in runs if not logged.run.program]
    if unnamed and not given:
        first = unnamed[0]
        fitting = [op for op in names if first.run.ranks and _has_bus_factor_of(first.run, op, len(first.run.ranks))]
        advice = f"say which program wrote it, as in --op {(fitting or names)[0]}"
        if fitting:
            advice += f" (its bandwidths fit {', '.join(fitting)})"
        raise first.error(f"the log does not name its operation; {advice}")
    if len(given) not in (0, 1, len(unnamed)):
        raise UserError(
            f"--op has {len(given)} operations for {len(unnamed)} runs that name none; give one, or one each"
        )
    next_given = iter(given * len(unnamed))
    return [OPS[logged.run.program] if logged.run.program else next(next_given) for logged in runs]


def _has_bus_factor_of(run: Run, op: str, ranks: int) -> bool:
    """Returns whether a run's two bandwidths have the ratio that nccl-tests gives them for an operation."""
    fastest = max(run.rows, key=lambda row: row.algorithm_bandwidth)
    expected = fastest.algorithm_bandwidth * bus_factor(op, ranks)
    return abs(fastest.bus_bandwidth - expected) <= 2 * _ROUNDING + 0.002 * expected


def _measurements_of(logged: LoggedRun, op: str, hints: Hints) -> Iterator[Measurement]:
    """Yields a measurement for each row of a run, but those of no bytes."""
    run = logged.run
    if run.ranks:
        nodes = len(run.hosts)
        gpus_per_node = len(run.ranks) // nodes
    elif hints.nodes and hints.gpus_per_node:
        nodes = hints.nodes
        gpus_per_node = hints.gpus_per_node
    else:
        raise logged.error("the log lists no devices; say where it ran, as in --nodes 2 --gpus-per-node 8")
    groups = _group_count(run)
    ranks = nodes * gpus_per_node // groups
    is_users_word = not (run.program and run.ranks)
    if is_users_word and not _has_bus_factor_of(run, op, ranks):
        flags = "--op" if run.ranks else "--op, --nodes and --gpus-per-node"
        raise logged.error(f"its columns algbw and busbw are not those of {op} on {ranks:,} ranks; see {flags}")

    shape = {"nodes": str(nodes), "gpus_per_node": str(gpus_per_node), "op": op}
    if groups > 1:
        shape["groups"] = str(groups)
    for row in run.rows:
        if row.size and row.microseconds:
            flags_of_row = shape | {"size": str(row.size)}
            yield Measurement(row.line, "collective", flags_of_row, "us", row.microseconds, {}, logged.source)
