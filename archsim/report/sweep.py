"""The page of a sweep: a curve for each statistic, the points that failed, and the table."""

from __future__ import annotations

import contextlib
import math
import re
import shlex
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from archsim.config import units
from archsim.core.errors import InputError, UserError, excerpt, suggestion
from archsim.io.reading import is_file, read_text
from archsim.report.charts import Axis, Chart, Lines, Look, Series
from archsim.report.machine import machine_section
from archsim.report.page import Page, Picture, Section, Table, Verbatim
from archsim.report.results import MAX_BYTES, read_document, read_rows, read_summary, understanding

Row = dict[str, str]

# Without --stat, the first few of these that the sweep has, as statistics of a system or of a part of one.
USUAL = (
    *("goodput", "days", "timeToTarget", "iterationTime", "workload.throughput", "busBandwidth", "bandwidth"),
    *("bitErrorRate", "simSeconds", "objective", "avgReadLatency", "cacheMissRate", "rowHitRate", "migrations"),
    "dramBytes",
)
MOST_USUAL, MOST_SERIES, MOST_PANELS, MOST_ROWS = 5, 18, 12, 2000
_PARSERS = units.parse_float, units.parse_data_size, units.parse_time, units.parse_bandwidth, units.parse_frequency


def sweep_page(folder: Path, wanted: Sequence[str]) -> Page:
    document = read_document(folder / "sweep.json", "sweep")
    with understanding(folder / "sweep.json"):
        command, varied = shlex.join(document["command"]), [str(name) for name in document["vary"]]
    columns, rows = read_rows(table := folder / "results.csv")
    if missing := [name for name in ("point", "status", *varied, "seed") if name not in columns]:
        raise InputError(table, 1, f"there is no column {excerpt(missing[0])}")
    done, failed = ([row for row in rows if (row["status"] == "ok") == ok] for ok in (True, False))
    keys, known = [*varied, "seed"], columns[columns.index("seed") + 1 :]
    with understanding(table):
        names = list(dict.fromkeys(_resolve(name, known) for name in wanted)) or _usual(known, done)
        values = {row["point"]: [_show(_value(row, name)) for name in names] for row in done}
    points = {row["point"]: folder / "points" / row["point"] for row in done}
    points = {name: path for name, path in points.items() if is_file(path / "summary.json")}
    summaries = {name: read_summary(path) for name, path in points.items()}
    limits = {name: re.split("[,:]", s.bottleneck)[0] for name, s in summaries.items() if s.bottleneck}
    sections = [Section("Command", [Verbatim(command)])]
    if failed:
        listed = [[row[name] for name in ("point", *keys, "status")] for row in failed]
        sections.append(Section("Failed points", _table(["point", *keys, "status"], listed)))
    meanings = _meanings(points.values())
    for number, name in enumerate(names if done else (), 1):
        sections.append(_curves(name, number, varied or ["seed"], rows, meanings.get(name)))
    if first := next(iter(points), None):
        sections += machine_section(points[first], summaries[first].workloads, f"At point {first}. ")
    if done:
        listed = [[r["point"], *(r[k] for k in keys), *values[r["point"]], limits.get(r["point"], "")] for r in done]
        sections.append(Section("Points", _table(["point", *keys, *map(_short, names), "bottleneck"], listed)))
    lead = f"{len(done):,} of {len(rows):,} points finished."
    if limits:
        counts = [
            f"{limit} in {list(limits.values()).count(limit):,} of them" for limit in dict.fromkeys(limits.values())
        ]
        lead += f" Bottleneck: {'; '.join(counts)}."
    return Page(f"{folder.resolve().name}: a sweep over {', '.join(varied) or 'seeds'}", lead, sections)


def positions(texts: Iterable[str]) -> dict[str, float] | None:
    """Each value as a number, in their order, if all are of one kind of quantity."""
    distinct = list(dict.fromkeys(texts))
    for parse in _PARSERS:
        with contextlib.suppress(ValueError, OverflowError):
            return dict(sorted(((text, float(parse(text))) for text in distinct), key=lambda each: each[1]))
    return None


def _ordered(rows: Sequence[Row], name: str) -> list[str]:
    texts = [row[name] for row in rows]
    return list(positions(texts) or dict.fromkeys(texts))


def _value(row: Row, name: str) -> float:
    value = float(row[name] or "nan")
    return value if math.isfinite(value) else math.nan


def _show(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1e6 else f"{value:,.6g}"


def _short(name: str) -> str:
    return name.removeprefix("system.").removeprefix("workload.")


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str | Table]:
    cut = [f"The first {MOST_ROWS:,} of {len(rows):,}; results.csv has all."] * (len(rows) > MOST_ROWS)
    return [*cut, Table(columns, rows[:MOST_ROWS])]


def _resolve(name: str, known: Sequence[str]) -> str:
    """A full name, or an ending that only one has."""
    found = [name] if name in known else [each for each in known if each.endswith(f".{name}")]
    if len(found) > 1:
        raise UserError(
            f"--stat {name} could be {', '.join(found[:3])}{' or others' * (len(found) > 3)}; give one in full"
        )
    if not found:
        hint = suggestion(name, [*known, *map(_short, known)])
        raise UserError(f"results.csv has no statistic {excerpt(name)}{hint if hint.endswith('?') else ''}")
    return found[0]


