"""Measures the section "Time to a target" of docs/studies/multicore.md, in which each machine runs its best program."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from archsim.machines.catalog import MACHINES
from archsim.machines.nodelets import NodeletMachine
from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import Values, measure
from tools.studies.common import Flags, epochs_trained
from tools.units import MS_PER_SECOND
from tools.validation.common import fitted_values

PAGE = "docs/studies/multicore.md"
SAMPLES = {"news20": 16_000, "rcv1": 100_000}  # Either set takes 111 MiB.
THREADS_PER_MODEL = {"news20": (2048, 4096), "rcv1": (512, 2048)}  # Those that the search tries on nodelets.
TARGET_FACTOR = 1.15  # The target, relative to the objective that one thread reaches in one epoch.
MOST_EPOCHS = 2
NODELETS = (1, 8, 24, 96, 256)
CORES_FOR_NODELETS = {24: 10, 96: 40}  # These have the same memory bandwidth.
CLUSTERS = 4
NEARLY_AS_FAST = 1.05  # Among programs this close to the fastest, the search takes the one with the fewest threads.

# What is assumed of the nodelets, as changes to emu-design with plain stores.
AS_BUILT = "As designed, with plain stores"
ATOMICS = "With floating-point atomics"
CACHES = "With 1 MiB of cache per nodelet"
SLOW_LINKS = "With the Chick's links between nodes"
CHEAP_CONTEXTS = "With every context as cheap as ping-pong's"
DEFAULT_PROGRAM = "The default program"
PING_PONG_REGISTERS = 4


class Machine(NamedTuple):
    """A shape of data on a machine of some size."""

    shape: str
    name: str
    size: int  # Cores or nodelets.


class Outcome(NamedTuple):
    """A program's run to the target."""

    program: str  # Its description.
    flags: Flags
    values: Values

    @property
    def ms(self) -> float:
        """The milliseconds to the target, which are infinite if it was not reached."""
        seconds = self.values["timeToTarget"]
        return math.inf if math.isnan(seconds) else seconds * MS_PER_SECOND


Best = Mapping[Machine, Outcome]
Variant = tuple[str, Machine]  # What is assumed, and the machine.
Varied = Mapping[Variant, Outcome]


def run(manual: Manual) -> None:
    """Finds each machine's best program, varies what is assumed of the nodelets, and writes the results."""
    jobs = _jobs()
    best = _search(jobs)
    varied = _vary(jobs, best)
    _plot(manual, best, varied)
    _tabulate_programs(manual, best)
    _tabulate_assumptions(manual, best, varied)
    _quote(manual, best, varied)


def _jobs() -> dict[str, Flags]:
    """Returns each shape's flags, with its target."""
    data: dict[str, Flags] = {shape: {"dataset": shape, "samples": count} for shape, count in SAMPLES.items()}
    serial = measure({shape: flags | {"nodelets": 1, "threads": 1, "epochs": 1} for shape, flags in data.items()})
    to_target: Flags = {"epochs": MOST_EPOCHS, "evaluations": 32}
    return {
        shape: flags | to_target | {"target_objective": TARGET_FACTOR * serial[shape]["objective"]}
        for shape, flags in data.items()
    }


def _programs(machine: Machine) -> Iterator[tuple[str, Flags]]:
    """Yields the description and the flags of each program that is tried on a machine, the simplest first."""
    ring: Flags = {"algorithm": "hogwild++", "tau1": 0}
    if machine.name == "xeon":
        common: Flags = {"machine": "xeon", "cores": machine.size, "update": "store"}
        clusters = CLUSTERS if machine.size == max(CORES_FOR_NODELETS.values()) else 2
        yield "HogWild!", common
        yield "HogWild!, hashed", common | {"model_placement": "hashed"}
        in_clusters = common | ring | {"clusters": clusters}
        yield f"HogWild++ in {clusters} clusters", in_clusters
        yield f"HogWild++ in {clusters} clusters, hashed", in_clusters | {"model_placement": "hashed"}
        return
    common = {"machine": machine.name, "nodelets": machine.size, "update": "store"}
    common |= {"sample_placement": "by-feature", "model_placement": "hashed"}
    half_of_slots = machine.size * _design().nodelet.slots() // 2
    for threads in sorted({min(count, half_of_slots) for count in THREADS_PER_MODEL[machine.shape]}):
        yield f"HogWild!, {threads:,} threads", common | {"threads": threads, "spawn": "tree"}
    if machine.size >= min(CORES_FOR_NODELETS):
        threads = min(CLUSTERS * THREADS_PER_MODEL[machine.shape][0], half_of_slots)
        description = f"HogWild++ in {CLUSTERS} clusters, {threads:,} threads"
        yield description, common | ring | {"clusters": CLUSTERS, "threads": threads}


def _design() -> NodeletMachine:
    machine = MACHINES.load("emu-design")
    assert isinstance(machine, NodeletMachine)
    return machine


