"""Says what a program trace holds, for `archsim trace info`."""

from archsim.program.trace.container import VERSION, read_description


def describe_program_trace(path: str) -> list[tuple[str, str]]:
    """Reads a program trace's description, and returns rows of a label and a text."""
    description = read_description(path)
    return [
        ("file", path),
        ("format", f"program trace, version {VERSION}"),
        ("recorded from", str(description.get("workload"))),
        ("nodelets", str(description.get("places"))),
        ("threads", str(description.get("threads"))),
        ("steps", str(description.get("steps"))),
        ("whole", "yes" if description.get("whole") else "no: the recording stopped early"),
    ]
