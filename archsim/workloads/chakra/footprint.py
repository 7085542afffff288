"""Estimates the host memory of a replay and of an export, so that one that is too large is refused beforehand.

The constants are the growth of the process's peak resident memory, measured on traces of several shapes.
"""

from archsim.formats.chakra.ranks import TraceSize

BYTES_PER_TASK = 700
BYTES_PER_WAIT = 140
BYTES_PER_CONVERTED_NODE = 500  # Its row, its place and its id, until the graph is complete.
BYTES_PER_FIRING = 700  # Of a task that is exported: its entry in the log, and its events.


def graph_bytes(tasks: int, waits: int) -> int:
    """Returns what a task graph takes while it is lowered and handed to the engine."""
    return tasks * BYTES_PER_TASK + waits * BYTES_PER_WAIT


def replay_bytes(size: TraceSize) -> int:
    """Returns what it takes to read a trace and to run it, before its collectives are unfolded."""
    return size.host_bytes + size.nodes * BYTES_PER_CONVERTED_NODE + graph_bytes(size.nodes, size.dependencies)


def export_bytes(size: TraceSize, firings: int) -> int:
    """Returns what it takes to unroll that many firings into a trace, or to check the trace, whichever is more."""
    return max(size.host_bytes + firings * BYTES_PER_FIRING, replay_bytes(size))
