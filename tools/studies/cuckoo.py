"""docs/studies/cuckoo.md: how far a cuckoo table fills, and what a lookup costs beside chaining."""

from typing import Any

from tools.manual import Manual
from tools.measuring import measure

PAGE = "docs/studies/cuckoo.md"
JOB = {"workload": "cuckoo", "caches": True, "cache_size": "16KiB"}
LIMITS = {1: "0.5", 2: "0.897", 4: "0.980", 8: "0.998"}  # By slots, the load that a very large table can reach.
COSTS = ("accessesPerLookup", "missesPerLookup", "migrationsPerLookup")


def run(manual: Manual) -> None:
    tables: dict[str, dict[str, Any]] = {str(slots): {"slots": slots} for slots in LIMITS}
    found = measure({name: JOB | flags for name, flags in (tables | {"Chaining": {"table": "chaining"}}).items()})
    rows = [
        (name, f"{values['loadFactor']:.3f}", limit, *(f"{values[cost]:.2f}" for cost in COSTS))
        for (name, values), limit in zip(found.items(), [*LIMITS.values(), "None: its load is set"], strict=True)
    ]
    columns = "Slots of a bucket", "`loadFactor`", "The limit for large tables", *(f"`{cost}`" for cost in COSTS)
    manual.table(PAGE, "tables", columns, rows)
    chaining = found.pop("Chaining")
    misses_more = all(chaining["missesPerLookup"] > values["missesPerLookup"] for values in found.values())
    manual.claim(PAGE, "Chaining misses more", misses_more)
