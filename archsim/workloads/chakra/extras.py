"""The `archsim_*` attributes, which hold what Chakra cannot say.

A transfer's next piece starts when the last has left, and no dependency of Chakra's means that. So the first node
of each task describes the task, and a replay folds the task's nodes into it again.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from archsim.cluster.graph.buffers import USE, out_of_range
from archsim.cluster.graph.devices import SPAN, DeviceKind
from archsim.cluster.graph.tasks import (
    MAX_BYTES,
    OPS,
    TASK,
    WAIT,
    Collective,
    Measure,
    TaskKind,
    TaskTables,
    check_tasks,
    check_waits,
)
from archsim.core.errors import InputError, excerpt
from archsim.formats.chakra.messages import Node
from archsim.formats.chakra.ranks import Rank, mention, missing_rank
from archsim.workloads.chakra.replay import PLAIN_TASK, place_of

VERSION = 1
_OURS = "archsim_"
_ADVICE = "--no-extras replays the standard fields alone"
_COLUMNS = [name for name in PLAIN_TASK if name != "label"]
# The attribute that holds each column of a task. These names are part of the released format.
_ATTRIBUTE_OF = {column: column for column in PLAIN_TASK} | {"kind": "job"}
_MALFORMED = KeyError, TypeError, ValueError, OverflowError


def is_export(ranks: list[Rank]) -> bool:
    return any("archsim_version" in rank.metadata for rank in ranks)


def caveat(ranks: list[Rank]) -> str:
    """Returns what a replay of an export's standard fields should warn of, which may be nothing."""
    unchecked = (
        "this export is from a release whose standard fields may lack roofline times and waits between ranks; "
        "replay it without --no-extras, or export the graph again"
    )
    return str(ranks[0].metadata.get("archsim_caveat", unchecked))


def checksum(node: Node, so_far: int) -> int:
    """Of a node's standard fields, so that a replay never passes over a change to them."""
    standard = sorted(pair for pair in node.attributes.items() if not pair[0].startswith(_OURS))
    fields: tuple[object, ...] = (node.id, int(node.type), node.needs, node.micros, standard)
    if node.ctrl_deps or node.start_micros or node.unknown_fields:  # No export has these.
        fields += (node.ctrl_deps, node.start_micros, node.unknown_fields)
    return zlib.crc32(ascii(fields).encode(), so_far)


def about_graph(graph: TaskTables, workload: str, ranks: int) -> dict[str, Any]:
    """For the metadata of every rank."""
    tables = graph.tasks.tobytes() + graph.waits.tobytes()
    about = {"version": VERSION, "workload": workload, "ranks": ranks, "graph": zlib.crc32(tables)}
    about |= {"tasks": len(graph.tasks), **graph.measure._asdict(), "samples": float(graph.measure.samples)}
    return {_OURS + name: value for name, value in about.items()}


def about_tasks(graph: TaskTables) -> Iterator[dict[str, Any]]:
    """For the first node of each task."""
    lists: dict[str, list[list[int]]] = {}
    for name, table in (("waits", graph.waits), ("uses", graph.uses)):
        lists[name] = [[] for _ in graph.tasks]
        for task, row in zip(table["task"].tolist(), table.tolist(), strict=True):
            lists[name][task] += map(int, row)
    for number, row in enumerate(graph.tasks[_COLUMNS].tolist()):
        columns = zip(_COLUMNS, row, strict=True)
        about = {_ATTRIBUTE_OF[name]: value for name, value in columns if value != PLAIN_TASK[name]}
        about |= {name: tuple(each[number]) for name, each in lists.items() if each[number]}
        if about.get("job") == TaskKind.COLLECTIVE:
            joint = graph.collectives[about.pop("source", 0)]
            about |= {"op": joint.op, "algorithm": joint.algorithm, "group": joint.group}
            about |= {"alone": 1} if joint.alone else {}
            about |= {} if joint.sizes is None else {"sizes": tuple(joint.sizes.ravel().tolist())}
        yield {_OURS + name: value for name, value in {"task": number, **about}.items()}


def check_whole(ranks: list[Rank]) -> None:
    """That these are all the files of one export."""
    first = ranks[0]
    for number, rank in enumerate(ranks):
        if rank.metadata.get("archsim_graph") != first.metadata.get("archsim_graph"):
            raise InputError(rank.path, None, f"it is not of the same trace as {first.path}")
        if (own := rank.metadata.get("archsim_rank", number)) != number:
            raise InputError(rank.path, None, f"it was written as rank {excerpt(own)}")
    if isinstance(count := first.metadata.get("archsim_ranks"), int) and count > len(ranks):
        raise missing_rank(ranks, len(ranks), f"of the {count:,} that were written")


