"""What a sweep is to run: a script, the values to vary, and the points that they make."""

from __future__ import annotations

import csv
import itertools
import math
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from archsim.config import units
from archsim.core.errors import UserError, excerpt, suggestion
from archsim.io.reading import digest, is_file

FORMAT_VERSION = 1
MAX_POINTS = 10_000
SEED = "seed"
CASE = "case"
WITHOUT = "--without"  # Among a case's flags, it names a varied or tied name that the case does not get.
_NAME = re.compile(r"\w[\w.\[\]:, -]*")  # A flag, or a path such as system.nodelet[0,2].cores.
_QUANTITY = re.compile(r"(?P<number>\d{1,30}(\.\d{1,30})?([eE][-+]?\d{1,2})?) ?(?P<unit>[A-Za-z/]*)", re.ASCII)
_RESERVED_NAMES = ("point", "status", "P", "param")  # Columns of the table, and the flag that takes paths.
_MAX_FILE_NAME = 255
_READABLE_CHARACTERS = 80  # Of a point's name, which a digest follows.
_DIGEST_CHARACTERS = 10


class Setting(NamedTuple):
    """One value of one flag or parameter."""

    name: str  # A flag without its dashes or, if it has a dot, a -P path.
    shown: str  # The value as the user wrote it.
    value: str  # The value as the script gets it: a file beside a sweep's YAML file has that folder in front.
    flags: tuple[str, ...] | None = None  # If it is a case, the arguments that it stands for. `shown` is its name.

    @property
    def is_path(self) -> bool:
        """Whether the name is a -P path, and not a flag."""
        return "." in self.name


class Axis(NamedTuple):
    """A varied flag or parameter, with a setting for each of its values. The cases are an axis too."""

    name: str
    settings: list[Setting]


class Tie(NamedTuple):
    """A flag or parameter whose value follows an axis."""

    name: str
    axis: str  # That axis's name.
    settings: dict[str, Setting]  # By the axis's value, as it is shown.


class Point(NamedTuple):
    """One combination of the varied values, which is one run of the script."""

    name: str  # Of its folder. It depends only on the varied values, so that a wider sweep finds the folder again.
    varied: tuple[Setting, ...]  # Those of the axes, and then those that are tied to them.

    def label(self) -> str:
        """Returns the varied values for a message, as in 'nodelets=8 caches=true'."""
        return " ".join(f"{each.name}={printable(each.shown)}" for each in self.varied)


