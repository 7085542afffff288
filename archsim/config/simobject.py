"""SimObject, the base of everything that a config script builds, and the wires between such objects.

An object has ports and a port leads to another object, so both are defined here. ports.py has the kinds of port.
"""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeVar, overload

from archsim.config.parameter import AnyParameter, Parameter, Value
from archsim.config.proxy import Proxy
from archsim.config.registry import ClassRegistry
from archsim.config.trace_point import TracePoint
from archsim.core.arrays import AnyArray
from archsim.core.component import Component
from archsim.core.errors import ConfigError, excerpt, suggestion
from archsim.core.simulation import Simulation
from archsim.stats.invariants import Invariant
from archsim.stats.kinds import Counters, Statistic

S = TypeVar("S", bound="SimObject")
_RESERVED = ("type", "name", "path")  # The keys that config.json gives every object.
_MISSPELLING_CUTOFF = 0.8  # A name that difflib finds this similar to a parameter's is taken for a typing mistake.


class NoSuchMember(ConfigError, AttributeError):
    """The error for a name that is no parameter, port or child of an object."""


class SimObject:
    """A node of the configuration tree: a machine, a part of one, or a workload.

    A subclass declares parameters, ports and `statistics`, and overrides the stages of `instantiate` that it needs:

        class Delay(SimObject):
            latency = Param.Latency("10ns", "Time that a request is held")
            cpu_side = ResponsePort("Where requests arrive")
            statistics = (Scalar("requests", "Requests received", "Count"),)

            def create(self, simulation):
                return DelayComponent(simulation.queue, simulation.ticks(self.latency))

    Assigning an object, or a list of objects, to a new attribute makes it a child: `system.delay = Delay()`.
    A subclass's own attributes start with an underscore: any other name must be a parameter, a port or a child.
    """

    statistics: ClassVar[Sequence[Statistic]] = ()  # What it adds to stats.txt, besides its bases'.
    invariants: ClassVar[Sequence[Invariant]] = ()  # What its statistics must satisfy, besides its bases'.
    trace_points: ClassVar[Sequence[TracePoint]] = ()  # What --debug-flags can print about it.
    state: ClassVar[tuple[str, ...]] = ()  # The attributes that change during a run, besides its bases'.
    abstract: ClassVar[bool] = False  # True if only its subclasses can be instantiated. It is not inherited.
    parameter_only: ClassVar[bool] = False  # True if it does nothing unless it is some parameter's value.
    # Not None if a restore may add this object to a wire, or change its structure. It then keeps only these tables.
    cold_state: ClassVar[tuple[str, ...] | None] = None
    # For a parameter whose default changes results, the value that stands for it in files from before it existed.
    values_before_added: ClassVar[Mapping[str, object]] = {}
    # Those of them whose default gives way to a checkpoint's value, so that its own command still restores it.
    follows_checkpoint: ClassVar[tuple[str, ...]] = ()
    children_key: ClassVar[str | None] = None  # The key under which its YAML file lists children for `add_child`.

    _parameters: ClassVar[dict[str, AnyParameter]] = {}
    _ports: ClassVar[dict[str, Port]] = {}
    _component: Component | None = None
    _simulation: Simulation | None = None

    def __init_subclass__(cls) -> None:
        """Registers a new class under its name, and collects the parameters and ports that it declares or inherits."""
        _CLASSES.add(cls)
        inherited = {name: value for base in reversed(cls.__mro__[1:]) for name, value in vars(base).items()}
        parameters = _collect_parameters(cls, inherited)
        for name in set(_RESERVED) & set(parameters):
            raise ConfigError(f"{cls.__name__} cannot have a parameter called '{name}': config.json uses that name")
        if isinstance(cls.state, str):
            raise ConfigError(f"{cls.__name__}.state is a tuple of names; write ('{cls.state}',), with the comma")
        cls._parameters = parameters
        attributes = inherited | dict(vars(cls))
        cls._ports = {name: value for name, value in attributes.items() if isinstance(value, Port)}

    def __init__(self, **members: Value) -> None:
        """Makes an object with its defaults. Each keyword sets a parameter, connects a port or adds a child."""
        self._parent: SimObject | None = None
        self._name = type(self).__name__.lower()
        self._values: dict[str, Value] = {}
        self._children: dict[str, SimObject | tuple[SimObject, ...]] = {}
        self._connections: dict[str, list[Connection]] = {name: [] for name in self._ports}
        for parameter in self._parameters.values():
            self._set_parameter(parameter, _cloned(parameter.default))
        for name, value in members.items():
            setattr(self, name, value)

    # The stages of `instantiate`. Each runs on every object, parents first, before the next begins.

    def validate(self) -> None:
        """Raises ConfigError for a mistake that no single parameter shows, such as two that conflict."""

    def create(self, simulation: Simulation) -> Component | None:
        """Returns the compiled model, if this object has one."""
        return None

    def init(self) -> None:
        """Finishes the setup that needs other objects: every component now exists and has its ports bound."""

    def startup(self) -> None:
        """Schedules the first events. It is not called when a checkpoint is restored."""

    @property
    def simulation(self) -> Simulation:
        """The simulation that this object belongs to, once it has been instantiated."""
        if self._simulation is None:
            raise ConfigError(f"{self.path()} has not been instantiated")
        return self._simulation

    # Checkpoints, which save the component's tables and the attributes in `state` without being asked.

    def state_arrays(self) -> Mapping[str, AnyArray]:
        """Returns the other numpy arrays that a run changes, by name. A restore fills them in place."""
        return {}

    def derived_structure(self) -> Mapping[str, str]:
        """Returns digests of what `create` has made and the state depends on. A restore must find the same."""
        return {}

    def start_cold(self, added: bool) -> bool:
        """Ends a restore that has kept only its `cold_state`, or nothing. Returns whether that affects the run."""
        return False

    def restored(self) -> str | None:
        """Takes the place of `startup` in a restore. It may return what to tell the user, after its path."""
        return None

    def cause_of_waits(self, values: Mapping[str, float]) -> str | None:
        """Returns why requests waited long for this object although it was not saturated, or None if they did not.

        The summary names this as the bottleneck in place of latency. `values` are the statistics, by full name.
        """
        return None

    def waiting_for(self) -> list[str]:
        """Returns who waits for what, a line each, if no event is left although the object has begun some work."""
        return [f"{self.path()} has not ended"]

    # Statistics.

    def declared_statistics(self) -> Sequence[Statistic]:
        """Returns the `statistics` of this object's class and of all its bases, those of the bases first."""
        return [each for cls in reversed(type(self).__mro__) for each in vars(cls).get("statistics", ())]

    def declared_invariants(self) -> Sequence[Invariant]:
        """Returns the `invariants` of this object's class and of all its bases."""
        return [each for cls in reversed(type(self).__mro__) for each in vars(cls).get("invariants", ())]

    def read_counters(self) -> Counters:
        """Returns what the object has counted since the last reset: an array for each counter, by name."""
        return self._component.read_counters() if self._component else {}

    def reset_counters(self) -> None:
        """Zeroes the object's counters, which starts a new window of statistics."""
        if self._component:
            self._component.reset_counters()

    def finish_files(self) -> None:
        """Completes the files that the object writes outside the results folder. The run may yet go on."""

    def result_files(self) -> Sequence[str]:
        """Returns the names that `write_results` may write, so that a clash is found before the run."""
        return ()

    def write_results(self, folder: Path) -> None:
        """Writes the object's own files, beside stats.txt."""

    # The tree.

    def path(self) -> str:
        """Returns the object's dotted name, such as `system.nodelet0`, which leaves out the Root."""
        return self._parent._prefix() + self._name if self._parent else self._name

    def name_in_traces(self) -> str:
        """Returns the name under which debug output and timelines show this object's trace points."""
        return self.path()

    def ancestors(self) -> Iterator[SimObject]:
        """Yields the object's parent, then the parent's parent, and so on up to the Root."""
        if self._parent:
            yield self._parent
            yield from self._parent.ancestors()

    def children(self) -> list[SimObject]:
        """Returns the objects directly below this one, with lists of children flattened."""
        return [child for member in self._children.values() for child in _as_tuple(member)]

    def descendants(self) -> Iterator[SimObject]:
        """Yields this object and all the objects below it, parents before their children."""
        yield self
        for child in self.children():
            yield from child.descendants()

    def ports(self) -> list[PortRef]:
        """Returns the object's ports, in the order of their declaration."""
        return [PortRef(self, port) for port in self._ports.values()]

    def member_names(self) -> list[str]:
        """Returns the names of the object's parameters, ports and children."""
        return list(dict.fromkeys([*self._parameters, *self._ports, *self._children]))

    def unused_parameters(self) -> Sequence[str]:
        """Returns the timing parameters that have no effect as the object is set up. `--sensitivity` skips them."""
        return ()

    def flag_owners(self) -> list[SimObject]:
        """Returns the objects whose parameters serve as this one's flags and as the keys of its YAML file."""
        return [self]

    def add_child(self, name: str, child: SimObject) -> None:
        """Adopts an object that its YAML file lists under `children_key`."""
        setattr(self, name, child)

    def clone(self: S) -> S:
        """Returns a copy with the same parameters, copies of the children, and no port connected."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _simulation=None, _component=None)  # With what a subclass's constructor has kept.
        SimObject.__init__(copy)
        for name, value in self._values.items():
            if name not in self._children:
                parameter = self._parameters[name]
                copy._set_parameter(parameter.allowing(value), value)
        for name, member in self._children.items():
            setattr(copy, name, _cloned(member))
        return copy

    @classmethod
    def coerce(cls, value: object) -> object:
        """Converts a value given for a parameter that holds this class, before its type is checked.

        A subclass overrides it to accept something else in place of an object, as a topology accepts a graph.
        """
        return value

    def __repr__(self) -> str:
        return self.path() if self._parent else f"{type(self).__name__}()"

    def __getattr__(self, name: str) -> Value:
        """Returns a child, or a tuple of them. One of a list is also found by its numbered name, as in `nodelet3`."""
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._children:
            return self._children[name]
        for child in self.children():
            if child._name == name:
                return child
        raise self._no_such(name)

    def __setattr__(self, name: str, value: object) -> None:
        """Sets a parameter, connects a port, or adopts a child. Any other public name is a mistake."""
        if name.startswith("_") or name in self._parameters or name in self._ports:
            super().__setattr__(name, value)
            return
        member: Value = tuple(value) if isinstance(value, list) else value
        objects = _as_tuple(member)
        if not objects or not all(isinstance(each, SimObject) and not each.parameter_only for each in objects):
            raise self._no_such(name)
        if self._misspells_parameter(name, value):
            raise self._no_such(name)
        hides_attribute = inspect.getattr_static(type(self), name, None) is not None
        if hides_attribute or not name.isidentifier() or name in _RESERVED:
            raise ConfigError(f"{self.path()}: '{name}' cannot be the name of a child")
        self._adopt(name, member)

    def _misspells_parameter(self, name: str, value: object) -> bool:
        """Returns whether an object would fit a parameter of nearly this name, and so is not meant as a new child."""
        fitting = [
            parameter_name
            for parameter_name, parameter in self._parameters.items()
            if parameter.type.holds and isinstance(value, parameter.type.holds())
        ]
        return bool(difflib.get_close_matches(name, fitting, cutoff=_MISSPELLING_CUTOFF))

    def _set_parameter(self, parameter: AnyParameter, value: Value) -> None:
        """Stores a parameter's value. If that is an object with no place in the tree yet, it becomes a child."""
        value = parameter.convert(value, self.path())
        old = _as_tuple(self._children.get(parameter.name, ()))
        unplaced = all(
            isinstance(each, SimObject) and (each._parent is None or each in old) for each in _as_tuple(value)
        )
        # An object that is given in place of a proxy belongs further up, so it is only referred to.
        owned = unplaced and not isinstance(parameter.default, Proxy)
        self._adopt(parameter.name, value if owned else ())
        self._values[parameter.name] = value

    def _adopt(self, name: str, member: SimObject | tuple[SimObject, ...]) -> None:
        """Makes an object, or a tuple of them, the child called `name`, and releases any earlier one."""
        old = _as_tuple(self._children.get(name, ()))
        new = _as_tuple(member)
        if len(set(new)) < len(new):
            raise ConfigError(f"{self.path()}.{name} lists one object twice; make each entry separately")
        for child in new:
            if (child._parent and child not in old) or child is self or child in self.ancestors():
                raise ConfigError(f"{self.path()}.{name}: that object is already {child.path()}")
        for child in old:
            child._parent = None
        for index, child in enumerate(new):
            child._parent = self
            child._name = f"{name}{index}" if isinstance(member, tuple) else name
        if new:
            self._children[name] = member
        else:
            self._children.pop(name, None)
        self._changed(name)

    def _changed(self, name: str) -> None:
        """Stops a simulation that was instantiated before the member `name` changed from running on."""
        if self._simulation:
            self._simulation.invalidate(
                f"{self.path()}.{name} was changed after instantiate(); instantiate again to simulate with it"
            )

    def _prefix(self) -> str:
        """Returns the text with which the paths of this object's children start."""
        return f"{self.path()}."

    def _no_such(self, name: str) -> NoSuchMember:
        who = f"{self.path()} ({type(self).__name__})" if self._parent else type(self).__name__
        return NoSuchMember(f"{who} has no parameter or port '{name}'{suggestion(name, self.member_names())}")


