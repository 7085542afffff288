"""The `cuckoo` workload: its parameters, its check, and what it reports."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from archsim.config.param import Param
from archsim.core.arrays import AnyArray
from archsim.core.errors import ConfigError, SimulationError
from archsim.core.host import require_memory
from archsim.program import Launch, Memory, ProgramWorkload
from archsim.program.accounts import Accounts
from archsim.stats.invariants import AtMost, Reading
from archsim.stats.kinds import Formula, Scalar, Window, ratio
from archsim.workloads.micro.hashing.chaining import WORDS_PER_NODE, ChainedTable
from archsim.workloads.micro.hashing.cuckoo import CuckooTable
from archsim.workloads.micro.hashing.entries import ABSENT, KEY_BITS, VALUE_BITS, key_of, nth_key
from archsim.workloads.micro.hashing.experiment import (
    ExperimentPlan,
    number_sought,
    run_chaining,
    run_cuckoo,
    unpack_answer,
)

WORDS_PER_LINE = 8
_DEFAULT_SLOTS = 4
_DEFAULT_DISPLACEMENTS = 500
_DEFAULT_CHAINED_LOAD = 0.95
_SPARE_NODES = 64  # In a place's pool, beyond twice its even share of the keys.
_NO_KEY = 0
_UNANSWERED = ABSENT - 1
_SIMULATOR_BYTES_PER_KEY = 130  # Most of these are for the check against a dict, which comes only at the end.
_SIMULATOR_BYTES_PER_LOOKUP = 24


def _per_lookup(name: str, what: str, counter: str) -> Formula:
    """Declares a statistic that divides a counter of the phase "lookup" by the lookups completed."""

    def compute(window: Window) -> float | None:
        if counter == "accountMisses" and not window.owner.has_caches:
            return None
        return ratio(Accounts(window).by_phase(counter)["lookup"], window["lookups"])

    return Formula(name, f"{what} per lookup", "Ratio", compute)


def _max_load_factor(reading: Reading) -> float:
    """Returns the load factor of a full table. Chains can grow without limit."""
    return 1 if reading.window.owner.table == "cuckoo" else math.inf


class Cuckoo(ProgramWorkload):
    """Fills a cuckoo hash table until an insertion fails, and then looks keys up."""

    table = Param.Choice(["cuckoo", "chaining"])("cuckoo", "The kind of hash table")
    slots = Param.Int(None, f"8-byte slots per cuckoo bucket: 1, 2, 4 or 8; {_DEFAULT_SLOTS} if not given")
    capacity = Param.Int(2**17, "Slots of the whole table, or heads of chains", minimum=8, maximum=2**VALUE_BITS - 8)
    load_factor = Param.Float(
        None,
        f"Keys over capacity at which filling stops; if not given, 1, or {_DEFAULT_CHAINED_LOAD} for chaining",
        positive=True,
    )
    displacements = Param.Int(
        None, f"Most entries that one cuckoo insertion may displace; {_DEFAULT_DISPLACEMENTS} if not given", minimum=0
    )
    lookups = Param.Int(20_000, "Lookups, of which every second seeks an absent key", minimum=0, maximum=2**27)
    threads = Param.Int(64, "Threads that share the lookups", minimum=1, maximum=2**19)

    state = ("_homeless", "_counted", "_answers")

    invariants = (AtMost("loadFactor", "a full table", _max_load_factor),)

    statistics = (
        Formula("keys", "Keys in the table", "Count", lambda window: window.owner.keys()),
        Formula(
            "loadFactor",
            "Keys in the table over its capacity",
            "Ratio",
            lambda window: window.owner.keys() / window.owner.capacity,
        ),
        Scalar("lookups", "Lookups completed", "Count"),
        _per_lookup("accessesPerLookup", "Memory operations", "phaseMemOps"),
        _per_lookup("migrationsPerLookup", "Migrations", "phaseMigrations"),
        _per_lookup("missesPerLookup", "Cache misses", "accountMisses"),
    )

    def validate(self) -> None:
        for name in ("slots", "displacements"):
            if self.table == "chaining" and getattr(self, name) is not None:
                raise ConfigError(f"{self}.{name} does not apply to chaining")
        if self.slots not in (None, 1, 2, 4, 8):
            raise ConfigError(
                f"{self}.slots is {self.slots}, and must be 1, 2, 4 or 8, so that a bucket is in one line"
            )
        if self.capacity % WORDS_PER_LINE:
            raise ConfigError(f"{self}.capacity is {self.capacity}, and must be a multiple of {WORDS_PER_LINE}")
        # Chains are limited only in that key n has the value n, which must fit in its entry.
        most = 1 if self.table == "cuckoo" else (2**VALUE_BITS - 1) / self.capacity
        if self.load_factor and self.load_factor > most:
            raise ConfigError(f"{self}.load_factor is {self.load_factor:g}, and this table holds at most {most:g}")

    def load(self, memory: Memory) -> Launch:
        self._salt = self.simulation.stream(f"{self.path()}.keys") % 2**KEY_BITS
        load_factor = self.load_factor or (1 if self.table == "cuckoo" else _DEFAULT_CHAINED_LOAD)
        keys = max(1, round(load_factor * self.capacity))
        simulator_bytes = keys * _SIMULATOR_BYTES_PER_KEY + self.lookups * _SIMULATOR_BYTES_PER_LOOKUP
        require_memory(simulator_bytes, f"{self}, with {keys:,} keys and {self.lookups:,} lookups,")

        self._homeless = _NO_KEY  # The key that a failed insertion has left without a slot.
        self._counted = 0  # Lookups completed since the statistics were last reset.
        self._answers = np.full(self.lookups, _UNANSWERED)  # What each lookup has found.
        plan = ExperimentPlan(self._salt, keys, self.lookups, self.threads)
        return self._load_cuckoo(memory, plan) if self.table == "cuckoo" else self._load_chaining(memory, plan)

    def keys(self) -> int:
        """Returns how many keys the table in simulated memory holds."""
        entries = self._entries.values
        if self.table == "chaining":  # In each place's pool, the first word of every node but the reserved one.
            entries = entries[:, WORDS_PER_NODE::WORDS_PER_NODE]
        return int(np.count_nonzero(entries))

    def notified(self, value: int) -> None:
        """Records a lookup's answer or, for a negative value, the key that an insertion has left without a slot."""
        if value < 0:
            self._homeless = key_of(-value)
        else:
            lookup, answer = unpack_answer(value)
            self._answers[lookup] = answer
            self._counted += 1

    def finished(self) -> None:
        """Checks the number of keys, and every lookup's answer, against a dict that was given the same keys."""
        inserted = int(self.result or 0)
        expected = {nth_key(number, self._salt): number for number in range(inserted)}
        expected.pop(self._homeless, None)
        keys_sought = (nth_key(number_sought(lookup, inserted), self._salt) for lookup in range(self.lookups))
        answers = [expected.get(key, ABSENT) for key in keys_sought]
        if self.keys() != len(expected) or self._answers.tolist() != answers:
            raise SimulationError(f"{self}: the table does not agree with a dict of the same keys")

    def read_counters(self) -> Mapping[str, AnyArray]:
        return {**super().read_counters(), "lookups": np.array([self._counted])}

    def reset_counters(self) -> None:
        super().reset_counters()
        self._counted = 0

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        shape = f"{self.slots or _DEFAULT_SLOTS} per bucket" if self.table == "cuckoo" else "each the head of a chain"
        load_factor = f"{values[f'{self}.loadFactor']:.4f}"
        if self._homeless != _NO_KEY:
            load_factor += ", when an insertion failed"
        rows = [("table", f"{self.table}, {self.capacity:,} slots, {shape}"), ("load factor", load_factor)]
        if values[f"{self}.lookups"]:
            costs = {what: values.get(f"{self}.{what}PerLookup") for what in ("accesses", "migrations", "misses")}
            texts = [f"{cost:.2f} {what}" for what, cost in costs.items() if cost is not None]
            rows.append(("per lookup", ", ".join(texts)))
        return rows

    def _load_cuckoo(self, memory: Memory, plan: ExperimentPlan) -> Launch:
        """Allocates an empty cuckoo table, striped by cache line so that no bucket spans two places."""
        self._entries = memory.blocked(np.zeros(self.capacity, int), block=WORDS_PER_LINE)
        slots = self.slots or _DEFAULT_SLOTS
        table = CuckooTable(self._entries, slots, buckets=self.capacity // slots)
        max_displacements = _DEFAULT_DISPLACEMENTS if self.displacements is None else self.displacements
        return Launch(run_cuckoo, table, plan, max_displacements)

    def _load_chaining(self, memory: Memory, plan: ExperimentPlan) -> Launch:
        """Allocates an empty chained table: striped heads, and at each place a pool with ample nodes for its keys."""
        places_with_heads = min(memory.places, self.capacity)
        ample_share = 2 * plan.keys // places_with_heads + _SPARE_NODES  # Hashing spreads the keys only roughly evenly.
        nodes = min(plan.keys, ample_share)
        self._entries = memory.replicated(np.zeros(WORDS_PER_NODE * (nodes + 1), int))  # One node is reserved.
        heads = memory.striped(np.zeros(self.capacity, int))
        return Launch(run_chaining, ChainedTable(heads, self._entries), plan)
