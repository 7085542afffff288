"""docs/studies/summation.md"""

from typing import Any

from archsim.config.param import Param
from archsim.machines.catalog import MACHINES
from archsim.machines.machine import Machine
from archsim.objects import Cluster, DataParallel, Host, MemSideCache, NodeletHost, Star
from tools.manual import Manual
from tools.measuring import measure

PAGE = "docs/studies/summation.md"
WORKERS, SIZE = 4, 8e6
CHANNELS = 8 * 2.133e9  # Of a node of emu-design.
SERVERS: dict[str, dict[str, Any]] = {
    "Nodelets, no cache": {},
    **{f"{size} caches": {"caches": True, "cache_size": size} for size in ("16KiB", "256KiB", "4MiB")},
    "256KiB, no fetch for a full write": {
        "caches": True,
        "params": {"system.nodelet[:].cache.fetch_on_full_write": False},
    },
    "256KiB, hits pay the fitted delays": {
        "caches": True,
        "cache": MemSideCache(tag_latency=61, write_latency=168),
        "params": {"system.nodelet[:].memory.latency": "50ns", "system.nodelet[:].memory.write_latency": "0s"},
    },
    "4MiB, and 16 cores a nodelet": {"caches": True, "cache_size": "4MiB", "cores": 16},
    "CPU, nothing stays in its cache": {"cpu": CHANNELS / 5},
    "CPU, the sums stay in its cache": {"cpu": CHANNELS / 2},
}


class OneServer(Machine):
    """GPU workers that leave all summation to one server, over links that are never the limit."""

    cpu = Param.Float(None, "The rate of a CPU, in place of nodelets")
    node = Param.Object(Machine)(MACHINES.load("emu-design"), "The server")

    def flag_owners(self) -> list[Any]:
        return [self, self.node]

    def build(self) -> Cluster:
        server = Host(nodes=1, gpus_per_node=0, sum_rate=f"{self.cpu}B/s") if self.cpu else NodeletHost(worker=False)
        system = Cluster(clock=self.node.clock, hosts=[Host(nodes=WORKERS, sum_rate="1B/s"), server])
        system.network.topology = Star(bandwidth="400Gb/s")
        if isinstance(server, NodeletHost):
            system.nodelet = self.node.make_nodelets()
            for name in ("port_bandwidth", "port_latency"):
                setattr(server.crossbar.topology, name, getattr(self.node.network.topology, name))
            server.plug_in(list(system.nodelet))
        return system


def _peak(values: dict[str, float], ending: str) -> str:
    shares = [value for name, value in values.items() if name.startswith("nodelet") and name.endswith(ending)]
    return f"{max(shares):.0%}" if shares else ""


def run(manual: Manual) -> None:
    job = DataParallel(sync="byteps", model_size=int(SIZE))
    found = measure({name: {"machine": OneServer(), "workload": job, **flags} for name, flags in SERVERS.items()})
    first = found["Nodelets, no cache"]["iterationTime"]
    manual.table(
        PAGE,
        "servers",
        ["Server", "ms", "GB/s summed", "Speed", "Cores busy", "Channels busy"],
        (
            [name, f"{time * 1e3:.1f}", f"{WORKERS * SIZE / time / 1e9:.2f}", f"{first / time:.2f}", *busy]
            for name, values in found.items()
            for time in [values["iterationTime"]]
            for busy in [[_peak(values, ending) for ending in ("coreUtilization", "memory.utilization")]]
        ),
    )
    speed = {name: first / values["iterationTime"] for name, values in found.items()}
    manual.claim(PAGE, "Without a cache the node is slower than a CPU", speed["CPU, nothing stays in its cache"] > 1)
    manual.phrase(PAGE, "Caches of 256 KiB gain {:.1f} times", speed["256KiB caches"])
    manual.phrase(PAGE, "4 MiB gain {:.1f} times", speed["4MiB caches"])
    manual.claim(PAGE, "More cores add nothing", speed["4MiB, and 16 cores a nodelet"] < 1.02 * speed["4MiB caches"])
    manual.phrase(PAGE, "make it {:.0f} times slower", 1 / speed["16KiB caches"])
    _predictions(manual)


def _predictions(manual: Manual) -> None:
    cases: dict[str, dict[str, Any]] = {
        "`byteps`": {"sync": "byteps"},
        "`byteps`, caches": {"sync": "byteps", "caches": True},
        "`byteps`, two of six nodes servers": {"sync": "byteps", "cpu_nodes": 2},
        "`ps`, two of six nodes servers": {"sync": "ps", "cpu_nodes": 2},
    }
    job = {"workload": "data-parallel", "bandwidth": "100Gb/s"}
    detailed = measure(
        {
            (name, size): {"machine": "emu-design", "nodelets": 32 + 8 * flags.get("cpu_nodes", 0), "model_size": size}
            | job
            | flags
            for name, flags in cases.items()
            for size in ("8MB", "24MB")
        }
    )
    points = {}
    for name, flags in cases.items():
        small = detailed[name, "8MB"]
        rates = {f"{kind}_rate": f"{small[kind + 'Rate']}B/s" for kind in ("sum", "update") if kind + "Rate" in small}
        own = {flag: value for flag, value in flags.items() if flag != "caches"}
        points[name] = {"machine": "star", "nodes": WORKERS, "model_size": "24MB"} | job | own | rates
    rows = []
    for name, values in measure(points).items():
        real, guess = detailed[name, "24MB"]["iterationTime"], values["iterationTime"]
        rate = f"{detailed[name, '8MB']['sumRate'] / 1e9:.2f}"
        rows.append([name, rate, f"{real * 1e3:.2f}", f"{guess * 1e3:.2f}", f"{guess / real - 1:+.1%}"])
    manual.table(PAGE, "predictions", ["", "GB/s on 8 MB", "ms for 24 MB, detailed", "`cluster.py`", "Error"], rows)
