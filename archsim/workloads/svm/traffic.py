"""The traffic of training as the machine counted it, beside the estimates of Kogge's study."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archsim.program.accounts import Accounts
from archsim.program.memory import Role
from archsim.stats.kinds import Window, ratio
from archsim.workloads.svm.ring.layout import tree_levels

TRAINING = ("draw", "margin", "update", "sum")
TOKEN = ("holder", "neighbour")
SIDES = {"Training": TRAINING, "Holder": ("holder",), "Neighbour": ("neighbour",), "Other": ("main", "objective")}
_WORDS = Role.PLAIN, Role.STREAM
_WRITES, _FLOAT_ATOMICS = ("write", "postedWrite"), ("floatAtomic", "postedFloatAtomic")
_ATOMICS = ("intAtomic", "postedIntAtomic", *_FLOAT_ATOMICS)


class Row(NamedTuple):
    """A row of the study's table: its operations on each side, and what it charges each without a cache and with."""

    name: str
    estimates: tuple[float, float, float]
    transfers: tuple[float, float]
    roles: Sequence[Role] = ()
    kinds: Sequence[str] = ()


class Traffic:
    """Of an Svm's window. `period`, `non_zeros`, `changed` and `neighbour_changed` are n, F', F'' and F'''."""

    def __init__(self, window: Window) -> None:
        svm, self.accounts = window.owner, Accounts(window)
        self.samples, self.tokens = self.accounts.total("phaseEntries", ["margin"]), window["tokens"]
        self.non_zeros: float = svm._training.non_zeros / len(svm._training)
        self.period = ratio(window["tokenSamples"], self.tokens)
        self.changed = ratio(window["changed"], self.tokens)
        self.neighbour_changed = ratio(window["neighbourChanged"], self.tokens)
        self.cached, self.ring = svm.has_caches, svm._settings.clusters > 1
        self._levels = tree_levels(svm._training.features)

    def per_sample(self, counter: str, phases: Sequence[str] | None = TRAINING) -> float:
        return ratio(self.accounts.total(counter, phases), self.samples)

    def per_token(self, counter: str) -> float:
        return ratio(self.accounts.total(counter, TOKEN), self.tokens)

    def flops(self, phases: Sequence[str] | None = None) -> tuple[float, float]:
        """Adds, of which the memory does some, and multiplications."""
        in_memory = self.accounts.total("accountOps", phases, kinds=_FLOAT_ATOMICS)
        return self.accounts.total("phaseAdds", phases) + in_memory, self.accounts.total("phaseMultiplies", phases)

    def flops_per_byte(self) -> float:
        return ratio(sum(self.flops()), self.accounts.total("accountBytes"))

    def atomic_share(self) -> float:
        return ratio(self.accounts.total("accountTransfers", kinds=_ATOMICS), self.accounts.total("accountTransfers"))

    def visited(self) -> dict[str, float]:
        """A token writes w and s once for each feature that it visits."""
        sides = {side: self.accounts.total("accountOps", [side], _WORDS, _WRITES) / 2 for side in TOKEN}
        return {side: ratio(count, self.tokens) for side, count in (sides | {"total": sum(sides.values())}).items()}

    def token_words(self) -> dict[str, float]:
        words = {
            "memory": self.per_token("accountOps"),
            "contexts": self.per_token("phaseContextBytes") / 8,
            "posted": self.per_token("phasePostedBytes") / 8,
        }
        return words | {"total": sum(words.values())}

    def cells(self, counter: str) -> dict[str, float]:
        named: dict[str, float] = {
            "_".join([phase, *[role.name.lower()] * bool(role), kind]): value
            for (phase, role, kind), value in self.accounts.cells(counter).items()
        }
        known = counter == "accountOps" or self.accounts.knows_transfers
        return named | {"total": sum(named.values())} if known else dict.fromkeys([*named, "total"], math.nan)

    # The study.

    def estimated_transfers(self) -> float:
        """A sample, with its share of the tokens."""
        if not self.ring:
            return (4 if self.cached else 8) * self.non_zeros + 9
        period = sum(sum(row.estimates) * row.transfers[self.cached] for row in self._rows())
        return ratio(period, self.period)

    def estimated_flops_per_byte(self) -> float:
        """It takes a transfer to be 8 bytes, or 64 with a cache."""
        flops = 9 * self.non_zeros + 3
        if self.ring:
            flops = ratio(sum(map(sum, list(self._counts().values())[-2:])), self.period)
        return ratio(flops, self.estimated_transfers() * (64 if self.cached else 8))

    def _rows(self) -> list[Row]:
        """For a token's period. Without a ring, for one sample of its loop for HogWild!."""
        n, f, levels = self.period if self.ring else 1, self.non_zeros, self._levels
        f2, f3, marks = (self.changed, self.neighbour_changed, n) if self.ring else (0, 0, 0)
        random, stream = (n + 3 * n * f, n + 2 * n * f) if self.ring else (3 + f, 4 * f)
        bit = 3 * levels, 2 * levels
        return [
            Row("Random read", (random, 2 * f2, 2 * f3), (1, 1), [Role.PLAIN, Role.HEADER], ["read"]),
            Row("Sequential read", (stream, 0, 0), (1, 0), [Role.STREAM], ["read"]),
            Row("Write", (0, 2 * f2, 0), (1, 2), _WORDS, _WRITES),
            Row("Integer atomic", (2 * marks, f2, 0), (3, 2), _WORDS, ["intAtomic", "postedIntAtomic"]),
            Row("Float atomic, local", (n * f, 0, f2), (3, 2 if self.ring else 3), _WORDS, ["floatAtomic"]),
            Row("Float atomic, remote", (0, 0, 2 * f2 + f3), (3, 2), _WORDS, ["postedFloatAtomic"]),
            Row("Drawing a sample", (n, 0, 0), (6, 6)),
            Row("Finding the next change", (0, f2, 0), (levels, levels), [Role.MARKS], ["read"]),
            Row("Change bit, local", (marks, f2, f2), bit, [Role.MARKS], ["write", "intAtomic"]),
            Row("Change bit, remote", (0, 0, f3), bit, [Role.MARKS], ["postedWrite", "postedIntAtomic"]),
        ]

    def _counts(self) -> dict[str, tuple[float, float, float]]:
        n, f = self.period, self.non_zeros
        f2, f3 = self.changed, self.neighbour_changed
        return {
            "Spawns": (0, f2, 0),
            "Migrations": (0, f2, 0),
            "Adds": (n + 4 * n * f, 2 * f2, 3 * f2 + f3),
            "Multiplications": (2 * n + 4 * n * f, 2 * f2, f2),
        }

    def _transfers(self, row: Row, phases: Sequence[str]) -> float:
        """Drawing is all of its phase but the reads of the sample's header."""
        drawing = [phase for phase in phases if phase == "draw"]
        if not row.kinds:
            return self.accounts.total("accountTransfers", drawing, [Role.PLAIN])
        whole = self.accounts.total("accountTransfers", phases, row.roles, row.kinds)
        return whole - self.accounts.total("accountTransfers", drawing, {Role.PLAIN} & {*row.roles}, row.kinds)

    def text(self, since: int) -> str:
        """`since` is the window's first tick."""
        parts = [f"Only since the last reset of the statistics, at tick {since}"] * bool(since)
        parts += [self._by_phase(), self._beside_the_study()]
        return "\n\n".join(["archsim traffic table, version 1", *parts]) + "\n"

    def _by_phase(self) -> str:
        operations, transfers = self.cells("accountOps"), self.cells("accountTransfers")
        rows: list[Sequence[object]] = [
            (name, operations[name], moved, ratio(moved, self.samples), ratio(moved, self.tokens))
            for name, moved in transfers.items()
        ]
        columns = "Phase and kind", "Operations", "Transfers", "A sample", "A token"
        title = f"{self.samples:,} samples and {self.tokens:,} tokens; F' = {self.non_zeros:,.1f}"
        title += f", F'' = {self.changed:,.1f}, F''' = {self.neighbour_changed:,.1f}" * self.ring
        return "\n".join([title, "", *_aligned([row[: 4 + self.ring] for row in (columns, *rows)])])

    def _beside_the_study(self) -> str:
        sides = {name: phases for name, phases in SIDES.items() if self.ring or name in ("Training", "Other")}
        # If the run stopped early, some samples have had no token yet.
        units = [ratio(self.samples, self.period), *[self.tokens] * 3] if self.ring else [self.samples] * 2

        def line(name: str, measured: Sequence[float], estimates: Sequence[float]) -> list[object]:
            *each, other = map(ratio, measured, units)
            return [name, *(cell for m, e in zip(each, estimates, strict=False) for cell in (m, float(e))), other]

        measured = {row.name: [self._transfers(row, phases) for phases in sides.values()] for row in self._rows()}
        estimated = {row.name: [n * row.transfers[self.cached] for n in row.estimates] for row in self._rows()}
        for table in (measured, estimated):
            table["All transfers"] = [sum(column) for column in zip(*table.values(), strict=True)]
        rows = [line(name, cells, estimated[name]) for name, cells in measured.items() if any(cells + estimated[name])]
        if self.ring:
            counted = [
                (
                    *(self.accounts.total(name, phases) for name in ("phaseSpawns", "phaseMigrations")),
                    *self.flops(phases),
                )
                for phases in sides.values()
            ]
            rows += [
                line(name, cells, self._counts()[name]) for name, *cells in zip(self._counts(), *counted, strict=True)
            ]
        columns = ["", *(cell for side in list(sides)[:-1] for cell in (side, "study")), "Other"]
        title = f"Transfers a {'token' if self.ring else 'sample'}, measured and as the study estimates them"
        return "\n".join([f"{title} with{'out' * (not self.cached)} a cache", "", *_aligned([columns, *rows])])


def _aligned(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [
        [f"{c:,.1f}" if isinstance(c, float) else f"{c:,}" if isinstance(c, int) else str(c) for c in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for name, *numbers in cells:
        yield "  ".join([name.ljust(widths[0]), *(n.rjust(w) for n, w in zip(numbers, widths[1:], strict=True))])
