"""Task graphs: how one is built, checked and saved. A graph does not depend on any cluster.

A task graph says what a job does, and what must come before what. Its vocabulary is:

    task     One activity that repeats for some iterations: a computation, a transfer, a collective or a delay.
    part     One of the equal divisions of a task's iteration. The option `parts` says how many there are.
    firing   One execution of a task: one part of one iteration. A task's firings are counted from 0 through all its
             iterations, and start in that order. With 2 parts, firing 5 is part 1 of iteration 2.
    wait     A rule by which each firing of one task needs some number of another task's firings to have ended.
    lane     A resource that exists only to serialise: the tasks that name it run one firing at a time.
    mark     A task whose firings end the job's iterations, and so are timed for `iterationTime`.
    device   Where a task runs, or an end of a transfer: a GPU, a host's CPU and memory, its disks, or shared storage.
    replica  One of several copies of some tasks, each on its own GPUs. A graph may hold only the first.
    stripe   The share of a transfer that goes through one NIC, when the cluster spreads the transfer over several.
    use      A range of words that a task touches in a buffer, for a host that is simulated in detail.

A *host* is one of the cluster's simulated machines. One without GPUs is a *CPU node*, or in messages a CPU machine.
"""
