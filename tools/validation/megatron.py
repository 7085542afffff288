"""ndv4 against published runs of Megatron: ten that set the GPU's efficiency, and four that were left out."""

from collections.abc import Mapping, Sequence

from archsim.machines.catalog import MACHINES
from tools.manual import Manual
from tools.measuring import measure
from tools.validation.common import errors_of, print_table, read_rows

PAGE = "docs/large-models.md"
MEAN_BOUND, WORST_BOUND = 0.05, 0.10
FLAGS = ("layers", "hidden", "heads", "tensor_parallel", "pipeline_parallel", "batch", "interleave", "microbatch")


def simulate(runs: Sequence[Mapping[str, str]]) -> list[dict[str, float]]:
    points = {
        number: {"machine": "ndv4", "workload": "megatron", "nodes": int(run["gpus"]) // 8}
        | {name: int(run[name]) for name in FLAGS if name in run}
        for number, run in enumerate(runs)
    }
    return list(measure(points).values())


def _compare(manual: Manual, name: str, column: str, statistic: str, scale: float, title: str) -> list[float]:
    """Writes the table of one file's runs, and returns their errors."""
    runs = read_rows(f"{name}.csv")
    errors, rows = [], []
    for run, values in zip(runs, simulate(runs), strict=True):
        ours = values[statistic] / scale
        errors.append(ours / float(run[column]) - 1)
        split = f"{run['tensor_parallel']}, {run['pipeline_parallel']}"
        rows.append((run["billion_parameters"], run["gpus"], split, f"{ours:#.4g}", run[column], f"{errors[-1]:+.1%}"))
    columns = "Billion parameters", "GPUs", "t, p", title, "Measured", "Error"
    print_table(columns, rows)
    manual.table(PAGE, name, columns, rows)
    return errors


def run(manual: Manual) -> None:
    own = errors_of(_compare(manual, "megatron", "tflops_per_gpu", "flopsPerGpu", 1e12, "TFLOP/s a GPU"))
    others = errors_of(_compare(manual, "megatron_selene", "seconds", "iterationTime", 1, "Seconds an iteration"))
    print(f"Fitted: {own}\nLeft out of the fit: {others}")
    manual.require(own.mean <= MEAN_BOUND and own.worst <= WORST_BOUND, f"Megatron's errors are too large: {own}")
    manual.phrase("README.md", "on up to 3,072 GPUs | {} | {:.1%} | {:.1%} | {} | {:.1%} | {:.1%} |", *own, *others)
    manual.phrase(PAGE, "On these fitted runs the mean error is {:.1%}, and the worst {:.1%}", own.mean, own.worst)
    manual.phrase(PAGE, "Their mean error is {:.1%}, and the worst {:.1%}", others.mean, others.worst)
    efficiencies = (MACHINES.load(name).host.gpu_efficiency for name in ("ndv4", "dgx-h100"))
    manual.phrase(PAGE, "`gpu_efficiency` of {}, was fitted to them. `dgx-h100` assumes {}", *efficiencies)
