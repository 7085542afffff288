"""Runs task graphs on a cluster: lowering, the engine, and what is measured."""
