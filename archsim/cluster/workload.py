"""What joins a task graph to a cluster."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.builder import TaskGraph
from archsim.cluster.graph.file import read_graph, write_graph
from archsim.cluster.graph.tasks import Measure, TaskKind, TaskTables, circle
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.nodelet_host.executor import NodeletExecutor
from archsim.cluster.run.background import with_background
from archsim.cluster.run.engine import Engine
from archsim.cluster.run.execution import Execution
from archsim.cluster.run.gantt import Gantt
from archsim.cluster.run.lowering import Lowered
from archsim.cluster.run.reuse import Group, Symmetry
from archsim.cluster.run.steady_state import SteadyState, measure_steady_state
from archsim.cluster.system import Cluster
from archsim.config.describe import describe
from archsim.config.param import Param, VectorParam
from archsim.config.system import Root, Workload
from archsim.config.trace_point import TracePoint
from archsim.config.units import brief_bytes, brief_seconds
from archsim.core.errors import ConfigError, SimulationError, excerpt
from archsim.core.events import LAST_TICK
from archsim.core.simulation import EVENTS_BETWEEN_POLLS, Simulation
from archsim.net.flow.flows import Flows
from archsim.stats.invariants import AtMost, Invariant, Share
from archsim.stats.kinds import Formula, Scalar, Statistic, Utilization, Window, ratio

BUSIEST_LINKS = 3
DRY_RUN_EVENTS = 2**22  # About a second. A promise that is broken later stops the run itself.
FULL = 0.8  # Of a link.
_RATE = "(Byte/Second)"


def _busy(window: Window, of_gpus: bool) -> dict[str, float]:
    layout, ticks = window.owner.layout, window.counters["busyTicks"][1:].tolist()
    if of_gpus:
        real = np.flatnonzero(~layout.in_detail[layout.gpu_hosts]).tolist()  # Nodelets report their own cores.
        busy = {f"gpu{n}": ticks[n] for n in real}
    else:
        busy = dict(zip(layout.names, ticks[layout.gpus :], strict=True))
    return {name: ratio(each, window.ticks) for name, each in busy.items()} if any(busy.values()) else {}


def _throughput(window: Window) -> float | None:
    samples = window.owner.tasks.measure.samples
    return ratio(samples, window.owner.iteration_time) if samples else None


def _reused(window: Window) -> float | None:
    reuse = window.owner._execution.reuse
    return len(reuse.rows) if reuse else None


def _of_nodelets(name: str, description: str, unit: str, value: Callable[[NodeletExecutor], float | None]) -> Formula:
    return Formula(name, description, unit, lambda w: (relay := w.owner._execution.relay) and value(relay))


class GraphWorkload(Workload):
    """A workload that is a graph of tasks. A subclass defines `build`."""

    abstract = True
    state: ClassVar[tuple[str, ...]] = ("_relay_state",)
    # True if its graph orders every other transfer apart from those that run `alone`. It then needs no dry run.
    keeps_collectives_alone: ClassVar[bool] = False
    needs_storage: ClassVar[bool] = False  # If so, a ready-made machine that has no front end gets one.

    trace_out = Param.String(None, "Save the task graph in this file, for replay.py", timing=True)
    stragglers = VectorParam.Int([], "GPUs that compute slowly, such as 0,5", minimum=0, timing=True)
    slowdown = Param.Float(2, "How many times longer a straggler takes", minimum=1, maximum=1e6, timing=True)
    symmetry = Param.Bool(True, "Whether a collective that always runs alone on its links is simulated only once")
    background = Param.Float(
        0, "Share of its bandwidth that every host tries to send to a random other", minimum=0, maximum=1
    )

    statistics: ClassVar[Sequence[Statistic]] = (
        Formula(
            "iterationTime", "Time of an iteration in the steady state", "Second", lambda w: w.owner.iteration_time
        ),
        Formula(
            "commTime",
            "The part of it in which any transfer was in flight",
            "Second",
            lambda w: w.owner.iteration_time * w.owner.steady_state.communicating,
        ),
        Formula("throughput", "Samples a second in the steady state", "(Count/Second)", _throughput),
        Formula("measuredIterations", "Iterations in those figures", "Count", lambda w: w.owner.steady_state.measured),
        _of_nodelets(
            "sumRate",
            "Bytes that a host of nodelets sums as a server, a second of that work",
            _RATE,
            NodeletExecutor.sum_rate,
        ),
        _of_nodelets("updateRate", "The same, for a parameter server's updates", _RATE, NodeletExecutor.update_rate),
        _of_nodelets(
            "wordsChecked", "Words that workers got back and found exactly summed", "Count", NodeletExecutor.checked
        ),
        Formula("reusedCollectives", "Collectives for which one run stands for all", "Count", _reused),
        Scalar("tasksRun", "Pieces of tasks that ended, with those inside collectives", "Count"),
        Utilization(
            "gpuUtilization", "Share of the time for which a GPU computed", "Ratio", lambda w: _busy(w, True), "GPUs"
        ),
        Utilization(
            "cpuUtilization", "Share of the time for which a CPU computed", "Ratio", lambda w: _busy(w, False), "CPUs"
        ),
    )

    invariants: ClassVar[Sequence[Invariant]] = (
        Share("gpuUtilization"),
        Share("cpuUtilization"),
        AtMost("commTime", "the iteration's time", lambda reading: reading["iterationTime"]),
    )

    trace_points = (
        TracePoint(
            "Compute",
            "Each computation as it ends",
            lambda self, task, piece, start, _: self._ended(task, piece, start),
            lambda self, task, piece, start, end: (*self._span(task - 1, piece), start, end),
        ),
        TracePoint(
            "Task", "Each other task as it ends", lambda self, task, piece, start, _: self._ended(task, piece, start)
        ),
    )

    def build(self, layout: Layout) -> TaskGraph:
        """The tasks, for a cluster that has `layout.gpus` and `layout.cpu_nodes`."""
        raise ConfigError(f"{self}: {type(self).__name__} must define build(self, layout)")

    def make_tasks(self) -> TaskTables:
        graph = self.build(self.layout)
        if not isinstance(graph, TaskGraph):
            raise ConfigError(f"{self}: build() must return a TaskGraph, not {excerpt(graph)}")
        return graph.finish()

    @property
    def cluster(self) -> Cluster:
        if not isinstance(self._parent, Cluster):
            raise ConfigError(f"{self} is a task graph, so it needs a Cluster, such as cluster.py and se.py build")
        return self._parent

    @property
    def layout(self) -> Layout:
        return self.cluster.layout

    @property
    def tasks(self) -> TaskTables:
        return self._tasks

    @property
    def steady_state(self) -> SteadyState:
        return self.steady_state_of(self._tasks.measure)

    def steady_state_of(self, measure: Measure) -> SteadyState:
        """After a restore under other timing, only the iterations since then count, if there are any."""
        recent = _pace(self._execution, measure, self.simulation.retimed_at or 0)
        return recent if recent.measured or not self.simulation.retimed_at else _pace(self._execution, measure)

    def task_log(self) -> NDArray[Any]:
        """The `task`, and the ticks of its `start` and `end`, for each firing that was watched, as they ended."""
        log = self._execution.log()
        asked_for: NDArray[Any] = log[self._execution.graph.tasks["watched"][log["task"]] != 0]  # Not the chart's.
        return asked_for

    def charted(self) -> tuple[Mapping[int, str], int]:
        """For gantt.json: the GPUs, each with its name, and how many iterations."""
        return {}, 0

    def result_files(self) -> list[str]:
        return ["gantt.json"]

    def write_results(self, folder: Path) -> None:
        if text := self._gantt.text(float(self.simulation.tick), self.layout.gpus):
            (folder / "gantt.json").write_text(text, "utf-8")

    @property
    def iteration_time(self) -> float:
        return self.steady_state.iteration * float(self.simulation.tick)

    def create(self, simulation: Simulation) -> Engine:
        self._tasks = self.make_tasks()
        self.refuse_unless(any(each.alone for each in self._tasks.collectives), "no collective runs alone", "symmetry")
        self._execution = self._prepare(self._tasks, simulation, lambda: simulation.end(self), True)
        self._gantt = Gantt(self._execution, self._tasks, *self.charted())
        return self._execution.engine

    def init(self) -> None:
        self._execution.connect(self.cluster.network.flows)
        self.cluster.network.before_counting(self._execution.credit)

    def startup(self) -> None:
        self.simulation.begin(self)
        self._execution.engine.start()
        self._save_trace()

    def restored(self) -> None:
        self._execution.restored()
        self._save_trace()

    def dry_run(self, graph: TaskGraph) -> SteadyState:
        """Simulates another graph on the same cluster, on a clock of its own."""
        tasks, simulation = graph.finish(), Simulation(self.simulation.seed, self.simulation.tick)
        execution = self._prepare(tasks, simulation, lambda: None, False)
        return _pace(self._run_apart(execution, simulation), tasks.measure)

    # The names that scripts written for release 0.1 use.
    pace = steady_state
    pace_of = steady_state_of
    rehearse = dry_run

    def _run_apart(self, execution: Execution, simulation: Simulation, most_events: float = math.inf) -> Execution:
        execution.connect(Flows(simulation.queue, len(self.layout.links.names)))
        execution.engine.start()
        while not simulation.queue.run(LAST_TICK, EVENTS_BETWEEN_POLLS) and simulation.queue.executed < most_events:
            pass
        return execution

    def _log_alone(self, tasks: TaskTables) -> NDArray[Any]:
        simulation, layout = Simulation(self.simulation.seed, self.simulation.tick), self.layout
        lowered = Lowered(tasks, layout, self.cluster.collectives)
        return self._run_apart(
            Execution(lowered, layout, np.ones(layout.gpus), simulation, lambda: None), simulation
        ).log()

    @property
    def _relay_state(self) -> dict[str, Any] | None:
        return self._execution.relay.state if self._execution.relay else None

    @_relay_state.setter
    def _relay_state(self, state: dict[str, Any]) -> None:
        if self._execution.relay:
            self._execution.relay.state = state

    def state_arrays(self) -> Mapping[str, Any]:
        relay, reuse = self._execution.relay, self._execution.reuse
        memories = {f"host{number}": values for number, values in relay.plain_memories.items()} if relay else {}
        return memories | (reuse.state if reuse else {})

    def derived_structure(self) -> Mapping[str, str]:
        return {"task graph, algorithm or routes": self._execution.digest()}

    def progress(self) -> float:
        return self._execution.progress()

    def waiting_for(self) -> list[str]:
        tasks, causes = self._execution.engine.waiting()
        return circle(self._execution.graph, dict(zip((tasks - 1).tolist(), (causes - 1).tolist(), strict=True)))

    def own_limit(self, values: Mapping[str, float]) -> str:
        return "latency or the order of the tasks: no link or device was busy for most of the time"

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        pace, time, network = self.steady_state, self.iteration_time, self.cluster.network.path()
        rows = [("iteration", "too few have ended to measure one")]
        if not math.isnan(time):
            talk = f"{brief_seconds(time * pace.communicating)} of it with transfers in flight"
            rows = [
                ("iteration", f"{brief_seconds(time)}, {talk}" + f" (mean of {pace.measured})" * (pace.measured > 1))
            ]
        if time > 0 and self._tasks.measure.samples:
            rows.append(("throughput", self.describe_throughput(values[f"{self.path()}.throughput"], values)))
        if choices := self._execution.choices:
            rows.append(("algorithm", "; ".join(sorted(choices, key=lambda name: -choices[name]))))
        rows.append(
            ("traffic", f"{brief_bytes(values[f'{network}.bytesSent'])} in {values[f'{network}.flows']:,} flows")
        )
        prefixes = f"{network}.linkUtilization::", f"{network}.insideUtilization::"
        links = [
            (name.partition("::")[2], use) for name, use in values.items() if name.startswith(prefixes) and use > 0
        ]
        if relay := self._execution.relay:
            rows += relay.summary(any(use > FULL for _, use in links))
        if busiest := sorted(links, key=lambda link: -round(link[1], 6))[:BUSIEST_LINKS]:
            rows.append(("busiest links", ", ".join(f"{name} {use:.0%}" for name, use in busiest)))
        return rows

    def describe_throughput(self, rate: float, values: Mapping[str, float]) -> str:
        return f"{rate:,.1f} samples/s"

    def _prepare(self, tasks: TaskTables, simulation: Simulation, on_end: Any, in_detail: bool) -> Execution:
        layout, slowdown = self.layout, np.ones(self.layout.gpus)
        computes = tasks.tasks[tasks.tasks["kind"] == TaskKind.COMPUTE]
        computes = computes[computes["seconds"] + computes["flops"] + computes["size"] > 0]
        for number in self.stragglers:
            if number >= layout.gpus or number not in computes["source"]:
                cause = f"the GPUs are 0 to {layout.gpus - 1}" if number >= layout.gpus else "that GPU computes nothing"
                raise ConfigError(f"{self}.stragglers has {number}, but {cause}")
            if layout.in_detail[layout.gpu_hosts[number]]:
                raise ConfigError(f"{self}.stragglers has {number}, which is nodelets; lower their clock instead")
            slowdown[number] = self.slowdown
        self.refuse_unless(bool(self.stragglers), "there are no stragglers", "slowdown")
        if self.background:
            tasks = with_background(tasks, layout, self.background, simulation.stream(f"{self.path()}.background"))
        lowered, hosts = Lowered(tasks, layout, self.cluster.collectives), self.cluster.nodelet_hosts
        relay = NodeletExecutor(lowered, layout, hosts, simulation) if hosts and in_detail else None
        symmetry = None
        if self.symmetry and not hosts and any(each.alone for each in tasks.collectives):

            def stop(group: Group, first: int, second: int) -> None:
                cause = _describe_overlap(lowered, first, second)
                raise SimulationError(f"{cause}, at tick {simulation.now}; run with --no-symmetry")

            excluded = () if self.keeps_collectives_alone else self._groups_not_alone(lowered, slowdown, simulation)
            symmetry = Symmetry(self._log_alone, excluded, stop)
        return Execution(lowered, layout, slowdown, simulation, on_end, relay, symmetry)

    def _groups_not_alone(self, lowered: Lowered, slowdown: NDArray[Any], simulation: Simulation) -> set[Group]:
        """Finds, by dry runs, the groups whose collectives promise to run alone and do not.

        To simulate one group in full moves the others' times, so the dry run repeats until it finds no more.
        """
        found: dict[Group, str] = {}

        def note(group: Group, first: int, second: int) -> None:
            if group not in found:
                found[group] = _describe_overlap(lowered, first, second)

        while True:
            excluded, apart = set(found), Simulation(simulation.seed, simulation.tick)
            symmetry = Symmetry(self._log_alone, excluded, note)
            execution = Execution(lowered, self.layout, slowdown, apart, lambda: None, symmetry=symmetry)
            if execution.reuse and len(execution.reuse.rows):
                self._run_apart(execution, apart, DRY_RUN_EVENTS)
            if len(found) == len(excluded):
                break
        if found:
            first_cause = next(iter(found.values()))
            simulation.warn(f"{first_cause}; such collectives are simulated in full")
        return excluded

    def refuse_unless(self, applies: bool, cause: str, *names: str) -> None:
        """For parameters that would do nothing, if they have been changed."""
        for name in names:
            parameter = self._parameters[name]
            if not applies and getattr(self, name) != parameter.convert(parameter.default, self.path()):
                raise ConfigError(f"{self}.{name} does not apply: {cause}")

    def _save_trace(self) -> None:
        if self.trace_out is not None:
            write_graph(Path(self.trace_out), replace(self._tasks, machine=self._machine()), type(self).__name__)

    def _machine(self) -> dict[str, object] | None:
        """Describes all that decides the graph's times, so that an export to Chakra can run the graph again."""
        if self.cluster.nodelet_hosts:
            return None
        system = describe(self.cluster)
        kept = "name", "path", "stragglers", "slowdown", "background"
        system["workload"] = {key: system["workload"][key] for key in kept}
        return {"seed": self.simulation.seed, "tick": Root.tick.show(self.simulation.tick), "system": system}

    def _ended(self, task: int, piece: int, start: int) -> str:
        return f"{self._execution.graph.name(task - 1)} ends piece {piece}, which began at {start}"

    def _span(self, number: int, piece: int) -> tuple[str, str]:
        task = self._execution.graph.tasks[number]
        place = self.layout.locate([task["source"]])
        track = self.layout.names[place.host[0]] + " CPU" if place.kind[0] else f"gpu{task['source']}"
        return track, f"{self._tasks.labels[task['label']]} #{piece // task['parts']}"