class Port:
    """The declaration of a port, in a SimObject's class. Read from an object, it gives a PortRef."""

    role: ClassVar[str]
    peer_role: ClassVar[str]  # The role of the ports that it can be connected to.
    vector: ClassVar[bool] = False  # Whether it takes more than one wire.

    def __init__(self, description: str) -> None:
        self.description = description
        self.name = ""

    def __set_name__(self, owner: object, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, instance: None, owner: object = None) -> Port: ...
    @overload
    def __get__(self, instance: SimObject, owner: object = None) -> PortRef: ...
    def __get__(self, instance: SimObject | None, owner: object = None) -> Port | PortRef:
        return self if instance is None else PortRef(instance, self)

    def __set__(self, instance: SimObject, value: Value) -> None:
        """Connects the object's port to another port, or to each of a list."""
        port = PortRef(instance, self)
        peers = value if isinstance(value, (list, tuple)) else [value]
        for peer in peers:
            if not isinstance(peer, PortRef):
                its_ports = list(getattr(peer, "_ports", ()))  # It may be an object, given in place of its port.
                hint = f"; it has .{its_ports[0]}" if its_ports else ""
                raise ConfigError(f"{port} = {excerpt(peer)}: expected a port{hint}")
        for peer in peers:
            port.connect(peer)


