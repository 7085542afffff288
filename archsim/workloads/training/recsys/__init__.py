"""A recommendation model, whose embedding tables are sharded over a cluster."""
