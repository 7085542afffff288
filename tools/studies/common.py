"""What the studies share."""

from tools.measuring import Values

Flags = dict[str, object]  # Keywords of `archsim.run`: the machine, the workload and their flags.


def epochs_trained(values: Values) -> float:
    """Returns the epochs that an SVM run trained, with the fraction of an epoch that a target cut short."""
    return values["samplesTrained"] / values["samples"]
