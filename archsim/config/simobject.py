"""The base of everything that a config script builds."""

from __future__ import annotations

import difflib
import inspect
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from archsim.config import plugins
from archsim.config.parameter import Parameter
from archsim.config.ports import Connection, Port, PortRef
from archsim.config.proxy import Proxy
from archsim.config.trace_point import TracePoint
from archsim.core.component import Component
from archsim.core.errors import ConfigError, suggestion
from archsim.core.simulation import Simulation
from archsim.io.notices import notify
from archsim.stats.invariants import Invariant
from archsim.stats.kinds import Statistic

S = TypeVar("S", bound="SimObject")
_RESERVED = ("type", "name", "path")
_CLASSES: dict[str, list[weakref.ref[type[SimObject]]]] = {}  # Those of each name, the newest first.


def simobject_class(name: str, base: type[S], module: str | None = None) -> type[S]:
    """Returns the subclass of `base` with this name, or raises ValueError.

    Of several, it takes the one that `module` defines, or else archsim's own, or a plugin's, or the newest. So a
    class that a script defines never changes what a preset means.
    """
    candidates = _concrete_classes(name, base)
    preferred = [cls for cls in candidates if cls.__module__ == module]
    preferred += [cls for cls in candidates if is_built_in(cls)]
    if preferred:
        return preferred[0]
    if entry := plugins.offered("object").get(name):
        offered: type[S] = plugins.load(entry, SimObject)
        if issubclass(offered, base) and not is_abstract(offered):
            return offered
    if not candidates:
        hint = suggestion(name, set(simobject_names(base)) - {name})
        raise ValueError(f"there is no {base.__name__} called '{name}'{hint}")
    return candidates[0]


def class_named_by_user(name: str, base: type[S]) -> type[S]:
    """Does as `simobject_class`, and warns if the user may have meant a class of their own with that name."""
    chosen = simobject_class(name, base)
    for cls in _concrete_classes(name, base):
        if is_built_in(chosen) and not is_built_in(cls):
            notify(f"'{name}' is archsim's own class, not the one in {cls.__module__}; rename that one to select it")
    return chosen


def simobject_names(base: type[SimObject], with_plugins: bool = True) -> list[str]:
    """Of the subclasses of `base`, and of all plugins' objects, which are not loaded to find out what they are."""
    fitting = [name for name in list(_CLASSES) if _concrete_classes(name, base)]
    offered = plugins.offered("object") if with_plugins else {}
    return [*fitting, *(name for name in offered if not _classes_named(name))]


def is_built_in(cls: type[SimObject]) -> bool:
    return cls.__module__.startswith("archsim.")


def _classes_named(name: str) -> list[type[SimObject]]:
    return [cls for reference in _CLASSES.get(name, ()) if (cls := reference())]


def _concrete_classes(name: str, base: type[S]) -> list[type[S]]:
    return [cls for cls in _classes_named(name) if issubclass(cls, base) and not is_abstract(cls)]


def is_abstract(cls: type[SimObject]) -> bool:
    return bool(vars(cls).get("abstract"))


class NoSuchMember(ConfigError, AttributeError):
    """A name that is no parameter, port or child."""


