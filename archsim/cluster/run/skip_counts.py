"""Works out what skipped firings would have added to the counters, and adds it."""

from __future__ import annotations

import numpy as np

from archsim.cluster.run.engine import Engine, Phase
from archsim.cluster.run.tables import FIRST, NONE, EngineTables
from archsim.core.arrays import Floats, Ints, Rows, Ticks

# Some firings of one task, with their bytes, and the bytes for which they occupy their links.
AMOUNT = np.dtype([("firings", np.uint64), ("size", np.uint64), ("work", np.uint64)])


def amounts_of(engine: Engine, tables: EngineTables, tasks: Ints, firings: Ints) -> Rows:
    """Returns the amount of so many further firings of each of these tasks."""
    rows = tables.rows[tasks]
    counts = firings.astype(np.uint64)
    progress = engine.state["progress"].array[tasks + FIRST]
    # A firing whose timer runs before its flow has yet to take its size, and takes that of the last that is skipped.
    is_timed = np.isin(tasks, engine.timers()[0], kind="table") & (progress["phase"] != Phase.HELD)
    first_part = (progress["started"] - is_timed) % rows["parts"]
    longer = np.minimum(rows["longer"] - np.minimum(first_part, rows["longer"]), counts)
    amounts = np.zeros(len(tasks), AMOUNT)
    amounts["firings"] = counts
    amounts["size"] = counts * rows["size"] + longer
    amounts["work"] = (counts - longer) * _work(rows, extra_bytes=0) + longer * _work(rows, extra_bytes=1)
    return amounts


def part_of(amounts: Rows, shares: Floats) -> Rows:
    """Returns a share of each amount, rounded down."""
    parts = amounts.copy()
    for name in AMOUNT.names or ():
        whole = amounts[name]
        parts[name] = np.where(shares < 1, np.minimum((whole * shares).astype(np.uint64), whole), whole)
    return parts


def busiest_links_ticks(tables: EngineTables, tasks: Ints, amounts: Rows) -> float:
    """Returns the ticks that the busiest link needs to carry these amounts of these tasks."""
    has_flow = tables.rows["lane"][tasks] != NONE
    flow_of_hop, links = tables.network_lanes.hops_of(tables.lanes_of(tasks))
    capacities = tables.link_capacities()
    work = np.bincount(links, amounts["work"][has_flow][flow_of_hop], len(capacities))
    return float((work / capacities).max(initial=0))


def count_rise(engine: Engine, tables: EngineTables, tasks: Ints, before: Rows, after: Rows) -> None:
    """Adds to the engine's and the network's counters the rise of these tasks' amounts from `before` to `after`."""
    firings, sizes, work = (after[name] - before[name] for name in ("firings", "size", "work"))
    copies = tables.rows["copies"][tasks]
    has_flow = tables.rows["lane"][tasks] != NONE
    engine.network.count_on_links(tables.lanes_of(tasks), sizes[has_flow], work[has_flow])

    _, of_engine = (table.array for table in engine.counters)
    _, of_network = (table.array for table in engine.network.counters)
    for name in ("tasksRun", "skippedFirings"):
        of_engine[name] += (firings * copies).sum()
    of_network["flows"] += (firings * copies)[has_flow].sum()
    for name in ("bytesSent", "bytesReceived"):
        of_network[name] += (sizes * copies)[has_flow].sum()


def _work(rows: Rows, extra_bytes: int) -> Ticks:
    """Returns the bytes for which one firing of each task occupies its links, rounded as the engine does."""
    work: Ticks = ((rows["size"] + np.uint64(extra_bytes)) * rows["stretch"] + 0.5).astype(np.uint64)
    return work
