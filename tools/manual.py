"""Writes measured figures into the README and the manual, or checks that the pages already hold those figures.

A table is found by the line `<!-- name -->` above it. A figure in a sentence is found by the words around it, so
whoever rewords such a sentence must change the template in the tool that measures the figure.
"""

import hashlib
import re
import string
from collections.abc import Iterable, Sequence
from pathlib import Path

from archsim.report.charts import Chart

PROJECT = Path(__file__).resolve().parent.parent
NUMBER = r"([-+]?\d+(?:,\d{3})*(?:\.\d+)?%?)"
DIGEST_KEY = "archsim-data"  # The key under which a picture's metadata holds the digest of its data.
PLOT_DPI = 110


class MissingData(Exception):
    """A figure needs a file that is not in the repository, and the file is absent."""


class Manual:
    """Edits or checks the figures in the pages under `root`. A page is named by its path from `root`.

    `data` is the folder of other people's data. If `check` is set, nothing is written, and each figure that differs
    adds a message to `faults`.
    """

    def __init__(self, root: Path, data: Path, check: bool) -> None:
        self.faults: list[str] = []
        self._root = root
        self._data = data
        self._check = check

    def data_file(self, name: str) -> Path:
        """Returns the path of a file of other people's data. tools/validation/measurements/README.md lists them."""
        if not (self._data / name).is_file():
            raise MissingData(f"{name} is not in {self._data}")
        return self._data / name

    def phrase(self, page: str, template: str, *values: float) -> None:
        """Puts numbers into the one place where the page reads as the template, such as 'gains {:.1f} times'."""
        pattern = ""
        formats = []
        for words, _, number_format, _ in string.Formatter().parse(template):
            pattern += _across_lines(words)
            if number_format is not None:
                pattern += NUMBER
                formats.append(number_format)
        numbers = [format(value, number_format) for value, number_format in zip(values, formats, strict=True)]
        self._replace(page, pattern, numbers, template)

    def block(self, page: str, name: str, lines: Iterable[str]) -> None:
        """Replaces the paragraph that follows the line `<!-- name -->`."""
        marker = f"<!-- {name} -->"
        pattern = re.escape(marker) + r"\n((?:.+\n)*)"
        paragraph = "".join(f"{line}\n" for line in lines)
        self._replace(page, pattern, [paragraph], marker)

    def table(self, page: str, name: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Replaces the table that follows the line `<!-- name -->`."""
        self.block(page, name, table_lines(columns, rows))

    def plot(self, page: str, chart: Chart) -> None:
        """Draws the chart into the PNG file `page`, unless the file already shows that chart.

        The pixels depend on matplotlib's version, so the file carries a digest of the chart's data and labels.
        """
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
        drawing.save(chart, path, dpi=PLOT_DPI)
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text(DIGEST_KEY, digest)
        Image.open(path).copy().save(path, pnginfo=metadata)

    def claim(self, page: str, words: str, holds: bool) -> None:
        """Checks a conclusion that the page states in these words. If it no longer holds, a person must rewrite it."""
        self._replace(page, _across_lines(words), [], words)
        self.require(holds, f'{page} says "{words}", which the measurements no longer show')

    def require(self, holds: bool, fault: str) -> None:
        """Records the fault unless the condition holds."""
        if not holds:
            self.faults.append(fault)

    def _replace(self, page: str, pattern: str, texts: Sequence[str], place: str) -> None:
        """Gives each group of the pattern's one match its new text. `place` names the match in a fault."""
        path = self._root / page
        old = path.read_text(encoding="utf-8")
        matches = list(re.finditer(pattern, old))
        if len(matches) != 1:
            self.faults.append(f'{page} must have "{place}" once, and has it {len(matches)} times')
            return
        (match,) = matches
        new = old
        # The last group goes first, so that the earlier groups' offsets stay valid.
        for group, text in reversed(list(enumerate(texts, 1))):
            new = new[: match.start(group)] + text + new[match.end(group) :]
        if new == old:
            return
        if self._check:
            line = old.count("\n", 0, match.start()) + 1
            self.faults.append(f"{page}:{line}: {_difference(match.groups(), texts)}")
        else:
            path.write_text(new, encoding="utf-8")


def table_lines(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Returns the lines of a Markdown table."""
    return [f"| {' | '.join(map(str, row))} |" for row in (columns, ["---"] * len(columns), *rows)]


def _across_lines(words: str) -> str:
    """Returns a pattern that matches the words, wherever the page breaks its lines."""
    return r"\s+".join(map(re.escape, words.split(" ")))


def _difference(stated: Sequence[str], measured: Sequence[str]) -> str:
    """Describes the first number or line in which the page differs from the measurement."""
    old = [line for text in stated for line in text.splitlines()]
    new = [line for text in measured for line in text.splitlines()]
    for old_line, new_line in zip(old, new, strict=False):
        if old_line != new_line:
            return f"it says {old_line}, but {new_line} was measured"
    return f"it has {len(old)} lines, but {len(new)} were measured"
