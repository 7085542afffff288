"""The base of the ready-made machines."""

from archsim.config.simobject import SimObject
from archsim.config.system import System, Workload


class Machine(SimObject):
    """A recipe for a System. Its parameters are a preset's YAML keys, and the plain ones are flags too."""

    abstract = True
    parameter_only = True

    def build(self) -> System:
        """Returns a new, fully wired System, without a workload."""
        raise NotImplementedError

    def running(self, workload: Workload) -> "Machine":
        """Returns the recipe with which this machine runs a workload: itself, or another that may have more flags."""
        return self
