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
from archsim.core.arrays import Floats, Ints
from archsim.core.errors import ConfigError
from archsim.core.random import words
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Formula, Window, ratio


def bus_factor(op: str, ranks: int) -> float:
    """Returns the bytes that a rank's link must carry per byte of the buffer, as nccl-tests defines them."""
    if op in ("broadcast", "reduce", "sendrecv"):
        return 1
    if op == "allreduce":  # A reduce-scatter and an allgather.
        return 2 * (ranks - 1) / ranks
    return (ranks - 1) / ranks


def _algorithm_bandwidth(window: Window) -> float:
    collective: Collective = window.owner
    return ratio(collective.size, collective.iteration_time)


def _bus_bandwidth(window: Window) -> float:
    collective: Collective = window.owner
    return ratio(collective.size * bus_factor(collective.op, collective.ranks), collective.iteration_time)


def _peak_algorithm_bandwidth(reading: Reading) -> float:
    """Returns the highest algorithmBandwidth that the links allow, or infinity where no bound is known.

    In every collective some rank sends or receives all blocks but its own. Each flow may end half a tick early.
    """
    collective: Collective = reading.window.owner
    if collective.skew or collective.devices == "cpus":
        return math.inf
    ranks = collective.ranks
    own_block = math.ceil(collective.size / ranks)
    least_bytes = collective.size - own_block - ranks  # Rounding may take a byte off each block.
    most_flows_in_a_row = 2 * ranks * MAX_CHUNKS  # Every chunk, on each step of a ring's two laps.
    rounding_seconds = most_flows_in_a_row * float(collective.simulation.tick)
    least_seconds = least_bytes / collective.layout.gpu_peak_bandwidth() - rounding_seconds
    return collective.size / least_seconds if least_seconds > 0 else math.inf


class Collective(GraphWorkload):
    """One collective on all GPUs or CPUs, with size and bandwidth as nccl-tests defines them."""

    op = Param.Choice(OPS)("allreduce", "The collective operation. Its root, if it has one, is rank 0")
    size = Param.DataSize("256MiB", "Size of a rank's whole buffer", maximum="1PB")
    algorithm = Param.Choice(["auto", *ALGORITHMS])(
        "auto", "The collective's algorithm; auto picks the one of NCCL's with the least predicted time"
    )
    devices = Param.Choice(["gpus", "cpus"])("gpus", "Which devices are the ranks: every GPU, or the CPU of every host")
    groups = Param.Int(1, "Collectives that run at once; device d is in the group d modulo this", minimum=1)
    skew = Param.Float(0, "An alltoall's blocks vary at random by up to this share of their size", minimum=0, maximum=1)
    iterations = Param.Int(1, "Times that the collective runs, one after the other", minimum=1, maximum=10**7)

    statistics = (
        Formula(
            "algorithmBandwidth",
            "Size of a rank's buffer over the iteration time",
            "(Byte/Second)",
            _algorithm_bandwidth,
        ),
        Formula(
            "busBandwidth",
            "Bytes that a rank's link must carry over the iteration time, as nccl-tests defines it",
            "(Byte/Second)",
            _bus_bandwidth,
        ),
    )

    invariants = (BelowPeak("algorithmBandwidth", "what a rank's links allow", _peak_algorithm_bandwidth),)

    @property
    def ranks(self) -> int:
        """The number of ranks in each group."""
        return self._ranks

    def validate(self) -> None:
        self.refuse_unless(self.op == "alltoall", "only an alltoall has unequal sizes", "skew")

    def build(self, layout: Layout) -> TaskGraph:
        """Returns a graph in which all groups run the collective at once, and wait for each other to repeat it."""
        devices = self._list_devices(layout)
        self._ranks = self._count_ranks(len(devices))
        size = self._skewed_blocks() if self.skew else np.array(self.size)
        graph = TaskGraph(self.iterations)
        groups = [devices[group :: self.groups] for group in range(self.groups)]
        collectives = np.array([graph.collective(self.op, ranks, size, algorithm=self.algorithm) for ranks in groups])
        end = graph.delay(after=collectives, name="end of the iteration")
        graph.wait(collectives, end, lag=1)
        graph.measure(end)
        return graph

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        description = f"{self.op} of {brief_bytes(self.size)} on {self._ranks:,} ranks"
        if self.groups > 1:
            description += f", {self.groups} at once"
        iteration_row, *other_rows = super().summary(values)
        rows = [("collective", description), iteration_row]
        if self.iteration_time > 0:
            bus = brief_bytes(values[f"{self.path()}.busBandwidth"])
            algorithm = brief_bytes(values[f"{self.path()}.algorithmBandwidth"])
            rows.append(("bandwidth", f"{bus}/s on the bus, {algorithm}/s for the algorithm"))
        return rows + other_rows

    def _list_devices(self, layout: Layout) -> Ints:
        """Returns the devices of all groups: every GPU, or else the CPUs of the GPU hosts and of the CPU machines."""
        if self.devices == "gpus":
            return np.arange(layout.gpus)
        _, first_gpu_of_each_host = np.unique(layout.gpu_hosts, return_index=True)
        return np.append(host_of(first_gpu_of_each_host), cpu_node(np.arange(layout.cpu_nodes)))

    def _count_ranks(self, devices: int) -> int:
        """Returns the ranks per group, and refuses devices that do not form equal groups of two or more."""
        ranks, left_over = divmod(devices, self.groups)
        if left_over or ranks < 2:
            found = f"it has {devices:,} in all"
            if self.groups > 1:
                found += f", for {self.groups:,} groups"
            raise ConfigError(f"{self}: a collective needs two ranks or more, and equally many in each group; {found}")
        return ranks

    def _skewed_blocks(self) -> Floats:
        """Returns the bytes that each rank of an alltoall sends to each other, varied at random by `skew`."""
        ranks = self._ranks
        require_room(ranks * ranks, f"an alltoall of {ranks:,} ranks")
        random_words = words(self.simulation.stream(self.path()), ranks * ranks).reshape(ranks, ranks)
        deviations = random_words / 2.0**63 - 1  # Uniform from -1 to 1.
        blocks: Floats = np.rint(self.size / ranks * (1 + self.skew * deviations))
        return blocks
