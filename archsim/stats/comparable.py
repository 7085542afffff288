"""Reads two runs' statistics in a form in which they can be compared."""

from pathlib import Path

from archsim.stats.reader import as_printed, read_stats


def read_comparable(*paths: Path) -> list[list[dict[str, float]]]:
    """Returns the dumps of each stats.txt, stats.json or results folder.

    stats.txt has fewer digits than stats.json. If the files are of both kinds, all values are rounded as it rounds.
    """
    files = [path / "stats.txt" if path.is_dir() else path for path in paths]
    runs = [read_stats(file) for file in files]
    are_json = [file.name.lower().endswith(".json") for file in files]
    if any(are_json) and not all(are_json):
        return [[as_printed(dump) for dump in dumps] for dumps in runs]
    return runs
