"""The planning sheet of Lockwood and Kartik, "The Guts of Large Language Model Checkpointing"."""

import math

CHECKPOINT_BYTES = 14  # Of a parameter: its 16-bit value, and the optimiser's three 32-bit ones.
DAY = 86_400


def planning_sheet(
    parameters: float,
    tokens: float,
    gpus: int,
    flop_rate: float,
    files: int,
    write_time: float,
    interval: float,
    price: float,
    failure_rate: float,
) -> dict[str, float]:
    """In bytes and seconds. The price is for a GPU and an hour, and the failures for 1,000 GPUs and a day."""
    size, days = CHECKPOINT_BYTES * parameters, 6 * parameters * tokens / (DAY * gpus * flop_rate)
    failures = failure_rate * days * gpus / 1000
    return {
        "checkpointBytes": size,
        "fileBytes": size / files,
        "bandwidth": size / write_time if write_time else math.inf,
        "impact": write_time / interval,
        "days": days,
        "bytesADay": size * DAY / interval,
        "bytesWritten": size * DAY / interval * days,
        "cost": 24 * gpus * days * price,
        "failures": failures,
        "noFailure": math.exp(-failures),
    }