def folded(ranks: list[Rank]) -> TaskTables:
    """The task graph that was exported. The engine trusts what it is given, so every number is checked."""
    for rank in ranks:
        _check_unchanged(rank)
    firsts = [(rank, node) for rank in ranks for node in rank.nodes if "archsim_task" in node.attributes]
    firsts.sort(key=lambda pair: pair[0].whole(pair[1], "archsim_task"))
    tasks, waits, uses = np.zeros(len(firsts), TASK), [np.zeros(0, WAIT)], [np.zeros(0, USE)]
    collectives: list[Collective] = []
    for number, (rank, node) in enumerate(firsts):
        given = _ours(node.attributes)
        try:
            _require(given["task"] == number)
            if given.get("job") == TaskKind.COLLECTIVE:
                given["source"] = len(collectives)
                collectives.append(_collective(given))
            given["label"] = number
            tasks[number] = tuple(given.get(_ATTRIBUTE_OF[name], default) for name, default in PLAIN_TASK.items())
            for tables, name in ((waits, "waits"), (uses, "uses")):
                if numbers := given.get(name):
                    columns = [iter(numbers)] * len(tables[0].dtype.descr)
                    tables.append(np.array(list(zip(*columns, strict=True)), tables[0].dtype))
        except _MALFORMED:
            raise rank.error(node, f"its archsim_* attributes are damaged; {_ADVICE}") from None
    if fault := check_tasks(tasks):
        raise firsts[fault[0]][0].error(firsts[fault[0]][1], fault[1])
    labels, places = [node.name for _, node in firsts], [place_of(*first) for first in firsts]
    try:
        about = _ours(ranks[0].metadata)
        counts = {name: int(about[name]) for name in ("warmup", "cooldown", "firings")}
        measure = Measure(tuple(map(int, about["marks"])), samples=float(about["samples"]), **counts)
        graph = TaskTables(tasks, np.concatenate(waits), labels, places, collectives, measure, np.concatenate(uses))
        numbers = np.concatenate([graph.waits["task"], graph.waits["on"], measure.marks])
        _require(about["tasks"] == len(tasks) and ((numbers >= 0) & (numbers < len(tasks))).all())
        _require(measure.firings > 0 and all(0 <= each < 2**62 for each in (*counts.values(), measure.samples)))
        _require((tasks["source"][tasks["kind"] == TaskKind.COLLECTIVE] == np.arange(len(collectives))).all())
        _require(not check_waits(graph) and not out_of_range(graph.uses, len(tasks)))
    except _MALFORMED:
        raise InputError(ranks[0].path, None, f"the trace's archsim_* attributes are damaged; {_ADVICE}") from None
    return graph


def _ours(attributes: Any) -> dict[str, Any]:
    return {name.removeprefix(_OURS): value for name, value in attributes.items() if name.startswith(_OURS)}


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


def _collective(given: dict[str, Any]) -> Collective:
    group, sizes = tuple(map(int, given["group"])), None
    _require(given["op"] in OPS and len(set(group)) == len(group))
    _require(min(group) >= 0 and max(group) < (DeviceKind.HOST + 1) * SPAN)
    if "sizes" in given:
        sizes = np.array(given["sizes"], np.int64).reshape(len(group), len(group))
        _require(given["op"] == "alltoall" and sizes.min() >= 0 and sizes.sum(dtype=float) <= MAX_BYTES)
    return Collective(given["op"], str(given["algorithm"]), group, sizes, bool(given.get("alone")))


def _check_unchanged(rank: Rank) -> None:
    about, found = _ours(rank.metadata), 0
    if about.get("version") != VERSION:
        cause = f"its archsim_* attributes are of version {excerpt(about.get('version'))}"
        raise InputError(rank.path, None, f"{cause}, and this release reads version {VERSION}; {_ADVICE}")
    if isinstance(count := about.get("nodes"), int) and count > len(rank.nodes):
        where = f"after {mention(rank.nodes[-1])}" if rank.nodes else "before its first node"
        raise InputError(rank.path, None, f"{where}: the file is cut off, with {len(rank.nodes):,} of {count:,} nodes")
    for node in rank.nodes:
        found = checksum(node, found)
    if found != about.get("checksum"):
        cause = "its nodes have changed since the export, so its archsim_* attributes no longer describe them"
        raise InputError(rank.path, None, f"{cause}; {_ADVICE}")
