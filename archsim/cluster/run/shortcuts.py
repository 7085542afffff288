"""The settings of the shortcuts that the engine and the network may take."""

from typing import NamedTuple


class Shortcuts(NamedTuple):
    """The values of the cluster's parameters of the same names, for its own run and for its dry runs."""

    skip_steps: bool
    step_tolerance: float
    fold_flows: bool
    sharing_tolerance: float
