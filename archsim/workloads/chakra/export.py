"""Unrolls a task graph into Chakra's nodes. The GPUs are the first ranks, and the CPU machines follow."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from archsim.cluster.devices import SPAN, Kind
from archsim.cluster.tasks import Collective, Job, Role, Tasks
from archsim.core.errors import UserError
from archsim.formats.chakra.messages import COMM_TYPES, GROUPS_NODE, Node, NodeType, encode_metadata, encode_node
from archsim.formats.chakra.ranks import MAX_DEPENDENCIES, MAX_NODES
from archsim.workloads.chakra import extras
from archsim.workloads.chakra.replay import GATHERS

MAX_RANKS = 2**16
_COMM_TYPE = {op: number for number, op in reversed(COMM_TYPES.items())}


class _Slot(NamedTuple):
    """One of the nodes that each firing of a task has."""

    rank: int
    type: NodeType
    fixed: dict[str, Any]
    amounts: dict[str, int] = {}  # noqa: RUF012 (never changed). For an iteration, to be shared among its parts.
    seconds: float = 0


class Export:
    def __init__(self, graph: Tasks, workload: str) -> None:
        self._graph, self._workload = graph, workload
        self._gpus, cpu_nodes = graph.needs()
        self.ranks = max(self._gpus + cpu_nodes, 1)
        self._rows = [dict(zip(graph.tasks.dtype.names or (), row, strict=True)) for row in graph.tasks.tolist()]
        self._firings = _unrolled_firings(graph)
        _limit(self.ranks, MAX_RANKS, "ranks")
        _limit(sum(self._firings), MAX_NODES, "nodes")
        self._groups: dict[tuple[int, ...], str] = {}
        self._slots = [self._slots_of(number) for number in range(len(self._rows))]
        self._place_delays()
        sizes = (max(firings, 1) * len(slots) for firings, slots in zip(self._firings, self._slots, strict=True))
        self._first_id = list(accumulate(sizes, initial=1))  # 0 is for the description of the groups.
        self.nodes = self._first_id[-1] - 1 + self.ranks * bool(self._groups)
        _limit(self.nodes, MAX_NODES, "nodes")
        self._here: list[dict[int, list[int]]] = [{} for _ in range(self.ranks)]  # By rank and task, its slots.
        for task, slots in enumerate(self._slots):
            for position, slot in enumerate(slots):
                self._here[slot.rank].setdefault(task, []).append(position)
        self._waits: dict[int, list[Any]] = defaultdict(list)
        for task, *wait in graph.waits[["task", "on", "scale", "offset", "divisor", "each"]].tolist():
            self._waits[task].append(wait)

    def files(self) -> Iterator[bytes]:
        """The content of each rank's."""
        about, tasks = extras.about_graph(self._graph, self._workload, self.ranks), [*extras.about_tasks(self._graph)]
        dependencies = 0
        for rank in range(self.ranks):
            records, checksum = [], 0
            for node in self._nodes(rank, tasks):
                records.append(encode_node(node))
                checksum = extras.checksum(node, checksum)
                _limit(dependencies := dependencies + len(node.needs), MAX_DEPENDENCIES, "dependencies")
            own = {"archsim_rank": rank, "archsim_nodes": len(records), "archsim_checksum": checksum}
            yield b"".join([encode_metadata(about | own), *records])

    def _nodes(self, rank: int, about: list[dict[str, Any]]) -> Iterator[Node]:
        """Iteration by iteration, so that all ranks have their collectives in one order."""
        if self._groups:
            yield Node(0, GROUPS_NODE, NodeType.METADATA, inputs=self._describe_groups(rank))
        here = self._here[rank]
        waits = {task: [wait for wait in self._waits[task] if wait[0] in here] for task in here}
        order = ((n // self._rows[t]["parts"], t, n) for t in here for n in range(max(self._firings[t], 1)))
        for _, task, firing in sorted(order):
            row, needs = self._rows[task], self._ids(here, task, firing - 1)
            for on, scale, offset, divisor, each in waits[task] if self._firings[task] else ():
                needs += self._ids(here, on, min((scale * firing + offset) // divisor * each, self._firings[on]) - 1)
            name, parts, unique = self._graph.labels[row["label"]], row["parts"], tuple(dict.fromkeys(needs))
            for position, number in zip(here[task], self._ids(here, task, firing), strict=True):
                slot = self._slots[task][position]
                shares = {key: n // parts + (firing % parts < n % parts) for key, n in slot.amounts.items()}
                attributes = slot.fixed | shares | (about[task] if firing == position == 0 else {})
                yield Node(number, name, slot.type, unique, round(slot.seconds / parts * 1e6), attributes)

    def _ids(self, here: dict[int, list[int]], task: int, firing: int) -> list[int]:
        first = self._first_id[task] + firing * len(self._slots[task])
        return [first + position for position in here[task]] if firing >= 0 else []

    def _describe_groups(self, rank: int) -> str:
        own = [(name, list(members)) for members, name in self._groups.items() if rank in members]
        groups = [{"pg_name": n, "ranks": r, "group_size": len(r) or self.ranks} for n, r in [("0", []), *own]]
        return f"['{json.dumps(groups)}']"

    def _rank(self, device: int) -> int | None:
        """A host's CPU and disks belong to the rank of the GPU that names them, and the storage to none."""
        kind, number = divmod(device, SPAN)
        return None if kind == Kind.STORAGE else number + self._gpus * (kind == Kind.CPU_NODE)

    def _slots_of(self, number: int) -> list[_Slot]:
        row = self._rows[number]
        if not self._firings[number]:
            return [_Slot(0, NodeType.COMPUTE, {"is_cpu_op": True})]
        if row["job"] == Job.DELAY:
            return []
        if row["job"] == Job.COLLECTIVE:
            return self._collective(number, self._graph.collectives[row["source"]], row["size"])
        if row["job"] == Job.TRANSFER:
            return self._transfer(number, row["source"], row["target"], row["size"])
        work = {"num_ops": min(round(row["flops"]), 2**63 - 1), "tensor_size": row["size"]}
        fixed, amounts = {"is_cpu_op": row["source"] >= SPAN}, {key: n for key, n in work.items() if n}
        return [_Slot(self._rank(row["source"]) or 0, NodeType.COMPUTE, fixed, amounts, row["seconds"])]

    def _transfer(self, tag: int, source: int, target: int, size: int) -> list[_Slot]:
        sender, receiver = self._rank(source), self._rank(target)
        if sender is None or receiver is None or sender == receiver:
            kind = NodeType.LOAD if source > target else NodeType.STORE
            return [_Slot(sender or receiver or 0, kind, {"is_cpu_op": False}, {"tensor_size": size})]
        fixed = {"is_cpu_op": False, "comm_src": sender, "comm_dst": receiver, "comm_tag": tag}
        ends = (sender, NodeType.SEND), (receiver, NodeType.RECEIVE)
        return [_Slot(rank, kind, fixed, {"comm_size": size}) for rank, kind in ends]

    def _collective(self, tag: int, joint: Collective, size: int) -> list[_Slot]:
        """Those that Chakra lacks become sends and receives."""
        group = joint.group
        members = tuple(dict.fromkeys(self._rank(device) or 0 for device in group))
        if len(members) == 1:
            return [_Slot(members[0], NodeType.COMPUTE, {"is_cpu_op": True})]
        if joint.op == "sendrecv":
            pairs = zip(group, (*group[1:], group[0]), strict=True)
            return [slot for source, target in pairs for slot in self._transfer(tag, source, target, size)]
        if joint.sizes is not None:
            _limit(2 * len(group) * (len(group) - 1) * self._firings[tag], MAX_NODES, "nodes")
            blocks = (
                (a, b, int(joint.sizes[i, j])) for i, a in enumerate(group) for j, b in enumerate(group) if a != b
            )
            return [slot for block in blocks for slot in self._transfer(tag, *block)]
        fixed: dict[str, Any] = {"is_cpu_op": False, "comm_type": _COMM_TYPE[joint.op]}
        if members != tuple(range(self.ranks)):
            fixed["pg_name"] = self._groups.setdefault(members, str(len(self._groups) + 1))
        amounts = {"comm_size": -(-size // len(members)) if joint.op in GATHERS else size}
        return [_Slot(rank, NodeType.COLLECTIVE, fixed, amounts) for rank in members]

    def _place_delays(self) -> None:
        """A delay has no device. It goes on each rank that has both something that it follows and a follower."""
        edges = self._graph.waits[["task", "on"]].tolist()
        before, after = self._reach([(on, task) for task, on in edges]), self._reach(edges)
        for task, slots in enumerate(self._slots):
            if not slots:
                ranks = before[task] & after[task] or after[task] or before[task] or {0}
                seconds = self._rows[task]["seconds"]
                slots += [_Slot(rank, NodeType.COMPUTE, {"is_cpu_op": True}, {}, seconds) for rank in sorted(ranks)]

    def _reach(self, edges: list[tuple[int, int]]) -> list[set[int]]:
        """For each delay, the ranks of the tasks from which these edges lead to it through delays alone."""
        ranks = [{slot.rank for slot in slots} for slots in self._slots]
        onward = defaultdict(list)
        for start, end in edges:
            if not self._slots[end]:
                onward[start].append(end)
        changed = set(onward)
        while changed:
            starts, changed = changed, set()
            for start in starts:
                for end in onward[start]:
                    if not ranks[start] <= ranks[end]:
                        ranks[end] |= ranks[start]
                        changed.add(end)
        return ranks


def _unrolled_firings(graph: Tasks) -> list[int]:
    """Optional tasks repeat until the run ends. They get as many iterations as a required one has, or waits for."""
    repeat, parts, required = graph.tasks["repeat"], graph.tasks["parts"], graph.tasks["role"] == Role.REQUIRED
    waits = graph.waits[required[graph.waits["task"]]]
    last = (repeat * parts - 1)[waits["task"]]
    needed = (waits["scale"] * last + waits["offset"]) // waits["divisor"] * waits["each"]
    awaited = np.minimum(-(-needed // parts[waits["on"]]), repeat[waits["on"]])
    most = max(repeat[required].max(initial=1), awaited.max(initial=1))
    firings: list[int] = (np.where(required, repeat, np.minimum(repeat, most)) * parts).tolist()
    return firings


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        advice = "save the graph with fewer iterations or on a smaller cluster"
        raise UserError(f"as Chakra the graph has at least {count:,} {what}, and the limit is {most:,}; {advice}")
