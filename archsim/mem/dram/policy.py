"""What a DRAM's three kinds of policy share: its scheduler, its address mapping and its page policy."""

from __future__ import annotations

from functools import partial
from typing import ClassVar, TypeVar

from archsim.config.param import Declare, Param
from archsim.config.parameter import Parameter, Value, ValueType
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.mem.part import Part

P = TypeVar("P", bound="DramPolicy")


class DramPolicy(Part):
    """The base of a DRAM's policies.

    A parameter holds a policy as a child object or, if the policy has nothing to set or to save, as its short name.
    """

    abstract = True
    stateless: ClassVar[bool] = False  # True if it has no parameter, state or statistic. It is not inherited.

    @property
    def dram(self) -> SimObject:
        """The DRAMInterface for which the policy decides."""
        if self._parent is None:
            raise ConfigError(f"{self} has not been given to a DRAM")
        return getattr(self._parent, "dram", self._parent)

    @classmethod
    def parameter(cls, default: str, description: str, timing: bool = False) -> Parameter[Value]:
        """Declares a parameter that holds a policy of this kind. The description gets the list of archsim's own."""
        kind = ValueType("POLICY", partial(_parse, cls), _show, timing=timing)
        return Declare(kind)(default, f"{description}: {', '.join(cls.short_names(with_plugins=False))}")

    @classmethod
    def held_by(cls: type[P], owner: SimObject, name: str) -> P:
        """Returns the policy in an instantiated object's parameter. One that is held by its name is built here."""
        value = getattr(owner, name)
        policy = cls.coerce(value)
        assert isinstance(policy, cls)
        if policy is not value:
            policy._parent = owner
            policy._name = name
            policy._simulation = owner.simulation
            policy._component = policy.create(owner.simulation)
        elif policy._parent is not owner:
            raise ConfigError(f"{owner}.{name} is already {policy}; each DRAM needs one of its own")
        return policy


def _parse(kind: type[DramPolicy], value: object) -> DramPolicy | str:
    policy: DramPolicy = Param.Object(kind).value_type.parse(value)
    is_stateless = vars(type(policy)).get("stateless", False)
    return kind.shorten(type(policy).__name__) if is_stateless else policy


def _show(value: DramPolicy | str) -> str:
    return value if isinstance(value, str) else value.path()
