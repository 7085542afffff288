"""Measures docs/studies/summation.md: whether a node of nodelets is a good summation server."""

from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.machines.catalog import MACHINES
from archsim.machines.machine import Machine
from archsim.objects import Cluster, DataParallel, Host, MemSideCache, NodeletHost, Star
from tools.manual import Manual
from tools.measuring import Values, measure
from tools.studies.common import Flags
from tools.units import BYTES_PER_GB, MS_PER_SECOND

PAGE = "docs/studies/summation.md"
WORKERS = 4
SERVER_NODES = 2  # In the predictions that have nodes of their own as servers.
GRADIENT_BYTES = 8_000_000
NODELETS_PER_NODE = 8
NODE_BANDWIDTH = NODELETS_PER_NODE * 2.133e9  # Bytes per second of a node of emu-design.
SERVERS: dict[str, Flags] = {
    "Nodelets, no cache": {},
    **{f"{size} caches": {"caches": True, "cache_size": size} for size in ("16KiB", "256KiB", "4MiB")},
    "256KiB, no fetch for a full write": {
        "caches": True,
        "params": {"system.nodelet[:].cache.fetch_on_full_write": False},
    },
    "256KiB, hits pay the fitted delays": {
        "caches": True,
        "cache": MemSideCache(tag_latency=11, write_latency=216),
        "params": {"system.nodelet[:].memory.latency": "50ns", "system.nodelet[:].memory.write_latency": "0s"},
    },
    "4MiB, and 16 cores per nodelet": {"caches": True, "cache_size": "4MiB", "cores": 16},
    "CPU, nothing stays in its cache": {"cpu": NODE_BANDWIDTH / 5},
    "CPU, the sums stay in its cache": {"cpu": NODE_BANDWIDTH / 2},
}
PREDICTED: dict[str, Flags] = {
    "`byteps`": {"sync": "byteps"},
    "`byteps`, with caches": {"sync": "byteps", "caches": True},
    "`byteps`, with two more nodes as servers": {"sync": "byteps", "cpu_nodes": SERVER_NODES},
    "`ps`, with two more nodes as servers": {"sync": "ps", "cpu_nodes": SERVER_NODES},
}
SMALL_MODEL = "8MB"  # The rates are measured on this size,
LARGE_MODEL = "24MB"  # and predict the time of this one.


class OneServer(Machine):
    """GPU workers that leave all summation to one server, over links that are never the limit."""

    cpu = Param.Float(None, "Bytes per second that a CPU server sums; if not given, the server is made of nodelets")
    node = Param.Object(Machine)(MACHINES.load("emu-design"), "The machine whose nodelets make the server")

    def flag_owners(self) -> list[SimObject]:
        return [self, self.node]

    def build(self) -> Cluster:
        server = Host(nodes=1, gpus_per_node=0, sum_rate=f"{self.cpu}B/s") if self.cpu else NodeletHost(worker=False)
        workers = Host(nodes=WORKERS, sum_rate="1B/s")  # So slow that BytePS gives them no share of the sums.
        system = Cluster(clock=self.node.clock, hosts=[workers, server])
        system.network.topology = Star(bandwidth="400Gb/s")
        if isinstance(server, NodeletHost):
            system.nodelet = self.node.make_nodelets()
            for name in ("port_bandwidth", "port_latency"):
                setattr(server.crossbar.topology, name, getattr(self.node.network.topology, name))
            server.plug_in(list(system.nodelet))
        return system


def run(manual: Manual) -> None:
    """Measures the whole page."""
    _compare_servers(manual)
    _test_predictions(manual)


def _busiest(values: Values, statistic: str) -> str:
    """Returns the highest value of a nodelet's statistic as a percentage, or nothing if there are no nodelets."""
    shares = [value for name, value in values.items() if name.startswith("nodelet") and name.endswith(statistic)]
    return f"{max(shares):.0%}" if shares else ""


