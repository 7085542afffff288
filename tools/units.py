"""Factors between the statistics' units and the units of the manual's tables."""

MS_PER_SECOND = 1e3
US_PER_SECOND = 1e6
PS_PER_NS = 1e3
BYTES_PER_GB = 1e9
FLOPS_PER_TFLOP = 1e12
PERCENT = 100
