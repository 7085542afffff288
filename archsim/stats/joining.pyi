from collections.abc import Callable, Sequence

def join_lines(
    prefix: str, labels: Sequence[str], width: int, values: Sequence[float], ending_of: Callable[[float], str]
) -> bytearray: ...
