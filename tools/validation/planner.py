"""Compares the default pipeline plan with plain replicas, a straight pipeline, and every plan of two stages.

A plan of two stages is left out only if its passes, its links or its round trip alone prove that it cannot beat the
best so far. These bounds are worked out here, apart from the planner's forecast.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import archsim
from archsim.core.errors import ConfigError
from archsim.core.process_pool import process_pool
from archsim.machines.catalog import MACHINES
from archsim.objects import Pipeline, Root
from archsim.session.one_call import set_flags
from archsim.sweep.processes import usable_cores
from archsim.workloads.training.models import MODELS
from archsim.workloads.training.parallelism.cuts import Cut, LayerGraph, positions
from archsim.workloads.training.parallelism.named_cuts import last_layers, name_cuts
from archsim.workloads.training.parallelism.plans import Fabric, PipelinePlan, Stage
from archsim.workloads.training.parallelism.platforms import fabric_of
from tools.manual import Manual
from tools.validation.common import print_table
from tools.validation.pipedream import PAGE, PROFILES

BOUND = 0.05  # The share by which the default plan may be slower than a rival, or than the plan on fewer GPUs.
BUILT_IN = [name for name in MODELS if name != "gpt3"]  # That one fits no 16 GPUs.
COLUMNS = "Machine", "Jobs", "Rival plans simulated", "Most lost to a rival", "Most lost by more GPUs"

Flags = Mapping[str, object]


class Site(NamedTuple):
    """A machine, and its sizes as hosts and GPUs per host."""

    machine: str
    flags: Flags
    sizes: list[tuple[int, int]]


_ONE_GPU_EACH = [(nodes, 1) for nodes in range(2, 17)]
SITES = {
    "`star` at 100 Gb/s": Site("star", {}, _ONE_GPU_EACH),
    "`star` at 25 Gb/s": Site("star", {"bandwidth": "25Gb/s"}, _ONE_GPU_EACH),
    "`star` at 10 Gb/s": Site("star", {"bandwidth": "10Gb/s"}, _ONE_GPU_EACH),
    "`pipedream-a`": Site("pipedream-a", {}, [(1, 2), (1, 3), (1, 4), (2, 4), (3, 4), (4, 4)]),
    "`pipedream-b`": Site("pipedream-b", {}, [*((1, gpus) for gpus in range(2, 9)), (2, 8)]),
}


class Result(NamedTuple):
    """The default plan of one job, and how it compares."""

    gpus: int
    plan: str
    seconds: float
    best_rival: float  # Seconds.
    rivals: int  # That were simulated.


def run_pipeline(site: Site, flags: Flags) -> Pipeline:
    """Runs a pipeline from its flags to its statistics, and returns the workload."""
    machine = MACHINES.load(site.machine)
    workload = Pipeline()
    set_flags(machine, workload, {**site.flags, **flags})
    system = machine.build()
    system.workload = workload
    instance = archsim.instantiate(root=Root(system=system))
    instance.simulate()
    instance.stats()
    return workload


def _least_seconds(cut: Cut, whole: Cut, first: int, second: int, host_size: int, fabric: Fabric) -> float:
    """Returns a time per minibatch that no run of two stages, with these replicas, can beat."""
    bounds = []
    stages = (
        (0, first, cut.seconds, cut.parameters),
        (first, second, whole.seconds - cut.seconds, whole.parameters - cut.parameters),
    )
    for first_gpu, replicas, passes, weights in stages:
        spans_hosts = first_gpu % host_size + replicas > host_size
        exchange = 2 * (replicas - 1) / replicas * weights / (fabric.far_rate if spans_hosts else fabric.near_rate)
        # At best, the exchange runs beside the whole backward pass, which is at most all of the passes.
        bounds.append((max(passes, exchange) if fabric.overlap else passes + exchange) / replicas)
    rate = fabric.far_rate if first % host_size == 0 else max(fabric.near_rate, fabric.far_rate)
    in_flight = first * math.ceil((first + second) / first)
    bounds.append((whole.seconds + 2 * cut.sent / rate) / in_flight)
    if host_size == 1:
        bounds.append(cut.sent / rate / min(first, second))
    return max(bounds)


def _two_stage_plans(default: Pipeline, host_size: int) -> Iterator[tuple[float, Flags]]:
    """Yields the least time and the flags of each plan of two stages. Of cuts with equal totals, it takes one."""
    layout = default.layout
    fabric = fabric_of(layout, host_size, default.cluster.collectives, default.sync_settings())
    _, *cuts, whole = LayerGraph(default.layers.layers, joins_stubs=True).all_cuts(default.max_cuts) or []
    narrowest = {(round(cut.seconds, 12), cut.parameters): cut for cut in sorted(cuts, key=lambda cut: -cut.sent)}
    for cut in narrowest.values():
        stage = Stage(tuple(positions(cut.members)), 1, 0, 0, 0)
        named = name_cuts(last_layers(default.layers, PipelinePlan((stage, stage), 0, True)))
        for first in range(1, layout.gpus):
            least = _least_seconds(cut, whole, first, layout.gpus - first, host_size, fabric)
            yield least, {"cuts": named, "replicas": f"{first}-{layout.gpus - first}"}


def _compare(site: Site, job: Flags, host_size: int) -> Result:
    default = run_pipeline(site, job)
    rivals: list[tuple[float, Flags]] = [(0, {"replicas": str(default.layout.gpus)})]
    rivals += [(0, {"replicas": "straight", "planner": planner}) for planner in ("simulated", "pipedream")]
    rivals += sorted(_two_stage_plans(default, host_size), key=lambda rival: rival[0])
    times: dict[str, float] = {}
    for least, flags in rivals:
        if least >= min([default.iteration_time, *times.values()]):
            break
        with suppress(ConfigError):  # The plan does not fit.
            times[str(flags)] = run_pipeline(site, {**job, **flags}).iteration_time
    shape = "-".join(map(str, default.plan.replicas))
    best = min(times, key=times.__getitem__, default="")
    return Result(default.layout.gpus, shape, default.iteration_time, times.get(best, math.inf), len(times))


def compare_sizes(site: Site, model: Flags) -> list[Result]:
    """Returns the results of one model on each size of a machine on which it fits."""
    results = []
    for nodes, host_size in site.sizes:
        with suppress(ConfigError):
            results.append(_compare(site, {**model, "nodes": nodes, "gpus_per_node": host_size}, host_size))
    return results


def _loss_by_more_gpus(results: list[Result]) -> float:
    """Returns the largest share by which the default plan is slower than that on any smaller number of GPUs."""
    pairs = itertools.combinations(results, 2)
    return max((larger.seconds / smaller.seconds - 1 for smaller, larger in pairs), default=0)


def _check(manual: Manual, table: str, sites: Mapping[str, Site]) -> None:
    """Writes a table with a row for each machine."""
    models: list[Flags] = [{"profile": manual.data_file(file)} for file, _ in PROFILES.values()]
    models += [{"model": name} for name in BUILT_IN]
    rows = []
    for name, site in sites.items():
        with process_pool(usable_cores()) as pool:
            by_model = list(pool.map(compare_sizes, itertools.repeat(site), models))
        results = list(itertools.chain.from_iterable(by_model))
        losses = max(each.seconds / each.best_rival - 1 for each in results), max(map(_loss_by_more_gpus, by_model))
        manual.require(max(losses) <= BOUND, f"on {name}, the default plan is too slow")
        rivals = sum(each.rivals for each in results)
        rows.append((name, len(results), f"{rivals:,}", *(f"{max(loss, 0):.1%}" for loss in losses)))
        for model, own in zip(models, by_model, strict=True):
            if own and max(_loss_by_more_gpus(own), *(each.seconds / each.best_rival - 1 for each in own)) > BOUND:
                print(name, model, *own, sep="\n")
    print_table(COLUMNS, rows)
    manual.table(PAGE, table, COLUMNS, rows)


def run(manual: Manual) -> None:
    """Checks the planner on one of PipeDream's clusters, with one server and with four."""
    _check(manual, "planner", {"`pipedream-a`": SITES["`pipedream-a`"]._replace(sizes=[(1, 4), (4, 4)])})


def run_in_full(manual: Manual) -> None:
    """Checks the planner on all machines and sizes, which takes some minutes."""
    _check(manual, "planner in full", SITES)
