"""Workloads that train a neural network on a cluster, and the code that they share.

They build task graphs, whose vocabulary (task, part, firing, lane, wait, mark) is in archsim/cluster/graph/__init__.py.
The training workloads add these words:

    replica   One of the GPUs that hold the same layers, and train them on different samples. It is also a *worker*.
    block     Consecutive layers that run as one task in each pass; see passes.py.
    stage     The layers that a pipeline puts on one GPU, or on one set of replicas.
    cut       The boundary between two stages in the graph of layers; see parallelism/cuts.py.
    join      A task that takes no time, and only gathers what it waits for; see tasks.py.
"""
