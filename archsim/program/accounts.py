"""A program's traffic by phase, role of the array, and kind of operation, as the machine has counted it."""

import math
from collections.abc import Collection

from archsim.program.memory import Role
from archsim.stats.kinds import Window

# By position, as process.pxd has them.
KINDS = ("read", "write", "intAtomic", "floatAtomic", "", "postedWrite", "postedIntAtomic", "postedFloatAtomic")
_ROLES = 4


class Accounts:
    """The counters of a ProgramWorkload's window. A cell's are accountOps, accountTransfers, accountBytes and
    accountMisses; a phase's are in interpreter.pxd's Work and process.pxd's PhaseCounters.
    """

    def __init__(self, window: Window) -> None:
        self._counters = window.counters
        self.knows_transfers: bool = window.owner.knows_transfers
        self.phases: list[str] = list(window.owner.phase_names)

    def by_phase(self, counter: str) -> dict[str, float]:
        sums = self._counters[counter].reshape(len(self.phases), -1).sum(axis=1)
        return dict(zip(self.phases, sums.tolist(), strict=True))

    def cells(self, counter: str) -> dict[tuple[str, Role, str], int]:
        """Those in which the machine has counted anything."""
        shape = len(self.phases), _ROLES, len(KINDS)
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
        """Over some phases, or all. `roles` and `kinds` narrow a cell's counter."""
        phases = self.phases if phases is None else phases
        if counter in ("accountTransfers", "accountBytes") and not self.knows_transfers:
            return math.nan
        if not counter.startswith("account"):
            return sum(value for phase, value in self.by_phase(counter).items() if phase in phases)
        return sum(
            n for (p, role, kind), n in self.cells(counter).items() if p in phases and role in roles and kind in kinds
        )
