"""Integer arithmetic that several workloads need."""


def ceil_div(dividend: int, divisor: int) -> int:
    """Returns the quotient rounded up. Unlike math.ceil of a float, it is exact for any size."""
    return -(-dividend // divisor)
