"""Chooses statistics by their names: those that a user's pattern means, and those that do not grow with the machine."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

_NUMBER_OF_A_MEMBER = re.compile(r"\d+(?=\.)")  # As in system.nodelet3.loads.


def matching(wanted: str, names: Collection[str]) -> list[str]:
    """Returns the names that a text stands for: in full, by its ending, with all parts of a vector, or as a glob."""
    if wanted in names:
        return [wanted]
    patterns = wanted, f"*.{wanted}", f"{wanted}::*", f"*.{wanted}::*"
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def outside_lists(names: Iterable[str]) -> list[str]:
    """Returns the statistics of the workload, and of the objects that are no members of a list.

    A list counts from 0. So system.nodelet3 is a member if there is a system.nodelet0, and system.l2 is usually none.
    """
    owner_of = {name: name.partition("::")[0].rpartition(".")[0] + "." for name in names}
    numbers = [(owner, found) for owner in set(owner_of.values()) for found in _NUMBER_OF_A_MEMBER.finditer(owner)]
    lists = {owner[: number.start()] for owner, number in numbers if int(number[0]) == 0}
    members = {owner for owner, number in numbers if owner[: number.start()] in lists}
    return [name for name, owner in owner_of.items() if owner not in members or owner.startswith("system.workload.")]


def short_name(name: str) -> str:
    """Returns a statistic's name without its leading `system.` and `workload.`."""
    return name.removeprefix("system.").removeprefix("workload.")
