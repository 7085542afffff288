"""HogWild++ (Zhang, Hsieh and Akella, 2016): clusters with their own models, and a token that goes round a ring.

Each cluster runs HogWild! on its own share of the samples. The cluster that holds the token exchanges changes with the
next one, and then passes the token on. docs/hogwild-plus-plus.md gives the method.

A *cluster* here is a group of threads, and not a cluster of hosts. Its *trainers* train, and its *leader* starts them
and handles the token. A *lap* is one trip of the token round the ring, in which each cluster has one *turn*. A *mark*
records that a feature has changed.

The kernels: `cluster` has a cluster's threads, `exchange` the rule of an exchange, and `sparse` the exchanges that
visit only the features that `marks` has recorded as changed. In plain Python, `layout` lays the ring out in simulated
memory, and `observer` counts the `events` that the clusters report.
"""
