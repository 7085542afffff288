"""Turns a lowered graph into the engine's tables and the network's lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.devices import DeviceKind
from archsim.cluster.graph.tasks import TaskKind, TaskRole, require_room
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.hardware.routing import Paths, route
from archsim.cluster.nodelet_host.executor import NodeletExecutor
from archsim.cluster.run import engine
from archsim.cluster.run.engine import Engine, Flag
from archsim.cluster.run.lowering import Lowered
from archsim.cluster.run.reuse import Reuse, Symmetry
from archsim.cluster.run.rounding import require_fine_tick, rounding_error
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError
from archsim.core.events import LAST_TICK
from archsim.core.random import words
from archsim.core.simulation import FINEST_TICK, Simulation
from archsim.core.table import Table
from archsim.io.reading import digest
from archsim.net.flow.flows import Flows

SAMPLED_PATHS = 256


class Execution:
    """The engine numbers tasks from 1. Its resources are the GPUs, the hosts' CPUs, and then the graph's lanes."""

    def __init__(
        self,
        lowered: Lowered,
        layout: Layout,
        slowdown: NDArray[Any],
        simulation: Simulation,
        on_end: Callable[[], object],
        relay: NodeletExecutor | None = None,
        symmetry: Symmetry | None = None,
    ) -> None:
        self.relay, self._symmetry, self._simulation = relay, symmetry, simulation
        self.reuse: Reuse | None = None
        self._lowered, self._layout, self._tick = lowered, layout, float(simulation.tick)
        self.graph, self.choices = lowered.graph(), lowered.choices
        tasks, waits = lowered.tasks, lowered.waits
        tables = Table(engine.TASK, len(tasks) + 2), Table(engine.WAIT, len(waits)), Table(engine.FOLLOWER, len(waits))
        self._table = tables[0].array
        self._rows = rows = self._table[1:-1]
        rows["count"], rows["parts"], rows["priority"] = (
            tasks["parts"] * tasks["repeat"],
            tasks["parts"],
            tasks["priority"],
        )
        rows["flags"] = (
            Flag.REQUIRED * (tasks["role"] == TaskRole.REQUIRED)
            | Flag.FOREGROUND * (tasks["role"] != TaskRole.BACKGROUND)
            | Flag.WATCHED * (tasks["watched"] != 0)
        )
        seconds = tasks["seconds"] / tasks["parts"] * (tasks["kind"] != TaskKind.COLLECTIVE)
        devices = layout.gpus + len(layout.kinds)
        lanes = self._assign_lanes(devices)
        self._time_computation(seconds, slowdown)
        if relay:
            self._hand_over(relay, seconds)
        self._check_rounding_of_computation(seconds)
        self._route(seconds, lanes, simulation.stream("routes"))
        rows["time"] = self._ticks(seconds)
        if self.reuse:
            rows["count"][self.reuse.inner] = 0
            rows["time"][self.reuse.launches] = self.reuse.ticks
            rows["claims"] = self.reuse.claims + 1
            rows["flags"][rows["claims"].any(axis=1)] |= Flag.CLAIMS.value
            rows["flags"][self.reuse.launches] |= Flag.REUSED.value
        self._link(tables[1].array, tables[2].array)
        resources = max(devices, int(lanes.max(initial=0)))
        self.engine = Engine(simulation.queue, *tables, resources, devices, on_end)
        if self.reuse and symmetry:
            groups = self.reuse.groups
            self.engine.on_overlap = lambda group, first, second: symmetry.on_overlap(groups[group], first, second)

    def connect(self, flows: Flows) -> None:
        flows.connect(self.engine, self._layout.links.bandwidth * self._tick, *self._lanes)
        self.engine.network = flows
        if self.relay:
            self.relay.connect(self.engine, self._rows["lane"] != 0)

    def credit(self, flows: Flows) -> None:
        if self.reuse:
            progress = self.engine.state["progress"].array[1:]
            self.reuse.credit(progress, self._simulation.now, *(table.array for table in flows.counters))

    def restored(self) -> None:
        """Rebuilds what a checkpoint does not hold."""
        self.engine.restore_claims()
        if self.reuse:
            self.credit(self.engine.network)
            self.reuse.retime(self.engine.state["progress"].array[1:])

    def digest(self) -> str:
        """Of all but the times."""
        columns = (np.ascontiguousarray(self._rows[name]) for name in ("count", "size", "lane", "first_wait"))
        return digest(*columns, self._lowered.waits, *self._lanes)

    def progress(self) -> float:
        wanted = self._rows["count"] * (self._lowered.tasks["role"] != TaskRole.BACKGROUND)
        ended = self.engine.state["progress"].array["ended"][1:]
        required = self._lowered.tasks["role"] == TaskRole.REQUIRED
        return max(
            float(np.minimum(ended, wanted)[which].sum() / max(1, wanted[which].sum())) for which in (required, ...)
        )

    def log(self) -> NDArray[Any]:
        """An entry for each firing of a watched task, in the order of their ends."""
        entries = self.engine.state["log"].array
        used: NDArray[Any] = entries[entries["task"] != 0]
        used["task"] -= 1
        return used

    def gpu_computations(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The tasks that occupy a GPU, with each one's GPU and number of pieces."""
        numbers = np.flatnonzero(self._rows["flags"] & np.uint32(Flag.ON_GPU))
        return numbers, self._lowered.tasks["source"][numbers], self._rows["count"][numbers]

    def watch(self, numbers: NDArray[Any]) -> None:
        """Logs these tasks too."""
        self._rows["flags"][numbers] |= np.uint32(Flag.WATCHED)

    def ended(self) -> NDArray[Any]:
        """How many pieces of each task have."""
        return np.array(self.engine.state["progress"].array["ended"][1:])

    def first_open_start(self, numbers: NDArray[Any]) -> int:
        """The earliest start among these tasks' pieces that have not ended, and so are not in the log."""
        progress = self.engine.state["progress"].array[1:][numbers]
        return int(progress["since"][progress["started"] > progress["ended"]].min(initial=LAST_TICK))

    def _ticks(self, seconds: NDArray[Any]) -> NDArray[np.uint64]:
        ticks = np.rint(seconds / self._tick)
        if not ticks.max(initial=0) < LAST_TICK:
            raise ConfigError("a task's time does not fit in 64 bits of ticks; choose a coarser Root.tick")
        return np.array(ticks, np.uint64)

    def _assign_lanes(self, devices: int) -> NDArray[Any]:
        """Each stripe has lanes of its own. A collective holds its lane from its launch to its end."""
        lowered, rows = self._lowered, self._rows
        keys = np.where(lowered.tasks["lane"], lowered.tasks["lane"].astype(np.int64) << 8 | lowered.stripe, 0)
        lanes = np.zeros(len(keys), np.int64)
        lanes[keys != 0] = devices + 1 + np.unique(keys[keys != 0], return_inverse=True)[1]
        rows["acquires"] = lanes * (lowered.tasks["kind"] != TaskKind.COLLECTIVE)
        rows["releases"] = lanes
        rows["releases"][lowered.launches] = 0
        rows["flags"][lowered.launches] |= Flag.COMMUNICATES.value
        return lanes

    def _time_computation(self, seconds: NDArray[Any], slowdown: NDArray[Any]) -> None:
        layout, job = self._layout, self._lowered.tasks["kind"]
        numbers = np.flatnonzero((job >= TaskKind.COMPUTE) & (job <= TaskKind.UPDATE))
        tasks = self._lowered.tasks[numbers]
        if (tasks["lane"] != 0).any():
            raise ConfigError(f"{self.graph.name(numbers[tasks['lane'].argmax()])} has a device, so it takes no lane")
        place = layout.locate(tasks["source"])
        on_gpu, models = (
            place.kind == DeviceKind.GPU,
            np.array([inside.host.model for inside in layout.host_topologies]),
        )
        flops, _, _, memory_bandwidth = models[layout.kinds[place.host]].T
        rates = [layout.of_hosts(name)[place.host] for name in ("sum_rate", "update_rate")]
        rate = np.select([tasks["kind"] == TaskKind.SUM, tasks["kind"] == TaskKind.UPDATE], rates, memory_bandwidth)
        seconds[numbers] += np.maximum(tasks["flops"] / flops, tasks["size"] / rate) / tasks["parts"]
        seconds[numbers[on_gpu]] *= slowdown[tasks["source"][on_gpu]]
        takes_time = seconds[numbers] > 0
        device = 1 + np.where(on_gpu, tasks["source"], layout.gpus + place.host)
        self._rows["acquires"][numbers] = self._rows["releases"][numbers] = device * takes_time
        self._rows["flags"][numbers] |= ((Flag.COMPUTES | Flag.ON_GPU * on_gpu) * takes_time).astype(np.uint32)

    def _hand_over(self, relay: NodeletExecutor, seconds: NDArray[Any]) -> None:
        """A worker runs one computation at a time. Sums and updates are atomic, so they all run at once."""
        tasks, rows = self._lowered.tasks, self._rows
        rows["flags"] |= (Flag.RELAYED * relay.relayed | Flag.NOTED * relay.noted).astype(np.uint32)
        kernels = relay.relayed & (tasks["kind"] != TaskKind.TRANSFER)
        seconds[kernels] = (tasks["seconds"] / tasks["parts"] * (tasks["size"] + tasks["flops"] > 0))[kernels]
        on_gpu = ((tasks["kind"] == TaskKind.COMPUTE) & (tasks["source"] < self._layout.gpus))[kernels]
        rows["acquires"][kernels] = rows["releases"][kernels] = (1 + tasks["source"][kernels]) * on_gpu
        others = rows["flags"][kernels] & ~np.uint32(Flag.COMPUTES)
        rows["flags"][kernels] = others | (Flag.COMPUTES | Flag.ON_GPU) * on_gpu

    def _route(self, seconds: NDArray[Any], lanes: NDArray[Any], seed: int) -> None:
        """Transfers that take turns on a lane of the graph, with the same ends and weight, share one of the network."""
        lowered, rows = self._lowered, self._rows
        numbers = np.flatnonzero(lowered.tasks["kind"] == TaskKind.TRANSFER)
        tasks = lowered.tasks[numbers]
        keys = [
            np.where(lanes[numbers], lanes[numbers], -numbers - 1),
            tasks["source"],
            tasks["target"],
            tasks["weight"],
        ]
        order = np.lexsort(keys) if lanes.any() else np.arange(len(numbers))
        new = np.append(True, np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0))[: len(order)]
        path, firsts = np.empty(len(order), np.int64), order[new]
        path[order] = np.cumsum(new) - 1
        self._require_room_for_paths(tasks[firsts])
        paths = route(
            self._layout, tasks["source"][firsts], tasks["target"][firsts], lowered.stripe[numbers][firsts], seed
        )
        linked = np.diff(paths.offsets) > 0
        self._lanes = np.append(0, paths.offsets[1:][linked]), paths.hops, tasks["weight"][firsts][linked]
        rows["lane"][numbers] = (np.cumsum(linked) * linked)[path]
        rows["size"][numbers], rows["longer"][numbers] = np.divmod(tasks["size"], tasks["parts"])
        rows["stretch"][numbers] = 1 / tasks["efficiency"]
        rows["latency"][numbers] = self._ticks(paths.latency[path] + tasks["seconds"])
        overhead = self._layout.transport.overhead(tasks["size"] / tasks["parts"])
        seconds[numbers] = overhead * paths.remote[path] + tasks["seconds"] * ~linked[path]
        rows["flags"][numbers[tasks["role"] != TaskRole.BACKGROUND]] |= Flag.COMMUNICATES.value
        if self._simulation.tick > FINEST_TICK:
            self._check_rounding_of_transfers(numbers, seconds[numbers], path, paths)
        if self._symmetry:
            self.reuse = Reuse(lowered, numbers, path, paths, self._symmetry)

    def _require_room_for_paths(self, transfers: NDArray[Any]) -> None:
        """Long paths, as on a large torus, take more memory than their tasks. A sample gives their mean length."""
        if len(transfers) > 8 * SAMPLED_PATHS:
            sample = transfers[words(0, SAMPLED_PATHS) % np.uint64(len(transfers))]
            hops = len(route(self._layout, sample["source"], sample["target"]).hops) * len(transfers) // SAMPLED_PATHS
            tasks, waits, links = len(self._lowered.tasks), len(self._lowered.waits), len(self._layout.links.names)
            require_room(tasks, "the graph", waits, hops, links)

    def _check_rounding_of_computation(self, seconds: NDArray[Any]) -> None:
        tasks, tick = self._lowered.tasks, self._simulation.tick
        if tick > FINEST_TICK:
            timed = np.flatnonzero((tasks["kind"] != TaskKind.TRANSFER) & (tasks["role"] != TaskRole.BACKGROUND))
            counts = self._rows["count"][timed].astype(float)
            require_fine_tick(tick, "computations", counts, seconds[timed], rounding_error(seconds[timed], tick))

    def _check_rounding_of_transfers(self, numbers: Ints, overhead: NDArray[Any], path: Ints, paths: Paths) -> None:
        """A flow's time depends on the others, so it counts as its time alone, and as wrong by half a tick."""
        tasks, tick = self._lowered.tasks[numbers], self._simulation.tick
        latency = paths.latency[path] + tasks["seconds"]
        flowing = tasks["size"] / tasks["parts"] / tasks["efficiency"] / paths.bandwidth(self._layout)[path]
        errors = rounding_error(overhead, tick) + rounding_error(latency, tick) + np.minimum(flowing, self._tick / 2)
        counts = self._rows["count"][numbers] * (tasks["role"] != TaskRole.BACKGROUND).astype(float)
        require_fine_tick(tick, "transfers", counts, overhead + latency + flowing, errors)

    def _link(self, waits: NDArray[Any], followers: NDArray[Any]) -> None:
        given = self._lowered.waits
        if self.reuse:
            given = given[~(self.reuse.inner[given["task"]] | self.reuse.inner[given["on"]])]
        waits, followers = waits[: len(given)], followers[: len(given)]
        given = given[np.argsort(given["task"], kind="stable")]
        for name in ("offset", "scale", "divisor", "each"):
            waits[name] = given[name]
        waits["on"] = given["on"] + 1
        order = np.argsort(given["on"], kind="stable")
        followers["task"], followers["wait"] = given["task"][order] + 1, order
        for column, end in (("first_wait", "task"), ("first_follower", "on")):
            self._table[column][2:] = np.cumsum(np.bincount(given[end], minlength=len(self._rows)))
