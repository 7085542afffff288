"""Comparisons with references, which tools/validate prints and the tests sample."""
