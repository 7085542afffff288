"""Matrix factorisation by stochastic gradient descent, as in HogWild!. docs/factorization.md gives the method.

`sgd` has the kernels, which simulated threads run. The rest takes no simulated time: `options` declares the parameters,
`synthetic` makes ratings, `model` predicts them, `layout` puts ratings and factors in simulated memory, and `training`
follows a run. `statistics` and `summary` report it, and `workload` joins these into the class `Factorization`.
"""