def _usual(known: Sequence[str], done: Sequence[Row]) -> list[str]:
    names = []
    for ending in USUAL:
        own = [name for name in known if f".{name}".endswith(f".{ending}") and name.count(".") <= 2]
        nearest = [name for name in own if name.count(".") == min(each.count(".") for each in own)]
        if len(nearest) == 1 and any(_value(row, nearest[0]) > 0 for row in done):
            names += nearest
    if any(name.endswith(".iterationTime") for name in names):  # A run's length is then a choice of the simulator's.
        names = [name for name in names if name != "simSeconds"]
    return names[:MOST_USUAL]


def _meanings(points: Iterable[Path]) -> dict[str, tuple[str, str]]:
    """Descriptions and units by name, from the stats.txt of the first and the last point."""
    paths = [point / "stats.txt" for point in points]
    texts = (read_text(path, MAX_BYTES) for path in {*paths[:1], *paths[-1:]} if is_file(path))
    line = re.compile(r"^(\S+) [^#\n]*# (.*?) \((\(\S+\)|\S+)\)$", re.MULTILINE)
    return {name: (about, unit.strip("()")) for text in texts for name, about, unit in line.findall(text)}


def _x_axis(name: str, rows: Sequence[Row]) -> tuple[dict[str, float], Axis]:
    numbers = positions(row[name] for row in rows)
    places = numbers or {text: float(place) for place, text in enumerate(_ordered(rows, name))}
    low, high = min(places.values()), max(places.values())
    steps = {round(b - a, 12) for a, b in zip(places.values(), list(places.values())[1:], strict=False)}
    log = bool(numbers) and low > 0 and high >= 4 * low and len(steps) > 1
    ticks = {place: text for text, place in list(places.items())[:: math.ceil(len(places) / 12) if numbers else 1]}
    return places, Axis(name, log, ticks, (None, None) if numbers else (-0.5, high + 0.5))


def _curves(
    name: str, number: int, varied: Sequence[str], rows: Sequence[Row], meaning: tuple[str, str] | None
) -> Section:
    """The quantity with the most values runs along x, the next has a curve for each, and the rest make panels."""
    along, *others = sorted(
        varied, key=lambda v: (not positions(r[v] for r in rows) or len(_ordered(rows, v)) < 2, -len(_ordered(rows, v)))
    )
    across, rest = others[:1], others[1:]
    places, x = _x_axis(along, rows)
    groups: dict[tuple[str, ...], dict[tuple[str, str], list[float]]] = {}
    for row in rows:
        panel = groups.setdefault(tuple(row[each] for each in rest), {})
        panel.setdefault((row[across[0]] if across else "", row[along]), []).append(
            _value(row, name) if row["status"] == "ok" else math.nan
        )
    labels = _ordered(rows, across[0]) if across else [""]
    seeds = [values for panel in groups.values() for values in panel.values()]
    present = [value for values in seeds if not any(map(math.isnan, values)) for value in values]
    if not present:
        return Section(name, ["No point has a value of it for all of its seeds."])
    log = min(present) > 0 and max(present) > 50 * min(present)
    unit = f" ({meaning[1].lower()})" if meaning and meaning[1] not in ("Count", "Ratio") else ""
    y = Axis(_short(name) + unit, log, limits=(0 if not log and min(present) >= 0 else None, None))
    joined = bool(positions(places))  # A line between names would suggest values between them.
    orders = [_ordered(rows, each) for each in rest]
    panels = []
    for key in sorted(groups, key=lambda key: [order.index(v) for order, v in zip(orders, key, strict=True)])[
        :MOST_PANELS
    ]:
        series = []
        for label in labels[:MOST_SERIES]:
            means, lows, highs = zip(*(_spread(groups[key].get((label, text), [])) for text in places), strict=True)
            ranges = list(zip(lows, highs, strict=True)) if max(map(len, seeds)) > 1 else []
            look: Look = "points" if joined else "marks"
            series.append(Series(label if across else None, list(places.values()), means, look, ranges=ranges))
        panels.append(Lines(series, x, y, ", ".join(f"{n}={v}" for n, v in zip(rest, key, strict=True))))
    columns = min(len(panels), 3)
    size = (
        6.5 if columns == 1 else 8.3,
        0.7 + 2.5 * math.ceil(len(panels) / columns) + 0.2 * (min(len(labels), MOST_SERIES) // 3),
    )
    caption = " ".join([f"{meaning[0] if meaning else name}.", *_caveats(seeds, len(labels), len(groups))])
    stem = f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', _short(name))[:60]}"
    return Section(name, [Picture(stem, Chart(panels, size, columns, True, "".join(across)), caption)])


def _spread(values: Sequence[float]) -> tuple[float, float, float]:
    """Mean, least and most. If a seed has no value, the mean of the rest would not compare with the others."""
    if not values or any(map(math.isnan, values)):
        return math.nan, math.nan, math.nan
    return statistics.fmean(values), min(values), max(values)


def _caveats(seeds: Sequence[Sequence[float]], curves: int, panels: int) -> Iterator[str]:
    fewest, most = min(map(len, seeds)), max(map(len, seeds))
    if most > 1:
        yield f"Means of {f'{fewest} to ' * (fewest < most)}{most} seeds; bars run from the least to the most."
    if gaps := sum(any(map(math.isnan, values)) for values in seeds):
        yield f"Left out, since a seed failed or has no value: {gaps:,} of {len(seeds):,}."
    if curves > MOST_SERIES:
        yield f"Only the first {MOST_SERIES} of {curves:,} curves are drawn."
    if panels > MOST_PANELS:
        yield f"Only the first {MOST_PANELS} of {panels:,} panels are drawn."
