"""Workloads that train a neural network on a cluster, and the parts that they share."""