class SimObject:
    """A node of the configuration tree.

    A subclass declares parameters, ports and `statistics`, and overrides the stages of `instantiate` that it
    needs. Its own attributes start with an underscore: any other name must be a parameter, a port or a child.
    """

    statistics: ClassVar[Sequence[Statistic]] = ()
    invariants: ClassVar[Sequence[Invariant]] = ()  # What its statistics must satisfy, besides its bases'.
    trace_points: ClassVar[Sequence[TracePoint]] = ()
    state: ClassVar[tuple[str, ...]] = ()  # The attributes that change during a run, besides its bases'.
    abstract: ClassVar[bool] = False  # True if only its subclasses can be instantiated. It is not inherited.
    parameter_only: ClassVar[bool] = False  # True if it does nothing unless it is some parameter's value.
    # Not None if a restore may add this object to a wire, or change its structure. It then keeps only these tables.
    cold_state: ClassVar[tuple[str, ...] | None] = None

    _parameters: ClassVar[dict[str, Parameter[Any]]] = {}
    _ports: ClassVar[dict[str, Port]] = {}
    _component: Component | None = None
    _simulation: Simulation | None = None

    def __init_subclass__(cls) -> None:
        _CLASSES[cls.__name__] = [weakref.ref(each) for each in (cls, *_classes_named(cls.__name__))]
        inherited = {n: p for base in reversed(cls.__mro__[1:]) for n, p in vars(base).items()}
        parameters = {n: p for n, p in inherited.items() if isinstance(p, Parameter)}
        for name, value in list(vars(cls).items()):
            if isinstance(value, Parameter):
                parameters[name] = value.with_default(value.default, cls.__name__)
            elif name in parameters:
                parameters[name] = parameters[name].with_default(value, cls.__name__)
                setattr(cls, name, parameters[name])
            elif name not in inherited and name[0].islower() and not hasattr(value, "__get__"):
                near = difflib.get_close_matches(name, parameters, cutoff=0.8)
                if near:  # A misspelt default. Any other plain attribute is the class's own business.
                    raise NoSuchMember(f"{cls.__name__} has no parameter '{name}'{suggestion(name, near)}")
        for name in set(_RESERVED) & set(parameters):
            raise ConfigError(f"{cls.__name__} cannot have a parameter called '{name}': config.json uses that name")
        if isinstance(cls.state, str):
            raise ConfigError(f"{cls.__name__}.state is a tuple of names; write ('{cls.state}',), with the comma")
        cls._parameters = parameters
        cls._ports = {n: p for n, p in (inherited | dict(vars(cls))).items() if isinstance(p, Port)}

    def __init__(self, **members: Any) -> None:
        self._parent: SimObject | None = None
        self._name = type(self).__name__.lower()
        self._values: dict[str, Any] = {}
        self._children: dict[str, SimObject | tuple[SimObject, ...]] = {}
        self._connections: dict[str, list[Connection]] = {name: [] for name in self._ports}
        for parameter in self._parameters.values():
            self._set_parameter(parameter, _cloned(parameter.default))
        for name, value in members.items():
            setattr(self, name, value)

    # The stages of `instantiate`. Each runs on every object, parents first, before the next begins.

    def validate(self) -> None:
        """Raises ConfigError for what no single parameter's type can tell."""

    def create(self, simulation: Simulation) -> Component | None:
        """Returns the compiled model, if this object has one."""
        return None

    def init(self) -> None:
        """Runs once every component exists and has its ports bound."""

    def startup(self) -> None:
        """Schedules the first events. A restore from a checkpoint takes its place."""

    @property
    def simulation(self) -> Simulation:
        if self._simulation is None:
            raise ConfigError(f"{self.path()} has not been instantiated")
        return self._simulation

    # Checkpoints, which save the component's tables and the attributes in `state` without being asked.

    def state_arrays(self) -> Mapping[str, Any]:
        """Other numpy arrays that a run changes. A restore fills them in place."""
        return {}

    def derived_structure(self) -> Mapping[str, str]:
        """Digests of what `create` has made and the state depends on. A restore must find the same."""
        return {}

    def start_cold(self, added: bool) -> bool:
        """Ends a restore that has kept only its `cold_state`, or nothing. Returns whether that affects the run."""
        return False

    def restored(self) -> str | None:
        """Takes the place of `startup` in a restore. It may return what to tell the user, after its path."""
        return None

    def waiting_for(self) -> list[str]:
        """After `simulation.begin(self)`, who waits for what if no event is left."""
        return [f"{self.path()} has not ended"]

    # Statistics.

    def declared_statistics(self) -> Sequence[Statistic]:
        return [s for cls in reversed(type(self).__mro__) for s in vars(cls).get("statistics", ())]

    def declared_invariants(self) -> Sequence[Invariant]:
        return [each for cls in reversed(type(self).__mro__) for each in vars(cls).get("invariants", ())]

    def read_counters(self) -> Mapping[str, Any]:
        return self._component.read_counters() if self._component else {}

    def reset_counters(self) -> None:
        if self._component:
            self._component.reset_counters()

    def finish_files(self) -> None:
        """Makes whole the files that it writes outside the results. The run may yet go on."""

    def result_files(self) -> Sequence[str]:
        """Returns the names that `write_results` may write, so that a clash is found before the run."""
        return ()

    def write_results(self, folder: Path) -> None:
        """Writes the object's own files, beside stats.txt."""

    # The tree.

    def path(self) -> str:
        """The dotted name, which leaves out the Root."""
        return self._parent._prefix() + self._name if self._parent else self._name

    def ancestors(self) -> Iterator[SimObject]:
        """The nearest first."""
        if self._parent:
            yield self._parent
            yield from self._parent.ancestors()

    def children(self) -> list[SimObject]:
        return [child for member in self._children.values() for child in _as_tuple(member)]

    def descendants(self) -> Iterator[SimObject]:
        """This object and all below it, parents first."""
        yield self
        for child in self.children():
            yield from child.descendants()

    def ports(self) -> list[PortRef]:
        return [PortRef(self, port) for port in self._ports.values()]

    def member_names(self) -> list[str]:
        return [*self._parameters, *self._ports, *self._children]

    def flag_owners(self) -> list[SimObject]:
        """The objects whose parameters are this one's flags, and the keys of its YAML file."""
        return [self]

    def clone(self: S) -> S:
        """A copy with the same parameters and copies of the children, and no port connected."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _simulation=None, _component=None)  # With what a subclass's constructor has kept.
        SimObject.__init__(copy)
        for name, value in self._values.items():
            if name not in self._children:
                copy._set_parameter(self._parameters[name], value)
        for name, member in self._children.items():
            setattr(copy, name, _cloned(member))
        return copy

    @classmethod
    def coerce(cls, value: object) -> object:
        """Lets a parameter of this type accept something else, by wrapping it."""
        return value

    def __repr__(self) -> str:
        return self.path() if self._parent else f"{type(self).__name__}()"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._children:
            return self._children[name]
        for child in self.children():
            if child._name == name:
                return child
        raise self._no_such(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name in self._parameters or name in self._ports:
            super().__setattr__(name, value)
            return
        member = tuple(value) if isinstance(value, list) else value
        objects = _as_tuple(member)
        if not objects or not all(isinstance(o, SimObject) and not o.parameter_only for o in objects):
            raise self._no_such(name)
        # An object that would fit a parameter of nearly this name is a typing mistake, not a new child.
        fitting = [n for n, p in self._parameters.items() if p.type.holds and isinstance(value, p.type.holds())]
        if difflib.get_close_matches(name, fitting, cutoff=0.8):
            raise self._no_such(name)
        if inspect.getattr_static(type(self), name, None) is not None or not name.isidentifier() or name in _RESERVED:
            raise ConfigError(f"{self.path()}: '{name}' cannot be the name of a child")
        self._adopt(name, member)

    def _set_parameter(self, parameter: Parameter[Any], value: Any) -> None:
        value = parameter.convert(value, self.path())
        old = _as_tuple(self._children.get(parameter.name, ()))
        # An object that already has a place in the tree is only referred to. So is any given in place of a
        # proxy, since it belongs further up.
        owned = not isinstance(parameter.default, Proxy) and all(
            isinstance(o, SimObject) and (o._parent is None or o in old) for o in _as_tuple(value)
        )
        self._adopt(parameter.name, value if owned else ())
        self._values[parameter.name] = value

    def _adopt(self, name: str, member: SimObject | tuple[SimObject, ...]) -> None:
        old, new = _as_tuple(self._children.get(name, ())), _as_tuple(member)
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
        if self._simulation:
            self._simulation.invalidate(
                f"{self.path()}.{name} was changed after instantiate(); instantiate again to simulate with it"
            )

    def _prefix(self) -> str:
        return f"{self.path()}."

    def _no_such(self, name: str) -> NoSuchMember:
        who = f"{self.path()} ({type(self).__name__})" if self._parent else type(self).__name__
        return NoSuchMember(f"{who} has no parameter or port '{name}'{suggestion(name, self.member_names())}")


def _as_tuple(member: Any) -> tuple[Any, ...]:
    return member if isinstance(member, tuple) else (member,)


def _cloned(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_cloned, value))
    return value.clone() if isinstance(value, SimObject) else value
