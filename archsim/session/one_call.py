"""`archsim.run`: a machine and a workload, from names to statistics, with no files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from archsim.config.overrides import set_parameter
from archsim.config.system import Root, Workload
from archsim.core.errors import ConfigError, suggestion
from archsim.core.simulation import ExitCause, Simulation
from archsim.io.guard import guarding
from archsim.machines.catalog import MACHINES, machine_for
from archsim.machines.footprint import require_room_for_caches
from archsim.machines.machine import Machine
from archsim.runtime.instance import Instance
from archsim.session.extras import parse_tick
from archsim.stats.recorder import Values
from archsim.workloads.catalog import WORKLOADS


@guarding()
def run(
    machine: str | Path | Machine = "emu-chick",
    workload: str | Path | Workload = "svm",
    *,
    seed: int = 0,
    max_tick: int | str | None = None,
    params: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Values:
    """Returns every statistic by name. `flags` are the machine's and the workload's, and `params` are -P's."""
    recipe = machine.clone() if isinstance(machine, Machine) else MACHINES.load(str(machine))
    work = workload.clone() if isinstance(workload, Workload) else WORKLOADS.load(str(workload))
    recipe = machine_for(recipe, work)
    for name, value in flags.items():
        members = [*recipe.flag_owners(), *work.flag_owners()]
        owners = [member for member in members if name in member._parameters]
        if len(owners) > 1:
            raise ConfigError(f"both the machine and the workload have '{name}'; set it through params")
        if not owners:
            hint = suggestion(name, (known for member in members for known in member._parameters))
            raise ConfigError(f"neither the machine nor the workload has the parameter '{name}'{hint}")
        setattr(owners[0], name, value)
    callers_root = Root.newest
    try:
        root = Root(system=recipe.build(), seed=seed)
    finally:
        Root.newest = callers_root
    root.system.workload = work
    for path, value in (params or {}).items():
        set_parameter(root, path, value)
    limit = parse_tick("max_tick", None if max_tick is None else str(max_tick), root)
    require_room_for_caches(root)
    instance = Instance(root)
    if Simulation.simulate(instance, limit).cause is ExitCause.INTERRUPT:  # No script's session is involved.
        raise KeyboardInterrupt
    return instance.recorder.snapshot().values()
