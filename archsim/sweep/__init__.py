"""Runs a script for every combination of some values, on local processes or on a Dask cluster."""
