"""What the benchmarks share: timing their kernel, and checking its result."""

import math

from archsim.core.errors import SimulationError
from archsim.program import ProgramWorkload


class TimedKernel(ProgramWorkload):
    """A program whose main kernel returns the ticks that it took, and whose result is checked when it ends."""

    abstract = True

    def is_right(self) -> bool:
        """Returns whether the finished kernel has left the right values in simulated memory."""
        raise NotImplementedError

    @property
    def has_ended(self) -> bool:
        """Whether the kernel has run to its end."""
        return self.result is not None

    @property
    def seconds(self) -> float:
        """The simulated time that the kernel took, or nan if it has not ended."""
        return math.nan if self.result is None else self.result * float(self.simulation.tick)

    def finished(self) -> None:
        if not self.is_right():
            raise SimulationError(f"{self}: the kernel's result is wrong")
