"""Finds a class by the name that a flag, a YAML file or `Param.Name` gives."""

import weakref
from typing import TypeVar

from archsim.config import built_in, plugins
from archsim.core.errors import suggestion
from archsim.io.notices import notify

T = TypeVar("T")


def is_built_in(cls: type) -> bool:
    """Returns whether archsim itself defines a class, and not a script or a plugin."""
    return cls.__module__.startswith("archsim.") and not has_gem5s_name(cls)


def has_gem5s_name(cls: type) -> bool:
    """Returns whether a class is one of `m5`'s, which share names with built-in classes and need their module."""
    return cls.__module__.startswith("archsim.gem5.")


def is_abstract(cls: type) -> bool:
    """Returns whether a class sets `abstract` in its own body. The mark is not inherited."""
    return bool(vars(cls).get("abstract"))


class ClassRegistry:
    """The subclasses of `root`, by name. Several may share a name, as when a notebook runs a cell twice."""

    def __init__(self, root: type) -> None:
        self._root = root
        self._classes: dict[str, list[weakref.ref[type]]] = {}  # The newest of each name comes first.
        self._by_module: dict[tuple[str | None, str], type] = {}  # Those that have gem5's names.

    def add(self, cls: type) -> None:
        """Registers a class, without keeping it alive."""
        if has_gem5s_name(cls):
            self._by_module[cls.__module__, cls.__name__] = cls
        else:
            self._classes[cls.__name__] = [weakref.ref(each) for each in (cls, *self._named(cls.__name__))]

    def find(self, name: str, base: type[T], module: str | None = None, allow_abstract: bool = False) -> type[T]:
        """Returns the subclass of `base` with this name, or raises ValueError.

        Of several, it takes the one that `module` defines, or else archsim's own, or a plugin's, or the newest. So a
        class that a script defines never changes what a preset means.
        """
        if (module, name) in self._by_module:
            return self._by_module[module, name]
        built_in.load(name)

        def fits(cls: type) -> bool:
            return issubclass(cls, base) and (allow_abstract or not is_abstract(cls))

        candidates: list[type[T]] = list(filter(fits, self._named(name)))
        preferred = [cls for cls in candidates if cls.__module__ == module]
        preferred += [cls for cls in candidates if is_built_in(cls)]
        if preferred:
            return preferred[0]
        if entry := plugins.offered("object").get(name):
            offered: type[T] = plugins.load(entry, self._root)
            if fits(offered):
                return offered
        if not candidates:
            built_in.load_all()  # Any of them may be the one that was meant.
            hint = suggestion(name, set(self.names(base)) - {name})
            raise ValueError(f"there is no {base.__name__} called '{name}'{hint}")
        return candidates[0]

    def find_for_user(self, name: str, base: type[T]) -> type[T]:
        """Returns the class that `find` does, and warns if it hides a class of the user's own with that name."""
        chosen = self.find(name, base)
        for cls in self._concrete(name, base):
            if is_built_in(chosen) and not is_built_in(cls):
                notify(
                    f"'{name}' is archsim's own class, not the one in {cls.__module__}; rename that one to select it"
                )
        return chosen

    def names(self, base: type, only_built_in: bool = False) -> list[str]:
        """Returns the names of the subclasses of `base` that can be instantiated, among those defined so far.

        Unless `only_built_in` is set, it adds every object that a plugin offers, since only importing one would reveal
        its base.
        """
        fitting = [name for name in list(self._classes) if self._concrete(name, base)]
        if only_built_in:
            return [name for name in fitting if any(map(is_built_in, self._concrete(name, base)))]
        return [*fitting, *(name for name in plugins.offered("object") if not self._named(name))]

    def _named(self, name: str) -> list[type]:
        return [cls for reference in self._classes.get(name, ()) if (cls := reference())]

    def _concrete(self, name: str, base: type[T]) -> list[type[T]]:
        return [cls for cls in self._named(name) if issubclass(cls, base) and not is_abstract(cls)]
