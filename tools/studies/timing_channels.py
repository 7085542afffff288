"""Measures docs/studies/timing-channels.md: what a shared cache leaks, and what closes the leak."""

from tools.manual import Manual
from tools.measuring import Values, measure
from tools.studies.common import Flags

PAGE = "docs/studies/timing-channels.md"
TECHNIQUES = ("prime-probe", "flush-reload", "evict-time")
PARTITIONED = "`--caches --cache-partitions 2`"
MACHINES: dict[str, Flags] = {
    "`--caches`": {"caches": True},
    "`--caches --noise-threads 2`": {"caches": True, "noise_threads": 2},
    PARTITIONED: {"caches": True, "cache_partitions": 2},
    "None, so no cache": {},
}


def run(manual: Manual) -> None:
    """Measures each technique on each machine, and writes the page's table and quoted figures."""
    points = {
        (name, technique): flags | {"technique": technique}
        for name, flags in MACHINES.items()
        for technique in TECHNIQUES
    }
    points["DRAM", "flush-reload"] = {"mem_type": "DDR4_1600_1x8", "technique": "flush-reload", "bit_period": "12us"}
    found = measure({key: flags | {"workload": "covert-channel"} for key, flags in points.items()})
    rows = [(name, *(_cell(found[name, technique]) for technique in TECHNIQUES)) for name in MACHINES]
    manual.table(PAGE, "capacities", ("Flags", *(f"`{technique}`" for technique in TECHNIQUES)), rows)
    still_open = [technique for technique in TECHNIQUES if found[PARTITIONED, technique]["capacity"] > 0]
    manual.claim(PAGE, "Partitions close the two channels that work by eviction", still_open == ["flush-reload"])
    manual.phrase(PAGE, "`flush-reload` carries {:,.0f} bit/s", found["DRAM", "flush-reload"]["capacity"])


def _cell(values: Values) -> str:
    return f"{values['capacity']:,.0f}; {values['bitErrorRate']:.1%}"
