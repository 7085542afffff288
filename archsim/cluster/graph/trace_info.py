"""Says what a saved task graph holds, for `archsim trace info`."""

from archsim.cluster.graph.file import VERSION, read_graph
from archsim.cluster.graph.tasks import TaskKind


def describe_task_graph(path: str) -> list[tuple[str, str]]:
    """Reads a task graph, and returns rows of a label and a text."""
    graph, workload = read_graph(path)
    counts = {kind.name.lower(): int((graph.tasks["kind"] == kind).sum()) for kind in TaskKind}
    gpus, cpu_nodes = graph.needs()
    return [
        ("file", path),
        ("format", f"task graph, version {VERSION}"),
        ("recorded from", workload),
        ("tasks", ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)),
        ("needs", f"{gpus:,} GPUs and {cpu_nodes:,} CPU machines"),
    ]
