"""The machines that `--machine` can name."""

from importlib import resources
from pathlib import Path

from archsim.cluster.workload import GraphWorkload
from archsim.config.catalog import Catalog
from archsim.config.system import Workload
from archsim.core.errors import ConfigError
from archsim.machines.channel import ChannelMachine
from archsim.machines.cluster import ClusterMachine
from archsim.machines.machine import Machine
from archsim.machines.multicore import MulticoreMachine
from archsim.machines.nodelets import NodeletMachine

MACHINES: Catalog[Machine] = Catalog(
    "machine",
    Machine,
    {"nodelets": NodeletMachine, "multicore": MulticoreMachine, "channel": ChannelMachine, "star": ClusterMachine},
    Path(str(resources.files("archsim.machines") / "presets")),
)


def machine_for(machine: Machine, workload: Workload) -> Machine:
    """Returns the recipe with which a machine runs a workload, or refuses a workload that it cannot run."""
    if isinstance(machine, MulticoreMachine) and isinstance(workload, GraphWorkload):
        raise ConfigError(
            f"the workload {type(workload).__name__} is a task graph, and a multicore runs only kernels; "
            "choose a cluster, such as --machine star, or a machine of nodelets"
        )
    return machine.running(workload)
