"""What a sweep is to run: a script, the values to vary, and the points that they make."""

from __future__ import annotations

import csv
import itertools
import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from archsim.config import units
from archsim.core.errors import UserError, excerpt
from archsim.io.reading import digest, is_file

FORMAT_VERSION = 1
MAX_POINTS = 10_000
SEED = "seed"
_NAME = re.compile(r"\w[\w.\[\]:, -]*")  # A flag, or a path such as system.nodelet[0,2].cores.
_RESERVED_NAMES = ("point", "status", "P", "param")  # Columns of the table, and the flag that takes paths.
_MAX_FILE_NAME = 255
_READABLE_CHARACTERS = 80  # Of a point's name, which a digest follows.
_DIGEST_CHARACTERS = 10


class Setting(NamedTuple):
    """One value of one flag or parameter."""

    name: str  # A flag without its dashes or, if it has a dot, a -P path.
    shown: str  # The value as the user wrote it.
    value: str  # The value as the script gets it: a file beside a sweep's YAML file has that folder in front.

    @property
    def is_path(self) -> bool:
        """Whether the name is a -P path, and not a flag."""
        return "." in self.name


class Axis(NamedTuple):
    """A varied flag or parameter, with a setting for each of its values."""

    name: str
    settings: list[Setting]


class Point(NamedTuple):
    """One combination of the varied values, which is one run of the script."""

    name: str  # Of its folder. It depends only on the varied values, so that a wider sweep finds the folder again.
    varied: tuple[Setting, ...]

    def label(self) -> str:
        """Returns the varied values for a message, as in 'nodelets=8 caches=true'."""
        return " ".join(f"{name}={shown if shown.isprintable() else repr(shown)}" for name, shown, _ in self.varied)


@dataclass
class SweepPlan:
    """A script, the settings that all points share, and the axes along which the points differ."""

    command: list[str]  # The script, and its arguments from the command line.
    fixed: list[Setting] = field(default_factory=list)  # From the `flags` of a YAML file.
    axes: list[Axis] = field(default_factory=list)

    def columns(self) -> list[str]:
        """Returns the varied names, without the seed, which has a column in every sweep's table."""
        return [axis.name for axis in self.axes if axis.name != SEED]

    def vary(self, name: str, values: list[str], folder: Path = Path()) -> None:
        """Adds an axis. A value that names a file is looked for in `folder` first."""
        name = name.strip().lstrip("-")
        if not _NAME.fullmatch(name) or name in _RESERVED_NAMES:
            raise UserError(f"{excerpt(name)} cannot be varied; name a flag or a -P path")
        if not values or "" in values:
            raise UserError(f"a value of {name} is empty; write None to clear a -P parameter")
        if name in (SEED, "root.seed"):
            name = SEED
            values = [str(whole_number("a seed", value, minimum=0)) for value in values]
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise UserError(f"{name} has the value {excerpt(repeated[0])} twice")
        if any(canonical(axis.name) == canonical(name) for axis in self.axes):
            how = ": by its values and by repeats" if name == SEED else ""
            raise UserError(f"{name} is varied twice{how}")
        self._require_room(len(values))
        self.axes.append(Axis(name, [Setting(name, value, file_beside(folder, value)) for value in values]))

    def repeat(self, count_text: str) -> None:
        """Adds an axis of that many seeds, from the seed that is given, or else from 0."""
        count = whole_number("repeats", count_text, minimum=1)
        self._require_room(count)
        first = whole_number("a seed", self._take_out_seed(), minimum=0)
        self.vary(SEED, [str(seed) for seed in range(first, first + count)])

    def points(self) -> list[Point]:
        """Returns every combination of the axes' values. The seed changes fastest, and then the last axis."""
        if not self.axes:
            raise UserError("there is nothing to vary; add, for example, --vary nodelets=8,16 or --repeats 5")
        given = self._names_on_command_line() | {canonical(setting.name) for setting in self.fixed}
        for axis in self.axes:
            if canonical(axis.name) in given:
                raise UserError(f"{axis.name} is both varied and given one value; remove one of the two")
        seed_last = sorted(self.axes, key=lambda axis: axis.name == SEED)
        combinations = itertools.product(*(axis.settings for axis in seed_last))
        return [Point(_point_name(varied), varied) for varied in combinations]

    def shared_settings(self) -> list[Setting]:
        """Returns the fixed settings that the command line does not override."""
        overridden = self._names_on_command_line()
        return [setting for setting in self.fixed if canonical(setting.name) not in overridden]

    def settings_of(self, point: Point) -> list[Setting]:
        """Returns all the settings that a point adds to the command.

        The flags are sorted, so that reordering the axes leaves finished points valid. The -P paths keep their
        order, since a later one overrides an earlier one.
        """
        paths = [setting for setting in point.varied if setting.is_path]
        flags = [setting for setting in point.varied if not setting.is_path]
        return [*self.shared_settings(), *paths, *sorted(flags, key=lambda setting: canonical(setting.name))]

    def _take_out_seed(self) -> str:
        """Removes the seed from the fixed settings and from the command, and returns it. Without one, it is '0'."""
        seed = "0"
        for setting in [setting for setting in self.fixed if setting.name == SEED]:
            seed = setting.value
            self.fixed.remove(setting)
        words = iter(self.command)
        self.command = []
        for word in words:
            flag, _, value = word.partition("=")
            if flag == "--seed":
                seed = value or next(words, "")
            else:
                self.command.append(word)
        return seed

    def _names_on_command_line(self) -> set[str]:
        """Returns the flags and the -P paths that the command sets, in their canonical form."""
        names = set()
        for before, word in itertools.pairwise(self.command):
            if before in ("-P", "--param") or word.startswith(("-P", "--param=")):
                assignment = word.removeprefix("-P").removeprefix("--param=")
                names.add(assignment.partition("=")[0])
            elif word.startswith("--"):
                flag = word.partition("=")[0]
                names.add(flag.removeprefix("--").removeprefix("no-"))
        return set(map(canonical, names))

    def _require_room(self, new_values: int) -> None:
        """Raises UserError if an axis with that many values would make too many points."""
        count = new_values * math.prod(len(axis.settings) for axis in self.axes)
        if count > MAX_POINTS:
            raise UserError(f"a sweep has at most {MAX_POINTS:,} points, and this one has {count:,} or more")


