"""One thread fills a table; then many look keys up, and tell the host what they find."""

from typing import NamedTuple

from archsim.program import kernel, notify, phase, spawn, sync
from archsim.workloads.micro.hashing import chaining, cuckoo
from archsim.workloads.micro.hashing.chaining import Chains
from archsim.workloads.micro.hashing.cuckoo import Table
from archsim.workloads.micro.hashing.entries import VALUE_BITS, hash_of, key_of

ANSWER_BITS = VALUE_BITS + 1


class ExperimentPlan(NamedTuple):
    salt: int
    keys: int  # Most that are inserted. Key n has the value n.
    lookups: int
    threads: int


@kernel
def wanted(lookup: int, inserted: int) -> int:
    """The number of the key that a lookup seeks. Every second one was never inserted."""
    return hash_of(lookup, 0, inserted) + lookup % 2 * inserted


@kernel
def report(lookup: int, answer: int) -> None:
    notify(lookup << ANSWER_BITS | answer + 1)


@kernel
def seek_in_table(table: Table, plan: ExperimentPlan, inserted: int, first: int) -> None:
    for lookup in range(first, plan.lookups, plan.threads):
        report(lookup, cuckoo.find(table, key_of(wanted(lookup, inserted), plan.salt)))


@kernel
def seek_in_chains(chains: Chains, plan: ExperimentPlan, first: int) -> None:
    for lookup in range(first, plan.lookups, plan.threads):
        report(lookup, chaining.find(chains, key_of(wanted(lookup, plan.keys), plan.salt)))


@kernel
def with_cuckoo(table: Table, plan: ExperimentPlan, max_displacements: int) -> int:
    """Returns how many keys it tried to insert. It tells the host of one left without a slot by a negative number."""
    phase("insert")
    inserted, homeless = 0, 0
    while inserted < plan.keys and not homeless:
        homeless = cuckoo.insert(table, key_of(inserted, plan.salt) << VALUE_BITS | inserted, max_displacements)
        inserted += 1
    if homeless:
        notify(-homeless)
    phase("lookup")
    for first in range(plan.threads):
        spawn(seek_in_table, table, plan, inserted, first)
    sync()
    return inserted


@kernel
def with_chains(chains: Chains, plan: ExperimentPlan) -> int:
    phase("insert")
    for number in range(plan.keys):
        chaining.insert(chains, key_of(number, plan.salt) << VALUE_BITS | number)
    phase("lookup")
    for first in range(plan.threads):
        spawn(seek_in_chains, chains, plan, first)
    sync()
    return plan.keys
