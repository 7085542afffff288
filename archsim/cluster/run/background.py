"""Other people's traffic: each host sends messages to one other, at a steady pace, for as long as the run lasts."""

from dataclasses import replace

import numpy as np

from archsim.cluster.graph.builder import TaskGraph
from archsim.cluster.graph.devices import cpu_node, host_of
from archsim.cluster.graph.tasks import MAX_FIRINGS, TaskRole, TaskTables
from archsim.cluster.hardware.layout import Layout
from archsim.core.errors import ConfigError
from archsim.core.random import permutation, words

PERIOD_BYTES = 2**22  # From one message to the next, the fastest host could send this much.
PERIOD_OVERHEADS = 20  # The period is also this many times a message's overhead, or the senders would fall behind.


def with_background(tasks: TaskTables, layout: Layout, share: float, stream: int) -> TaskTables:
    """Adds the senders to a graph. Each host's messages take `share` of what it could send in a period.

    A message that is late holds up the next, and like any flow it takes no more than its fair share.

    The job begins at a random point of the senders' period. The senders keep in step with each other: otherwise a
    flow would yield to the messages at its two ends in turn, and lose twice the share.
    """
    count = len(layout.kinds)
    if count < 2:
        raise ConfigError("background traffic needs two hosts")
    hosts = np.zeros(count, np.int64)
    hosts[layout.gpu_hosts] = host_of(np.arange(layout.gpus))
    hosts[layout.cpu_hosts] = cpu_node(np.arange(layout.cpu_nodes))
    order = permutation(stream, count)
    bandwidth = layout.host_bandwidth()[order]
    overhead = float(layout.transport.overhead(PERIOD_BYTES * share))
    period = min(max(PERIOD_BYTES / bandwidth.max(), PERIOD_OVERHEADS * overhead), 1e6)
    phase = float(words(stream, count + 1)[-1]) / 2.0**64  # The first `count` words made the order.

    graph = TaskGraph(MAX_FIRINGS)
    start = graph.delay(phase * period, repeat=1, role=TaskRole.BACKGROUND)
    clock = graph.delay(period, after=start, role=TaskRole.BACKGROUND)
    sizes = np.rint(share * bandwidth * period)
    messages = graph.transfer(hosts[order], hosts[np.roll(order, 1)], sizes, after=start, role=TaskRole.BACKGROUND)
    graph.wait(messages, clock, lag=1)

    more = graph.finish()
    more.tasks["label"] = len(tasks.labels)
    for end in ("task", "on"):
        more.waits[end] += len(tasks.tasks)
    return replace(
        tasks,
        tasks=np.append(tasks.tasks, more.tasks),
        waits=np.append(tasks.waits, more.waits),
        labels=[*tasks.labels, "background"],
        places=[*tasks.places, ""],
    )
