"""The summary's rows on checkpoints, the campaign and the planning sheet."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

from archsim.config.units import brief_bytes, brief_seconds
from archsim.workloads.training.checkpointing.bandwidth import Need, mean_losses
from archsim.workloads.training.checkpointing.estimate import youngs_interval
from archsim.workloads.training.checkpointing.sheet import HOUR, SHARE_OF_PEAK
from archsim.workloads.training.checkpointing.training import CheckpointedTraining, Findings

Row = tuple[str, str]

LEAST_SHOWN_LOSS = 0.00005  # Of the campaign's time.
_PLACES = {
    "storage": "shared storage",
    "memory": "host memory",
    "disks": "own disks",
    "partner": "own and partners' disks",
}
_LOSSES = {"stalled": "stalls", "slowed": "slowed training", "lost": "lost work", "restarting": "restarts"}


def describe_checkpoints(workload: CheckpointedTraining) -> list[Row]:
    """Returns the rows on the phases and the campaign, with the planning sheet's figures beside the simulated ones."""
    assert workload.scheme
    phases = ", ".join(f"{name} {brief_seconds(seconds)}" for name, seconds in workload.phase_times().items())
    what = (
        f"{brief_bytes(workload.size)} from {_count(workload.files, 'GPU')} to {_PLACES[workload.scheme.destination]}"
    )
    rows = [("checkpoint", f"{what}: {phases}")]
    if workload.findings is None:
        return [*rows, ("campaign", "none, since the run stopped before all phases had ended")]
    if beside := "; ".join(_describe_interference(workload)):
        rows.append(("beside training", beside))
    return rows + _describe_campaign(workload, workload.findings)


def describe_sheet(workload: CheckpointedTraining) -> list[Row]:
    """Returns the rows of a run that gives only the planning sheet."""
    given = workload.sheet_inputs()
    sheet = workload.sheet()
    rate = f"{given.flop_rate / 1e12:,.1f} TFLOP/s"
    if not (workload.sheet_flops or workload.measured_iteration):
        rate += f", an assumed {SHARE_OF_PEAK:.0%} of the peak"
    write_time = brief_seconds(given.write_time)
    if not workload.sheet_write_time:
        write_time += " at the storage's full rate"
    files = f"{_count(given.files, 'file')} of {brief_bytes(sheet['fileBytes'])}"
    return [
        (
            "planning sheet",
            "closed forms that leave stalls, lost work and restarts out of the days; nothing is simulated",
        ),
        ("model", f"{given.parameters / 1e9:,.1f} billion parameters, {given.tokens:.3g} tokens"),
        ("GPUs", f"{given.gpus:,} at {rate}"),
        ("checkpoint", f"{brief_bytes(sheet['checkpointBytes'])} in {files}, every {brief_seconds(given.interval)}"),
        ("bandwidth", f"{brief_bytes(sheet['bandwidth'])}/s, for a write of {write_time}"),
        ("impact", f"{sheet['impact']:.2%} more time"),
        ("days", f"{sheet['days']:,.2f}"),
        ("cost", f"{sheet['cost']:,.0f} at {given.price:g} per GPU-hour"),
        ("storage", f"{brief_bytes(sheet['bytesADay'])} written per day, {brief_bytes(sheet['bytesWritten'])} in all"),
        ("failures", f"{sheet['failures']:,.2f}, with a chance of {sheet['noFailure']:.1%} that there is none"),
    ]


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _describe_interference(workload: CheckpointedTraining) -> Iterator[str]:
    for phase, found in workload.interference().items():
        effect = f"costs the training {brief_seconds(found.delay)}" if found.delay else "does not slow the training"
        yield f"{phase} takes {brief_seconds(found.seconds)} and {effect}"


def _describe_campaign(workload: CheckpointedTraining, findings: Findings) -> list[Row]:
    def figure(name: str, show: Callable[[float], str], in_sheet: float | None = None) -> str:
        """Returns a figure's mean and interval as text, such as "23.1 (22.9 to 23.3)", and the sheet's."""
        estimate = workload.measure(name)
        text = show(estimate.mean)
        if estimate.low < estimate.high:
            text += f" ({show(estimate.low)} to {show(estimate.high)})"
        if in_sheet is not None:
            text += f"; the planning sheet has {show(in_sheet)}"
        return text

    sheet = workload.sheet()
    plan = f"a checkpoint every {brief_seconds(findings.plan.interval)}"
    if workload.measured_iteration:
        plan += f", with the measured iteration of {brief_seconds(workload.measured_iteration)}"
    written = figure("storageWritten", brief_bytes, sheet["bytesWritten"])
    rows = [
        ("campaign", f"{plan}; means of {len(findings.runs)} seeds, with 95% intervals"),
        ("goodput", figure("goodput", "{:.2%}".format, 1 / (1 + sheet["impact"]))),
        ("time lost", _describe_losses(mean_losses(findings.runs)) or "none"),
        ("days", figure("days", "{:,.2f}".format, sheet["days"])),
        ("cost", figure("cost", "{:,.0f}".format, sheet["cost"])),
        ("failures", figure("failures", "{:,.1f}".format, sheet["failures"])),
        ("lost work", figure("lostWork", lambda seconds: f"{seconds / HOUR:,.1f} h")),
        ("storage", f"{figure('storageHeld', brief_bytes)} held; written {written}"),
        ("storage cost", f"{workload.measure('storageCost').mean:,.0f}, beside the GPUs' cost"),
        ("storage needed", _describe_need(workload, findings.need)),
    ]
    if best := workload.best_interval():
        goodput = f"a long-run goodput of {findings.goodputs[best]:.2%}"
        youngs = brief_seconds(youngs_interval(findings.plan))
        rows.append(("best interval", f"{brief_seconds(best)}, for {goodput}; Young's is {youngs}"))
    return rows


def _describe_losses(shares: Mapping[str, float]) -> str:
    """Returns the shares of a campaign's time that are worth showing, with their causes, the largest first."""
    causes = sorted(shares, key=lambda cause: -shares[cause])
    return ", ".join(
        f"{shares[cause]:.2%} to {_LOSSES[cause]}" for cause in causes if shares[cause] >= LEAST_SHOWN_LOSS
    )


def _describe_need(workload: CheckpointedTraining, need: Need) -> str:
    """Returns the bandwidth that the wanted goodput needs at the given interval, or why none reaches that goodput."""
    wanted = f"a goodput of {100 * workload.goodput:g}%"
    if need.bandwidth == 0:
        return f"any bandwidth gives {wanted}, even one at which no checkpoint reaches the storage"
    if math.isfinite(need.bandwidth):
        rates = workload.cluster.network.storage_rates
        text = f"{brief_bytes(need.bandwidth)}/s"
        if rates.read != rates.write:
            text += f" to write and {brief_bytes(need.bandwidth * rates.read / rates.write)}/s to read"
        return f"{text} for {wanted} at this interval; unlimited storage gives {need.best_goodput:.2%}"
    if not need.losses:
        return f"no bandwidth gives {wanted}: the failures come too often for this interval and this --restart-time"
    losses = _describe_losses(need.losses)
    links = f"the hosts' links and the front end need {brief_seconds(need.least_write_time)} for a write"
    unlimited = f"unlimited storage gives {need.best_goodput:.2%}, and loses {losses}"
    return f"no bandwidth gives {wanted} at this interval: {unlimited}; {links}"