def _search(jobs: Mapping[str, Flags]) -> Best:
    """Returns each machine's best program."""
    machines = [Machine(shape, "emu-design", count) for shape in jobs for count in NODELETS]
    machines += [Machine(shape, "xeon", cores) for shape in jobs for cores in CORES_FOR_NODELETS.values()]
    found = _race(jobs, {(AS_BUILT, machine): dict(_programs(machine)) for machine in machines})
    return {machine: outcome for (_, machine), outcome in found.items()}


def _race(jobs: Mapping[str, Flags], programs: Mapping[Variant, Mapping[str, Flags]]) -> Varied:
    """Returns the best of each variant's programs. Its other programs stop once they are slower than its first."""

    def job(variant: Variant, name: str) -> Flags:
        return jobs[variant[1].shape] | programs[variant][name]

    firsts = [(variant, next(iter(own))) for variant, own in programs.items()]
    found = measure({first: job(*first) for first in firsts})
    limits = {variant: values["simTicks"] for (variant, _), values in found.items()}
    others = [(variant, name) for variant, own in programs.items() for name in own if (variant, name) not in found]
    found |= measure({(variant, name): job(variant, name) | {"max_tick": limits[variant]} for variant, name in others})
    best = {}
    for variant, own in programs.items():
        outcomes = [Outcome(name, flags, found[variant, name]) for name, flags in own.items()]
        assumed, machine = variant
        print(assumed, *machine, *(f"{each.program}: {each.ms:.1f} ms" for each in outcomes), sep="; ", flush=True)
        fastest = min(each.ms for each in outcomes)
        close = [each for each in outcomes if each.ms <= NEARLY_AS_FAST * fastest]
        best[variant] = min(close, key=lambda each: (each.values["threads"], each.ms))
    return best


def _vary(jobs: Mapping[str, Flags], best: Best) -> Varied:
    """Returns the nodelets' best program under each assumption. The best number of threads depends on it."""
    nodelet = _design().nodelet
    ping_pong_cycles = nodelet.context_interval + PING_PONG_REGISTERS * nodelet.register_interval
    at_every_size: dict[str, Flags] = {ATOMICS: {"update": "atomic"}, CACHES: {"caches": True, "cache_size": "1MiB"}}
    beside_a_xeon: dict[str, Flags] = {
        SLOW_LINKS: {
            "params": {"system.network.topology.link_bandwidth": fitted_values("emu-chick")["link_bandwidth"]}
        },
        CHEAP_CONTEXTS: {
            "params": {"system.nodelet.context_interval": ping_pong_cycles, "system.nodelet.register_interval": 0}
        },
    }
    programs: dict[Variant, dict[str, Flags]] = {}
    for machine in (machine for machine in best if machine.name != "xeon"):
        # The best program as built comes first, since it is likely to stop the others soonest.
        candidates = {best[machine].program: best[machine].flags} | dict(_programs(machine))
        changes = at_every_size | (beside_a_xeon if machine.size in CORES_FOR_NODELETS else {})
        for assumed, change in changes.items():
            programs[assumed, machine] = {name: flags | change for name, flags in candidates.items()}
        if machine.size == min(CORES_FOR_NODELETS):
            default: Flags = {"machine": machine.name, "nodelets": machine.size, "update": "store"}
            programs[DEFAULT_PROGRAM, machine] = {"HogWild!": default}
    as_built = {(AS_BUILT, machine): outcome for machine, outcome in best.items() if machine.name != "xeon"}
    return {**as_built, **_race(jobs, programs)}


def _plot(manual: Manual, best: Best, varied: Varied) -> None:
    panels = []
    for shape in SAMPLES:
        curves = [
            Series(name, NODELETS, [_or_nan(varied[name, Machine(shape, "emu-design", n)].ms) for n in NODELETS])
            for name in (AS_BUILT, ATOMICS, CACHES)
        ]
        on_xeon = [best[Machine(shape, "xeon", cores)].ms for cores in CORES_FOR_NODELETS.values()]
        curves.append(Series("xeon of the same memory bandwidth", list(CORES_FOR_NODELETS), on_xeon, "marks", "black"))
        x = Axis("Nodelets", log=True, ticks=NODELETS)
        panels.append(Lines(curves, x, Axis("ms to the target", log=True), f"{shape} shape"))
    manual.plot("docs/studies/multicore.png", Chart(panels, (9, 4), columns=2))


def _or_nan(ms: float) -> float:
    return ms if math.isfinite(ms) else math.nan


def _tabulate_programs(manual: Manual, best: Best) -> None:
    rows = []
    for machine in sorted(best):
        outcome = best[machine]
        figures = f"{outcome.ms:.1f}", f"{epochs_trained(outcome.values):.2f}"
        rows.append((f"`{machine.shape}`", f"`{machine.name}`", machine.size, outcome.program, *figures))
    columns = "Shape", "Machine", "Nodelets or cores", "Best program", "ms to the target", "Epochs"
    manual.table(PAGE, "training", columns, rows)


