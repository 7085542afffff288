"""Starts DMA bursts and kernels on the hosts of nodelets, and accounts for their time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from archsim.cluster.graph.buffers import WORD
from archsim.cluster.nodelet_host.kernels import ADD, WRITE
from archsim.cluster.nodelet_host.program import HostProgram, KernelCall
from archsim.cluster.nodelet_host.records import PURPOSES, Activity, NextStep, Purpose, Ticket, initial_state
from archsim.core.simulation import Simulation
from archsim.nodelet.dma import Dma


class HostParts(NamedTuple):
    """What the executor needs of one host of nodelets."""

    program: HostProgram
    dma: Dma
    nodelets: int
    thread_slots: int  # Threads that one nodelet runs at once.
    chunk: int  # Bytes in which a transfer is read, sent and written.
    max_in_hand: int  # Chunks of a transfer, or parts of a sum, that it has in hand at once.


class HostWork:
    """The work under way on all hosts of nodelets. When a piece of it ends, `on_done` gets the step that follows."""

    def __init__(
        self, hosts: Mapping[int, HostParts], simulation: Simulation, on_done: Callable[[NextStep], None]
    ) -> None:
        self.hosts = hosts
        self.state = initial_state(list(hosts))
        self._simulation = simulation
        self._on_done = on_done

    def start_read(self, host: int, words: range, then: NextStep) -> None:
        """Has a host's NIC read some words of its memory."""
        ticket = self._issue(Ticket(left=1, then=then))
        self.hosts[host].dma.bursts.start(ticket, False, words.start, len(words))

    def start_write(self, host: int, words: range, then: NextStep) -> None:
        """Has a host's NIC write some words of its memory."""
        ticket = self._issue(Ticket(left=1, then=then, host=host, kind="landing"))
        self.hosts[host].dma.bursts.start(ticket, True, words.start, len(words))
        self._count_activity(host, "landing", 1)

    def start_kernels(self, host: int, calls: Sequence[KernelCall], purpose: Purpose, then: NextStep) -> None:
        """Starts some kernels on a host, all at once. `then` follows when the last has ended."""
        counted_action = ADD if purpose == "sum" else WRITE  # A sum counts its operands, and an update its results.
        words = sum(len(call.words) for call in calls if call.action == counted_action)
        ticket = Ticket(then=then, host=host, kind=purpose, bytes=words * WORD)
        number = self._issue(ticket)
        parts = self.hosts[host]
        ticket["left"] = sum(parts.program.start_kernel(call, number, parts.thread_slots) for call in calls)
        self._count_activity(host, purpose, 1)

    def report(self, number: int) -> None:
        """Learns that a burst, or one nodelet's share of a kernel, has ended its work for this ticket."""
        ticket = self.state["tickets"][number]
        ticket["left"] -= 1
        if ticket["left"]:
            return
        del self.state["tickets"][number]
        if "kind" in ticket:
            self._count_activity(ticket["host"], ticket["kind"], -1)
        if "bytes" in ticket:
            self.state["bytes"][ticket["kind"]] += ticket["bytes"]
        self._on_done(ticket["then"])

    def rate(self, purpose: Purpose) -> float | None:
        """Returns the bytes per second at which one host has worked for a purpose, or None if no host has.

        Sums also take the time for which a server ran no kernel and its memory was still taking in what had arrived.
        """
        size = self.state["bytes"][purpose]
        if not size:
            return None
        ticks = self.state["ticks"][purpose]
        if purpose == "sum":
            ticks += sum(load["waited"] for load in self.state["hosts"].values() if load["serves"])
        return size / (ticks * float(self._simulation.tick))

    def _issue(self, ticket: Ticket) -> int:
        """Files a ticket, and returns the number under which its work will report."""
        self.state["issued"] += 1
        self.state["tickets"][self.state["issued"]] = ticket
        return self.state["issued"]

    def _count_activity(self, host: int, activity: Activity, change: int) -> None:
        """Counts a ticket's start or end. The time since the last change is shared among the host's open kernels."""
        load = self.state["hosts"][host]
        elapsed = self._simulation.now - load["since"]
        if open_kernels := sum(load[purpose] for purpose in PURPOSES):
            for purpose in PURPOSES:
                self.state["ticks"][purpose] += elapsed * load[purpose] / open_kernels
        elif load["landing"]:
            load["waited"] += elapsed
        load["since"] = self._simulation.now
        load["serves"] |= activity == "sum"
        load[activity] += change
