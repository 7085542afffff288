"""The events that a cluster reports to the simulator, each packed into the one number that `notify` carries."""

from typing import NamedTuple

from archsim.program import kernel, notify

KINDS = 4
TRAINERS_STARTED, TRAINER_ENDED, EXCHANGE_STARTED, EXCHANGE_ENDED = range(KINDS)
MAX_CLUSTERS = 1024


class Event(NamedTuple):
    """An event as the simulator unpacks it."""

    kind: int
    cluster: int
    trainers_started: int  # 0 for any other kind of event.


@kernel
def report(kind: int, cluster: int, trainers_started: int = 0) -> None:
    """Notifies the simulator of an event in a cluster, at no simulated cost beyond packing it."""
    notify((trainers_started * MAX_CLUSTERS + cluster) * KINDS + kind)


def unpack_event(value: int) -> Event:
    """Returns the event that `report` packed into a number."""
    rest, kind = divmod(value, KINDS)
    trainers_started, cluster = divmod(rest, MAX_CLUSTERS)
    return Event(kind, cluster, trainers_started)
