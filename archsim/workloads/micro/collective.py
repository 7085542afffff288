"""One collective, timed as nccl-tests does."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from archsim.cluster import GraphWorkload, Layout, TaskGraph, cpu_node, host_of
from archsim.cluster.collectives.choice import ALGORITHMS
from archsim.cluster.collectives.plan import MAX_CHUNKS
from archsim.cluster.graph.tasks import OPS, require_room
from archsim.config.param import Param
from archsim.config.units import brief_bytes
from archsim.core.errors import ConfigError
from archsim.core.random import words
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Formula, Window, ratio


def _bus_bandwidth(window: Window) -> float:
    self, ranks = window.owner, window.owner.ranks
    whole = self.op in ("broadcast", "reduce", "sendrecv")
    factor = 1 if whole else (2 if self.op == "allreduce" else 1) * (ranks - 1) / ranks
    return ratio(self.size * factor, self.iteration_time)


def _most_bandwidth(reading: Reading) -> float:
    """Returns the highest algorithmBandwidth that the links allow.

    In every collective some rank sends or receives all blocks but its own. Each flow may end half a tick early.
    """
    self = reading.window.owner
    if self.skew or self.devices == "cpus":
        return math.inf
    least_bytes = self.size - math.ceil(self.size / self.ranks) - self.ranks
    rounding = 2 * self.ranks * MAX_CHUNKS * float(self.simulation.tick)
    least_time = least_bytes / self.layout.gpu_peak_bandwidth() - rounding
    return float(self.size / least_time) if least_time > 0 else math.inf


class Collective(GraphWorkload):
    """One collective on all GPUs or CPUs, with size and bandwidth as nccl-tests defines them."""

    op = Param.Choice(OPS)("allreduce", "The collective. Its root is rank 0")
    size = Param.DataSize("256MiB", "The whole buffer of a rank", maximum="1PB")
    algorithm = Param.Choice(["auto", *ALGORITHMS])("auto", "auto picks among NCCL's, by least predicted time")
    devices = Param.Choice(["gpus", "cpus"])("gpus", "The ranks: every GPU, or the CPU of every host")
    groups = Param.Int(1, "Collectives at once; rank r is in the group r modulo this", minimum=1)
    skew = Param.Float(0, "An alltoall's blocks vary at random by up to this share of their size", minimum=0, maximum=1)
    iterations = Param.Int(1, "Times that it runs, one after the other", minimum=1, maximum=10**7)

    statistics = (
        Formula(
            "algorithmBandwidth",
            "The size over the time",
            "(Byte/Second)",
            lambda w: ratio(w.owner.size, w.owner.iteration_time),
        ),
        Formula("busBandwidth", "The same, scaled to what a rank's link must carry", "(Byte/Second)", _bus_bandwidth),
    )

    invariants = (BelowPeak("algorithmBandwidth", "what a rank's links allow", _most_bandwidth),)

    @property
    def ranks(self) -> int:
        return self._ranks

    def validate(self) -> None:
        self.refuse_unless(self.op == "alltoall", "only an alltoall has unequal sizes", "skew")

    def build(self, layout: Layout) -> TaskGraph:
        devices = np.arange(layout.gpus)
        if self.devices == "cpus":
            firsts = np.unique(layout.gpu_hosts, return_index=True)[1]
            devices = np.append(host_of(firsts), cpu_node(np.arange(layout.cpu_nodes)))
        self._ranks = ranks = len(devices) // self.groups
        if len(devices) % self.groups or ranks < 2:
            raise ConfigError(
                f"{self}: a collective needs two ranks or more, and equally many in each group; "
                f"it has {len(devices):,} in all" + f", for {self.groups:,} groups" * (self.groups > 1)
            )
        size = np.array(self.size)
        if self.skew:
            require_room(ranks * ranks, f"an alltoall of {ranks:,} ranks")
            draws = words(self.simulation.stream(self.path()), ranks * ranks).reshape(ranks, ranks) / 2.0**63 - 1
            size = np.rint(self.size / ranks * (1 + self.skew * draws))
        graph = TaskGraph(self.iterations)
        runs = np.array(
            [
                graph.collective(self.op, devices[n :: self.groups], size, algorithm=self.algorithm)
                for n in range(self.groups)
            ]
        )
        end = graph.delay(after=runs, name="end of the iteration")
        graph.wait(runs, end, lag=1)
        graph.measure(end)
        return graph

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        what = f"{self.op} of {brief_bytes(self.size)} on {self._ranks:,} ranks"
        rows = [("collective", what + f", {self.groups} at once" * (self.groups > 1)), *super().summary(values)]
        if self.iteration_time > 0:
            bus, own = (brief_bytes(values[f"{self.path()}.{name}Bandwidth"]) for name in ("bus", "algorithm"))
            rows.insert(2, ("bandwidth", f"{bus}/s on the bus, {own}/s for the algorithm"))
        return rows
