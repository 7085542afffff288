"""Training a linear SVM by stochastic gradient descent. docs/svm.md gives the method.

The kernels, which simulated threads run: `sgd` is the loop that all algorithms share, and `interfaces` says what it
asks of them. `hogwild`, `buckwild`, `locked`, `minibatch` and the package `ring` (HogWild++) are the algorithms.
`losses` has the loss functions, and `tracking` evaluates the objective on the machine.

The host's side: `options` declares the parameters. `placement`, `builder` and `algorithms` lay a run out in simulated
memory, and `training` follows it. `statistics`, `traffic`, `study`, `traffic_table` and `summary` report it, and
`workload` joins these into the class `Svm`.

The statistic `lineMigrations` is named by a kernel's file and line, so a memory access that moves to another line
renames a statistic. That is why a few kernels are spaced tightly, or come before their record's fields.

In a kernel, `a, b = x, y` compiles to more instructions than two assignments do, so unfolding one changes the results.
"""