def _compare_servers(manual: Manual) -> None:
    job = DataParallel(sync="byteps", model_size=GRADIENT_BYTES)
    found = measure({name: {"machine": OneServer(), "workload": job, **flags} for name, flags in SERVERS.items()})
    baseline = found["Nodelets, no cache"]["iterationTime"]
    speed = {name: baseline / values["iterationTime"] for name, values in found.items()}
    rows = [
        (
            name,
            f"{values['iterationTime'] * MS_PER_SECOND:.1f}",
            f"{WORKERS * GRADIENT_BYTES / values['iterationTime'] / BYTES_PER_GB:.2f}",
            f"{speed[name]:.2f}",
            _busiest(values, "coreUtilization"),
            _busiest(values, "memory.utilization"),
        )
        for name, values in found.items()
    ]
    columns = (
        "Server",
        "ms per iteration",
        "GB/s summed",
        "Speed relative to the first row",
        "Cores busy",
        "Channels busy",
    )
    manual.table(PAGE, "servers", columns, rows)
    manual.claim(PAGE, "Without a cache the node is slower than a CPU", speed["CPU, nothing stays in its cache"] > 1)
    level = speed["256KiB caches"] >= speed["CPU, nothing stays in its cache"]
    manual.claim(PAGE, "it is at least level with a CPU that gets nothing from its own cache", level)
    fastest = max(speed, key=lambda name: speed[name])
    manual.claim(
        PAGE, "it never beats a CPU whose sums stay in the cache", fastest == "CPU, the sums stay in its cache"
    )
    manual.phrase(PAGE, "Caches of 256 KiB gain {:.1f} times", speed["256KiB caches"])
    manual.phrase(PAGE, "4 MiB gain {:.1f} times", speed["4MiB caches"])
    manual.claim(PAGE, "More cores add nothing", speed["4MiB, and 16 cores per nodelet"] < 1.02 * speed["4MiB caches"])
    manual.phrase(PAGE, "make the node {:.0f} times slower", 1 / speed["16KiB caches"])


def _test_predictions(manual: Manual) -> None:
    """Measures rates word by word on a small model, and compares what they predict with a large model's run."""
    job: Flags = {"workload": "data-parallel", "bandwidth": "100Gb/s"}
    on_nodelets = {}
    for name, flags in PREDICTED.items():
        nodes = WORKERS + (SERVER_NODES if "cpu_nodes" in flags else 0)
        machine: Flags = {"machine": "emu-design", "nodelets": NODELETS_PER_NODE * nodes}
        for size in (SMALL_MODEL, LARGE_MODEL):
            on_nodelets[name, size] = machine | {"model_size": size} | job | flags
    detailed = measure(on_nodelets)

    on_star = {}
    for name, flags in PREDICTED.items():
        machine = {"machine": "star", "nodes": WORKERS, "model_size": LARGE_MODEL}
        without_caches = {flag: value for flag, value in flags.items() if flag != "caches"}
        on_star[name] = machine | job | without_caches | _rate_flags(detailed[name, SMALL_MODEL])

    rows = []
    for name, values in measure(on_star).items():
        rate = detailed[name, SMALL_MODEL]["sumRate"]
        actual = detailed[name, LARGE_MODEL]["iterationTime"]
        predicted = values["iterationTime"]
        times = f"{actual * MS_PER_SECOND:.2f}", f"{predicted * MS_PER_SECOND:.2f}"
        rows.append((name, f"{rate / BYTES_PER_GB:.2f}", *times, f"{predicted / actual - 1:+.1%}"))
    columns = (
        "Synchronisation",
        "GB/s summed with 8 MB",
        "ms for 24 MB, word by word",
        "ms for 24 MB, by `cluster.py`",
        "Error",
    )
    manual.table(PAGE, "predictions", columns, rows)


def _rate_flags(values: Values) -> Flags:
    """Returns the flags that give cluster.py the rates that a run on nodelets measured."""
    statistics = {"sum_rate": "sumRate", "update_rate": "updateRate"}
    return {flag: f"{values[name]}B/s" for flag, name in statistics.items() if name in values}
