"""How a host that is simulated in detail plugs into a cluster.

An ordinary host gives each task a time. A detailed host carries its tasks out instead, through an executor, and tells
the engine when they have ended. cluster/nodelet_host/ is such a host.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from archsim.cluster.hardware.host import AnyHost
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.run.engine import Engine
from archsim.cluster.run.lowered import LoweredGraph
from archsim.core.arrays import AnyArray, Bools
from archsim.core.simulation import Simulation


class Executor(Protocol):
    """Carries out the tasks that the engine delegates. Tasks have their numbers in the lowered graph."""

    delegated: Bools  # For each task, whether the executor carries it out.
    observed: Bools  # For each task, whether the executor wants to hear when a firing of it ends.

    def connect(self, engine: Engine, crosses_links: Bools) -> None:
        """Runs once all components exist. `crosses_links` says which tasks have a path in the network."""

    def begin(self, task: int, firing: int, size: int) -> None:
        """Starts a firing of a delegated task. The executor later calls the engine's `left` and `ended`."""

    def drained(self, task: int) -> None:
        """Learns that the bytes that it gave to the engine's `send` have left their source."""

    def arrived(self, task: int) -> None:
        """Learns that those bytes have reached their target."""

    def observe(self, task: int, firing: int) -> None:
        """Learns that a firing of an observed task has ended."""

    def save(self) -> object:
        """Returns its state as plain data, for a checkpoint."""

    def restore(self, state: object) -> None:
        """Takes back what `save` returned."""

    def state_arrays(self) -> Mapping[str, AnyArray]:
        """Returns the arrays that it changes during a run, by name."""

    def sum_rate(self) -> float | None:
        """Returns the bytes per second that one host has summed as a server, if any has."""

    def update_rate(self) -> float | None:
        """Returns the bytes of parameters per second that one host has updated, if any has."""

    def words_checked(self) -> int:
        """Returns how many words the workers have got back and found exactly summed."""

    def summary(self, links_are_full: bool) -> list[tuple[str, str]]:
        """Returns rows for the run's summary. If some links were full, they may have limited the rates."""


class DetailedHost(AnyHost):
    """A host that carries out its tasks itself, in place of taking a time for them."""

    abstract = True

    @classmethod
    def make_executor(
        cls, hosts: Mapping[int, DetailedHost], graph: LoweredGraph, layout: Layout, simulation: Simulation
    ) -> Executor:
        """Returns one executor for all detailed hosts of a cluster, which are given by their numbers in the layout."""
        raise NotImplementedError
