"""Replays Chakra traces on a cluster, and exports task graphs as Chakra traces.

A Chakra trace has one file per rank. A file lists nodes (kernels, sends, receives and calls to collectives), each
with the nodes of the same rank that it depends on. `archsim.formats.chakra` reads and writes the files.

A replay turns nodes into the tasks of a task graph, whose words (task, part, firing, lane, wait, stripe) are defined in
archsim/cluster/graph/__init__.py. Here a *stream* is always a CUDA stream, and a *node* is never a host.

    workload.py        the workload `chakra`
    replay.py          the task that each node becomes
    graph_builder.py   collects those tasks
    matching.py        pairs sends with receives, and joins the ranks' calls into collectives
    communicators.py   the ranks that take part in each collective
    streams.py         the CUDA streams of a rank
    dependencies.py    which task waits for which
    mirror.py          lets a recording of rank 0 stand for every rank
    ignored.py         warns of what a replay does not obey

An export runs a task graph, and writes each firing of a task (one part of one iteration) as nodes:

    export.py          the steps of an export, and the check of its time
    export_files.py    writes the files of an export
    machine.py         runs the graph on the machine that saved it
    placement.py       the rank of each device
    unroll.py          what each firing waited for
    node_writer.py     the nodes that each firing becomes
    trace_builder.py   collects those nodes, and carries dependencies from rank to rank
    process_groups.py  the process group of each collective

The `archsim_*` attributes ("extras") let an export be replayed here exactly: extras.py writes them, and
from_extras.py rebuilds the graph from them. footprint.py estimates the simulator's memory in both directions,
and trace_info.py describes a trace for `archsim trace info`.
"""
