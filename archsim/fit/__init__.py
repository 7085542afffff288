"""Calibrates a machine to measurements."""
