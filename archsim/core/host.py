"""The memory and the processes of the computer that runs the simulator."""

import gc
import math
import os
import resource
import signal
import sys
from pathlib import Path

from archsim.core.errors import ConfigError

SECONDS_BETWEEN_PARENT_CHECKS = 0.2
INTERPRETER_BYTES = 2**28  # The address space of Python and its libraries, before any simulation.
_COLLECT_ABOVE_BYTES = 2**27  # An allocation of this size is worth a garbage collection first.
_GIB = 2**30


def memory_bytes() -> int:
    """Returns the host memory that a simulation may use: this process's limit, less what Python itself takes."""
    limit = _memory_limit()
    return limit - min(INTERPRETER_BYTES, limit // 2)


def _memory_limit() -> int:
    """Returns the least of the physical memory, the limit on address space, and the container's limit."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if (allowed := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        physical = min(physical, allowed)
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            return min(physical, int(Path(limit).read_text()))
        except (OSError, ValueError):
            continue
    return physical


def peak_resident_bytes() -> int:
    """Returns the most memory that this process has held."""
    try:  # Linux's getrusage also counts what the parent held when it forked.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    except (OSError, IndexError):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024


def require_memory(size: int, what: str) -> None:
    """Raises ConfigError if `size` bytes, for `what`, are so many that the host would kill the process."""
    if size > _COLLECT_ABOVE_BYTES:
        gc.collect()  # A finished simulation is a cycle of few objects, so Python is in no hurry to free it.
    if size > memory_bytes():
        # The two are rounded apart, to a tenth, so that they never print as equal.
        needed = math.ceil(10 * size / _GIB) / 10
        room = math.floor(10 * memory_bytes() / _GIB) / 10
        raise ConfigError(f"{what} needs {needed:,.1f} GiB of host memory, and this host has {room:,.1f} GiB to spare")


def end_with(parent: int) -> None:
    """Makes this process end soon after the process with the id `parent` does.

    It checks on a timer's signal, because a simulation polls for signals but lets no other thread run.
    """

    def exit_if_orphaned(*_: object) -> None:
        if os.getppid() != parent:
            os._exit(1)

    signal.signal(signal.SIGALRM, exit_if_orphaned)
    signal.setitimer(signal.ITIMER_REAL, SECONDS_BETWEEN_PARENT_CHECKS, SECONDS_BETWEEN_PARENT_CHECKS)
