"""The model of docs/nodelets.md on SimPy, with the same events in the same order.

It uses the fastest style that SimPy offers: timeouts with callbacks and busy-until ticks, and no Process or
Resource. It shares the compiler and the routes with archsim, and none of the timing code.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import simpy

from archsim.program.bytecode import Modify, Op
from archsim.program.memory import SimArray
from archsim.runtime.instance import Instance
from tools.peers.generators import from_bits, translate

LOAD, STORE, ATOMIC, UPDATE, FLUSH_WORD, LOCK, UNLOCK, BARRIER, SPAWN_AT, SPAWN, SYNC = map(int, list(Op)[:11])
CLOCK, END, COMPUTE = int(Op.CLOCK), int(Op.END), int(Op.COMPUTE)
_MASK = 2**64 - 1
_MODIFY: dict[int, Callable[[Any, Any], Any]] = {
    Modify.SET: lambda _, new: new,
    Modify.ADD_INT: operator.add,
    Modify.ADD_FLOAT: operator.add,
    Modify.MAX_INT: max,
    Modify.XOR_BITS: operator.xor,
}


class Pace:
    """Turns units of work into ticks, carrying the remainder."""

    def __init__(self, ticks_per_unit: Fraction) -> None:
        self.numerator, self.denominator, self.carry = ticks_per_unit.numerator, ticks_per_unit.denominator, 0
        self.free = 0

    def ticks(self, units: int) -> int:
        ticks, self.carry = divmod(units * self.numerator + self.carry, self.denominator)
        return ticks

    def book(self, now: int, units: int, least: int = 0) -> int:
        ticks, self.carry = divmod(units * self.numerator + self.carry, self.denominator)
        self.free = (self.free if self.free > now else now) + (ticks if ticks > least else least)
        return self.free


class Words:
    """An array's values, and where each is."""

    def __init__(self, array: SimArray) -> None:
        self.values: list[Any] = array.values.ravel().tolist()
        self.length, self.replicated = len(array), array.replicated
        self.block, self.first, self.count, self.base = (
            array.block,
            array.places[0],
            len(array.places),
            array.base,
        )

    def locate(self, index: int, place: int) -> tuple[int, int]:
        """The home, and the position in `values`."""
        if not self.replicated:
            return self.first + index // self.block % self.count, index
        copy = place - self.first if 0 <= place - self.first < self.count else place % self.count
        return self.first + copy, copy * self.length + index

    def address(self, index: int) -> int:
        if not self.replicated:
            index = index // (self.block * self.count) * self.block + index % self.block
        return self.base + 8 * index


class Thread:
    def __init__(self, machine: Machine, function: int, arguments: list[Any], stream: int) -> None:
        machine.born += 1
        self.serial, self.stream = machine.born, stream
        self.run = machine.generators[function](self, *arguments).send
        self.live = int(machine.program.code[machine.program.functions[function].pc]["live"])
        self.nodelet = machine.nodelets[0]
        self.parent: Thread | None = None
        self.operation: tuple[Any, ...] = ()
        self.result: Any = None
        self.core = self.since = self.posted = self.children = 0
        self.migrated = self.awaiting_ack = self.parked = self.blocked = False
        self.wakes: list[Thread] = []

    def random_bits(self) -> int:
        self.stream = bits = (self.stream + 0x9E3779B97F4A7C15) & _MASK
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
        return bits ^ bits >> 31


def _delays(memory: Any, tick: Fraction) -> list[tuple[int, int]]:
    """For each operation on a word, the least time for which it occupies the memory, and its latency."""
    names = "read_interval", "write_interval", "latency", "write_latency"
    read, write, latency, extra = (round(getattr(memory, name) / tick) for name in names)
    plain = {LOAD: (read, latency), STORE: (write, latency + extra), FLUSH_WORD: (0, latency)}
    return [plain.get(op, (read + write, latency + extra)) for op in range(SPAWN_AT)]


