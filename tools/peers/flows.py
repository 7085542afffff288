"""The same flows on a star, in archsim and in SimGrid."""

import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import archsim
from archsim.cluster import GraphWorkload, Layout, TaskGraph

SYSTEM_PYTHON = "/usr/bin/python3"
BANDWIDTH, LATENCY, SIZE = 25e9, 1e-6, 2**28


class Case(NamedTuple):
    name: str
    hosts: int
    op: str
    unequal: bool = False

    def sizes(self) -> Any:
        block = SIZE // self.hosts
        shape = self.hosts, self.hosts
        return np.random.default_rng(0).integers(1, 2 * block, shape) if self.unequal else np.full(shape, block)


CASES = (
    Case("ring of 256", 256, "allreduce"),
    Case("alltoall of 256", 256, "alltoall"),
    Case("unequal alltoall of 128", 128, "alltoall", unequal=True),
)


def has_simgrid() -> bool:
    check = [SYSTEM_PYTHON, "-I", "-c", "import simgrid"]
    return Path(SYSTEM_PYTHON).exists() and subprocess.run(check, capture_output=True, check=False).returncode == 0


def on_simgrid(case: Case) -> tuple[float, float]:
    """The processor's seconds and the simulated ones."""
    n, sizes, ring = case.hosts, case.sizes().tolist(), case.op == "allreduce"
    flows = [(a, b, sizes[a][b]) for a in range(n) for b in ([(a + 1) % n] if ring else range(n)) if a != b]
    job = {"hosts": n, "bandwidth": BANDWIDTH, "latency": LATENCY, "flows": flows, "steps": 2 * (n - 1) if ring else 1}
    command = [SYSTEM_PYTHON, "-I", str(Path(__file__).with_name("simgrid_star.py"))]
    seconds, simulated = subprocess.run(
        command, input=json.dumps(job), capture_output=True, text=True, check=True
    ).stdout.split()
    return float(seconds), float(simulated)


def on_archsim(case: Case) -> float:
    """The simulated seconds. The sharing is never put off, so that both simulators solve the same problem."""

    class Flows(GraphWorkload):
        def build(self, layout: Layout) -> TaskGraph:
            graph, algorithm = TaskGraph(), "ring" if case.op == "allreduce" else "direct"
            graph.collective(case.op, range(case.hosts), case.sizes() if case.unequal else SIZE, algorithm=algorithm)
            return graph

    values = archsim.run(
        "star", Flows(), nodes=case.hosts, bandwidth=f"{BANDWIDTH}B/s", latency=f"{LATENCY}s", sharing_tolerance=0
    )
    return values["system.workload.iterationTime"]
