"""The extras: the `archsim_*` attributes of an export, which hold what Chakra cannot say.

For example, a transfer's next firing starts when the last has left, and no dependency of Chakra's means that. So the
metadata describes the task graph as a whole, and the first node of each task describes that task. Other tools ignore
these attributes, and from_extras.py rebuilds the graph from them exactly.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping

from archsim.cluster.graph.tasks import Collective, TaskKind, TaskTables
from archsim.core.arrays import Rows
from archsim.core.errors import InputError, excerpt
from archsim.formats.chakra.messages import Attributes, AttributeValue, Node
from archsim.formats.chakra.ranks import Trace, missing_rank_error
from archsim.workloads.chakra.graph_builder import TASK_DEFAULTS

VERSION = 1
PREFIX = "archsim_"
# The attribute, without PREFIX, that holds each column of a task. These names are part of the released format.
ATTRIBUTE_OF_COLUMN = {column: column for column in TASK_DEFAULTS} | {"kind": "job"}

_EXPORTED_COLUMNS = [column for column in TASK_DEFAULTS if column != "label"]  # The node's name holds the label.


def is_export(trace: Trace) -> bool:
    """Returns whether archsim wrote this trace from a task graph."""
    return any("archsim_version" in rank_file.metadata for rank_file in trace)


def caveat(trace: Trace) -> str:
    """Returns the warning that a replay of an export's standard fields should give, or "" if it needs none."""
    if "archsim_caveat" in trace[0].metadata:
        return str(trace[0].metadata["archsim_caveat"])
    return (
        "this export is from a release whose standard fields may lack roofline times and waits between ranks; "
        "replay it without --no-extras, or export the graph again"
    )


def check_whole(trace: Trace) -> None:
    """Refuses an export that lacks a rank, has a renumbered one, or is mixed with the files of another trace.

    A trace without extras always passes.
    """
    first = trace[0]
    for rank, rank_file in enumerate(trace):
        if rank_file.metadata.get("archsim_graph") != first.metadata.get("archsim_graph"):
            raise InputError(rank_file.path, None, f"it is not of the same trace as {first.path}")
        written_as = rank_file.metadata.get("archsim_rank", rank)
        if written_as != rank:
            raise InputError(rank_file.path, None, f"it was written as rank {excerpt(written_as)}")
    ranks_written = first.metadata.get("archsim_ranks")
    if isinstance(ranks_written, int) and ranks_written > len(trace):
        raise missing_rank_error(trace, len(trace), f"of the {ranks_written:,} that were written")


def checksum(nodes: list[Node]) -> int:
    """Returns a CRC of the nodes' standard fields, by which a replay notices that an export has been edited."""
    crc = 0
    for node in nodes:
        standard = sorted((name, value) for name, value in node.attributes.items() if not name.startswith(PREFIX))
        fields: tuple[object, ...] = (node.id, int(node.type), node.data_deps, node.duration_micros, standard)
        if node.ctrl_deps or node.start_micros or node.unknown_fields:  # Only an edited export has these.
            fields += (node.ctrl_deps, node.start_micros, node.unknown_fields)
        crc = zlib.crc32(ascii(fields).encode(), crc)
    return crc


def extras_in(attributes: Mapping[str, AttributeValue]) -> Attributes:
    """Returns the extras among a node's or a file's attributes, by their names without PREFIX."""
    return {name.removeprefix(PREFIX): value for name, value in attributes.items() if name.startswith(PREFIX)}


def describe_graph(graph: TaskTables, workload: str, ranks: int, caveat: str) -> Attributes:
    """Returns the extras that the metadata of all ranks share."""
    return _prefixed(
        {
            "version": VERSION,
            "workload": workload,
            "ranks": ranks,
            "graph": zlib.crc32(graph.tasks.tobytes() + graph.waits.tobytes()),  # Tells one export from another.
            "tasks": len(graph.tasks),
            "marks": graph.measure.marks,
            "warmup": graph.measure.warmup,
            "cooldown": graph.measure.cooldown,
            "firings": graph.measure.firings,
            "samples": float(graph.measure.samples),
            "caveat": caveat,
        }
    )


def describe_rank(rank: int, nodes: list[Node]) -> Attributes:
    """Returns the extras of one rank's metadata, which show whether its file is whole and unchanged."""
    return _prefixed({"rank": rank, "nodes": len(nodes), "checksum": checksum(nodes)})


def describe_tasks(graph: TaskTables) -> Iterator[Attributes]:
    """Yields the extras of each task, for its first node: its number, its columns, its waits and its buffer uses.

    A column that has its default value is left out.
    """
    waits = _flat_rows_by_task(graph.waits, len(graph.tasks))
    uses = _flat_rows_by_task(graph.uses, len(graph.tasks))
    for task, row in enumerate(graph.tasks[_EXPORTED_COLUMNS].tolist()):
        described: Attributes = {"task": task}
        for column, value in zip(_EXPORTED_COLUMNS, row, strict=True):
            if value != TASK_DEFAULTS[column]:
                described[ATTRIBUTE_OF_COLUMN[column]] = value
        if waits[task]:
            described["waits"] = tuple(waits[task])
        if uses[task]:
            described["uses"] = tuple(uses[task])
        if is_collective(described):
            position = described.pop("source", 0)  # In the graph's list of collectives.
            described |= _describe_collective(graph.collectives[position])
        yield _prefixed(described)


def is_collective(task_extras: Attributes) -> bool:
    """Returns whether a task's extras, named without PREFIX, describe a collective."""
    return task_extras.get(ATTRIBUTE_OF_COLUMN["kind"]) == TaskKind.COLLECTIVE


def _describe_collective(collective: Collective) -> Attributes:
    """Returns the further extras of a task that is a collective, named without PREFIX."""
    described: Attributes = {"op": collective.op, "algorithm": collective.algorithm, "group": collective.group}
    if collective.alone:
        described["alone"] = 1
    if collective.sizes is not None:
        described["sizes"] = tuple(collective.sizes.ravel().tolist())
    return described


def _flat_rows_by_task(table: Rows, tasks: int) -> list[list[int]]:
    """Returns for each task its rows of a table of waits or uses, one after another in a flat list of integers."""
    flat_rows: list[list[int]] = [[] for _ in range(tasks)]
    for task, row in zip(table["task"].tolist(), table.tolist(), strict=True):
        flat_rows[task] += map(int, row)
    return flat_rows


def _prefixed(attributes: Attributes) -> Attributes:
    """Returns the attributes with PREFIX in front of each name."""
    return {PREFIX + name: value for name, value in attributes.items()}