def _describe_overlap(lowered: Lowered, collective: int, other: int) -> str:
    graph = lowered.graph()
    return f"{graph.name(collective)} is marked as alone, but {graph.name(other)} uses its links at the same time"


def _pace(execution: Execution, measure: Measure, since: int = 0) -> SteadyState:
    if measure.marks:
        counts = execution.graph.tasks["repeat"][list(measure.marks)].tolist()
        return measure_steady_state(execution.log(), measure, counts, since)
    run = execution.engine.state["run"].array[0]  # The whole run is then one iteration.
    if not run["closing"]:
        return SteadyState()
    ticks = int(run["ended"])
    return SteadyState(ticks, int(run["communicating"]) / max(ticks, 1), float(run["computing"]) / max(ticks, 1), 1)


class GraphTrace(GraphWorkload):
    """Replays the task graph that --trace-out saved."""

    trace = Param.Path("The task graph")

    def make_tasks(self) -> TaskTables:
        tasks, self._recorded = read_graph(self.trace)
        return tasks

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        about = f"{self.trace}: {self._recorded}, {len(self._tasks.tasks):,} tasks"
        if (needed := self._tasks.needs()) != (self.layout.gpus, self.layout.cpu_nodes):
            about += ", on only the first {:,} GPUs and {:,} CPU machines".format(*needed)
        return [("trace", about), *super().summary(values)]
