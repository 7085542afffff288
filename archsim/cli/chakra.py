"""What `archsim trace` does with Chakra traces."""

from __future__ import annotations

import sys
from collections import Counter
from pathlib import Path

from archsim.cluster.graph.file import read_graph
from archsim.core.errors import UserError
from archsim.formats.chakra.messages import COMM_TYPES, NodeType
from archsim.formats.chakra.ranks import files_with, is_rank_file, read_trace
from archsim.io.staging import Staging
from archsim.session.summary import table
from archsim.workloads.chakra import extras
from archsim.workloads.chakra.export import Export


def chakra_info(trace: str) -> str:
    ranks = read_trace(trace)
    extras.check_whole(ranks)
    about, nodes = ranks[0].metadata, [node for rank in ranks for node in rank.nodes]
    names = {kind.value: kind.name.lower() for kind in NodeType}
    kinds = Counter(names.get(node.type, "other") for node in nodes)
    joint = (node.attributes for node in nodes if node.type == NodeType.COLLECTIVE)
    ops = Counter(COMM_TYPES.get(given["comm_type"], "other") for given in joint if "comm_type" in given)
    rows = [
        ("files", str(ranks[0].path) + f" to {ranks[-1].path.name}" * (len(ranks) > 1)),
        ("format", f"Chakra {about.get('schema') or about.get('version') or ''}".strip()),
        ("ranks", f"{len(ranks):,}"),
        ("nodes", _listed(kinds) or "none"),
    ]
    if ops:
        rows.append(("collective calls", _listed(ops)))
    if extras.is_export(ranks):
        version = f"with archsim_* attributes of version {about.get('archsim_version')}"
        rows.append(("exported from", f"{about.get('archsim_workload')}, {version}"))
    return table(rows)


def _checked_export(path: str) -> Export:
    """Converts a saved graph, and says how well the trace stands for it."""
    graph, workload = read_graph(path)
    export = Export(graph, workload, graph.machine)
    print(table([("check", export.check)]))
    for warning in export.warnings:
        print(f"archsim: warning: {warning}", file=sys.stderr)
    return export


def export_chakra(graph: str, output: str) -> str:
    """The files get their names only once all are whole."""
    prefix = Path(output)
    if prefix.name in ("", "..") or output.endswith("/") or is_rank_file(prefix):
        raise UserError(f"{output} is not a prefix; give one such as traces/job, for traces/job.0.et and so on")
    export = _checked_export(graph)
    names = [f"{prefix.name}.{rank}.et" for rank in range(export.ranks)]
    for rank, path in files_with(prefix):
        if rank >= len(names) or path.name != names[rank]:
            raise UserError(f"{path} would pass for a part of the new trace; remove it, or give another prefix")
        if not path.is_file() or path.samefile(graph):
            raise UserError(f"{path} is {'the graph itself' if path.is_file() else 'not a regular file'}")
    with Staging(prefix.parent, "the Chakra trace", f"the Chakra trace to {output}") as staging:
        with staging.folder() as staged:
            for name, content in zip(names, export.files(), strict=True):
                (staged / name).write_bytes(content)
        staging.commit()
    files = str(prefix.parent / names[0]) + f" to {names[-1]}" * (len(names) > 1)
    return table([("wrote", f"{files}: {export.nodes:,} nodes, from a task graph to Chakra")])


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