@dataclass
class SweepPlan:
    """A script, the settings that all points share, and the axes along which the points differ."""

    command: list[str]  # The script, and its arguments from the command line.
    fixed: list[Setting] = field(default_factory=list)  # From the `flags` of a YAML file.
    axes: list[Axis] = field(default_factory=list)
    ties: list[Tie] = field(default_factory=list)

    def columns(self) -> list[str]:
        """Returns the varied names, without the seed, which has a column in every sweep's table."""
        return [axis.name for axis in self.axes if axis.name != SEED]

    def tied_columns(self) -> Mapping[str, str]:
        """Returns the name of the axis that each tied name follows."""
        return {tie.name: tie.axis for tie in self.ties}

    def vary(self, name: str, values: list[str], folder: Path = Path()) -> None:
        """Adds an axis. A value that names a file is looked for in `folder` first."""
        name = self._new_name(name, values)
        if name == SEED:
            values = [str(whole_number("a seed", value, minimum=0)) for value in values]
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise UserError(f"{name} has the value {excerpt(repeated[0])} twice")
        self._require_room(len(values))
        self.axes.append(Axis(name, [Setting(name, value, file_beside(folder, value)) for value in values]))

    def add_cases(self, cases: Sequence[tuple[str, Sequence[str]]]) -> None:
        """Adds the first axis, whose values are names that each stand for some arguments of the script."""
        names = [name for name, _ in cases]
        if not all(map(str.strip, names)):
            raise UserError("a case needs a name, as in --case small='--nodelets 4'")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise UserError(f"two cases are named {excerpt(repeated[0])}")
        self._new_name(CASE, names)
        self._require_room(len(cases))
        self.axes.insert(0, Axis(CASE, [Setting(CASE, name, shlex.join(flags), tuple(flags)) for name, flags in cases]))

    def cases(self) -> dict[str, tuple[str, ...]]:
        """Returns each case's arguments, by its name."""
        return {each.shown: each.flags for axis in self.axes for each in axis.settings if each.flags is not None}

    def tie(self, name: str, rule: str, folder: Path = Path()) -> None:
        """Makes a name follow an axis, by a rule such as '64*nodelets', 'nodelets' or 'nodelets:256,512'."""
        _, colon, listed = rule.rpartition("]")[2].partition(":")  # An index of a path may hold a colon too.
        factor, _, axis_name = rule.removesuffix(colon + listed).rpartition("*")
        if re.search("[/+]", axis_name) or _QUANTITY.fullmatch(axis_name.strip()):
            raise UserError(f"{name} = {rule} is no rule; write it as 0.25*nodelets, nodelets or nodelets:256,512")
        axis = self.axis_named(axis_name.strip(), f"{name} cannot be tied to")
        shown = [setting.shown for setting in axis.settings]
        values = split_values(listed) if colon else shown
        if len(values) != len(shown):
            raise UserError(f"{name} is tied to {axis.name}, so it needs {len(shown)} values, not {len(values)}")
        if factor:
            values = [_multiplied(value, factor, f"{name} = {rule}") for value in values]
        name = self._new_name(name, values)
        if name == SEED:
            raise UserError("the seed cannot be tied; vary it, or give it to each case")
        settings = (Setting(name, value, file_beside(folder, value)) for value in values)
        self.ties.append(Tie(name, axis.name, dict(zip(shown, settings, strict=True))))

    def axis_named(self, name: str, purpose: str) -> Axis:
        """Returns an axis. `purpose` begins the message if there is none of that name."""
        axes = {canonical(axis.name): axis for axis in self.axes}
        if (axis := axes.get(canonical(name.lstrip("-")))) is None:
            raise UserError(f"{purpose} {excerpt(name)}, which is not varied{suggestion(name, axes)}")
        return axis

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
        given = _names_among(self.command[1:]) | {canonical(setting.name) for setting in self.fixed}
        cases = self.cases()
        for name in (*(axis.name for axis in self.axes if not (cases and axis.name == CASE)), *self.tied_columns()):
            if canonical(name) in given:
                raise UserError(f"{name} is both varied and given one value; remove one of the two")
            for case, flags in cases.items():
                if canonical(name) in _names_among(flags) and name not in self._left_out_by(flags):
                    raise UserError(
                        f"{name} is both varied and given by the case {excerpt(case)}; "
                        f"remove one of them, or add {WITHOUT} {name} to that case"
                    )
        for flags in cases.values():
            self._left_out_by(flags)  # This refuses a name that is not varied.
        seed_last = sorted(self.axes, key=lambda axis: axis.name == SEED)
        return list(map(self._point_of, itertools.product(*(axis.settings for axis in seed_last))))

    def shared_settings(self) -> list[Setting]:
        """Returns the fixed settings that the command line does not override."""
        overridden = _names_among(self.command[1:])
        return [setting for setting in self.fixed if canonical(setting.name) not in overridden]

    def settings_of(self, point: Point) -> list[Setting]:
        """Returns all the settings that a point adds to the command.

        The flags are sorted, so that reordering the axes leaves finished points valid. The -P paths keep their
        order, since a later one overrides an earlier one. A case overrides what all points share.
        """
        cases = [each._replace(flags=_split_without(each.flags)[0]) for each in point.varied if each.flags is not None]
        left_out = self.left_out_of(point)
        varied = [setting for setting in point.varied if setting.flags is None and setting.name not in left_out]
        paths = [setting for setting in varied if setting.is_path]
        flags = [setting for setting in varied if not setting.is_path]
        overridden = _names_among([flag for case in cases for flag in case.flags or ()])
        shared = [setting for setting in self.shared_settings() if canonical(setting.name) not in overridden]
        return [*shared, *cases, *paths, *sorted(flags, key=lambda setting: canonical(setting.name))]

    def hint_for(self, failure: str) -> str:
        """Returns what to add to the message of a point whose script refused a flag, or nothing."""
        if f"has no flag {WITHOUT}" in failure:
            return f"; {WITHOUT} stands among the flags of a --case"
        for name in (*self.columns(), *self.tied_columns()):
            if self.cases() and f"has no flag --{canonical(name)}" in failure:
                return f"; a case can do without it, by {WITHOUT} {name}"
        return ""

    def left_out_of(self, point: Point) -> set[str]:
        """Returns the varied and tied names that a point's case does without."""
        return {name for setting in point.varied for name in self._left_out_by(setting.flags or ())}

    def _left_out_by(self, flags: Sequence[str]) -> set[str]:
        """Returns the names that a case's flags leave out, with those that are tied to them."""
        known = {canonical(name): name for name in (*self.columns(), *self.tied_columns()) if name != CASE}
        names = set()
        for given in _split_without(flags)[1]:
            if canonical(given) not in known:
                raise UserError(f"{WITHOUT} has {excerpt(given)}, which is not varied{suggestion(given, known)}")
            names.add(known[canonical(given)])
        return names | {tie.name for tie in self.ties if tie.axis in names}

    def _point_of(self, on_axes: tuple[Setting, ...]) -> Point:
        shown = {setting.name: setting.shown for setting in on_axes}
        varied = (*on_axes, *(tie.settings[shown[tie.axis]] for tie in self.ties))
        return Point(_point_name(varied), varied)

    def _new_name(self, name: str, values: Sequence[str]) -> str:
        """Returns the name of a new axis or tie as the table has it. It refuses a bad name, and an empty value."""
        name = name.strip().lstrip("-")
        if not _NAME.fullmatch(name) or name in _RESERVED_NAMES:
            raise UserError(f"{excerpt(name)} cannot be varied; name a flag or a -P path")
        if not values or "" in values:
            raise UserError(f"a value of {name} is empty; write None to clear a -P parameter")
        name = SEED if name == "root.seed" else name
        if canonical(name) in map(canonical, (*(axis.name for axis in self.axes), *self.tied_columns())):
            how = ": by its values and by repeats" if name == SEED else ""
            raise UserError(f"{name} is varied twice{how}")
        return name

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

    def _require_room(self, new_values: int) -> None:
        """Raises UserError if an axis with that many values would make too many points."""
        count = new_values * math.prod(len(axis.settings) for axis in self.axes)
        if count > MAX_POINTS:
            raise UserError(f"a sweep has at most {MAX_POINTS:,} points, and this one has {count:,} or more")


