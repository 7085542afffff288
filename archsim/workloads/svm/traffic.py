"""The memory traffic of training, as the simulated machine counted it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from archsim.program.accounts import FLOAT_ATOMICS, Accounts
from archsim.program.memory import WORD_BYTES, Role
from archsim.stats.kinds import Window, ratio
from archsim.workloads.svm.training import SvmTraining

TRAINING_PHASES = ("draw", "margin", "update", "sum")
TOKEN_PHASES = ("holder", "neighbour")

# Groups of the roles and kinds by which the machine counts operations.
DATA_ROLES = (Role.PLAIN, Role.STREAM)  # Neither marks nor the samples' headers.
WRITES = ("write", "postedWrite")
INT_ATOMICS = ("intAtomic", "postedIntAtomic")
_WRITES_PER_VISIT = 2  # An exchange writes w[i] and s[i] once for each feature that it visits.


class Flops(NamedTuple):
    """A count of floating-point operations."""

    adds: float
    multiplications: float


class Traffic:
    """What a training run did in one window of the statistics. The comments give the symbols of Kogge's study.

    A method's `counter` names one of the counters that `Accounts` reads, such as "accountTransfers".
    """

    def __init__(self, window: Window) -> None:
        svm: SvmTraining = window.owner
        self.accounts = Accounts(window)
        self.has_caches = svm.has_caches
        self.has_ring = svm.settings_used.clusters > 1
        self.features = svm.training_set.features  # F.
        self.non_zeros_per_sample = svm.training_set.non_zeros / len(svm.training_set)  # F'.
        self.samples = self.accounts.total("phaseEntries", ["margin"])  # Each sample enters that phase once.
        self.tokens = window["tokens"]
        self.samples_per_token = ratio(window["tokenSamples"], self.tokens)  # n.
        self.changed_per_token = ratio(window["changed"], self.tokens)  # F''.
        self.neighbour_changed_per_token = ratio(window["neighbourChanged"], self.tokens)  # F'''.

    def transfers_per_sample(self) -> dict[str, float]:
        """Returns the transfers per sample: those of the training phases alone, and those of the whole run."""
        return {
            "training": ratio(self.accounts.total("accountTransfers", TRAINING_PHASES), self.samples),
            "total": ratio(self.accounts.total("accountTransfers"), self.samples),
        }

    def per_token(self, counter: str) -> float:
        """Returns a counter's mean per exchange, over the phases of an exchange."""
        return ratio(self.accounts.total(counter, TOKEN_PHASES), self.tokens)

    def flops(self, phases: Sequence[str] | None = None) -> Flops:
        """Returns the floating-point operations of some phases, or of all. The memory's atomic adds count too."""
        atomic_adds = self.accounts.total("accountOps", phases, kinds=FLOAT_ATOMICS)
        adds = self.accounts.total("phaseAdds", phases) + atomic_adds
        return Flops(adds, self.accounts.total("phaseMultiplies", phases))

    def flops_per_byte(self) -> float:
        """Returns the arithmetic intensity: floating-point operations per byte that the memory transferred."""
        return ratio(sum(self.flops()), self.accounts.total("accountBytes"))

    def atomic_share(self) -> float:
        """Returns the share of the transfers that served atomic operations."""
        for_atomics = self.accounts.total("accountTransfers", kinds=(*INT_ATOMICS, *FLOAT_ATOMICS))
        return ratio(for_atomics, self.accounts.total("accountTransfers"))

    def visited_per_token(self) -> dict[str, float]:
        """Returns the features that an exchange visits on average: in each of its two phases, and in total."""
        visited = {
            phase: self.accounts.total("accountOps", [phase], DATA_ROLES, WRITES) / _WRITES_PER_VISIT
            for phase in TOKEN_PHASES
        }
        return {name: ratio(count, self.tokens) for name, count in with_total(visited).items()}

    def words_per_token(self) -> dict[str, float]:
        """Returns the words that an exchange moves on average: in memory, as thread contexts, and as posted updates."""
        words = {
            "memory": self.per_token("accountOps"),
            "contexts": self.per_token("phaseContextBytes") / WORD_BYTES,
            "posted": self.per_token("phasePostedBytes") / WORD_BYTES,
        }
        return with_total(words)

    def cells(self, counter: str) -> dict[str, float]:
        """Returns a counter by phase, role of the array and kind of operation, and its total.

        A cell is named as in "margin_stream_read", or for a plain array "margin_read". Transfers are nan if the
        memory does not say which operation each was for.
        """
        named: dict[str, float] = {}
        for (phase, role, kind), value in self.accounts.cells(counter).items():
            name = f"{phase}_{kind}" if role is Role.PLAIN else f"{phase}_{role.name.lower()}_{kind}"
            named[name] = value
        if counter != "accountOps" and not self.accounts.knows_transfers:
            return dict.fromkeys(with_total(named), math.nan)
        return with_total(named)


def with_total(parts: dict[str, float]) -> dict[str, float]:
    """Returns the parts of a statistic followed by their sum, under the name "total"."""
    return parts | {"total": sum(parts.values())}
