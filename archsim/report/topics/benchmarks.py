"""What the machine did for the work that a benchmark counts: its bytes, updates, edges or lookups."""

from __future__ import annotations

from collections.abc import Iterator

from archsim.report.charts import Axis
from archsim.report.page import Picture, Section
from archsim.report.panels import bars, byte_bars, side_by_side
from archsim.report.scope import Scope

# For each statistic that counts a benchmark's items: the name of one item, and the phase that handles them.
ITEMS = {"updates": ("update", "total"), "edges": ("edge", "total"), "lookups": ("lookup", "lookup")}


def counted_bytes(workload: Scope) -> Iterator[Section]:
    """Yields the section that compares the bytes of a microbenchmark's bandwidth with those that the memory moved."""
    counted = workload.scalar("bandwidth") * workload.scalar("kernelTime")
    moved = workload.values.get(f"{workload.system}.dramBytes", 0)
    ran_alone = workload.scalar("phaseMemOps::total") == workload.values.get(f"{workload.system}.memOps")
    if not (counted > 0 and moved and ran_alone and workload.is_whole_run):
        return
    panel = byte_bars({"counted by the benchmark": counted, "moved to or from memory": moved})
    caption = f"For each byte that counts towards the bandwidth, the memory moved {moved / counted:.2f}."
    yield Section("Bytes", [Picture("bytes", side_by_side(panel), caption)])


def cost_per_item(workload: Scope) -> Iterator[Section]:
    """Yields the section on the memory operations and the migrations that one update, edge or lookup took."""
    if not (workload.has("result") and workload.is_whole_run):
        return
    for items, (item, phase) in ITEMS.items():
        count = workload.scalar(items)
        if not (count > 0 and workload.has(f"phaseMemOps::{phase}")):
            continue
        operations = workload.scalar(f"phaseMemOps::{phase}") / count
        migrations = workload.scalar(f"phaseMigrations::{phase}") / count
        title = f"The cost per {item}"
        if migrations > 0:
            costs = {"memory operations": operations, "migrations": migrations}
            panel = bars(costs, Axis(f"Per {item}"), number="{:,.2f}")
            yield Section(
                title,
                [Picture("per-item", side_by_side(panel), f"The whole run's counts, over its {count:,.0f} {items}.")],
            )
        else:
            yield Section(title, [f"The {count:,.0f} {items} took {operations:,.2f} memory operations each."])
        return
