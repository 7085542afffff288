"""The base of models that are written in Python, for trying an idea."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from archsim.config.ports import PortRef
from archsim.core.component import Command
from archsim.core.errors import ConfigError, did_you_mean
from archsim.core.packet import Packet
from archsim.core.responder import Responder
from archsim.core.scripted import ScriptedComponent
from archsim.core.simulation import Simulation
from archsim.runtime.counting import Counting

_HOOK_OF_ROLE = {"request": "on_response", "response": "on_request"}  # What a model with such a port must define.
_EVENT_NUMBERS = 2**32  # An event's argument has 32 bits.
_TICKS = 2**64


class Wire(NamedTuple):
    """One connection of a model: the port's name and, in a vector port, which of its wires."""

    port: str
    position: int = 0


class PythonModel(Responder, Counting):
    """A SimObject with events, memory ports and counters. docs/extending.md has an example.

    It keeps what changes during a run in attributes that start with an underscore, and lists them in `state`.
    """

    abstract = True
    state: ClassVar[tuple[str, ...]] = ("_events", "_events_made", "_counts")

    _events: dict[int, tuple[str, tuple[object, ...]]]  # A pending event's number -> its method's name and arguments.
    _events_made: int  # The number of the latest event.
    _scripted: ScriptedComponent

    def __init_subclass__(cls) -> None:
        """Refuses a method whose name looks like a misspelt hook."""
        super().__init_subclass__()
        hooks = [name for name in vars(PythonModel) if name.startswith("on_")]
        for name in vars(cls):
            if name not in hooks and (hint := did_you_mean(name, hooks, cutoff=0.85)):
                raise ConfigError(f"{cls.__name__}.{name} would never be called{hint}")

    # What a subclass defines.

    def on_request(self, wire: Wire, packet: Packet) -> bool:
        """Handles a request, and returns whether the model takes it. If not, it must later call `retry(wire)`."""
        raise NotImplementedError

    def on_response(self, wire: Wire, packet: Packet, done: int) -> None:
        """Handles the answer to a request, which completes at the tick `done`, now or later."""
        raise NotImplementedError

    def on_retry(self, wire: Wire) -> None:
        """Handles the news that the peer that refused a request may take one now."""
        raise ConfigError(f"{self} had a request refused on {wire.port}, so it needs on_retry(self, wire)")

    # What a subclass calls.

    def schedule(self, tick: int, method: Callable[..., None], *arguments: object, priority: int = 0) -> None:
        """Calls one of this model's methods at a tick. Within a tick, a lower priority runs first."""
        name = getattr(method, "__name__", "")
        if getattr(self, name, None) != method:
            raise ConfigError(f"{self}: schedule() takes one of the model's own methods, so that it can be saved")
        self._events_made = (self._events_made + 1) % _EVENT_NUMBERS
        self._scripted.schedule(self._checked_tick(tick), self._events_made, priority)
        self._events[self._events_made] = name, arguments

    def request(self, port: PortRef | Wire, packet: Packet) -> bool:
        """Offers a request, and returns whether the peer took it. If not, send no more there until `on_retry`."""
        if packet.command not in list(Command):
            raise ConfigError(f"{self}: a request's command is a Command, not {packet.command}")
        return self._scripted.request(self._port_number(port, "request"), packet)

    def respond(self, port: PortRef | Wire, packet: Packet, done: int | None = None) -> None:
        """Answers a request, once. It completes at `done`, or now."""
        tick = self.now if done is None else self._checked_tick(done)
        self._scripted.respond(self._port_number(port, "response"), packet, tick)

    def retry(self, port: PortRef | Wire) -> None:
        """Tells the peer whose request was refused that it may send again."""
        self._scripted.retry(self._port_number(port, "response"))

    def debug(self, message: str) -> None:
        """Prints a line if the debug flag with the class's name is on."""
        if self._debug:
            self._debug(message)

    # The rest joins it to the simulation.

    @property
    def _counts(self) -> dict[str, list[float]]:
        """The counts, under the name that they have in checkpoints."""
        return self._statistic_counts

    @_counts.setter
    def _counts(self, counts: dict[str, list[float]]) -> None:
        self._statistic_counts = counts

    def charges_transfers(self) -> bool:
        """Returns whether it passes requests on from one requester, to whom it can then pass the charges back.

        A memory in Python charges nothing.
        """
        requesters = sum(len(port.connections) for port in self.ports() if port.declaration.role == "response")
        return self.address_range() is None and requesters == 1

    def create(self, simulation: Simulation) -> ScriptedComponent:
        self._check_hooks()
        self._events = {}
        self._events_made = 0
        self._wires = [  # In the order of the component's port numbers.
            Wire(port.declaration.name, position) for port in self.ports() for position in range(len(port.connections))
        ]
        self._debug: Callable[[str], None] | None = None
        self._scripted = ScriptedComponent(simulation.queue, self)
        answering = [n for n, wire in enumerate(self._wires) if self._ports[wire.port].role == "response"]
        if len(answering) == 1:
            self._scripted.upstream = answering[0]
        return self._scripted

    def _on_event(self, number: int) -> None:
        name, arguments = self._events.pop(number)
        getattr(self, name)(*arguments)

    def _recv_request(self, port: int, packet: Packet) -> bool:
        taken = self.on_request(self._wires[port], packet)
        if taken not in (True, False):
            raise ConfigError(f"{self}: on_request() must return True if it takes the packet, and else False")
        return bool(taken)

    def _recv_response(self, port: int, packet: Packet, done: int) -> None:
        self.on_response(self._wires[port], packet, done)

    def _recv_retry(self, port: int) -> None:
        self.on_retry(self._wires[port])

    def _check_hooks(self) -> None:
        """Raises ConfigError if the model has a port and does not define the hook that such a port calls."""
        for port in self._ports.values():
            hook = _HOOK_OF_ROLE.get(port.role)
            if hook and getattr(type(self), hook) is getattr(PythonModel, hook):
                raise ConfigError(f"{self} has the {port.role} port {port.name}, so it needs {hook}()")

    def _port_number(self, port: PortRef | Wire, role: str) -> int:
        """Returns the component's number for a wire, which must belong to a port with this role."""
        wire = port if isinstance(port, Wire) else Wire(port.declaration.name)
        if wire not in self._wires or self._ports[wire.port].role != role:
            raise ConfigError(f"{self}: {wire.port}[{wire.position}] is not one of its {role} ports")
        return self._wires.index(wire)

    def _checked_tick(self, tick: int) -> int:
        """Returns a tick as an int, or raises ConfigError if it is not a whole tick from now on."""
        if not hasattr(tick, "__index__") or not self.now <= tick < _TICKS:
            raise ConfigError(f"{self}: a tick is an int from now ({self.now}) on, not {tick!r}; see ticks()")
        return operator.index(tick)
