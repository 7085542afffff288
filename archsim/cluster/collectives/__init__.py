"""Collectives: their algorithms, and the choice among them.

Each algorithm is one file, which defines an `Algorithm` of plan.py; choice.py lists them. An algorithm speaks of
*ranks*, the positions in the collective's group, of which rank 0 is the root. With n ranks, a *block* is one nth of the
buffer. A *chunk* is the unit in which data is pipelined along a chain or a tree, and is one part of a transfer. A
*rail* is one NIC of each host, and a *protocol* is one of NCCL's ways to signal that data has arrived; see library.py.
nccl.py has the rules by which NCCL itself chooses and runs an algorithm, and channels.py its *channels*.
The task graph's own words, such as part and firing, are defined in archsim/cluster/graph/__init__.py.
"""
