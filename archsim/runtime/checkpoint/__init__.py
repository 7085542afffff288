"""Checkpoints: saving a simulation, upgrading an older file, and restoring."""
