"""Estimates the simulator's own memory in a replay and in an export, so that one too large is refused beforehand.

The constants are the growth of the process's peak resident memory, measured on traces of several shapes.
"""

from archsim.cluster.graph.tasks import BYTES_PER_TASK, BYTES_PER_WAIT
from archsim.formats.chakra.ranks import TraceSize

BYTES_PER_CONVERTED_NODE = 500  # A node's row, origin and id, which are kept until the graph is complete.
BYTES_PER_FIRING = 700  # An exported firing's entry in the log, and its operations.


def graph_bytes(tasks: int, waits: int) -> int:
    """Returns the memory that a task graph takes while it is lowered and handed to the engine."""
    return tasks * BYTES_PER_TASK + waits * BYTES_PER_WAIT


def replay_bytes(size: TraceSize) -> int:
    """Returns the memory needed to read a trace and to run it, before its collectives are unfolded."""
    return size.host_bytes + size.nodes * BYTES_PER_CONVERTED_NODE + graph_bytes(size.nodes, size.dependencies)


def export_bytes(size: TraceSize, firings: int) -> int:
    """Returns the peak memory of an export, which first unrolls firings into a trace and then replays that."""
    unrolling_bytes = size.host_bytes + firings * BYTES_PER_FIRING
    return max(unrolling_bytes, replay_bytes(size))
