"""The two-column table in which a command prints what it found."""

from collections.abc import Sequence
from typing import TypeAlias

Row: TypeAlias = tuple[str, str]  # A label and its text.


def format_table(rows: Sequence[Row]) -> str:
    """Returns a line for each row, with the texts aligned."""
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {_printable(text)}" for label, text in rows)


def _printable(text: str) -> str:
    """Escapes control characters. A file's name may hold some, and a terminal would obey them."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
