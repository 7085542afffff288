"""The machines that `--machine` can name."""

from archsim.config import built_in
from archsim.config.catalog import Catalog
from archsim.config.system import Workload
from archsim.core.errors import ConfigError
from archsim.io.own_files import folder_of
from archsim.machines.machine import Machine

MACHINES: Catalog[Machine] = Catalog(
    "machine",
    Machine,
    {
        "nodelets": "NodeletMachine",
        "multicore": "MulticoreMachine",
        "channel": "ChannelMachine",
        "star": "ClusterMachine",
    },
    folder_of("archsim.machines") / "presets",
)


def machine_for(machine: Machine, workload: Workload) -> Machine:
    """Returns the recipe with which a machine runs a workload, or refuses a workload that it cannot run."""
    if built_in.is_instance(machine, "MulticoreMachine") and built_in.is_instance(workload, "GraphWorkload"):
        raise ConfigError(
            f"the workload {type(workload).__name__} is a task graph, and a multicore runs only kernels; "
            "choose a cluster, such as --machine star, or a machine of nodelets"
        )
    if built_in.is_instance(workload, "Jobs") and not built_in.is_instance(machine, "ClusterMachine"):
        raise ConfigError("several jobs need a cluster of GPUs; run cluster.py, with a machine such as star")
    return machine.running(workload)
