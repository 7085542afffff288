"""Runs jobs on a cluster.

The jobs' graphs are merged (job.py), lowered to plain transfers (lowering.py, striping.py) and routed (routes.py).
runner.py does those steps, tables.py turns the result into the engine's tables, and execution.py runs the engine.
"""
