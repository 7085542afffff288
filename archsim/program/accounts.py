"""A program's traffic by phase, role of the array, and kind of operation, as the machine has counted it."""

import math
from collections.abc import Collection

from archsim.program.memory import Role
from archsim.stats.kinds import Window

# The kinds of operation, in the order of process.pxd. A read is never posted, so that place has no name.
KINDS = ("read", "write", "intAtomic", "floatAtomic", "", "postedWrite", "postedIntAtomic", "postedFloatAtomic")
FLOAT_ATOMICS = ("floatAtomic", "postedFloatAtomic")


class Accounts:
    """Sums the counters in a ProgramWorkload's window.

    The counters accountOps, accountTransfers, accountBytes and accountMisses have a value per cell, which is a
    (phase, role, kind). Those in interpreter.pxd's Work and process.pxd's PhaseCounters have a value per phase.
    """

    def __init__(self, window: Window) -> None:
        self._counters = window.counters
        self.knows_transfers: bool = window.owner.knows_transfers  # Whether the memory charges them to accounts.
        self.phases: list[str] = list(window.owner.phase_names)

    def by_phase(self, counter: str) -> dict[str, float]:
        """Returns a counter's sum in each phase."""
        sums = self._counters[counter].reshape(len(self.phases), -1).sum(axis=1)
        return dict(zip(self.phases, sums.tolist(), strict=True))

    def cells(self, counter: str) -> dict[tuple[str, Role, str], int]:
        """Returns a counter's value in each cell that has had any operation or transfer."""
        shape = len(self.phases), len(Role), len(KINDS)
        used = (self._counters["accountOps"] | self._counters["accountTransfers"]).reshape(shape)
        values = self._counters[counter].reshape(shape)
        return {
            (self.phases[phase], Role(role), KINDS[kind]): int(values[phase, role, kind])
            for phase, role, kind in zip(*used.nonzero(), strict=True)
        }

    def total(
        self,
        counter: str,
        phases: Collection[str] | None = None,
        roles: Collection[Role] = tuple(Role),
        kinds: Collection[str] = KINDS,
    ) -> float:
        """Returns a counter's sum over some phases, or all. It is nan for transfers that the memory does not charge.

        `roles` and `kinds` narrow the sum, if the counter has a value per cell.
        """
        phases = self.phases if phases is None else phases
        if counter in ("accountTransfers", "accountBytes") and not self.knows_transfers:
            return math.nan
        if not counter.startswith("account"):
            return sum(value for phase, value in self.by_phase(counter).items() if phase in phases)
        return sum(
            count
            for (phase, role, kind), count in self.cells(counter).items()
            if phase in phases and role in roles and kind in kinds
        )
