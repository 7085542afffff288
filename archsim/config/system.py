"""The top of a configuration: Root, System, and the Workload that a System runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from archsim.config.param import Param
from archsim.config.parameter import Value
from archsim.config.proxy import Proxy
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError


class SeparatePhases(NamedTuple):
    """The consecutive phases of a run, such as an iteration, a checkpoint and a restore."""

    longest: float  # The seconds of the longest phase, or of the one phase that matters.
    note: str  # What the summary says of them, below the bottleneck.
    resource: str | None = None  # If only one phase matters, the kind of resource that no other phase uses.


class Workload(SimObject):
    """The base of what runs on a System. Its parameters are the flags of a script that selects it."""

    abstract = True
    parameter_only = True
    # True if it only does what another workload asks. It is then created after that, and has no summary.
    serves_another: ClassVar[bool] = False
    usual_machine: ClassVar[str | None] = None  # The default of --machine, in place of the script's.

    def progress(self) -> float | None:
        """Returns the share of the work that is done, for the progress display, or None if that is unknown."""
        return None

    def log(self, start: int) -> list[str]:
        """Returns a line of text for each milestone so far, such as an epoch, leaving out the first `start`."""
        return []

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        """Returns the (label, text) rows that a run's summary shows, given every statistic by its full name."""
        return []

    def assumptions(self, values: Mapping[str, float]) -> list[str]:
        """Returns what the run has relied on that no measurement supports, for the summary."""
        return []

    def own_limit(self, values: Mapping[str, float]) -> str | None:
        """Returns what in the workload itself limited its speed, or None if it knows of no such thing.

        The summary names this as the bottleneck when no resource of the machine is saturated.
        """
        return None

    def separate_phases(self, values: Mapping[str, float]) -> SeparatePhases | None:
        """Describes its phases, if they follow each other and each loads other resources.

        The summary then also names a resource that was busy for most of the longest phase's time.
        """
        return None

    def source_line(self, label: str) -> tuple[str, str]:
        """Returns the file and line that a label of `lineMigrations` stands for, and the line's text if it is known."""
        return label, ""


class System(SimObject):
    """A machine. Its statistics are the totals of the objects below it."""

    clock = Param.Frequency("1GHz", "Clock of the objects that do not set their own")
    workload = Param.Object(Workload)(None, "Workload that the machine runs")

    def unused_parameters(self) -> Sequence[str]:
        values = (value for member in self.descendants() for value in member._values.values())
        is_followed = any(isinstance(value, Proxy) and value.name == "clock" for value in values)
        return () if is_followed else ("clock",)


class Root(SimObject):
    """The top of the configuration tree. It holds the settings of the whole simulation."""

    seed = Param.Unsigned(0, "Seed from which every random stream derives")
    tick = Param.Latency("1ps", "Length of a tick. A run lasts at most 2^64 ticks", minimum="1ps", timing=False)

    newest: ClassVar[Root | None] = None  # What `instantiate` takes if it is given none.

    def __init__(self, **members: Value) -> None:
        super().__init__(**members)
        self._name = "root"
        Root.newest = self

    def validate(self) -> None:
        for name in {"format", "version", "run"} & set(self._children):
            raise ConfigError(f"a child of the Root cannot be called '{name}': config.json uses that name")

    def _prefix(self) -> str:
        return ""
