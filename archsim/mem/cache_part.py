"""What replacement policies and prefetchers share: each is a cache's parameter, and is one file of its package."""

from __future__ import annotations

import importlib
import pkgutil
import re
from typing import Any, ClassVar

from archsim.config.simobject import SimObject, simobject_class, simobject_names
from archsim.core.errors import ConfigError, excerpt, suggestion


class CachePart(SimObject):
    """Besides its class's name it has a short one: NextLinePrefetcher is `next-line`, and TreePLRURP `tree-plru`."""

    abstract = True
    parameter_only = True
    suffix: ClassVar[str]

    @property
    def cache(self) -> Any:
        """The cache whose part this is."""
        return self._parent

    @classmethod
    def short_names(cls, with_plugins: bool = True) -> dict[str, str]:
        """Of this class's subclasses and the plugins that are named like them, each with the name of its class."""
        names = sorted(name for name in simobject_names(cls, with_plugins) if name.endswith(cls.suffix))
        return {re.sub("(?<=[a-z])(?=[A-Z])", "-", name.removesuffix(cls.suffix)).lower(): name for name in names}

    @classmethod
    def coerce(cls, value: object) -> object:
        if not isinstance(value, str) or value.removesuffix("()") in simobject_names(cls):
            return value
        known = cls.short_names()
        for short, name in known.items():
            if short.replace("-", "") == re.sub("[-_]", "", value.lower()):
                return simobject_class(name, cls)()
        raise ValueError(f"there is no {cls.__name__} called {excerpt(value)}{suggestion(value, known)}")

    def require(self, *methods: str) -> None:
        """For a subclass in Python."""
        for method in methods:
            if not hasattr(type(self), method):
                raise ConfigError(f"{self}: {type(self).__name__} must define {method}()")


def classes_in(package: str, base: type[CachePart]) -> dict[str, type[CachePart]]:
    """Imports every module of a package, so that a new file needs no line anywhere else."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = [importlib.import_module(f"{package}.{module.name}") for module in found]
    return {
        name: cls
        for module in modules
        for name, cls in vars(module).items()
        if isinstance(cls, type) and issubclass(cls, base)
    }
