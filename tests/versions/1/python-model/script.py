"""Python models, written for release 1f8c40e, that keep Packets in their state and in their events."""

from collections import deque

import archsim
from archsim.objects import MemSideCache, Root, SimpleMemory, System
from archsim.params import Param, RequestPort, ResponsePort, Scalar
from archsim.plugin import Command, Packet, PythonModel

FIELDS = ("data", "hold", "destination", "pc", "thread")


class Source(PythonModel):
    """Sends the reads of three threads, each with a pc and a stride of its own."""

    port = RequestPort("To a relay")
    statistics = tuple(Scalar(name, f"Sum of {name} over the responses", "Count") for name in FIELDS)

    def startup(self):
        self.schedule(0, self.send, 0)

    def send(self, number):
        thread = number % 3 + 1
        address = (thread << 20) + number // 3 * thread * 24
        if thread == 1:
            packet = Packet(address, 8, Command.READ, number, 7, 100, thread)
        else:
            packet = Packet(address, tag=number, data=11, hold=100 * thread, destination=thread)
        self.request(self.port, packet)
        if number < 299:
            self.schedule(self.now + 10_000, self.send, number + 1)

    def on_response(self, wire, packet, done):
        for name in FIELDS:
            self.count(name, getattr(packet, name))


class Relay(PythonModel):
    """Holds requests in a queue and responses in events, and changes the requests' fields."""

    capacity = Param.Int(5, "Requests that it gathers before it passes them on")
    cpu_side = ResponsePort("Takes requests")
    mem_side = RequestPort("Passes requests on")
    state = ("_queue",)

    def init(self):
        self._queue = deque()

    def on_request(self, wire, packet):
        self._queue.append(packet._replace(data=packet.data + 1, hold=packet.hold + 4, destination=packet.thread - 1))
        if len(self._queue) == self.capacity:
            while self._queue:
                assert self.request(self.mem_side, self._queue.popleft())
        return True

    def on_response(self, wire, packet, done):
        self.schedule(done + 40_000, self.respond, wire._replace(port="cpu_side"), packet)


parser = archsim.ScriptParser(__doc__)
options = parser.parse_args()
system = System(source=Source(), relay=Relay(), memory=SimpleMemory(bandwidth="64GB/s"))
system.cache = MemSideCache(size="16KiB", assoc=8, partitions=4, prefetcher="stride")
system.source.port = system.relay.cpu_side
system.relay.mem_side = system.cache.cpu_side
system.cache.mem_side = system.memory.port
parser.run(Root(system=system), options)
