"""Compares two runs' statistics."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import NamedTuple

from archsim.stats.headline import HEADLINES
from archsim.stats.writer import format_value

Dumps = Sequence[Mapping[str, float]]
_MAX_NAME_WIDTH = 72
_MAX_SHOWN_CHANGE = 9.99  # A larger change says little as a percentage.


class Difference(NamedTuple):
    """A statistic whose value differs between two runs, or that only one of them has."""

    dump: int  # From 1.
    name: str
    old: float | None  # None where the statistic is absent.
    new: float | None

    @property
    def change(self) -> float:
        """The relative change, (new - old) / |old|. It is infinite where that has no meaning."""
        if self.old is None or self.new is None or not self.old or not _finite_difference(self.new, self.old):
            return math.inf
        return (self.new - self.old) / abs(self.old)


def differences(old: Dumps, new: Dumps, rtol: float = 0.0, ignore: Sequence[str] = ()) -> list[Difference]:
    """Returns the statistics that differ by more than the share `rtol`, dump by dump.

    In each dump the HEADLINES come first, and then the others, from the largest change on, and last those that only
    one run has. Names that match a glob in `ignore` are left out, and so is `host*`.
    """
    globs = ["host*", ignore] if isinstance(ignore, str) else ["host*", *ignore]
    found: list[Difference] = []
    empty: Mapping[str, float] = {}
    for dump, (before, after) in enumerate(zip_longest(old, new, fillvalue=empty), 1):
        for name in {**before, **after}:
            old_value = before.get(name)
            new_value = after.get(name)
            differs = old_value is None or new_value is None or not _same(old_value, new_value, rtol)
            if differs and not _matches(name, globs):
                found.append(Difference(dump, name, old_value, new_value))
    place_of = {name: place for place, name in enumerate(HEADLINES)}

    def order(each: Difference) -> tuple[int, int, bool, float]:
        is_in_one_run = each.old is None or each.new is None
        return each.dump, place_of.get(each.name, len(HEADLINES)), is_in_one_run, -abs(each.change)

    return sorted(found, key=order)


def _matches(name: str, globs: Sequence[str]) -> bool:
    """Returns whether a glob matches the name, with or without the `#n` or `|n` that `read_stats` may add."""
    plain = name.partition("#")[0].partition("|")[0]
    return any(fnmatchcase(name, glob) or fnmatchcase(plain, glob) for glob in globs)


def _finite_difference(a: float, b: float) -> bool:
    return math.isfinite(float(a) - float(b))  # The difference of two whole numbers might not fit in a float.


def _same(a: float, b: float, rtol: float) -> bool:
    if a == b or (math.isnan(a) and math.isnan(b)):
        return True
    return _finite_difference(a, b) and abs(a - b) <= rtol * max(abs(a), abs(b))


def format_differences(found: Sequence[Difference], numbered: bool = False) -> str:
    """Returns a line per difference, and then their count. With `numbered`, each line says which dump it is in."""
    if not found:
        return "no differences"
    width = min(_MAX_NAME_WIDTH, max(len(difference.name) for difference in found))
    lines = []
    for difference, before in zip(found, [found[0], *found], strict=False):
        if before.name in HEADLINES and difference.name not in HEADLINES:
            lines.append("")
        old = "-" if difference.old is None else format_value(difference.old)
        new = "-" if difference.new is None else format_value(difference.new)
        dump = f"dump {difference.dump}: " if numbered else ""
        lines.append(f"{dump}{difference.name:<{width}} {old:>16} -> {new:<16} {_note(difference)}".rstrip())
    added = sum(difference.old is None for difference in found)
    removed = sum(difference.new is None for difference in found)
    return "\n".join([*lines, f"{len(found) - added - removed} changed, {added} added, {removed} removed"])


def _note(difference: Difference) -> str:
    """Returns the last column of a difference's line: "added", "removed", a percentage, a factor, or nothing."""
    if difference.old is None:
        return "added"
    if difference.new is None:
        return "removed"
    if abs(difference.change) < _MAX_SHOWN_CHANGE:
        return f"{100 * difference.change:+.3g}%"
    return f"{difference.new / difference.old:,.0f} times" if math.isfinite(difference.change) else ""