@dataclass(frozen=True)
class Connection:
    """The far end of a wire: a port, and which of that port's wires this is."""

    port: PortRef
    index: int

    def __str__(self) -> str:
        return f"{self.port}[{self.index}]" if self.port.declaration.vector else str(self.port)


@dataclass(frozen=True, repr=False)
class PortRef:
    """A port of one particular object, such as `system.cache.mem_side`."""

    owner: SimObject
    declaration: Port

    def __repr__(self) -> str:
        return f"{self.owner.path()}.{self.declaration.name}"

    @property
    def connections(self) -> list[Connection]:
        """The far end of each of this port's wires, in the order in which they were connected."""
        return self.owner._connections[self.declaration.name]

    def connect(self, peer: PortRef) -> None:
        """Adds a wire to `peer`. Nothing is checked yet, so that `problems` can list all mistakes together."""
        own_index = len(self.connections)
        peer_index = len(peer.connections)
        self.connections.append(Connection(peer, peer_index))
        peer.connections.append(Connection(self, own_index))
        self.owner._changed(self.declaration.name)
        peer.owner._changed(peer.declaration.name)

    def splice(self, position: int, near: PortRef, far: PortRef) -> None:
        """Cuts this port's wire number `position`, and joins this end to `near` and the other end to `far`.

        `a - b` becomes `a - near` and `far - b`. The wire keeps its number at both `a` and `b`.
        """
        if not 0 <= position < len(self.connections):
            raise ConfigError(f"{self} has no wire {position} to cut; connect it first")
        other = self.connections[position]
        for end, new in ((Connection(self, position), near), (other, far)):
            end.port.connections[end.index] = Connection(new, len(new.connections))
            new.connections.append(end)
            end.port.owner._changed(end.port.declaration.name)

    def first_number(self) -> int:
        """Returns the number by which the owner's component knows this port's first wire.

        A component numbers the wires of all its ports in one sequence, in the order of the ports' declaration.
        """
        ports = self.owner.ports()
        return sum(len(port.connections) for port in ports[: ports.index(self)])

    def problems(self, members: set[SimObject]) -> Iterator[str]:
        """Yields a message for each mistake in this port's wiring. `members` are all objects of the tree."""
        if not self.connections:
            yield f"{self} is not connected"
        elif len(self.connections) > 1 and not self.declaration.vector:
            yield f"{self} is connected more than once: to {' and '.join(map(str, self.connections))}"
        for peer in (connection.port for connection in self.connections):
            if peer.owner not in members:
                yield f"{self} is connected to {peer}, whose {type(peer.owner).__name__} is not in the tree"
            elif peer.declaration.role != self.declaration.peer_role and str(self) <= str(peer):  # Once per wire.
                yield (
                    f"{self} ({self.declaration.role} port) cannot be connected to "
                    f"{peer} ({peer.declaration.role} port)"
                )


