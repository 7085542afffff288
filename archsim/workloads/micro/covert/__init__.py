"""Timing channels through a simulated shared cache, and what closes them."""
