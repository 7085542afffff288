"""Small workloads that each measure one thing.

`stream`, `pingpong`, `chase` and `spmv` are the microbenchmarks of Hein et al., "An Initial Characterization of the Emu
Chick", IPDPSW 2018. `gups` makes random updates, `hashing` compares hash tables, `covert` measures timing channels, and
`collective` times one collective on a cluster.

A *place* is where a thread runs and a word lives: a nodelet, or a core. *The simulator* is the Python side of a
workload, which runs on the simulator's host and takes no simulated time. A kernel reports to it with `notify`.

The statistic `lineMigrations` is named by a kernel's file and line, so a memory access that moves to another line
renames a statistic. That is why some constants and fields come after the kernels.

In a kernel, `a, b = x, y` compiles to more instructions than two assignments do, so unfolding one changes the results.
"""
