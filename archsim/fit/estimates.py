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
from archsim.cluster.hardware.transport import Transport
from archsim.cluster.system import Cluster
from archsim.core.arrays import Floats
from archsim.fit.bench import Bench, MachineSettings, find_parameter, machine_with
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
        self._settings = settings
        machine = machine_with(bench.machine, settings)
        assert isinstance(machine, ClusterMachine)
        self._machine = machine
        self._seconds_by_settings: dict[str, Floats] = {}
        self._clusters: dict[tuple[Shape, str], Cluster] = {}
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
        key = repr(settings)
        if key not in self._seconds_by_settings:
            self._seconds_by_settings[key] = np.array(list(map(estimate_time, self._requests(settings), self._choices)))
        return self._seconds_by_settings[key]

    def _requests(self, settings: MachineSettings) -> Sequence[Request]:
        """Returns each row's request, which is valid until the next call. Only what has changed is built again."""
        machine = self._machine
        for key, value in {**self._settings, **settings}.items():
            setattr(*find_parameter(machine, key), value)
        of_links = {key: value for key, value in settings.items() if not key.startswith("collectives.")}
        of_hardware = {key: value for key, value in of_links.items() if not key.startswith("software.")}
        requests = []
        for measurement, collective in zip(self._bench.measurements, self._collectives, strict=True):
            shape = shape_of(measurement)
            by_hardware, by_links = (shape, repr(of_hardware)), (shape, repr(of_links))
            if by_hardware not in self._clusters:
                self._clusters[by_hardware] = _cluster_of(machine.clone(), shape)
            if by_links not in self._communicators:
                self._communicators[by_links] = _first_group(self._clusters[by_hardware], machine.software, shape)
            communicator = self._communicators[by_links]
            requests.append(
                Request(collective.op, collective.size, None, communicator, machine.collectives, machine.software)
            )
        return requests


def _collective_of(measurement: Measurement) -> Collective:
    return Collective(**{name: measurement.flags[name] for name in _FLAGS_OF_A_ROW if name in measurement.flags})


def _cluster_of(machine: ClusterMachine, shape: Shape) -> Cluster:
    for name, value in shape:
        if name != "groups":
            setattr(machine.host, name, value)
    return machine.build()


def _first_group(cluster: Cluster, transport: Transport, shape: Shape) -> Communicator:
    """Returns the communicator of the first group of a row of this shape."""
    groups = Collective(groups=dict(shape).get("groups", 1)).groups
    layout = Layout(cluster.hosts, cluster.network, transport)
    return communicator_of(layout, tuple(range(0, layout.gpus, groups)))
