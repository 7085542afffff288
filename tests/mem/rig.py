"""A requester that does as it is told, and short ways to put it or a trace in front of a memory."""

import random

import archsim
from archsim.config.overrides import set_parameter
from archsim.machines.channel import ChannelMachine
from archsim.objects import Root, SimpleMemory, System, TracePlayer
from archsim.params import RequestPort
from archsim.plugin import Command, Packet, PythonModel
from tests.helpers import NS

READ, WRITE, ATOMIC, FLUSH = Command
APART = 1000 * NS  # Enough for a request, and all that it causes, to end before the next.


def as_packet(tag, command, address, size=8, thread=0, pc=0):
    """Returns the Packet for a request, which the tests write as (tick, command, address[, size, thread, pc])."""
    return Packet(address, size, command, tag, pc=pc, thread=thread)


class Driver(PythonModel):
    """Offers each request at its tick, in order, and notes when it was taken and when it ended."""

    port = RequestPort("To what is tested")

    def __init__(self, requests=()):
        super().__init__()
        self._requests, self._taken, self._done, self._blocked = list(requests), [], {}, False

    def startup(self):
        for tick in sorted({request[0] for request in self._requests}):
            self.schedule(tick, self.offer)

    def offer(self):
        while not self._blocked and (n := len(self._taken)) < len(self._requests) and self._requests[n][0] <= self.now:
            packet = as_packet(n, *self._requests[n][1:])
            self._blocked = not self.request(self.port, packet)
            if not self._blocked:
                self._taken.append(self.now)

    def on_retry(self, wire):
        assert self._blocked, "a retry comes only after a refusal"
        self._blocked = False
        self.offer()

    def on_response(self, wire, packet, done):
        assert packet.tag not in self._done
        assert done >= self.now
        self._done[packet.tag] = done

    def latencies(self):
        """Returns each request's latency in ns, from the tick at which it was due."""
        return [(self._done[n] - request[0]) / NS for n, request in enumerate(self._requests)]


def rig(requests, **chain):
    """Returns an instance with a Driver and then the objects, in order. The default memory takes 100 ns."""
    chain.setdefault("memory", SimpleMemory(latency="100ns", bandwidth="1000PB/s"))
    system = System(driver=Driver(requests), **chain)
    port = system.driver.port
    for member in chain.values():
        port.connect(member.cpu_side if "cpu_side" in member._ports else member.port)
        port = member.mem_side if "mem_side" in member._ports else None
    return archsim.instantiate(root=Root(system=system))


def drive(requests, **chain):
    """Runs the requests through the objects, and returns their latencies and the statistics without 'system.'."""
    instance = rig(requests, **chain)
    instance.simulate()
    return instance.root.system.driver.latencies(), short(instance.stats())


def short(values):
    return {name.removeprefix("system."): value for name, value in values.items()}


def one_by_one(accesses):
    """Returns requests that are far apart, given addresses to read or tuples that start with a command."""
    return [(n * APART, *(a if isinstance(a, tuple) else (READ, a))) for n, a in enumerate(accesses)]


def storm(seed, count=400, span=4096, commands=tuple(Command), gap=20 * NS, sizes=(1, 8, 8, 64, 200)):
    """Returns random requests of several threads and pcs, in bursts, with runs for a prefetcher to follow."""
    draw, tick, address, requests = random.Random(seed), 0, 0, []
    for _ in range(count):
        tick += draw.choice([0, 0, draw.randrange(gap)]) + (draw.random() < 0.01) * draw.randrange(1000 * gap)
        address = address + 64 if draw.random() < 0.5 else draw.randrange(span)
        requests.append(
            (tick, draw.choice(commands), address, draw.choice(sizes), draw.randrange(3), draw.randrange(2))
        )
    return requests


def replay(trace=None, params=(), **flags):
    """Returns replay.py's statistics without 'system.'. `flags` are the player's and the machine's."""
    own = {name: flags.pop(name) for name in list(flags) if name in TracePlayer._parameters}
    root = Root(system=ChannelMachine(**flags).build(TracePlayer(trace=trace, **own)))
    for path, value in dict(params).items():
        set_parameter(root, f"system.{path}", value)
    instance = archsim.instantiate(root=root)
    instance.simulate()
    return short(instance.stats())
