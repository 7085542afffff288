"""docs/studies/recsys.md: what each of ByteCCL's optimisations is worth, and what each tier costs."""

from pathlib import Path
from typing import Any

from tools.manual import Manual
from tools.measuring import measure

PAGE = "docs/studies/recsys.md"
WORKLOADS = Path(__file__).resolve().parents[2] / "workloads"
# Left to auto, a switch may also change the algorithm or the protocol, which can outweigh the switch itself.
FIXED: dict[str, Any] = {"algorithm": "tree", "params": {"system.collectives.protocol": "simple"}}
CPUS, GPUS = (
    {"machine": f"byteccl-{kind}", "workload": str(WORKLOADS / f"recsys-byteccl-{kind}.yaml"), **FIXED}
    for kind in ("cpu", "gpu")
)
QUARTER = {**GPUS, "nodes": 4, "embedding_size": "1TB"}
WITHOUT: dict[str, dict[str, Any]] = {
    "Concurrency (`--no-concurrent`)": {"concurrent": False},
    "GPUDirect by affinity (`--no-gpudirect`)": {"gpudirect": False},
    "Shared memory (`--no-shared-memory`)": {"shared_memory": False},
    "Short protocol (`--short-limit 0B`)": {"short_limit": 0},
    "Pinning in advance (`--pinning per-use`)": {"pinning": "per-use"},
}
WAYS = {"all": {}, **WITHOUT, "All five": {name: value for flags in WITHOUT.values() for name, value in flags.items()}}


def optimisations(manual: Manual) -> None:
    setups = {"64 CPU nodes": CPUS, "32 GPUs": QUARTER, "32 GPUs without NVLink": {**QUARTER, "nvlink": False}}
    _compare(manual, "optimisations", setups)


def at_full_size(manual: Manual) -> None:
    _compare(manual, "full size", {"128 GPUs, with `auto`": {name: GPUS[name] for name in ("machine", "workload")}})


def _compare(manual: Manual, table: str, setups: dict[str, dict[str, Any]]) -> None:
    """Writes what each optimisation is worth on each set-up."""
    found = measure({(name, way): {**setup, **flags} for name, setup in setups.items() for way, flags in WAYS.items()})
    times = {key: values["iterationTime"] for key, values in found.items()}
    rows = [
        ["An iteration with all five", *(f"{1e3 * times[name, 'all']:.2f} ms" for name in setups)],
        *([way, *(f"{times[name, way] / times[name, 'all'] - 1:+.1%}" for name in setups)] for way in list(WAYS)[1:]),
    ]
    manual.table(PAGE, table, ["", *setups], rows)


def tiers(manual: Manual) -> None:
    places: dict[str, dict[str, Any]] = {f"`{tier}`": {"tier": tier} for tier in ("gpu", "cpu", "ssd")}
    places["`mixed`, with 8 GiB a GPU and 64 GiB a host"] = {"gpu_memory": "8GiB", "memory_size": "64GiB"}
    skews = 0, 1, 1.2
    found = measure({(name, s): {**QUARTER, **flags, "skew": s} for name, flags in places.items() for s in skews})
    rows = [[name, *(f"{1e3 * found[name, skew]['iterationTime']:.2f}" for skew in skews)] for name in places]
    manual.table(PAGE, "tiers", ["ms an iteration", *(f"`--skew {skew}`" for skew in skews)], rows)


def run(manual: Manual) -> None:
    optimisations(manual)
    tiers(manual)
