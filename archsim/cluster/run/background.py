"""Other people's traffic: each host sends messages to one other, at a steady rate, for as long as the run lasts."""

from dataclasses import replace

import numpy as np

from archsim.cluster.graph.builder import TaskGraph
from archsim.cluster.graph.devices import cpu_node, host_of
from archsim.cluster.graph.tasks import MAX_FIRINGS, TaskRole
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.run.job import Job
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError
from archsim.core.random import permutation
from archsim.core.random import words as random_words

PERIOD_BYTES = 2**22  # From one message to the next, the fastest host could send this much.
PERIOD_OVERHEADS = 20  # The period is also this many times a message's overhead, or the senders would fall behind.
MAX_PERIOD_SECONDS = 1e6  # A task cannot last much longer.


def background_job(layout: Layout, share: float, stream: int) -> Job:
    """Returns a job in which each host's messages take `share` of what the host could send.

    The hosts form a ring, in an order that is drawn from the random `stream`, and each sends one message per period.
    A message that is late holds up the next, and like any flow it takes no more than its fair share.

    The other jobs begin at a random point of the period. The senders keep in step with each other: otherwise a
    flow would yield to the messages at its two ends in turn, and lose twice the share.
    """
    host_count = len(layout.kinds)
    if host_count < 2:
        raise ConfigError("background traffic needs two hosts")
    order = permutation(stream, host_count)
    senders = _cpu_of_each_host(layout)[order]
    receivers = np.roll(senders, 1)

    bandwidth = layout.host_bandwidth()[order]
    overhead = float(layout.transport.overhead(PERIOD_BYTES * share))
    period = min(max(PERIOD_BYTES / bandwidth.max(), PERIOD_OVERHEADS * overhead), MAX_PERIOD_SECONDS)
    sizes = np.rint(share * bandwidth * period)
    next_random_word = random_words(stream, host_count + 1)[-1]  # The words before it made the order.
    phase = float(next_random_word) / 2.0**64

    graph = TaskGraph(MAX_FIRINGS)
    start = graph.delay(phase * period, repeat=1, role=TaskRole.BACKGROUND)
    clock = graph.delay(period, after=start, role=TaskRole.BACKGROUND)
    messages = graph.transfer(senders, receivers, sizes, after=start, role=TaskRole.BACKGROUND)
    graph.wait(messages, clock, lag=1)

    tables = graph.finish()
    tables.tasks["label"] = 0
    return Job(replace(tables, labels=["background"], source_lines=[""]))


def _cpu_of_each_host(layout: Layout) -> Ints:
    """Returns the device that stands for each host's CPU, whether or not the host has GPUs."""
    devices = np.zeros(len(layout.kinds), np.int64)
    devices[layout.gpu_hosts] = host_of(np.arange(layout.gpus))
    devices[layout.cpu_hosts] = cpu_node(np.arange(layout.cpu_nodes))
    return devices
