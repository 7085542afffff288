"""The network that carries bulk transfers as flows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.config.trace_point import TracePoint
from archsim.core.errors import ConfigError
from archsim.core.simulation import Simulation
from archsim.net.flow.flows import Flows
from archsim.net.topology.base import Topology
from archsim.net.topology.data_centre import Star
from archsim.stats.invariants import AtMost, Reading, Share, SumOf, sent_so_far
from archsim.stats.kinds import Scalar, Utilization, Vector, Window, ratio


class Links(NamedTuple):
    """Every direction of every link, between hosts and inside them."""

    names: Sequence[str]
    bandwidth: NDArray[np.float64]  # Of payload, in bytes a second.
    latency: NDArray[np.float64]  # Seconds.
    inside: NDArray[np.bool_]


def _utilization(window: Window, inside: bool) -> dict[str, float]:
    links: Links = window.owner.links
    busy = window.counters["linkWork"] / links.bandwidth
    # A flow ends at the nearest tick, and counts whole bytes. A link that only this rounding overfills is full.
    lanes = len(window.owner.flows.state["flows"].array)
    rounding = (window["flows"] + lanes) * float(window.owner.simulation.tick) + lanes / links.bandwidth
    seconds = np.where(busy <= window.seconds + rounding, np.minimum(busy, window.seconds), busy).tolist()
    return {links.names[n]: ratio(seconds[n], window.seconds) for n in np.flatnonzero(links.inside == inside).tolist()}


def _received_in_the_end(reading: Reading) -> list[float]:
    whole_run = reading.from_start and reading.window.owner.simulation.finished
    return [reading["bytesReceived"] if whole_run else math.nan]


class FlowNetwork(SimObject):
    """Flows share full-duplex links max-min fairly, by weight. A flow ends at its transfer time plus its latency."""

    topology = Param.Object(Topology)(Star(), "A Topology, or a networkx graph. Its endpoints are the hosts' NICs")
    front_end = Param.Object(Topology)(None, "A second network, of each host and then the shared storage")
    storage_bandwidth = Param.Bandwidth("100GB/s", "Rate at which that storage reads, and writes")

    statistics = (
        Scalar("flows", "Flows that entered a link, inside a host or between hosts", "Count"),
        Scalar("bytesSent", "Bytes of the flows that started", "Byte"),
        Scalar("bytesReceived", "Bytes of the flows that arrived", "Byte"),
        Vector("linkBytes", "Bytes sent from one node of the graph to the next", "Byte", lambda self: self.links.names),
        Utilization(
            "linkUtilization",
            "Share of its capacity that a link between hosts used",
            "Ratio",
            lambda window: _utilization(window, inside=False),
            "network links",
        ),
        Utilization(
            "insideUtilization",
            "Share of its capacity that a link inside a host used",
            "Ratio",
            lambda window: _utilization(window, inside=True),
            "links inside hosts",
        ),
    )

    invariants = (
        Share("linkUtilization"),
        Share("insideUtilization"),
        AtMost("bytesReceived", "the bytes sent", sent_so_far),
        SumOf("bytesSent", "the bytes received", _received_in_the_end),
    )

    trace_points = (
        TracePoint(
            "Link",
            "Each link as its last flow leaves it",
            lambda self, link, since, *_: f"link {self.links.names[link]} is idle, and was in use from {since}",
            lambda self, link, since, now, _: (self.links.names[link], "in use", since, now),
        ),
    )

    _links: Links | None = None
    _credit: Callable[[Flows], None]

    @property
    def links(self) -> Links:
        if self._links is None:
            raise ConfigError(f"{self} has no hosts: it must be the network of a Cluster")
        return self._links

    @property
    def flows(self) -> Flows:
        assert isinstance(self._component, Flows)
        return self._component

    def before_counting(self, action: Callable[[Flows], None]) -> None:
        """For whoever knows of bytes that were not simulated flow by flow."""
        self._credit = action

    def read_counters(self) -> Mapping[str, Any]:
        self._credit(self.flows)
        return super().read_counters()

    def reset_counters(self) -> None:
        self._credit(self.flows)
        super().reset_counters()

    def carry(self, links: Links) -> None:
        self._links = links

    def capacities(self, simulation: Simulation) -> NDArray[Any]:
        return self.links.bandwidth * float(simulation.tick)

    def create(self, simulation: Simulation) -> Flows:
        self._credit = lambda flows: None
        return Flows(simulation.queue, len(self.links.names))

    def restored(self) -> None:
        self._credit(self.flows)  # Those bytes crossed the links at their old bandwidths.
        capacities = self.capacities(self.simulation)
        if (self.flows.state["links"].array["capacity"] != capacities).any():
            self.simulation.retimed_at = self.simulation.now  # The first release's checkpoints list no timing.
        self.flows.retime(capacities)
