"""What prefetchers and policies share: each is the parameter of a cache or a DRAM, and is one file of its package."""

from __future__ import annotations

import importlib
import pkgutil
import re
from typing import ClassVar, TypeVar

from archsim.config.simobject import SimObject, simobject_class, simobject_names
from archsim.core.errors import ConfigError, excerpt, suggestion
from archsim.runtime.counting import Counting
from archsim.stats.kinds import Scalar, Vector

P = TypeVar("P", bound="Part")

_WORD_BOUNDARY = "(?<=[a-z])(?=[A-Z])"  # Within a class's name.


class Part(Counting):
    """The base of a model's exchangeable parts, which a user may select by a short name.

    For example, NextLinePrefetcher is `next-line`, and TreePLRURP is `tree-plru`.
    """

    abstract = True
    parameter_only = True
    suffix: ClassVar[str]  # The ending of the subclasses' names, which the short names leave out.

    def __init_subclass__(cls) -> None:
        """Puts the counts into the state of a class that declares any. Other parts may have no state at all."""
        super().__init_subclass__()
        if any(isinstance(statistic, (Scalar, Vector)) for statistic in vars(cls).get("statistics", ())):
            cls.state = (*vars(cls).get("state", ()), "_statistic_counts")

    @classmethod
    def shorten(cls, name: str) -> str:
        """Returns the short name of the subclass that has this name."""
        return re.sub(_WORD_BOUNDARY, "-", name.removesuffix(cls.suffix)).lower()

    @classmethod
    def short_names(cls, with_plugins: bool = True) -> dict[str, str]:
        """Returns the class's name for each short name, among its subclasses and the plugins with its suffix.

        Without `with_plugins`, it lists only archsim's own classes, whatever a script has defined by then.
        """
        known = simobject_names(cls, only_built_in=not with_plugins)
        return {cls.shorten(name): name for name in sorted(known) if name.endswith(cls.suffix)}

    @classmethod
    def coerce(cls, value: object) -> object:
        """Turns a short name into an object, ignoring case, hyphens and underscores. Other values pass unchanged."""
        if not isinstance(value, str):
            return value
        for with_plugins in (False, True):  # Looking for plugins takes a while.
            known = cls.short_names(with_plugins)
            for short, name in known.items():
                if _plain(short) == _plain(value):
                    return simobject_class(name, cls)()
        if value.removesuffix("()") in simobject_names(cls):
            return value
        raise ValueError(f"there is no {cls.__name__} called {excerpt(value)}{suggestion(value, known)}")

    def require(self, *methods: str) -> None:
        """Raises ConfigError unless the class, which is written in Python, defines these methods."""
        for method in methods:
            if not hasattr(type(self), method):
                raise ConfigError(f"{self}: {type(self).__name__} must define {method}()")


class CachePart(Part):
    """The base of a cache's prefetcher and of its replacement policy."""

    abstract = True

    @property
    def cache(self) -> SimObject:
        """The cache whose part this is, which has a `line_size`, an `assoc` and `sets()`."""
        if self._parent is None:
            raise ConfigError(f"{self} has not been given to a cache")
        return self._parent


def classes_in(package: str, base: type[P]) -> dict[str, type[P]]:
    """Imports every module of a package, and returns the subclasses of `base` in them by name.

    A new prefetcher or policy is therefore one new file, and needs no line anywhere else.
    """
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = [importlib.import_module(f"{package}.{module.name}") for module in found]
    return {
        name: cls
        for module in modules
        for name, cls in vars(module).items()
        if isinstance(cls, type) and issubclass(cls, base)
    }


def _plain(short_name: str) -> str:
    return re.sub("[-_]", "", short_name.lower())
