"""Quick stand-ins for simulating collectives, which guide a search between its simulations.

An algorithm predicts its time about a thousand times faster than it is simulated. So a search works on simulated
values that it scales by the change in those predictions. No such value is ever reported.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from archsim.cluster.collectives.choice import choose, estimate_time
from archsim.cluster.collectives.communicator import Communicator, communicator_of
from archsim.cluster.collectives.plan import Request
from archsim.cluster.hardware.layout import Layout
from archsim.config.simobject import SimObject
from archsim.core.arrays import Floats
from archsim.fit.bench import Bench, MachineSettings, machine_with
from archsim.formats.measurements import UNITS, Measurement
from archsim.machines.cluster import ClusterMachine
from archsim.workloads.micro.collective import Collective

_FLAGS_OF_A_SHAPE = ("nodes", "gpus_per_node", "groups")
_FLAGS_OF_A_ROW = ("op", "size", "algorithm")

Shape = tuple[tuple[str, str], ...]  # The flags that say on which GPUs a row ran, with their values.


def shape_of(measurement: Measurement) -> Shape:
    """Returns the flags of a row that give its number of hosts and its ranks in each."""
    return tuple((name, measurement.flags[name]) for name in _FLAGS_OF_A_SHAPE if name in measurement.flags)


def can_estimate(measurement: Measurement) -> bool:
    """Returns whether a row is a collective with no other flags than nccl-tests has."""
    return measurement.workload == "collective" and measurement.flags.keys() <= {*_FLAGS_OF_A_SHAPE, *_FLAGS_OF_A_ROW}


class Estimates:
    """Estimates a bench's values near some settings, from one simulation at those. Each row keeps its algorithm."""

    def __init__(self, bench: Bench, settings: MachineSettings) -> None:
        self._bench = bench
        self._simulated = bench.simulate(settings)[0]
        self._collectives = [_collective_of(row) for row in bench.measurements]
        self._exponents = np.array([1 if UNITS[row.unit].is_time else -1 for row in bench.measurements])
        self._communicators: dict[tuple[Shape, str], Communicator] = {}
        requests = self._requests(settings)
        self._choices = [choose(each, row.algorithm) for each, row in zip(requests, self._collectives, strict=True)]
        self._seconds = self._estimated_seconds(settings)

    def values(self, *trials: MachineSettings) -> Floats:
        """Returns what `Bench.simulate` would, roughly."""
        changes = np.array([self._estimated_seconds(settings) for settings in trials]) / self._seconds
        values: Floats = self._simulated * changes**self._exponents
        return values

    def ratios(self, *trials: MachineSettings) -> Floats:
        """Returns those values over the measured ones."""
        return self._bench.ratios(self.values(*trials))

    def _estimated_seconds(self, settings: MachineSettings) -> Floats:
        return np.array(list(map(estimate_time, self._requests(settings), self._choices)))

    def _requests(self, settings: MachineSettings) -> Sequence[Request]:
        machine = machine_with(self._bench.machine, settings)
        assert isinstance(machine, ClusterMachine)
        of_hardware = repr({key: value for key, value in settings.items() if not key.startswith("collectives.")})
        requests = []
        for measurement, collective in zip(self._bench.measurements, self._collectives, strict=True):
            key = shape_of(measurement), of_hardware
            if key not in self._communicators:
                self._communicators[key] = _communicator(machine.clone(), key[0])
            communicator = self._communicators[key]
            requests.append(
                Request(collective.op, collective.size, None, communicator, machine.collectives, machine.software)
            )
        return requests


def _collective_of(measurement: Measurement) -> Collective:
    return Collective(**{name: measurement.flags[name] for name in _FLAGS_OF_A_ROW if name in measurement.flags})


def _communicator(machine: ClusterMachine, shape: Shape) -> Communicator:
    """Returns the communicator of the first group of a row of this shape."""
    collective = Collective()
    for name, value in shape:
        owner: SimObject = collective if name == "groups" else machine.host
        setattr(owner, name, value)
    cluster = machine.build()
    layout = Layout(cluster.hosts, cluster.network, cluster.transport)
    return communicator_of(layout, tuple(range(0, layout.gpus, collective.groups)))
