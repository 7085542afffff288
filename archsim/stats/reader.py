"""Reads stats.txt, ours or gem5's, and stats.json."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from archsim.core.errors import InputError, excerpt
from archsim.io.reading import read_text
from archsim.stats.writer import BEGIN, END, JSON_VERSION, format_value

MAX_BYTES = 2**30


def read_stats(path: str | Path) -> list[dict[str, float]]:
    """Returns the dumps in a stats.txt or a stats.json, each a dict from name to value. Whole numbers stay exact.

    The nth occurrence of a name within a dump is `name#n`, and the buckets of a histogram on one line are
    `name|0`, `name|1` and so on. The pdf and cdf columns follow from the values and are left out.
    """
    text = read_text(path, MAX_BYTES)
    return _read_json(path, text) if text.lstrip().startswith("{") else _read_blocks(path, text)


def as_printed(dump: Mapping[str, float]) -> dict[str, float]:
    """Returns a dump with its values rounded to the digits that stats.txt has."""
    return {name: _parse_number(format_value(value)) for name, value in dump.items()}


def _read_json(path: str | Path, text: str) -> list[dict[str, float]]:
    try:
        document = json.loads(text)
        if document["format"] == "archsim-stats" and str(document["version"]) != str(JSON_VERSION):
            raise InputError(path, None, f"this release reads version {JSON_VERSION}, not {document['version']}")
        dumps = [
            {name: math.nan if value is None else _parse_number(str(value)) for name, value in dump.items()}
            for dump in document["dumps"]
        ]
    except json.JSONDecodeError as error:
        raise InputError(path, error.lineno, f"this is not valid JSON: {error.msg}") from None
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        raise InputError(path, None, "this is not a stats.json that archsim wrote") from None
    if not dumps or not all(dumps):
        raise InputError(path, None, "the file holds no statistics")
    return dumps


def _read_blocks(path: str | Path, text: str) -> list[dict[str, float]]:
    """Returns the dumps of a stats.txt, each of which stands between a BEGIN and an END line."""
    dumps: list[dict[str, float]] = []
    seen: Counter[str] | None = None  # How often each name has come in this dump. None between dumps.
    number = 0
    for number, line in enumerate(text.split("\n"), 1):
        words = line.partition("#")[0].split()
        if not words:
            continue
        if words == BEGIN.split():
            if seen is not None:
                raise InputError(path, number, "a dump begins before the last one has ended")
            seen = Counter()
            dumps.append({})
        elif seen is None:
            raise InputError(path, number, f"expected '{BEGIN}', not {excerpt(line)}")
        elif words == END.split():
            if not seen:
                raise InputError(path, number, "the dump holds no statistics")
            seen = None
        else:
            seen[words[0]] += 1
            name = words[0] if seen[words[0]] == 1 else f"{words[0]}#{seen[words[0]]}"
            try:
                dumps[-1].update(_values_of_line(name, words[1:]))
            except (ValueError, IndexError):
                raise InputError(path, number, f"expected a name and a number, not {excerpt(line)}") from None
            except OverflowError:
                raise InputError(path, number, f"the value of {excerpt(name)} is too large for a float") from None
    if seen is not None:
        raise InputError(path, number, "the file is cut off: its last dump has no end marker")
    if not dumps:
        raise InputError(path, None, "the file holds no statistics")
    return dumps


def _values_of_line(name: str, words: list[str]) -> Iterator[tuple[str, float]]:
    """Yields the named values of one line: its number, and each bucket if it is a histogram `| 3 ... | 5 ...`."""
    if words[0] != "|":
        yield name, _parse_number(words[0])
    for bucket, cell in enumerate(" ".join(words).split("|")[1:]):
        yield f"{name}|{bucket}", _parse_number(cell.split()[0])


def _parse_number(word: str) -> float:
    """Returns a word as an int or a float. Raises OverflowError beyond a float's range, where nothing compares."""
    value = float(word)
    if math.isinf(value) and any(map(str.isdigit, word)):
        raise OverflowError
    try:
        return int(word)
    except ValueError:
        return value