class Nodelet:
    def __init__(self, machine: Machine, config: Any, tick: Fraction) -> None:
        cycle = 1 / config.clock / tick
        memories = [connection.port.owner for connection in config.mem_side.connections]
        self.machine, self.timeout, self.arrays = machine, machine.env.timeout, machine.arrays
        self.number: int = config.number()
        self.issue_slots = [Pace(cycle) for _ in range(config.cores)]
        self.pipelines = [Pace(cycle * config.pipeline_depth) for _ in range(config.cores)]
        self.resident = [0] * config.cores
        self.free_slots: int = config.cores * config.threads_per_core
        self.run_queue: deque[Thread] = deque()
        self.time_slice = round(config.time_slice * cycle)
        self.context_time, self.max_posted = Pace(cycle), config.max_posted
        self.register_interval: int = config.register_interval
        self.context_interval: int = config.context_interval
        self.channels = [(Pace(8 / memory.bandwidth / tick), _delays(memory, tick)) for memory in memories]
        self.interleave: int = config.interleave
        self.insts = self.memOps = self.transfers = self.migrations = self.spawns = 0

    def admit(self, thread: Thread, now: int) -> None:
        if not self.free_slots:
            self.run_queue.append(thread)
            return
        self.free_slots -= 1
        thread.core = self.resident.index(min(self.resident))
        self.resident[thread.core] += 1
        thread.since, thread.parked = now, False
        self.execute(thread, now)

    def vacate(self, thread: Thread, now: int) -> None:
        self.free_slots += 1
        self.resident[thread.core] -= 1
        if self.run_queue:
            self.admit(self.run_queue.popleft(), now)

    def proceed(self, thread: Thread, now: int) -> None:
        if self.run_queue and now - thread.since >= self.time_slice:
            self.vacate(thread, now)
            self.admit(thread, now)
        else:
            self.execute(thread, now)

    def execute(self, thread: Thread, now: int) -> None:
        if thread.migrated:
            thread.migrated, instructions = False, 1
        else:
            thread.operation = thread.run(thread.result)
            instructions = thread.operation[0]
        self.insts += instructions
        issued = self.issue_slots[thread.core].book(now, instructions) - now
        delay = max(issued, self.pipelines[thread.core].ticks(instructions))
        self.timeout(delay, (thread, now + delay)).callbacks.append(self.on_issue)

    def on_issue(self, event: Any) -> None:
        thread, now = event.value
        self.issue(thread, now)

    def on_resume(self, event: Any) -> None:
        thread, now = event.value
        while thread.wakes:
            woken = thread.wakes.pop(0)
            woken.blocked = False
            if woken.parked:
                self.admit(woken, now)
        if thread.blocked:
            self.park(thread, now)
        else:
            self.proceed(thread, now)

    def on_posted_served(self, event: Any) -> None:
        thread, now = event.value
        self.machine.send(self.number, thread.nodelet.number, 8, 0, thread.nodelet.acknowledge, thread, now)

    def park(self, thread: Thread, now: int) -> None:
        thread.parked = True
        self.vacate(thread, now)

    def issue(self, thread: Thread, now: int) -> None:
        _, op, live, array, index, operands = thread.operation
        if thread.posted and op > LOCK and op not in (COMPUTE, CLOCK, SYNC):
            thread.awaiting_ack = True
            return
        if op > BARRIER:
            self.control(thread, now)
            return
        words = self.arrays[array]
        home, position = words.locate(index, self.number)
        if home == self.number:
            if op == LOAD:
                thread.result, transfers = words.values[position], 1
                self.memOps += 1
            else:
                transfers = self.apply(thread, op, words, position, operands)
            self.access(words, index, op, transfers, self.on_resume, thread, now)
        elif thread.posted >= (self.max_posted if op in (STORE, UPDATE) else 1):
            thread.awaiting_ack = True
        elif op in (STORE, UPDATE):
            thread.posted += 1
            serve = self.machine.nodelets[home].serve_posted
            self.machine.send(self.number, home, 24, 0, serve, (thread, thread.operation), now)
            self.proceed(thread, now)
        else:
            self.migrations += 1
            thread.migrated = True
            self.send_context(thread, live, home, now)
            self.vacate(thread, now)

    def apply(self, thread: Thread, op: int, words: Words, position: int, operands: tuple[Any, ...]) -> int:
        """Anything but a load takes effect. Returns its transfers."""
        how, value, second = operands
        values = words.values
        if op == FLUSH_WORD:
            return 0
        self.memOps += 1
        if op == ATOMIC:
            thread.result = values[position]
        if op > UPDATE:
            self.synchronize(thread, op, values, position, value)
        elif how != Modify.COMPARE_AND_SET:
            values[position] = _MODIFY[how](values[position], value)
        elif values[position] == value:
            values[position] = second
        return 1 if op == STORE else 3

    def synchronize(self, thread: Thread, op: int, values: list[int], position: int, count: int) -> None:
        waiters = self.machine.waiters[id(values), position]
        if op == UNLOCK:
            thread.wakes = [waiters.popleft()] if waiters else []
            values[position] = thread.wakes[0].serial if thread.wakes else 0
        elif op == LOCK and not values[position]:
            values[position] = thread.serial
        elif op == BARRIER and values[position] + 1 == count:
            values[position], thread.wakes = 0, list(waiters)
            waiters.clear()
        else:
            values[position] += op == BARRIER
            thread.blocked = True
            waiters.append(thread)

    def access(self, words: Words, index: int, op: int, transfers: int, then: Any, thread: Thread, now: int) -> None:
        channels = self.channels
        bus, delays = channels[words.address(index) // self.interleave % len(channels) if channels[1:] else 0]
        self.transfers += transfers
        interval, latency = delays[op]
        done = bus.book(now, transfers, interval) + latency
        self.timeout(done - now, (thread, done)).callbacks.append(then)

    def serve_posted(self, payload: tuple[Thread, tuple[Any, ...]], now: int) -> None:
        thread, (_, op, _, array, index, operands) = payload
        words = self.arrays[array]
        transfers = self.apply(thread, op, words, words.locate(index, self.number)[1], operands)
        self.access(words, index, op, transfers, self.on_posted_served, thread, now)

    def acknowledge(self, thread: Thread, now: int) -> None:
        thread.posted -= 1
        if thread.awaiting_ack:
            thread.awaiting_ack = False
            self.issue(thread, now)

    def send_context(self, thread: Thread, live: int, to: int, now: int) -> None:
        thread.nodelet = self.machine.nodelets[to]
        hold = self.context_time.ticks(self.context_interval + self.register_interval * live)
        self.machine.send(self.number, to, 32 + 8 * live, hold, thread.nodelet.admit, thread, now)

    def control(self, thread: Thread, now: int) -> None:
        _, op, _, array, index, operands = thread.operation
        if op == END:
            self.vacate(thread, now)
            if thread.parent:
                self.tell(thread.parent, now)
            return
        if op == SYNC and thread.children:
            self.park(thread, now)
            return
        if op in (SPAWN, SPAWN_AT):
            child = Thread(self.machine, operands[0], operands[1], thread.random_bits())
            child.parent, child.nodelet = thread, self
            thread.children += 1
            self.spawns += 1
            home = self.arrays[array].locate(index, self.number)[0] if op == SPAWN_AT else self.number
            if home == self.number:
                self.admit(child, now)
            else:
                self.send_context(child, child.live, home, now)
        thread.result = now
        self.proceed(thread, now)

    def tell(self, parent: Thread, now: int) -> None:
        if parent.nodelet is self:
            self.child_ended(parent, now)
        else:
            self.machine.send(self.number, parent.nodelet.number, 8, 0, parent.nodelet.child_ended, parent, now)

    def child_ended(self, parent: Thread, now: int) -> None:
        waiting = parent.parked and parent.operation[1] == SYNC
        if waiting and parent.nodelet is not self:
            self.tell(parent, now)
            return
        parent.children -= 1
        if waiting and not parent.children:
            self.admit(parent, now)


class Machine:
    """A copy of an instantiated nodelet system that has not yet run."""

    def __init__(self, instance: Instance) -> None:
        system = instance.root.system
        interpreter = system.workload.process.interpreter
        routes, tick = system.network._routes, instance.tick
        self.env = simpy.Environment()
        self.program = interpreter.program
        self.arrays = [Words(array) for array in interpreter.arrays]
        self.generators = translate(self.program, system.nodelet[0].costs.table(), [a.length for a in self.arrays])
        self.links = [
            (Pace(1 / link.bandwidth / tick), round(link.latency / tick), link.target) for link in routes.links
        ]
        self.next_link: list[list[int]] = routes.next_link.tolist()
        self.waiters: defaultdict[tuple[int, int], deque[Thread]] = defaultdict(deque)
        self.nodelets = [Nodelet(self, config, tick) for config in system.nodelet]
        self.born = self.bytes_sent = 0
        arguments = [from_bits(word) for word in system.workload._main_threads[0][1]]
        self.nodelets[0].admit(Thread(self, 0, arguments, instance.stream(system.workload.path())), 0)

    def send(self, at: int, to: int, size: int, hold: int, deliver: Any, payload: Any, now: int) -> None:
        self.bytes_sent += size
        self.forward(at, to, size, hold, deliver, payload, now)

    def forward(self, at: int, to: int, size: int, hold: int, deliver: Any, payload: Any, now: int) -> None:
        pace, latency, target = self.links[self.next_link[at][to]]
        arrival = pace.book(now, size, hold) + latency
        self.env.timeout(arrival - now, (target, to, size, deliver, payload, arrival)).callbacks.append(self.on_hop)

    def on_hop(self, event: Any) -> None:
        at, to, size, deliver, payload, now = event.value
        if at == to:
            deliver(payload, now)
        else:
            self.forward(at, to, size, 0, deliver, payload, now)

    def run(self) -> dict[str, int]:
        """Runs to the end, and returns its counts under archsim's names."""
        self.env.run()
        totals: Counter[str] = Counter(simTicks=int(self.env.now))
        totals["system.network.bytesSent"] = self.bytes_sent
        for nodelet in self.nodelets:
            totals["simInsts"] += nodelet.insts
            for name in ("memOps", "transfers", "migrations", "spawns"):
                totals[f"system.{name}"] += getattr(nodelet, name)
        return dict(totals)
