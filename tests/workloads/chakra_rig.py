"""Short ways to write Chakra traces and to replay them."""

import io
import json
from contextlib import redirect_stderr
from pathlib import Path

from archsim.formats.chakra.messages import GROUPS_NODE, Node, NodeType, encode_metadata, encode_node
from archsim.workloads.chakra.workload import Chakra
from tests.cluster.rig import stats

MB = 10**6


def write(*ranks):
    """Writes the trace `t` from each rank's list of nodes. A rank that is None gets no file."""
    for rank, nodes in enumerate(ranks):
        if nodes is not None:
            Path(f"t.{rank}.et").write_bytes(encode_metadata({}) + b"".join(map(encode_node, nodes)))


def compute(node_id, micros, *data_deps, **attributes):
    """Returns a compute node that lasts `micros`."""
    return Node(node_id, "work", NodeType.COMPUTE, data_deps, micros, attributes)


def collective(node_id, comm_type=0, size=MB, *data_deps, **attributes):
    """Returns one rank's call to a collective, by default an allreduce."""
    attributes = {"comm_type": comm_type, "comm_size": size, **attributes}
    return Node(node_id, "collective", NodeType.COLLECTIVE, data_deps, 0, attributes)


def send(node_id, target, *data_deps, size=MB, tag=0):
    """Returns a send to the rank `target`."""
    return Node(node_id, "out", NodeType.SEND, data_deps, 0, {"comm_dst": target, "comm_size": size, "comm_tag": tag})


def receive(node_id, source, *data_deps, size=MB, tag=0):
    """Returns a receive from the rank `source`."""
    return Node(node_id, "in", NodeType.RECEIVE, data_deps, 0, {"comm_src": source, "comm_size": size, "comm_tag": tag})


def groups(world_size, **members):
    """Returns PyTorch's node that lists process groups, with the id 99. A group with no members has all ranks."""
    listed = [
        {"pg_name": name, "ranks": ranks, "group_size": len(ranks) or world_size} for name, ranks in members.items()
    ]
    return Node(99, GROUPS_NODE, NodeType.METADATA, inputs=f"['{json.dumps(listed)}']")


def replay(trace="t", **flags):
    """Returns a replay's statistics. Its warnings are dropped, so that they do not pass for the next command's."""
    with redirect_stderr(io.StringIO()):
        return stats(Chakra(trace=str(trace)), **flags)
