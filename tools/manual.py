"""Writes measured figures into the README and the manual, or checks that those hold them already."""

import hashlib
import re
import string
from collections.abc import Iterable, Sequence
from pathlib import Path

from archsim.report.charts import Chart

PROJECT = Path(__file__).resolve().parent.parent
NUMBER = r"([-+]?\d+(?:,\d{3})*(?:\.\d+)?%?)"
DIGEST_KEY = "archsim-data"  # In a picture's metadata.


class MissingData(Exception):
    """A figure needs a file that is not in the repository, and the file is absent."""


class Manual:
    """The pages, by their paths from `root`.

    If `check` is set, nothing is written, and each figure that differs becomes one of the `faults`.
    """

    def __init__(self, root: Path, data: Path, check: bool) -> None:
        self.faults: list[str] = []
        self._root, self._data, self._check = root, data, check

    def data_file(self, name: str) -> Path:
        """One of other people's files, which tools/validation/measurements/README.md lists."""
        if not (self._data / name).is_file():
            raise MissingData(f"{name} is not in {self._data}")
        return self._data / name

    def phrase(self, page: str, template: str, *values: float) -> None:
        """Puts numbers into the one place where the page reads as the template, such as 'gains {:.1f} times'."""
        parts = list(string.Formatter().parse(template))
        pattern = "".join(_loosely(words) + (NUMBER if spec is not None else "") for words, _, spec, _ in parts)
        specs = [spec for _, _, spec, _ in parts if spec is not None]
        self._replace(page, pattern, [format(value, spec) for value, spec in zip(values, specs, strict=True)], template)

    def block(self, page: str, name: str, lines: Iterable[str]) -> None:
        """Replaces the paragraph that follows the line `<!-- name -->`."""
        marker = f"<!-- {name} -->"
        self._replace(page, re.escape(marker) + r"\n((?:.+\n)*)", ["".join(f"{line}\n" for line in lines)], marker)

    def table(self, page: str, name: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.block(page, name, table_lines(columns, rows))

    def plot(self, page: str, chart: Chart) -> None:
        """Draws a PNG. It carries a digest of what it shows, since its pixels depend on matplotlib's version."""
        from PIL import Image, PngImagePlugin

        from archsim.report import drawing

        path = self._root / page
        rounded = re.sub(r"\d+\.\d+(e[-+]\d+)?", lambda number: f"{float(number[0]):.5g}", repr(chart))
        digest = hashlib.sha256(rounded.encode()).hexdigest()
        if path.exists() and Image.open(path).info.get(DIGEST_KEY) == digest:
            return
        if self._check:
            self.faults.append(f"{page} shows other values than were measured")
            return
        drawing.save(chart, path, dpi=110)
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text(DIGEST_KEY, digest)
        Image.open(path).copy().save(path, pnginfo=metadata)

    def claim(self, page: str, words: str, holds: bool) -> None:
        """A conclusion that the page states in these words. If it no longer holds, a person must rewrite it."""
        self._replace(page, _loosely(words), [], words)
        self.require(holds, f'{page} says "{words}", which the measurements no longer show')

    def require(self, holds: bool, fault: str) -> None:
        if not holds:
            self.faults.append(fault)

    def _replace(self, page: str, pattern: str, texts: Sequence[str], place: str) -> None:
        """Gives each of the pattern's groups its new text."""
        path = self._root / page
        old = path.read_text(encoding="utf-8")
        matches = list(re.finditer(pattern, old))
        if len(matches) != 1:
            self.faults.append(f'{page} must have "{place}" once, and has it {len(matches)} times')
            return
        (match,), new = matches, old
        for group, text in reversed(list(enumerate(texts, 1))):
            new = new[: match.start(group)] + text + new[match.end(group) :]
        if new != old and self._check:
            line = old.count("\n", 0, match.start()) + 1
            self.faults.append(f"{page}:{line}: {_difference(match.groups(), texts)}")
        elif new != old:
            path.write_text(new, encoding="utf-8")


def table_lines(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    return [f"| {' | '.join(map(str, row))} |" for row in (columns, ["---"] * len(columns), *rows)]


def _loosely(words: str) -> str:
    """A pattern for the words, wherever the page breaks its lines."""
    return r"\s+".join(map(re.escape, words.split(" ")))


def _difference(stated: Sequence[str], measured: Sequence[str]) -> str:
    old, new = ([line for text in texts for line in text.splitlines()] for texts in (stated, measured))
    first = next(((a, b) for a, b in zip(old, new, strict=False) if a != b), None)
    if first is None:
        return f"it has {len(old)} lines, but {len(new)} were measured"
    return f"it says {first[0]}, but {first[1]} was measured"
