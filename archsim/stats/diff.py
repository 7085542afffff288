"""Compares two runs' statistics."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import NamedTuple

from archsim.stats.writer import format_value

Dumps = Sequence[Mapping[str, float]]


class Difference(NamedTuple):
    dump: int  # From 1.
    name: str
    old: float | None  # None where the statistic is absent.
    new: float | None

    @property
    def change(self) -> float:
        """(new - old) / |old|, and infinite where that has no meaning."""
        if self.old is None or self.new is None or not self.old or not _finite_difference(self.new, self.old):
            return math.inf
        return (self.new - self.old) / abs(self.old)


def differences(old: Dumps, new: Dumps, rtol: float = 0.0, ignore: Sequence[str] = ()) -> list[Difference]:
    """What differs, dump by dump and the largest change first. `host*` is always ignored."""
    globs = ["host*", *([ignore] if isinstance(ignore, str) else ignore)]
    found: list[Difference] = []
    empty: Mapping[str, float] = {}
    for dump, (before, after) in enumerate(zip_longest(old, new, fillvalue=empty), 1):
        for name in {**before, **after}:
            a, b = before.get(name), after.get(name)
            if a is None or b is None or not _same(a, b, rtol):
                plain = name.partition("#")[0].partition("|")[0]
                if not any(fnmatchcase(n, glob) for glob in globs for n in (name, plain)):
                    found.append(Difference(dump, name, a, b))
    return sorted(found, key=lambda difference: (difference.dump, -abs(difference.change)))


def _finite_difference(a: float, b: float) -> bool:
    return math.isfinite(float(a) - float(b))  # The difference of two whole numbers might not fit in a float.


def _same(a: float, b: float, rtol: float) -> bool:
    if a == b or (math.isnan(a) and math.isnan(b)):
        return True
    return _finite_difference(a, b) and abs(a - b) <= rtol * max(abs(a), abs(b))


def format_differences(found: Sequence[Difference], numbered: bool = False) -> str:
    """A line for each difference, and a count. `numbered` says which dump each is in."""
    if not found:
        return "no differences"
    width = min(72, max(len(difference.name) for difference in found))
    lines = []
    for difference in found:
        old, new = ("-" if value is None else format_value(value) for value in (difference.old, difference.new))
        change = f"{100 * difference.change:+.3g}%" if abs(difference.change) < 9.99 else ""
        note = "added" if difference.old is None else "removed" if difference.new is None else change
        dump = f"dump {difference.dump}: " if numbered else ""
        lines.append(f"{dump}{difference.name:<{width}} {old:>16} -> {new:<16} {note}".rstrip())
    added, removed = sum(d.old is None for d in found), sum(d.new is None for d in found)
    return "\n".join([*lines, f"{len(found) - added - removed} changed, {added} added, {removed} removed"])
