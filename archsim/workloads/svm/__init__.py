"""Training a linear SVM by stochastic gradient descent. docs/svm.md gives the method.

The kernels, which simulated threads run: `sgd` is the loop that all algorithms share, and `interfaces` says what it
asks of them. `hogwild`, `buckwild`, `locked`, `minibatch` and the package `ring` (HogWild++) are the algorithms.
`storing`, `by_feature` and `spawn_tree` vary how they write a weight, read a sample and start their threads.
`losses` has the loss functions, and `tracking` evaluates the objective on the machine.

*The simulator* is the Python side, which runs on the simulator's host and takes no simulated time. There, `options`
declares the parameters. `placement`, `builder` and `algorithms` lay a run out in simulated memory, `own_algorithm`
loads a user's algorithm, and `training` follows the run. `statistics`, `traffic`, `study`, `traffic_table` and
`summary` report it, and `workload` joins these into the class `Svm`.

    place    Where a thread runs and a word lives: a nodelet, or a core.
    shard    The samples that one thread trains on. In HogWild++, a cluster's threads share one shard.
    team     The threads that start at one place, with their shards.
    record   A NamedTuple of numbers and arrays that kernels pass around; see `interfaces`.
    shrink   For each feature, the share of the regulariser that one of its samples applies; see `sgd`.

The statistic `lineMigrations` is named by a kernel's file and line, so a memory access that moves to another line
renames a statistic. That is why a few kernels are spaced tightly, or come before their record's fields.

In a kernel, `a, b = x, y` compiles to more instructions than two assignments do, so unfolding one changes the results.
"""
