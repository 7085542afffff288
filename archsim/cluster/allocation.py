"""Where and when one of several jobs runs, and how the cluster's hosts are divided among the jobs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from archsim.cluster.hardware.allocated import AllocatedLayout
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.run.job import Job
from archsim.cluster.run.loaded_job import LoadedJob
from archsim.config.param import Param, VectorParam
from archsim.config.simobject import SimObject
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError
from archsim.core.random import permutation
from archsim.core.simulation import Simulation

PLACEMENTS = ("packed", "spread", "random")
_UNCLAIMED = -1

# Takes a job with its background traffic, and a function to call once all jobs are on the engine.
Submit = Callable[[Sequence[Job], Callable[[LoadedJob], None]], None]


class Allocation(SimObject):
    """The hosts, the order of ranks and the start of one of several jobs. Its parameters are keys of that job."""

    parameter_only = True

    hosts = VectorParam.Int(
        [], "The job's hosts, in the order of its ranks; CPU machines follow GPU machines", minimum=0
    )
    gpus = VectorParam.Int([], "The job's GPUs, in the order of its ranks, in place of whole hosts", minimum=0)
    nodes = Param.Int(None, "GPU machines to find for the job; if nothing is given, an equal share", minimum=1)
    cpu_nodes = Param.Int(0, "CPU machines to find for the job, beside those in hosts", minimum=0)
    placement = Param.Choice(PLACEMENTS)(None, "Choice of free hosts for the job; if not given, the placement of Jobs")
    rank_order = Param.Choice(["block", "cyclic", "random"])(
        "block", "Whether ranks fill host after host, go round the hosts, or fill the hosts in a random order"
    )
    start = Param.Latency("0s", "Time at which the job starts", maximum="100d")

    _layout: AllocatedLayout | None = None
    _submit: Submit

    @property
    def job(self) -> SimObject:
        """The workload whose allocation this is."""
        return next(self.ancestors())

    @property
    def layout(self) -> AllocatedLayout:
        """The job's part of the cluster."""
        if self._layout is None:
            raise ConfigError(f"{self} does not apply: {self.job} is not one of several jobs")
        return self._layout

    @property
    def is_explicit(self) -> bool:
        """Whether it names its GPUs or its hosts."""
        return bool(self.hosts or self.gpus)

    def grant(self, layout: AllocatedLayout, submit: Submit) -> None:
        """Gives the job its part of the cluster, and the function to which it hands its graph."""
        self._layout = layout
        self._submit = submit

    def submit(self, jobs: Sequence[Job], on_loaded: Callable[[LoadedJob], None]) -> None:
        """Hands over the job's graph. `on_loaded` is called once the other jobs have done so too."""
        self._submit(jobs, on_loaded)

    def validate(self) -> None:
        given = [name for name in ("hosts", "gpus", "nodes") if getattr(self, name)]
        if len(given) > 1:
            raise ConfigError(f"{self.job} has both {given[0]} and {given[1]}; give one")
        if self.placement and self.is_explicit:
            raise ConfigError(f"{self.job}.placement does not apply: the job names its {given[0]}")
        if self.gpus and self.rank_order != "block":
            raise ConfigError(f"{self.job}.rank_order does not apply: gpus gives the order of the ranks")
        for name in ("hosts", "gpus"):
            numbers = getattr(self, name)
            if len(set(numbers)) < len(numbers):
                twice = int(np.bincount(np.unique(numbers, return_inverse=True)[1]).argmax())
                raise ConfigError(f"{self.job}.{name} lists {sorted(set(numbers))[twice]} twice")


def divide_cluster(
    layout: Layout, allocations: Sequence[Allocation], placement: str, simulation: Simulation
) -> list[AllocatedLayout]:
    """Returns each job's part of the cluster. The jobs that name their hosts go first, and the others then in order."""
    division = _Division(layout, allocations, simulation)
    gpus = {each: division.named_gpus(each) for each in allocations if each.is_explicit}
    unplaced = [each for each in allocations if not each.is_explicit]
    share = division.equal_share(unplaced)
    for each in unplaced:
        gpus[each] = division.find_gpus(each, each.nodes or share, each.placement or placement)
    return [AllocatedLayout(layout, gpus[each], division.cpu_hosts_of(each)) for each in allocations]


