"""Compares ndv4 with published runs of Megatron: ten to which the GPU's efficiency is fitted, and four others."""

from collections.abc import Mapping, Sequence

from archsim.machines.catalog import MACHINES
from tools.manual import Manual
from tools.measuring import Values, measure
from tools.units import FLOPS_PER_TFLOP
from tools.validation.common import Errors, errors_of, print_table, read_rows

PAGE = "docs/large-models.md"
MEAN_BOUND = 0.05  # The validation fails if the fitted runs' errors exceed these two.
WORST_BOUND = 0.10
GPUS_PER_NODE = 8
FLAGS = ("layers", "hidden", "heads", "tensor_parallel", "pipeline_parallel", "batch", "interleave", "microbatch")


def simulate(runs: Sequence[Mapping[str, str]]) -> list[Values]:
    """Returns the statistics of each published run, which is a row of a CSV file."""
    points = {
        number: {"machine": "ndv4", "workload": "megatron", "nodes": int(run["gpus"]) // GPUS_PER_NODE}
        | {name: int(run[name]) for name in FLAGS if name in run}
        for number, run in enumerate(runs)
    }
    return list(measure(points).values())


def _compare(manual: Manual, name: str, *, column: str, statistic: str, scale: float, heading: str) -> Errors:
    """Writes the table of the runs in `name`.csv, which compares their `column` with `statistic` / `scale`."""
    runs = read_rows(f"{name}.csv")
    errors = []
    rows = []
    for run, values in zip(runs, simulate(runs), strict=True):
        simulated = values[statistic] / scale
        error = simulated / float(run[column]) - 1
        errors.append(error)
        split = f"{run['tensor_parallel']}, {run['pipeline_parallel']}"
        rows.append((run["billion_parameters"], run["gpus"], split, f"{simulated:#.4g}", run[column], f"{error:+.1%}"))
    columns = "Billion parameters", "GPUs", "t, p", heading, "Measured", "Error"
    print_table(columns, rows)
    manual.table(PAGE, name, columns, rows)
    return errors_of(errors)


def run(manual: Manual) -> None:
    """Writes both tables of runs into the manual, and their errors into the manual and the README."""
    in_fit = _compare(
        manual,
        "megatron",
        column="tflops_per_gpu",
        statistic="flopsPerGpu",
        scale=FLOPS_PER_TFLOP,
        heading="Simulated TFLOP/s per GPU",
    )
    outside = _compare(
        manual,
        "megatron_selene",
        column="seconds",
        statistic="iterationTime",
        scale=1,
        heading="Simulated seconds per iteration",
    )
    print(f"Fitted: {in_fit}\nLeft out of the fit: {outside}")
    within_bounds = in_fit.mean <= MEAN_BOUND and in_fit.worst <= WORST_BOUND
    manual.require(within_bounds, f"Megatron's errors are too large: {in_fit}")
    manual.phrase("README.md", "on up to 3,072 GPUs | {} | {:.1%} | {:.1%} | {} | {:.1%} | {:.1%} |", *in_fit, *outside)
    manual.phrase(
        PAGE, "On these fitted runs the mean error is {:.1%}, and the worst {:.1%}", in_fit.mean, in_fit.worst
    )
    manual.phrase(PAGE, "On these runs the mean error is {:.1%}, and the worst {:.1%}", outside.mean, outside.worst)
    manual.phrase(PAGE, "`gpu_efficiency`, which is {}", MACHINES.load("ndv4").host.gpu_efficiency)
    manual.phrase(PAGE, "`dgx-h100` assumes an efficiency of {}", MACHINES.load("dgx-h100").host.gpu_efficiency)
