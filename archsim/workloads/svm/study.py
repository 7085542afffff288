"""The estimates of training's traffic in Kogge's study, "HogWild on Steroids: SGD via Migrating Threads".

The study counts operations of each kind, and charges each kind a fixed number of transfers. Its symbols are:

    n       samples that a cluster trains on between two tokens
    F'      non-zeros per sample, here f1
    F''     distinct features of those n samples, here f2
    F'''    features of the next cluster's samples that are not among those, here f3

Each takes the value that the run measured. With a ring, a count is for one token and its n samples. Without a ring,
it is for one sample of HogWild!.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from archsim.program.memory import Role
from archsim.stats.kinds import ratio
from archsim.workloads.svm.ring.layout import tree_levels
from archsim.workloads.svm.traffic import DATA_ROLES, INT_ATOMICS, WRITES, Traffic

# The bytes that the study takes a transfer to move.
_BYTES_WITHOUT_CACHE = 8
_BYTES_WITH_CACHE = 64


class Sides(NamedTuple):
    """A count in the study's three columns: training, the holder's half of an exchange, and the next cluster's half."""

    training: float = 0
    holder: float = 0
    neighbour: float = 0


class Charge(NamedTuple):
    """The transfers that the study charges for one operation."""

    without_cache: float
    with_cache: float


class Row(NamedTuple):
    """A row of the study's table, which is one kind of operation."""

    name: str
    operations: Sides
    charge: Charge
    # The operations that the machine counts as this kind. Drawing a sample has none, and is known by its phase.
    roles: Sequence[Role] = ()
    kinds: Sequence[str] = ()

    def transfers_per_operation(self, has_caches: bool) -> float:
        """Returns the charge that applies on a machine with or without caches."""
        return self.charge.with_cache if has_caches else self.charge.without_cache


def memory_rows(traffic: Traffic) -> list[Row]:
    """Returns the study's table of memory operations, for a run's measured n, F', F'' and F'''."""
    f1 = traffic.non_zeros_per_sample
    levels = tree_levels(traffic.features)
    if traffic.has_ring:
        n = traffic.samples_per_token
        f2 = traffic.changed_per_token
        f3 = traffic.neighbour_changed_per_token
        random_reads = n + 3 * n * f1
        sequential_reads = n + 2 * n * f1
        marks = n  # The study sets one change bit per sample.
        local_float_atomic = Charge(3, 2)
    else:
        n = 1
        f2 = f3 = marks = 0
        random_reads = 3 + f1
        sequential_reads = 4 * f1
        local_float_atomic = Charge(3, 3)
    change_bit = Charge(3 * levels, 2 * levels)
    return [
        Row("Random read", Sides(random_reads, 2 * f2, 2 * f3), Charge(1, 1), [Role.PLAIN, Role.HEADER], ["read"]),
        Row("Sequential read", Sides(training=sequential_reads), Charge(1, 0), [Role.STREAM], ["read"]),
        Row("Write", Sides(holder=2 * f2), Charge(1, 2), DATA_ROLES, WRITES),
        Row("Integer atomic", Sides(training=2 * marks, holder=f2), Charge(3, 2), DATA_ROLES, INT_ATOMICS),
        Row("Float atomic, local", Sides(n * f1, 0, f2), local_float_atomic, DATA_ROLES, ["floatAtomic"]),
        Row("Float atomic, remote", Sides(neighbour=2 * f2 + f3), Charge(3, 2), DATA_ROLES, ["postedFloatAtomic"]),
        Row("Drawing a sample", Sides(training=n), Charge(6, 6)),
        Row("Finding the next change", Sides(holder=f2), Charge(levels, levels), [Role.MARKS], ["read"]),
        Row("Change bit, local", Sides(marks, f2, f2), change_bit, [Role.MARKS], ["write", "intAtomic"]),
        Row("Change bit, remote", Sides(neighbour=f3), change_bit, [Role.MARKS], ["postedWrite", "postedIntAtomic"]),
    ]


def other_counts(traffic: Traffic) -> dict[str, Sides]:
    """Returns the study's counts per token of what is no memory operation, by the names of their rows."""
    n = traffic.samples_per_token
    f1 = traffic.non_zeros_per_sample
    f2 = traffic.changed_per_token
    f3 = traffic.neighbour_changed_per_token
    return {
        "Spawns": Sides(holder=f2),
        "Migrations": Sides(holder=f2),
        "Adds": Sides(n + 4 * n * f1, 2 * f2, 3 * f2 + f3),
        "Multiplications": Sides(2 * n + 4 * n * f1, 2 * f2, f2),
    }


def estimated_transfers_per_sample(traffic: Traffic) -> float:
    """Returns the study's estimate of the transfers per sample, with a sample's share of the exchanges."""
    if not traffic.has_ring:  # The sum of its table is 8 F' + 9, or 4 F' + 9 with a cache.
        per_non_zero = 4 if traffic.has_caches else 8
        return per_non_zero * traffic.non_zeros_per_sample + 9
    rows = memory_rows(traffic)
    per_token = sum(sum(row.operations) * row.transfers_per_operation(traffic.has_caches) for row in rows)
    return ratio(per_token, traffic.samples_per_token)


def estimated_flops_per_byte(traffic: Traffic) -> float:
    """Returns the study's estimate of the floating-point operations per byte transferred."""
    if traffic.has_ring:
        counts = other_counts(traffic)
        flops_per_sample = ratio(sum(counts["Adds"]) + sum(counts["Multiplications"]), traffic.samples_per_token)
    else:
        flops_per_sample = 9 * traffic.non_zeros_per_sample + 3  # The study's count for HogWild!, 9 F' + 3.
    bytes_per_transfer = _BYTES_WITH_CACHE if traffic.has_caches else _BYTES_WITHOUT_CACHE
    return ratio(flops_per_sample, estimated_transfers_per_sample(traffic) * bytes_per_transfer)


def measured_transfers(traffic: Traffic, row: Row, phases: Sequence[str]) -> float:
    """Returns the transfers that the machine counted, in these phases, for the operations of a row of the study.

    The phase "draw" has rows of two kinds. Its operations on plain arrays are all "Drawing a sample", so no other
    row counts them, but its reads of the sample's header are random reads.
    """
    accounts = traffic.accounts
    draw_phase = [phase for phase in phases if phase == "draw"]
    if not row.kinds:
        return accounts.total("accountTransfers", draw_phase, [Role.PLAIN])
    transfers = accounts.total("accountTransfers", phases, row.roles, row.kinds)
    if Role.PLAIN in row.roles:
        transfers -= accounts.total("accountTransfers", draw_phase, [Role.PLAIN], row.kinds)
    return transfers
