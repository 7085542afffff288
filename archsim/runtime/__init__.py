"""Runs a tree of SimObjects: instantiating it, tracing it, models in Python, and checkpoints."""