def _split_without(flags: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """Returns those of a case's flags that are for the script, and the name after each --without."""
    for_script = []
    names = []
    words = iter(flags)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag == WITHOUT:
            names.append(value if equals else next(words, ""))
        else:
            for_script.append(word)
    return tuple(for_script), names


def _names_among(words: Sequence[str]) -> set[str]:
    """Returns the flags and the -P paths that some arguments set, in their canonical form."""
    names = set()
    for before, word in itertools.pairwise(["", *words]):
        if before in ("-P", "--param") or word.startswith(("-P", "--param=")):
            assignment = word.removeprefix("-P").removeprefix("--param=")
            names.add(assignment.partition("=")[0])
        elif word.startswith("--"):
            flag = word.partition("=")[0]
            names.add(flag.removeprefix("--").removeprefix("no-"))
    return set(map(canonical, names))


def _multiplied(value: str, factor: str, rule: str) -> str:
    """Returns a value times a factor. One of the two may have a unit: "4" times "2MiB" is "8MiB"."""
    left, right = (_QUANTITY.fullmatch(text.strip()) for text in (value, factor))
    if not left or not right or (left["unit"] and right["unit"]):
        raise UserError(f"{rule} cannot be worked out for {excerpt(value)}; list the values, as in nodelets:256,512")
    product = Decimal(left["number"]) * Decimal(right["number"])
    return f"{product.normalize():f}{left['unit']}{right['unit']}"


def printable(text: str) -> str:
    """Returns a user's text for a terminal: as it is, or quoted if it has control characters."""
    return text if text.isprintable() else repr(text)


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
