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
    for number, nodes in enumerate(ranks):
        if nodes is not None:
            Path(f"t.{number}.et").write_bytes(encode_metadata({}) + b"".join(map(encode_node, nodes)))


def compute(number, micros, *needs, **attributes):
    return Node(number, "work", NodeType.COMPUTE, needs, micros, attributes)


def joint(number, kind=0, size=MB, *needs, **attributes):
    return Node(number, "joint", NodeType.COLLECTIVE, needs, 0, {"comm_type": kind, "comm_size": size, **attributes})


def send(number, to, *needs, size=MB, tag=0):
    return Node(number, "out", NodeType.SEND, needs, 0, {"comm_dst": to, "comm_size": size, "comm_tag": tag})


def receive(number, source, *needs, size=MB, tag=0):
    return Node(number, "in", NodeType.RECEIVE, needs, 0, {"comm_src": source, "comm_size": size, "comm_tag": tag})


def groups(world, **members):
    listed = [{"pg_name": name, "ranks": ranks, "group_size": len(ranks) or world} for name, ranks in members.items()]
    return Node(99, GROUPS_NODE, NodeType.METADATA, inputs=f"['{json.dumps(listed)}']")


def replay(trace="t", **flags):
    """Returns the statistics. The warnings are dropped, so that they do not pass for the next command's."""
    with redirect_stderr(io.StringIO()):
        return stats(Chakra(trace=str(trace)), **flags)
