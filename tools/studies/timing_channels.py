"""docs/studies/timing-channels.md: what a shared cache leaks, and what closes the leak."""

from typing import Any

from tools.manual import Manual
from tools.measuring import measure

PAGE = "docs/studies/timing-channels.md"
TECHNIQUES = ("prime-probe", "flush-reload", "evict-time")
PARTITIONED = "and `--cache-partitions 2` instead"
MACHINES: dict[str, dict[str, Any]] = {
    "`--caches`": {"caches": True},
    "and `--noise-threads 2`": {"caches": True, "noise_threads": 2},
    PARTITIONED: {"caches": True, "cache_partitions": 2},
    "No cache": {},
}


def run(manual: Manual) -> None:
    points = {(name, way): flags | {"technique": way} for name, flags in MACHINES.items() for way in TECHNIQUES}
    points["DRAM", "flush-reload"] = {"mem_type": "DDR4_1600_1x8", "technique": "flush-reload"}
    found = measure({key: flags | {"workload": "covert-channel"} for key, flags in points.items()})
    rows = [
        (name, *(f"{found[name, way]['capacity']:,.0f}; {found[name, way]['bitErrorRate']:.1%}" for way in TECHNIQUES))
        for name in MACHINES
    ]
    manual.table(PAGE, "capacities", ("", *(f"`{way}`" for way in TECHNIQUES)), rows)
    still_open = [way for way in TECHNIQUES if found[PARTITIONED, way]["capacity"] > 0]
    manual.claim(PAGE, "Partitions close the two channels that work by eviction", still_open == ["flush-reload"])
    manual.phrase(PAGE, "`flush-reload` carries {:,.0f} bit/s", found["DRAM", "flush-reload"]["capacity"])