def canonical(name: str) -> str:
    """Returns a flag's name with dashes for its underscores. A -P path stays as it is."""
    return name if "." in name else name.replace("_", "-")


def split_values(text: str) -> list[str]:
    """Splits a list such as 'a, b, "c,d"' at the commas that are outside double quotes."""
    try:
        return [value.strip() for value in next(csv.reader([text], skipinitialspace=True, strict=True))]
    except csv.Error:
        raise UserError(f"{excerpt(text)} is not values with commas between them; check its quotes") from None


def file_beside(folder: Path, value: str) -> str:
    """Returns a value with the folder in front if it names something in that folder, and else unchanged.

    A value without a slash may be a preset's name, so a folder or a Chakra trace's prefix needs a slash to count.
    """
    if folder == Path() or Path(value).is_absolute():
        return value
    there = folder / value
    if is_file(there):
        return str(there)
    if "/" in value and len(value) <= _MAX_FILE_NAME and (there.is_dir() or is_file(f"{there}.0.et")):
        return str(there)
    return value


def whole_number(what: str, text: str, minimum: int) -> int:
    """Parses a whole number, or raises a UserError that calls it `what`."""
    with suppress(ValueError):
        if (number := units.parse_int(text)) >= minimum:
            return number
    raise UserError(f"{what} must be a whole number from {minimum} up, not {excerpt(text)}")


def _point_name(varied: tuple[Setting, ...]) -> str:
    """Returns a name such as 'caches-true_nodelets-8_5f0c2a91d3', which is safe for a folder and unique."""
    pairs = sorted((canonical(setting.name), setting.shown) for setting in varied)
    readable = "_".join(f"{name.rpartition('.')[2]}-{value.rpartition('/')[2]}" for name, value in pairs)
    safe = re.sub(r"[^A-Za-z0-9._-]+", "", readable)[:_READABLE_CHARACTERS].lstrip(".-")
    return f"{safe}_{digest(pairs)[:_DIGEST_CHARACTERS]}"
