"""What a sweep is to run: its description, from flags or YAML, and the points that it stands for."""

from __future__ import annotations

import csv
import itertools
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import yaml

from archsim.config import units
from archsim.config.yaml_file import entries_of, error_at, read_document, text_of
from archsim.core.errors import UserError, excerpt, suggestion
from archsim.io.notices import announce_code
from archsim.io.reading import digest, is_file

FORMAT_VERSION = 1
MAX_POINTS = 10_000
_KEYS = ("version", "description", "script", "flags", "vary", "repeats")


class Setting(NamedTuple):
    name: str  # A flag without its dashes or, if it has a dot, a -P path.
    shown: str  # As the user wrote it.
    value: str  # As the script gets it: a file beside a description has its folder in front.


class Point(NamedTuple):
    name: str  # Its folder. It depends only on what is varied, so a wider sweep finds it again.
    varied: tuple[Setting, ...]

    def label(self) -> str:
        return " ".join(f"{s.name}={s.shown if s.shown.isprintable() else repr(s.shown)}" for s in self.varied)


@dataclass
class SweepPlan:
    command: list[str]  # The script, and its arguments from the command line.
    fixed: list[Setting] = field(default_factory=list)
    axes: list[list[Setting]] = field(default_factory=list)

    def columns(self) -> list[str]:
        return [axis[0].name for axis in self.axes if axis[0].name != "seed"]

    def vary(self, name: str, values: list[str], folder: Path = Path()) -> None:
        name = name.strip().lstrip("-")
        if not re.fullmatch(r"\w[\w.\[\]:, -]*", name) or name in ("point", "status", "P", "param"):
            raise UserError(f"{excerpt(name)} cannot be varied; name a flag or a -P path")
        if not values or "" in values:
            raise UserError(f"a value of {name} is empty; write None to clear a -P parameter")
        if name in ("seed", "root.seed"):
            name, values = "seed", [str(_whole("a seed", value, 0)) for value in values]
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise UserError(f"{name} has the value {excerpt(repeated[0])} twice")
        if any(canonical(axis[0].name) == canonical(name) for axis in self.axes):
            raise UserError(f"{name} is varied twice" + ": by its values and by repeats" * (name == "seed"))
        self._require_room(len(values))
        self.axes.append([Setting(name, value, _beside(folder, value)) for value in values])

    def repeat(self, text: str) -> None:
        """Varies the seed, from the one that is given or else from 0."""
        count, first = _whole("repeats", text, 1), "0"
        self._require_room(count)
        for setting in [s for s in self.fixed if s.name == "seed"]:
            first = setting.value
            self.fixed.remove(setting)
        words, self.command = iter(self.command), []
        for word in words:
            if word.partition("=")[0] == "--seed":
                first = word.partition("=")[2] or next(words, "")
            else:
                self.command.append(word)
        start = _whole("a seed", first, 0)
        self.vary("seed", [str(seed) for seed in range(start, start + count)])

    def points(self) -> list[Point]:
        """Every combination. The last axis changes fastest, but for the seed, which is faster still."""
        if not self.axes:
            raise UserError("there is nothing to vary; add, for example, --vary nodelets=8,16 or --repeats 5")
        given = self._given() | {canonical(setting.name) for setting in self.fixed}
        for name in (axis[0].name for axis in self.axes):
            if canonical(name) in given:
                raise UserError(f"{name} is both varied and given one value; remove one of the two")
        axes = sorted(self.axes, key=lambda axis: axis[0].name == "seed")
        return [Point(_folder_name(varied), varied) for varied in itertools.product(*axes)]

    def settings(self, point: Point | None = None) -> list[Setting]:
        """Flags have no order, but a later -P path overrides an earlier one."""
        given = self._given()  # The command line overrides a description.
        varied = sorted(point.varied if point else (), key=lambda s: "." if "." in s.name else canonical(s.name))
        return [*(setting for setting in self.fixed if canonical(setting.name) not in given), *varied]

    def _given(self) -> set[str]:
        names = set()
        for before, word in itertools.pairwise(self.command):
            if before in ("-P", "--param") or word.startswith(("-P", "--param=")):
                names.add(word.removeprefix("-P").removeprefix("--param=").partition("=")[0])
            elif word.startswith("--"):
                names.add(word[2:].partition("=")[0].removeprefix("no-"))
        return set(map(canonical, names))

    def _require_room(self, factor: int) -> None:
        if (count := factor * math.prod(map(len, self.axes))) > MAX_POINTS:
            raise UserError(f"a sweep has at most {MAX_POINTS:,} points, and this one has {count:,} or more")


