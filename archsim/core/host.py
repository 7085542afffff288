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
INTERPRETER_BYTES = 2**28  # Of address space, with the libraries, before any simulation.


def memory_bytes() -> int:
    """Physical memory, or the process's or the container's share of it, less what Python and numpy take."""
    limit = _memory_limit()
    return limit - min(INTERPRETER_BYTES, limit // 2)


def _memory_limit() -> int:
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
    """The most memory that this process has held."""
    try:  # Linux's getrusage also counts what the parent held when it forked.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    except (OSError, IndexError):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024


def require_memory(size: int, what: str) -> None:
    """Refuses an allocation for which the host would kill the process."""
    if size > 2**27:
        gc.collect()  # A finished simulation is a cycle of few objects, so Python is in no hurry to free it.
    if size > memory_bytes():
        needed, room = math.ceil(10 * size / 2**30) / 10, math.floor(10 * memory_bytes() / 2**30) / 10
        raise ConfigError(f"{what} needs {needed:,.1f} GiB of host memory, and this host has {room:,.1f} GiB to spare")


def end_with(parent: int) -> None:
    """Makes this process end soon after its parent does. A simulation polls for signals, but lets no thread run."""
    signal.signal(signal.SIGALRM, lambda *_: os.getppid() == parent or os._exit(1))
    signal.setitimer(signal.ITIMER_REAL, SECONDS_BETWEEN_PARENT_CHECKS, SECONDS_BETWEEN_PARENT_CHECKS)