def _lead(best: Best, varied: Varied, assumed: str, shape: str, nodelets: int) -> float:
    """Returns how many times as fast the nodelets are as the multicore of the same memory bandwidth."""
    on_xeon = best[Machine(shape, "xeon", CORES_FOR_NODELETS[nodelets])]
    return on_xeon.ms / varied[assumed, Machine(shape, "emu-design", nodelets)].ms


def _tabulate_assumptions(manual: Manual, best: Best, varied: Varied) -> None:
    cases = [(shape, nodelets) for shape in SAMPLES for nodelets in CORES_FOR_NODELETS]
    rows = []
    for assumed in (AS_BUILT, ATOMICS, CACHES, SLOW_LINKS, CHEAP_CONTEXTS, DEFAULT_PROGRAM):
        cells = []
        for shape, nodelets in cases:
            if (assumed, Machine(shape, "emu-design", nodelets)) not in varied:
                cells.append("")
            else:
                lead = _lead(best, varied, assumed, shape, nodelets)
                cells.append(f"{lead:.2f}" if lead else "not reached")
        rows.append((assumed, *cells))
    columns = (f"`{shape}`, {nodelets} nodelets" for shape, nodelets in cases)
    manual.table(PAGE, "assumptions", ("The nodelets", *columns), rows)


def _quote(manual: Manual, best: Best, varied: Varied) -> None:
    """Writes the conclusions' figures, and checks the conclusions."""
    sizes = list(CORES_FOR_NODELETS)
    long_rows, short_rows = ([_lead(best, varied, AS_BUILT, shape, size) for size in sizes] for shape in SAMPLES)
    manual.phrase(PAGE, "the nodelets win**, by {:.1f} to {:.1f} times", min(long_rows), max(long_rows))
    manual.phrase(PAGE, "the multicore wins**, by {:.1f} to {:.1f} times", 1 / max(short_rows), 1 / min(short_rows))
    winners_stay = all(
        (_lead(best, varied, assumed, shape, size) > 1) == (shape == "news20")
        for assumed in (AS_BUILT, ATOMICS, CACHES, SLOW_LINKS)
        for shape in SAMPLES
        for size in sizes
    )
    manual.claim(PAGE, "Atomics, caches and slower links change no winner", winners_stay)
    cheap = [_lead(best, varied, CHEAP_CONTEXTS, "rcv1", size) for size in sizes]
    manual.phrase(PAGE, "would be {:.1f} to {:.1f} times as fast as the multicore there", min(cheap), max(cheap))
    manual.claim(PAGE, "The multicore's win depends on the cost of a large context", max(cheap) > 1)

    def gain(assumed: str, shape: str, size: int) -> float:
        machine = Machine(shape, "emu-design", size)
        return best[machine].ms / varied[assumed, machine].ms

    additions = [gain(assumed, shape, size) for assumed in (ATOMICS, CACHES) for shape in SAMPLES for size in sizes]
    manual.phrase(PAGE, "gain at most {:.0%} at these sizes", max(additions) - 1)
    by_default = [1 / gain(DEFAULT_PROGRAM, shape, sizes[0]) for shape in SAMPLES]
    manual.phrase(PAGE, "is {:.0f} to {:.0f} times slower than the best", min(by_default), max(by_default))
    overshoots = [_worst_overshoot(varied, shape) for shape in SAMPLES]
    manual.phrase(PAGE, "too high by up to {:.0%} on `news20`, and by up to {:.0%} on `rcv1`", *overshoots)
    manual.claim(PAGE, "That changes no winner as designed", max(short_rows) * (1 + overshoots[1]) < 1)
    _quote_growth(manual, best)


def _worst_overshoot(varied: Varied, shape: str) -> float:
    """Returns the largest share by which a time to the target exceeds that of the evaluation before it."""
    runs = [outcome.values for (_, machine), outcome in varied.items() if machine.shape == shape]
    return max(values["timeToTarget"] / values["timeBeforeTarget"] - 1 for values in runs)


def _quote_growth(manual: Manual, best: Best) -> None:
    """Writes how little either machine gains from its size, and how busy the nodelets' ports are."""

    def growth(name: str, small: int, large: int) -> float:
        return max(best[Machine(shape, name, small)].ms / best[Machine(shape, name, large)].ms for shape in SAMPLES)

    manual.phrase(PAGE, "four sockets are at most {:.1f} times as fast as one", growth("xeon", 10, 40))
    manual.phrase(PAGE, "256 nodelets are at most {:.1f} times as fast as 24", growth("emu-design", 24, 256))
    largest = best[Machine("news20", "emu-design", 256)].values
    ports, cores = (
        max(share for name, share in largest.items() if statistic in name)
        for statistic in ("portUtilization::", "coreUtilization")
    )
    manual.phrase(PAGE, "their busiest port is then {:.0%} busy, and their busiest cores {:.0%}", ports, cores)
