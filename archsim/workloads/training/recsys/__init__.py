"""A recommendation model, whose embedding tables are sharded over a cluster.

A *worker* is a GPU or a CPU that trains. Each worker is also the *owner* of a *shard*, which is its share of every
table's rows. It keeps them on up to three *tiers*: GPU memory, host memory and disks. A *key* names a row.
"""
