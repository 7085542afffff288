"""The workload `jobs`, which runs several cluster workloads at once, each on its own GPUs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from archsim.cluster.allocation import PLACEMENTS, Allocation, divide_cluster
from archsim.cluster.run.job import Job
from archsim.cluster.run.loaded_job import LoadedJob
from archsim.cluster.statistics import ENGINE_STATISTICS, summarize_cluster
from archsim.cluster.workload import ClusterWorkload, GraphWorkload
from archsim.config.describe import IDENTITY_KEYS
from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.config.units import brief_seconds
from archsim.core.errors import ConfigError, excerpt
from archsim.core.simulation import Simulation
from archsim.stats.kinds import Statistic

MAX_JOBS = 1024
MAX_JOBS_IN_FULL = 4  # With more, the summary has one row for each job.
MAX_LISTED_HOSTS = 4
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_]{0,63}")


class Jobs(ClusterWorkload):
    """Several cluster workloads that share the network. Each is a child with a name of its own, and an Allocation."""

    children_key = "jobs"

    placement = Param.Choice(PLACEMENTS)(
        "packed", "Whether a job that names no hosts gets the first free ones, evenly spaced ones, or random ones"
    )

    statistics: ClassVar[Sequence[Statistic]] = ENGINE_STATISTICS

    def __setattr__(self, name: str, value: object) -> None:
        """Adopts a workload as a job, as in `jobs.training = Megatron()`. All else is as for any object."""
        if isinstance(value, GraphWorkload) and not name.startswith("_"):
            self.add_child(name, value)
        else:
            super().__setattr__(name, value)

    def add_child(self, name: str, child: SimObject) -> None:
        if not isinstance(child, GraphWorkload):
            raise ConfigError(f"a job is one workload of a cluster, and {type(child).__name__} is none")
        if not _NAME.fullmatch(name):
            raise ConfigError(
                f"{excerpt(name)} cannot name a job in the statistics; use up to 64 letters, digits and _"
            )
        if name in (*IDENTITY_KEYS, *self._parameters, *(statistic.name for statistic in ENGINE_STATISTICS)):
            raise ConfigError(f"{excerpt(name)} cannot name a job, since the results use that name")
        if len(self._children) >= MAX_JOBS:
            raise ConfigError(f"a run has at most {MAX_JOBS:,} jobs")
        child.allocation = child.allocation or Allocation()
        self._adopt(name, child)

    def wants_storage(self) -> bool:
        return any(job.wants_storage() for job in self._jobs())

    def validate(self) -> None:
        if not self._jobs():
            raise ConfigError(f"{self} has no jobs; list them in a YAML file, as workloads/two-jobs.yaml does")
        places_a_job = any(not (each.is_explicit or each.placement) for each in self._allocations())
        self.refuse_unless(places_a_job, "every job names its hosts or its own placement", "placement")

    def create(self, simulation: Simulation) -> None:
        """Divides the cluster. Each job then builds its graph in its own `create`, and submits it."""
        if self.cluster.detailed_hosts:
            raise ConfigError(f"{self} needs hosts of GPUs; hosts of nodelets run one workload")
        self._submitted: list[tuple[Sequence[Job], Callable[[LoadedJob], None]]] = []
        allocations = self._allocations()
        layouts = divide_cluster(self.cluster.layout, allocations, self.placement, simulation)
        for allocation, layout in zip(allocations, layouts, strict=True):
            allocation.grant(layout, self._submit)

    def startup(self) -> None:
        self.simulation.begin(self)

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        jobs = self._jobs()
        rows = []
        for job in jobs:
            rows.append((f"job {job._name}", _describe_job(job, values)))
            if job.loaded_job.is_cut_off:
                rows.append(("  cut off", job.loaded_job.describe_cut()))
            elif len(jobs) <= MAX_JOBS_IN_FULL:
                rows += [(f"  {label}", text) for label, text in job.summary(values)]
        return rows + summarize_cluster(self.cluster, values)

    def _jobs(self) -> list[GraphWorkload]:
        return [child for child in self.children() if isinstance(child, GraphWorkload)]

    def _allocations(self) -> list[Allocation]:
        allocations = [job.allocation for job in self._jobs() if job.allocation]
        if len(allocations) < len(self._jobs()):
            raise ConfigError(f"{self}: every job needs an allocation")
        return allocations

    def _submit(self, jobs: Sequence[Job], on_loaded: Callable[[LoadedJob], None]) -> None:
        """Takes one job with its background traffic. After the last, it puts them all on the cluster's engine."""
        self._submitted.append((jobs, on_loaded))
        if len(self._submitted) < len(self._jobs()):
            return
        groups = [group for group, _ in self._submitted]
        loaded_jobs = self.cluster.load_side_by_side(groups, on_end=self._end)
        for (_, tell), loaded_job in zip(self._submitted, loaded_jobs, strict=True):
            tell(loaded_job)
        self._submitted = []

    def _end(self) -> None:
        for job in self._jobs():
            if job.loaded_job.is_cut_off:
                self.simulation.warn(f"{job} was cut off, so it has no iteration time")
        self.simulation.end(self)


def _describe_job(job: GraphWorkload, values: Mapping[str, float]) -> str:
    """Returns a job's row of the summary, such as "1.31 times as long as alone, 4 ms; 8 GPUs in node0; 0 s to 9 ms"."""
    path = job.path()
    names = job.layout.names
    hosts = ", ".join(names[:MAX_LISTED_HOSTS])
    if len(names) > MAX_LISTED_HOSTS:
        hosts += f" and {len(names) - MAX_LISTED_HOSTS:,} more"
    facts = [f"{job.layout.gpus:,} GPUs in {hosts}", f"from {brief_seconds(values[f'{path}.startTime'])}"]
    if not math.isnan(end := values[f"{path}.endTime"]):
        facts[-1] += f" to {brief_seconds(end)}"
    if not math.isnan(slowdown := values[f"{path}.slowdown"]):
        facts.insert(0, f"{brief_seconds(job.iteration_time)} per iteration, {slowdown:.3f} times its time alone")
    return "; ".join(facts)
