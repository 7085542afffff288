"""One thread fills a table; then many look keys up, and report to the simulator what they find."""

from typing import NamedTuple

from archsim.program import kernel, notify, phase, spawn, sync
from archsim.workloads.micro.hashing.chaining import ChainedTable
from archsim.workloads.micro.hashing.cuckoo import CuckooTable
from archsim.workloads.micro.hashing.entries import EMPTY, VALUE_BITS, hash_of, make_entry, nth_key

_ANSWER_BITS = VALUE_BITS + 1  # An answer is a value or ABSENT.


class ExperimentPlan(NamedTuple):
    """The size of an experiment, which is the same for both kinds of table."""

    salt: int  # It chooses the keys.
    keys: int  # Most keys that are inserted. Key n has the value n.
    lookups: int
    threads: int  # Threads that share the lookups.


@kernel
def run_cuckoo(table: CuckooTable, plan: ExperimentPlan, max_displacements: int) -> int:
    """Fills a cuckoo table until an insertion fails, runs the lookups, and returns how many keys it tried to insert.

    If an entry is left without a slot, the simulator is notified of that entry, negated to tell it from an answer.
    """
    phase("insert")
    inserted = 0
    left_out = EMPTY
    while inserted < plan.keys and left_out == EMPTY:
        left_out = table.insert(make_entry(nth_key(inserted, plan.salt), inserted), max_displacements)
        inserted += 1
    if left_out != EMPTY:
        notify(-left_out)
    phase("lookup")
    for first in range(plan.threads):
        spawn(look_up_in_cuckoo, table, plan, inserted, first)
    sync()
    return inserted


@kernel
def run_chaining(chains: ChainedTable, plan: ExperimentPlan) -> int:
    """Inserts all keys into a chained table, runs the lookups, and returns how many keys it inserted."""
    phase("insert")
    for number in range(plan.keys):
        chains.insert(make_entry(nth_key(number, plan.salt), number))
    phase("lookup")
    for first in range(plan.threads):
        spawn(look_up_in_chains, chains, plan, first)
    sync()
    return plan.keys


@kernel
def look_up_in_cuckoo(table: CuckooTable, plan: ExperimentPlan, inserted: int, first: int) -> None:
    """Does one thread's lookups in a cuckoo table: numbers first, first + threads, and so on."""
    for lookup in range(first, plan.lookups, plan.threads):
        report_answer(lookup, table.find(nth_key(number_sought(lookup, inserted), plan.salt)))


@kernel
def look_up_in_chains(chains: ChainedTable, plan: ExperimentPlan, first: int) -> None:
    """Does one thread's lookups in a chained table: numbers first, first + threads, and so on."""
    for lookup in range(first, plan.lookups, plan.threads):
        report_answer(lookup, chains.find(nth_key(number_sought(lookup, plan.keys), plan.salt)))


@kernel
def number_sought(lookup: int, inserted: int) -> int:
    """Returns the number of the key that a lookup seeks, at random.

    For an even lookup it is below `inserted`. For an odd one it is `inserted` higher, so its key is absent.
    """
    return hash_of(lookup, 0, inserted) + (lookup % 2) * inserted


@kernel
def report_answer(lookup: int, answer: int) -> None:
    """Notifies the simulator of the value that a lookup found, or ABSENT, packed with the lookup's number."""
    notify((lookup << _ANSWER_BITS) | (answer + 1))  # Adding 1 makes ABSENT 0.


def unpack_answer(value: int) -> tuple[int, int]:
    """Returns the lookup's number and the answer that `report_answer` packed into a number."""
    lookup, shifted_answer = divmod(value, 2**_ANSWER_BITS)
    return lookup, shifted_answer - 1
