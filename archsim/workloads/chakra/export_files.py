"""Writes a saved task graph as the files of a Chakra trace, one per rank."""

from collections.abc import Callable
from pathlib import Path

from archsim.cluster.graph.file import read_graph
from archsim.core.errors import UserError
from archsim.formats.chakra.ranks import files_with, is_rank_file
from archsim.io.staging import Staging
from archsim.workloads.chakra.export import Export


def export_graph(graph_file: str, output: str, on_checked: Callable[[Export], None]) -> str:
    """Writes OUTPUT.0.et, OUTPUT.1.et and so on, and returns a line that says what was written.

    Before anything is written, `on_checked` gets the export, which knows how well it stands for the graph.
    The files get their names only once all are whole.
    """
    prefix = Path(output)
    if prefix.name in ("", "..") or output.endswith("/") or is_rank_file(prefix):
        raise UserError(f"{output} is not a prefix; give one such as traces/job, for traces/job.0.et and so on")
    graph, workload = read_graph(graph_file)
    export = Export(graph, workload, graph.machine)
    on_checked(export)
    names = [f"{prefix.name}.{rank}.et" for rank in range(export.ranks)]
    _check_existing_files(prefix, names, graph_file)
    with Staging(prefix.parent, "the Chakra trace", f"the Chakra trace to {output}") as staging:
        with staging.folder() as staged:
            for name, content in zip(names, export.files(), strict=True):
                (staged / name).write_bytes(content)
        staging.commit()
    first = prefix.parent / names[0]
    files = str(first) if len(names) == 1 else f"{first} to {names[-1]}"
    return f"{files}: {export.nodes:,} nodes, from a task graph to Chakra"


def _check_existing_files(prefix: Path, names: list[str], graph_file: str) -> None:
    """Raises UserError unless each file with this prefix is one that the export may, and will, replace."""
    for rank, path in files_with(prefix):
        if rank >= len(names) or path.name != names[rank]:
            raise UserError(f"{path} would pass for a part of the new trace; remove it, or give another prefix")
        if not path.is_file():
            raise UserError(f"{path} is not a regular file")
        if path.samefile(graph_file):
            raise UserError(f"{path} is the graph itself")
