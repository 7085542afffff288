"""The base of models that are written in Python, for trying an idea."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

import numpy as np

from archsim.config.ports import PortRef
from archsim.config.simobject import SimObject
from archsim.core.component import Command
from archsim.core.errors import ConfigError, suggestion
from archsim.core.packet import Packet
from archsim.core.scripted import ScriptedComponent
from archsim.core.simulation import Simulation
from archsim.stats.kinds import Scalar, Vector

_CALLBACKS = {"request": ("on_response",), "response": ("on_request",)}


class Wire(NamedTuple):
    """One connection of a model: the port's name and, in a vector port, which of its wires."""

    port: str
    position: int = 0


class PythonModel(SimObject):
    """A SimObject with events, memory ports and counters. docs/extending.md has an example.

    It keeps what changes during a run in attributes that start with an underscore, and lists them in `state`.
    """

    abstract = True
    state: ClassVar[tuple[str, ...]] = ("_events", "_events_made", "_counts")

    _events_made: int
    _scripted: ScriptedComponent

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        hooks = [name for name in vars(PythonModel) if name.startswith("on_")]
        for name in vars(cls):
            if name not in hooks and (hint := suggestion(name, hooks, cutoff=0.85)).endswith("?"):
                raise ConfigError(f"{cls.__name__}.{name} would never be called{hint}")

    # What a subclass defines.

    def on_request(self, wire: Wire, packet: Packet) -> bool:
        """Returns whether it takes the packet. If not, it must later call `retry(wire)`."""
        raise NotImplementedError

    def on_response(self, wire: Wire, packet: Packet, done: int) -> None:
        """A request of this model's completes at the tick `done`, which may be still to come."""
        raise NotImplementedError

    def on_retry(self, wire: Wire) -> None:
        """The peer that refused a request may take one now."""
        raise ConfigError(f"{self} had a request refused on {wire.port}, so it needs on_retry(self, wire)")

    # What a subclass calls.

    @property
    def now(self) -> int:
        return self.simulation.now

    def ticks(self, seconds: Fraction) -> int:
        """A `Param.Latency` in ticks."""
        return self.simulation.ticks(seconds)

    def schedule(self, tick: int, method: Callable[..., None], *arguments: Any, priority: int = 0) -> None:
        """Calls one of this model's methods at a tick. Within a tick, a lower priority runs first."""
        name = getattr(method, "__name__", "")
        if getattr(self, name, None) != method:
            raise ConfigError(f"{self}: schedule() takes one of the model's own methods, so that it can be saved")
        self._events_made = (self._events_made + 1) % 2**32
        self._scripted.schedule(self._tick(tick), self._events_made, priority)
        self._events[self._events_made] = name, arguments

    def request(self, port: PortRef | Wire, packet: Packet) -> bool:
        """Returns whether the peer took it. If not, send nothing more there until `on_retry`."""
        if packet.command not in list(Command):
            raise ConfigError(f"{self}: a request's command is a Command, not {packet.command}")
        return self._scripted.request(self._number(port, "request"), packet._asdict())

    def respond(self, port: PortRef | Wire, packet: Packet, done: int | None = None) -> None:
        """Answers a request, once. It completes at `done`, or now."""
        tick = self.now if done is None else self._tick(done)
        self._scripted.respond(self._number(port, "response"), packet._asdict(), tick)

    def retry(self, port: PortRef | Wire) -> None:
        self._scripted.retry(self._number(port, "response"))

    def count(self, name: str, amount: float = 1, row: int = 0) -> None:
        """Adds to a `Scalar` statistic, or to a row of a `Vector`."""
        if name not in self._counts:
            raise ConfigError(f"{self} has no Scalar or Vector '{name}'{suggestion(name, self._counts)}")
        self._counts[name][row] += amount

    def debug(self, message: str) -> None:
        """Prints a line if the debug flag with the class's name is on."""
        if self._debug:
            self._debug(message)

    # The rest joins it to the simulation.

    def create(self, simulation: Simulation) -> ScriptedComponent:
        for port in self._ports.values():
            for name in _CALLBACKS.get(port.role, ()):
                if getattr(type(self), name) is getattr(PythonModel, name):
                    raise ConfigError(f"{self} has the {port.role} port {port.name}, so it needs {name}()")
        self._events: dict[int, tuple[str, tuple[Any, ...]]] = {}
        self._events_made = 0
        self._wires = [Wire(p.declaration.name, n) for p in self.ports() for n in range(len(p.connections))]
        self._debug: Callable[[str], None] | None = None
        self.reset_counters()
        self._scripted = ScriptedComponent(simulation.queue, self)
        answering = [n for n, wire in enumerate(self._wires) if self._ports[wire.port].role == "response"]
        if len(answering) == 1:
            self._scripted.upstream = answering[0]
        return self._scripted

    def read_counters(self) -> Mapping[str, Any]:
        return {name: np.array(rows, object) for name, rows in self._counts.items()}

    def reset_counters(self) -> None:
        self._counts: dict[str, list[float]] = {
            statistic.name: [0] * (len(statistic.labels(self)) if isinstance(statistic, Vector) else 1)
            for statistic in self.declared_statistics()
            if isinstance(statistic, (Scalar, Vector))
        }

    def _on_event(self, number: int) -> None:
        name, arguments = self._events.pop(number)
        getattr(self, name)(*arguments)

    def _on_port(self, call: str, port: int, fields: dict[str, int], done: int) -> bool:
        if call == "retry":
            self.on_retry(self._wires[port])
        elif call == "response":
            self.on_response(self._wires[port], Packet(**fields), done)
        elif (taken := self.on_request(self._wires[port], Packet(**fields))) not in (True, False):
            raise ConfigError(f"{self}: on_request() must return True if it takes the packet, and else False")
        else:
            return bool(taken)
        return True

    def _number(self, port: PortRef | Wire, role: str) -> int:
        wire = port if isinstance(port, Wire) else Wire(port.declaration.name)
        if wire not in self._wires or self._ports[wire.port].role != role:
            raise ConfigError(f"{self}: {wire.port}[{wire.position}] is not one of its {role} ports")
        return self._wires.index(wire)

    def _tick(self, tick: int) -> int:
        if not hasattr(tick, "__index__") or not self.now <= tick < 2**64:
            raise ConfigError(f"{self}: a tick is an int from now ({self.now}) on, not {tick!r}; see ticks()")
        return operator.index(tick)