_CLASSES = ClassRegistry(SimObject)
simobject_class = _CLASSES.find
class_named_by_user = _CLASSES.find_for_user
simobject_names = _CLASSES.names


def _collect_parameters(cls: type[SimObject], inherited: Mapping[str, object]) -> dict[str, AnyParameter]:
    """Returns a class's parameters by name. In its body, a plain value gives an inherited parameter a new default."""
    parameters = {name: value for name, value in inherited.items() if isinstance(value, Parameter)}
    for name, value in list(vars(cls).items()):
        if isinstance(value, Parameter):
            parameters[name] = value.with_default(value.default, cls.__name__)
        elif name in parameters:
            parameters[name] = parameters[name].with_default(value, cls.__name__)
            setattr(cls, name, parameters[name])
        elif name not in inherited and name[0].islower() and not hasattr(value, "__get__"):
            similar = difflib.get_close_matches(name, parameters, cutoff=_MISSPELLING_CUTOFF)
            if similar:  # A misspelt default. Any other plain attribute is the class's own business.
                raise NoSuchMember(f"{cls.__name__} has no parameter '{name}'{suggestion(name, similar)}")
    return parameters


def _as_tuple(member: Value) -> tuple[Value, ...]:
    return member if isinstance(member, tuple) else (member,)


def _cloned(value: Value) -> Value:
    """Returns a value in which every SimObject is replaced by a clone."""
    if isinstance(value, tuple):
        return tuple(map(_cloned, value))
    return value.clone() if isinstance(value, SimObject) else value