class _Division:
    """Keeps account of which job has each GPU, and of the CPU machines that no job has yet."""

    def __init__(self, layout: Layout, allocations: Sequence[Allocation], simulation: Simulation) -> None:
        self._layout = layout
        self._allocations = list(allocations)
        self._simulation = simulation
        self._owner_of_gpu = np.full(layout.gpus, _UNCLAIMED)
        named_hosts = {host for each in allocations for host in each.hosts}
        self._free_cpu_hosts = [host for host in layout.cpu_hosts.tolist() if host not in named_hosts]

    def named_gpus(self, allocation: Allocation) -> Ints:
        """Claims and returns the GPUs of a job that names its GPUs or its hosts."""
        for name, count in (("hosts", len(self._layout.kinds)), ("gpus", self._layout.gpus)):
            if (highest := max(getattr(allocation, name), default=-1)) >= count:
                raise ConfigError(f"{allocation.job}.{name} has {highest}, but the cluster's are 0 to {count - 1}")
        if allocation.gpus:
            return self._claim(allocation, np.array(allocation.gpus))
        return self._claim(allocation, self._gpus_in_rank_order(allocation, np.array(allocation.hosts)))

    def equal_share(self, unplaced: Sequence[Allocation]) -> int:
        """Returns the hosts of each job that gives no number: at least one, and a share of what the others leave."""
        left = len(self._free_hosts()) - sum(each.nodes or 0 for each in unplaced)
        return max(1, left // max(1, sum(not each.nodes for each in unplaced)))

    def find_gpus(self, allocation: Allocation, count: int, placement: str) -> Ints:
        """Claims and returns the GPUs of so many hosts, none of whose GPUs another job has."""
        free = self._free_hosts()
        if count > len(free):
            raise ConfigError(
                f"{allocation.job} needs {count:,} GPU machines, and the other jobs leave {len(free):,}; see --nodes"
            )
        if placement == "packed":
            positions = np.arange(count)
        elif placement == "spread":
            positions = np.arange(count) * len(free) // count
        else:
            positions = np.sort(permutation(self._simulation.stream(f"{allocation}.hosts"), len(free))[:count])
        return self._claim(allocation, self._gpus_in_rank_order(allocation, free[positions]))

    def cpu_hosts_of(self, allocation: Allocation) -> Ints:
        """Returns the CPU machines that a job names, which other jobs may name too, and then its `cpu_nodes` more."""
        count = allocation.cpu_nodes
        if count > len(self._free_cpu_hosts):
            left = f"the other jobs leave {len(self._free_cpu_hosts):,}"
            raise ConfigError(f"{allocation.job} needs {count:,} CPU machines, and {left}; see --cpu-nodes")
        named = [host for host in allocation.hosts if not self._layout.host(host).gpus_per_node]
        found, self._free_cpu_hosts = self._free_cpu_hosts[:count], self._free_cpu_hosts[count:]
        return np.array([*named, *found], np.int64)

    def _free_hosts(self) -> Ints:
        gpu_hosts = self._layout.gpu_hosts
        return np.setdiff1d(gpu_hosts, gpu_hosts[self._owner_of_gpu != _UNCLAIMED])

    def _gpus_in_rank_order(self, allocation: Allocation, hosts: Ints) -> Ints:
        if allocation.rank_order == "random":
            hosts = hosts[permutation(self._simulation.stream(f"{allocation}.ranks"), len(hosts))]
        by_host = [np.flatnonzero(self._layout.gpu_hosts == host) for host in hosts.tolist()]
        gpus: Ints = np.concatenate(by_host)
        if allocation.rank_order != "cyclic":
            return gpus
        position_in_host = np.concatenate([np.arange(len(of_host)) for of_host in by_host])
        return gpus[np.argsort(position_in_host, kind="stable")]

    def _claim(self, allocation: Allocation, gpus: Ints) -> Ints:
        """Gives some GPUs to a job and returns them, or refuses one that another job has."""
        taken = gpus[self._owner_of_gpu[gpus] != _UNCLAIMED]
        if len(taken):
            other = self._allocations[self._owner_of_gpu[taken[0]]]
            host = self._layout.names[self._layout.gpu_hosts[taken[0]]]
            raise ConfigError(f"{other.job} and {allocation.job} both claim GPU {taken[0]}, which is in {host}")
        self._owner_of_gpu[gpus] = self._allocations.index(allocation)
        return gpus
