"""Measures docs/studies/cuckoo.md: how far a cuckoo table fills, and what a lookup costs compared with chaining."""

from tools.manual import Manual
from tools.measuring import Values, measure
from tools.studies.common import Flags

PAGE = "docs/studies/cuckoo.md"
JOB: Flags = {"workload": "cuckoo", "caches": True, "cache_size": "16KiB"}
LIMITS = {1: "0.5", 2: "0.897", 4: "0.980", 8: "0.998"}  # By slots per bucket, the load that a huge table can reach.
COSTS = ("accessesPerLookup", "missesPerLookup", "migrationsPerLookup")


def run(manual: Manual) -> None:
    """Fills a table for each size of bucket, and one with chaining, and writes the page's table."""
    points = {str(slots): JOB | {"slots": slots} for slots in LIMITS}
    found = measure(points | {"chaining": JOB | {"table": "chaining"}})
    chaining = found.pop("chaining")
    rows = [_row(str(slots), found[str(slots)], limit) for slots, limit in LIMITS.items()]
    rows.append(_row("Chaining", chaining, "None; a flag sets the load"))
    columns = ["Slots per bucket", "`loadFactor`", "Limit of the load factor for very large tables"]
    columns += [f"`{cost}`" for cost in COSTS]
    manual.table(PAGE, "tables", columns, rows)
    misses_more = all(chaining["missesPerLookup"] > values["missesPerLookup"] for values in found.values())
    manual.claim(PAGE, "Chaining misses more", misses_more)


def _row(name: str, values: Values, limit: str) -> list[str]:
    return [name, f"{values['loadFactor']:.3f}", limit, *(f"{values[cost]:.2f}" for cost in COSTS)]
