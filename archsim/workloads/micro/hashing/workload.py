"""The `cuckoo` workload: its parameters, its check, and what it reports."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from archsim.config.param import Param
from archsim.core.errors import ConfigError, SimulationError
from archsim.core.host import require_memory
from archsim.program import Launch, Memory, ProgramWorkload
from archsim.program.accounts import Accounts
from archsim.stats.invariants import AtMost
from archsim.stats.kinds import Formula, Scalar, Window, ratio
from archsim.workloads.micro.hashing.chaining import Chains
from archsim.workloads.micro.hashing.cuckoo import Table
from archsim.workloads.micro.hashing.entries import ABSENT, VALUE_BITS, key_of
from archsim.workloads.micro.hashing.experiment import ANSWER_BITS, ExperimentPlan, wanted, with_chains, with_cuckoo

LINE_WORDS = 8
_HOST_BYTES_PER_KEY = 130  # Most of these are for the check against a dict, which comes only at the end.
_HOST_BYTES_PER_LOOKUP = 24
_SLOTS, _DISPLACEMENTS, _CHAINED_LOAD = 4, 500, 0.95  # If they are not given.


def _per_lookup(name: str, what: str, counter: str) -> Formula:
    def compute(window: Window) -> float | None:
        if counter == "accountMisses" and not window.owner.has_caches:
            return None
        return ratio(Accounts(window).by_phase(counter)["lookup"], window["lookups"])

    return Formula(name, f"{what} a lookup", "Ratio", compute)


class Cuckoo(ProgramWorkload):
    """Fills a cuckoo hash table until an insertion fails, and then looks keys up."""

    table = Param.Choice(["cuckoo", "chaining"])("cuckoo", "The kind of table")
    slots = Param.Int(None, f"8-byte slots of a cuckoo bucket: 1, 2, 4 or 8; {_SLOTS} if not given")
    capacity = Param.Int(2**17, "Slots of the whole table, or heads of chains", minimum=8, maximum=2**VALUE_BITS - 8)
    load_factor = Param.Float(
        None, f"Keys over capacity at which filling stops; for chaining, {_CHAINED_LOAD} if not given", positive=True
    )
    displacements = Param.Int(None, f"Most that an insertion may make; {_DISPLACEMENTS} if not given", minimum=0)
    lookups = Param.Int(20_000, "Lookups, of which every second seeks an absent key", minimum=0, maximum=2**27)
    threads = Param.Int(64, "Threads that share the lookups", minimum=1, maximum=2**19)

    state = ("_homeless", "_counted", "_answers")

    invariants = (AtMost("loadFactor", "a full table", lambda r: 1 if r.window.owner.table == "cuckoo" else math.inf),)

    statistics = (
        Formula("keys", "Keys in the table", "Count", lambda w: w.owner.keys()),
        Formula("loadFactor", "Keys over capacity", "Ratio", lambda w: w.owner.keys() / w.owner.capacity),
        Scalar("lookups", "Lookups completed", "Count"),
        _per_lookup("accessesPerLookup", "Memory operations", "phaseMemOps"),
        _per_lookup("migrationsPerLookup", "Migrations", "phaseMigrations"),
        _per_lookup("missesPerLookup", "Cache misses", "accountMisses"),
    )

    def validate(self) -> None:
        for name in ("slots", "displacements") if self.table == "chaining" else ():
            if getattr(self, name) is not None:
                raise ConfigError(f"{self}.{name} does not apply to chaining")
        if self.slots not in (None, 1, 2, 4, 8):
            raise ConfigError(
                f"{self}.slots is {self.slots}, and must be 1, 2, 4 or 8, so that a bucket is in one line"
            )
        if self.capacity % LINE_WORDS:
            raise ConfigError(f"{self}.capacity is {self.capacity}, and must be a multiple of {LINE_WORDS}")
        most = 1 if self.table == "cuckoo" else (2**VALUE_BITS - 1) / self.capacity
        if self.load_factor and self.load_factor > most:
            raise ConfigError(f"{self}.load_factor is {self.load_factor:g}, and this table holds at most {most:g}")

    def load(self, memory: Memory) -> Launch:
        self._homeless = self._counted = 0
        self._salt = self.simulation.stream(f"{self.path()}.keys") % 2**38
        load = self.load_factor or (1 if self.table == "cuckoo" else _CHAINED_LOAD)
        plan = ExperimentPlan(self._salt, max(1, round(load * self.capacity)), self.lookups, self.threads)
        size = plan.keys * _HOST_BYTES_PER_KEY + self.lookups * _HOST_BYTES_PER_LOOKUP
        require_memory(size, f"{self}, with {plan.keys:,} keys and {self.lookups:,} lookups,")
        self._answers = np.full(self.lookups, ABSENT - 1)
        empty = np.zeros(self.capacity, int)
        if self.table == "chaining":
            most_nodes = min(plan.keys, 2 * plan.keys // min(memory.places, self.capacity) + 64)
            self._entries = memory.replicated(np.zeros(2 * most_nodes + 2, int))
            return Launch(with_chains, Chains(memory.striped(empty), self._entries), plan)
        slots = self.slots or _SLOTS
        self._entries = memory.blocked(empty, block=LINE_WORDS)
        limit = _DISPLACEMENTS if self.displacements is None else self.displacements
        return Launch(with_cuckoo, Table(self._entries, slots, self.capacity // slots), plan, limit)

    def keys(self) -> int:
        return int(np.count_nonzero(self._entries.values if self.table == "cuckoo" else self._entries.values[:, 2::2]))

    def notified(self, value: int) -> None:
        if value < 0:
            self._homeless = -value >> VALUE_BITS
        else:
            self._answers[value >> ANSWER_BITS] = value % 2**ANSWER_BITS - 1
            self._counted += 1

    def finished(self) -> None:
        inserted = int(self.result or 0)
        expected = {key_of(number, self._salt): number for number in range(inserted)}
        expected.pop(self._homeless, None)
        answers = [expected.get(key_of(wanted(n, inserted), self._salt), ABSENT) for n in range(self.lookups)]
        if self.keys() != len(expected) or self._answers.tolist() != answers:
            raise SimulationError(f"{self}: the table does not agree with a dict of the same keys")

    def read_counters(self) -> Mapping[str, Any]:
        return {**super().read_counters(), "lookups": np.array([self._counted])}

    def reset_counters(self) -> None:
        super().reset_counters()
        self._counted = 0

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        shape = f"{self.slots or _SLOTS} a bucket" if self.table == "cuckoo" else "each the head of a chain"
        ending = ", when an insertion failed" * bool(self._homeless)
        rows = [
            ("table", f"{self.table}, {self.capacity:,} slots, {shape}"),
            ("load factor", f"{values[f'{self}.loadFactor']:.4f}{ending}"),
        ]
        if values[f"{self}.lookups"]:
            costs = {what: values.get(f"{self}.{what}PerLookup") for what in ("accesses", "migrations", "misses")}
            rows.append(("a lookup", ", ".join(f"{n:.2f} {what}" for what, n in costs.items() if n is not None)))
        return rows
