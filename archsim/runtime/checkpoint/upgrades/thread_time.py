"""Version 1 counted a parent's wait for its children as thread time. How much of that there was is not recorded."""

from archsim.runtime.checkpoint.manifest import Arrays, Json


def warn_of_parents_waits(manifest: Json, arrays: Arrays) -> None:
    """Adds a caveat to a checkpoint that has threads, since its counters cannot be corrected."""
    manifest["caveats"] = []
    if any("_program" in entry for entry in manifest["structure"].values()):
        manifest["caveats"].append(
            "threadLife and threadTime::synchronizing include the waits of parents for their children that began "
            f"before tick {manifest['tick']}, as the checkpoint's release counted them; a run from tick 0 does not"
        )
