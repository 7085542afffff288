"""In version 1 the engine of a task graph belonged to the workload. It now belongs to the workload's cluster."""

import re

from archsim.runtime.checkpoint.manifest import Arrays, Json

_GRAPH_DIGEST = "_task graph, algorithm or routes"
_ENGINE_ARRAYS = re.compile(r"progress|resources|log|run|credited\w*|host\d+")


def move_engine_to_cluster(manifest: Json, arrays: Arrays) -> None:
    """Moves the engine's tables, counters, events and digest, and the state of the hosts of nodelets."""
    structure = manifest["structure"]
    for workload in [path for path, entry in structure.items() if _GRAPH_DIGEST in entry]:
        cluster = workload.rpartition(".")[0]
        structure[cluster][_GRAPH_DIGEST] = structure[workload].pop(_GRAPH_DIGEST)
        structure[cluster]["_placement of tasks"] = None  # Version 1 did not record it.

        old_owner = manifest["objects"][workload]
        new_owner = manifest["objects"][cluster]
        for name in [name for name in old_owner["arrays"] if _ENGINE_ARRAYS.fullmatch(name)]:
            new_owner["arrays"][name] = old_owner["arrays"].pop(name)
        new_owner["counters"] = old_owner["counters"]
        old_owner["counters"] = []

        if executor_state := old_owner["attributes"].pop("_relay_state"):
            new_owner["attributes"]["_executor_state"] = executor_state
            # Shared values refer to each other by the order in which they are decoded, so that order must stay.
            # The cluster's entry therefore moves to just before the workload's, whose first attribute this was.
            paths = [path for path in manifest["objects"] if path != cluster]
            paths.insert(paths.index(workload), cluster)
            manifest["objects"] = {path: manifest["objects"][path] for path in paths}

        for number, name in manifest["handlers"].items():
            owner, _, handler = name.rpartition(":")
            if owner == workload:
                manifest["handlers"][number] = f"{cluster}:{handler}"