def canonical(name: str) -> str:
    return name if "." in name else name.replace("_", "-")


def split_values(text: str) -> list[str]:
    """At commas, but for those inside double quotes."""
    try:
        return [value.strip() for value in next(csv.reader([text], skipinitialspace=True, strict=True))]
    except csv.Error:
        raise UserError(f"{excerpt(text)} is not values with commas between them; check its quotes") from None


def read_plan(path: Path, arguments: list[str]) -> tuple[SweepPlan, str | None]:
    """A description with further arguments for its script, and its number of repeats."""
    document = read_document(path)
    entries = entries_of(path, document)
    version = text_of(path, *entries["version"]) if "version" in entries else str(FORMAT_VERSION)
    if version not in (str(FORMAT_VERSION), f"{FORMAT_VERSION}.0"):
        raise error_at(path, entries["version"][0], f"this release reads version 1, not {excerpt(version)}")
    for name, (key, _) in entries.items():
        if name not in _KEYS:
            raise error_at(path, key, f"a sweep has no key {excerpt(name)}{suggestion(name, _KEYS)}")
    if "script" not in entries:
        raise error_at(path, document, "the file needs 'script', such as 'script: se.py'")
    plan = SweepPlan([_beside(path.parent, text_of(path, *entries["script"])), *arguments])
    for key, node in entries_of(path, entries["flags"][1]).values() if "flags" in entries else ():
        if not (value := text_of(path, key, node)):
            raise error_at(path, key, f"'{key.value}' needs a value")
        plan.fixed.append(Setting(key.value.strip().lstrip("-"), value, _beside(path.parent, value)))
    for key, node in entries_of(path, entries["vary"][1]).values() if "vary" in entries else ():
        listed = isinstance(node, yaml.SequenceNode)
        texts = [text_of(path, key, item) for item in (node.value if listed else [node])]
        try:
            plan.vary(key.value, texts if listed else split_values(texts[0]), path.parent)
        except UserError as error:
            raise error_at(path, key, str(error)) from None
    for name in (plan.command[0], *(setting.value for axis in (plan.fixed, *plan.axes) for setting in axis)):
        if name.lower().endswith(".py") and is_file(name):
            announce_code(name, path)
    if "repeats" not in entries:
        return plan, None
    repeats = text_of(path, *entries["repeats"])
    try:
        _whole("repeats", repeats, 1)
    except UserError as error:
        raise error_at(path, entries["repeats"][0], str(error)) from None
    return plan, repeats


def _beside(folder: Path, text: str) -> str:
    """A name without a slash may be a preset's, so only a file counts then, and not a folder or a prefix."""
    if folder == Path() or Path(text).is_absolute():
        return text
    there = folder / text
    named = "/" in text and len(text) < 256 and (there.is_dir() or is_file(f"{there}.0.et"))
    return str(there) if is_file(there) or named else text


def _whole(what: str, text: str, minimum: int) -> int:
    try:
        if (number := units.parse_int(text)) >= minimum:
            return number
    except ValueError:
        pass
    raise UserError(f"{what} must be a whole number from {minimum} up, not {excerpt(text)}")


def _folder_name(varied: tuple[Setting, ...]) -> str:
    pairs = sorted((canonical(setting.name), setting.shown) for setting in varied)
    readable = "_".join(f"{name.rpartition('.')[2]}-{value.rpartition('/')[2]}" for name, value in pairs)
    return f"{re.sub(r'[^A-Za-z0-9._-]+', '', readable)[:80].lstrip('.-')}_{digest(pairs)[:10]}"
