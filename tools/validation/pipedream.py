"""The planner against PipeDream's own optimiser."""

from tools.manual import Manual
from tools.measuring import measure
from tools.validation.common import print_table, read_rows

EQUAL, BOUND = 1e-6, 0.01


def run(manual: Manual) -> None:
    rows = read_rows("pipedream_optimizer.csv")
    found = measure(
        {
            number: {
                "machine": "star",
                "workload": "pipeline",
                "nodes": row["machines"],
                "bandwidth": f"{row['bytes_per_second']}B/s",
                "profile": manual.data_file(f"pipedream/{row['model']}.txt"),
            }
            for number, row in enumerate(rows)
        }
    )
    errors, lines = [], []
    for row, values in zip(rows, found.values(), strict=True):
        planned, theirs = values["plannedBottleneck"], float(row["bottleneck_s"])
        errors.append(planned / theirs - 1)
        replicas = "-".join(str(count) for name, count in values.items() if name.startswith("stageReplicas"))
        job = row["model"], row["machines"], int(row["bytes_per_second"]) / 1e9
        times = f"{planned * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{errors[-1]:+.2%}"
        lines.append((*job, *times, replicas, row["replicas"], f"{values['iterationTime'] * 1e3:.2f}"))
    plans = "Planned, ms", "PipeDream's", "Error", "Replicas", "PipeDream's"
    print_table(("Model", "GPUs", "GB/s", *plans, "Simulated, ms"), lines)
    manual.require(max(errors) <= EQUAL and min(errors) >= -BOUND, "a plan is worse than PipeDream's, or 1% better")
    manual.phrase(
        "docs/training.md",
        "With nothing fitted, it equals {} of {} results of PipeDream's own optimiser, and is up to {:.1%} better",
        sum(abs(error) <= EQUAL for error in errors),
        len(errors),
        -min(errors),
    )
