"""The parts of a report, and report.html. All text is escaped here, and the page forbids scripts and requests."""

from __future__ import annotations

import base64
import html
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from archsim.report.charts import Chart, Diagram

DPI = 200
MAX_TABLE_ROWS = 2000
_PAGE_CHARACTERS = 108  # The digits that fit across the page in a table's font.
_GAP_CHARACTERS = 2  # Between two columns.
_WHOLE_CHARACTERS = 18  # A longer cell may wrap.
_SCREEN_DPI = 110  # The page's pixels per inch of a figure.
_PNG_WIDTH = slice(16, 20)  # The bytes of a PNG file that hold its width in pixels.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white; max-width: 920px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: break-word }
h1 { font-size: 1.6em; margin: 0 } h2 { font-size: 1.15em; margin: 1.8em 0 .4em; border-bottom: 1px solid #ccc }
.lead { font-size: 1.1em; background: #e3eff7; border-left: 4px solid #0072b2; padding: .6em .9em }
figure { margin: .6em 0 } img { max-width: 100% } figcaption { color: #555; font-size: .9em }
pre { font-size: .82em; white-space: pre-wrap; overflow-wrap: anywhere }
table { margin: .6em 0; border-collapse: collapse; font-size: .9em; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .15em 1.1em .15em 0; border-bottom: 1px solid #eee }
th, td { overflow-wrap: anywhere } .whole { white-space: nowrap }
"""


class SaveFigure(Protocol):
    """The type of `drawing.save`. It is passed in, so that this module needs no matplotlib."""

    def __call__(self, chart: Chart | Diagram, *paths: Path, dpi: int) -> None: ...


class Picture(NamedTuple):
    """A figure with its caption."""

    name: str  # The stem of its files in figures/.
    chart: Chart | Diagram
    caption: str


class Table(NamedTuple):
    """A table of text. With no `columns`, it has no heading."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]  # The first cell names the row.
    keys: int = 1  # The first columns, which tell the rows apart. Each part of a table that is split repeats them.


class Verbatim(NamedTuple):
    """Text that keeps its lines and its spacing."""

    text: str


class Section(NamedTuple):
    """A heading, and the parts under it. A plain string is a paragraph."""

    title: str
    parts: Sequence[str | Picture | Table | Verbatim]


class Page(NamedTuple):
    """A whole report. `lead` is the highlighted sentence under the title."""

    title: str
    lead: str
    sections: Sequence[Section]


def limited_table(table: Table) -> list[str | Table]:
    """Returns a sweep's table, after a note if it has been cut short."""
    if len(table.rows) <= MAX_TABLE_ROWS:
        return [table]
    note = f"The first {MAX_TABLE_ROWS:,} of {len(table.rows):,}; results.csv has all."
    return [note, table._replace(rows=table.rows[:MAX_TABLE_ROWS])]


def write_page(page: Page, folder: Path, save: SaveFigure) -> None:
    """Writes a page into a folder as report.html, and each of its figures into figures/."""
    (folder / "figures").mkdir(parents=True)
    body = [_tag("h1", page.title), f'<p class="lead">{_escaped(page.lead)}</p>']
    for section in page.sections:
        body.append(_tag("h2", section.title))
        for part in section.parts:
            if isinstance(part, Picture):
                body.append(_figure(part, folder / "figures", save))
            elif isinstance(part, Table):
                body.append(_table(part))
            elif isinstance(part, Verbatim):
                body.append(_tag("pre", part.text))
            else:
                body.append(_tag("p", part))
    head = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">',
        f"{_tag('title', page.title)}\n<style>{_STYLE}</style>\n<body>",
    ]
    (folder / "report.html").write_text("\n".join([*head, *body, "</body>\n</html>\n"]), encoding="utf-8")


def _escaped(text: str) -> str:
    """Returns text as safe HTML, with each control character but the newline spelt out as Python does."""
    return html.escape("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text))


def _tag(name: str, text: str) -> str:
    return f"<{name}>{_escaped(text)}</{name}>"


def _table(table: Table) -> str:
    """Returns a table's HTML. A table that is too wide for the page becomes several, one below the other."""
    lines = [table.columns, *table.rows] if table.columns else table.rows
    widths = [min(max(map(len, column)), _WHOLE_CHARACTERS) + _GAP_CHARACTERS for column in zip(*lines, strict=True)]
    keys = list(range(min(table.keys, len(widths))))
    parts = [list(keys)]
    for column in range(len(keys), len(widths)):
        fits = sum(widths[each] for each in (*parts[-1], column)) <= _PAGE_CHARACTERS
        if not fits and parts[-1] != keys:
            parts.append(list(keys))
        parts[-1].append(column)
    return "\n".join(_table_part(table, part, sum(widths[each] for each in part) > _PAGE_CHARACTERS) for part in parts)


def _table_part(table: Table, columns: Sequence[int], crowded: bool) -> str:
    """Returns the HTML of some of a table's columns. Short cells stay on one line, unless the columns are `crowded`."""

    def cell(tag: str, text: str) -> str:
        if crowded:
            return _tag(tag, text)
        if len(text) <= _WHOLE_CHARACTERS:
            return f'<{tag} class="whole">{_escaped(text)}</{tag}>'
        breakable = _escaped(text) if " " in text else _escaped(text).replace(".", ".<wbr>")  # Such as a long path.
        return f'<{tag} style="min-width: {_WHOLE_CHARACTERS - _GAP_CHARACTERS}ch">{breakable}</{tag}>'

    head = ""
    if table.columns:
        head = f"<thead><tr>{''.join(cell('th', table.columns[column]) for column in columns)}</tr></thead>"
    rows = [
        f"<tr>{''.join(cell('td' if column else 'th', row[column]) for column in columns)}</tr>\n" for row in table.rows
    ]
    return f"<table>{head}<tbody>\n{''.join(rows)}</tbody></table>"


def _figure(picture: Picture, folder: Path, save: SaveFigure) -> str:
    """Saves a picture as PNG and as PDF, and returns its HTML, which has the PNG embedded."""
    png = folder / f"{picture.name}.png"
    save(picture.chart, png, folder / f"{picture.name}.pdf", dpi=DPI)
    data = png.read_bytes()
    width = int.from_bytes(data[_PNG_WIDTH], "big") * _SCREEN_DPI // DPI
    source = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    caption = _tag("figcaption", f"{picture.caption} (figures/{picture.name}.pdf)")
    return f'<figure><img alt="{_escaped(picture.caption)}" width="{width}" src="{source}">{caption}</figure>'
