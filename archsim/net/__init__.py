"""Topologies, routes, and the network that carries small messages hop by hop."""
