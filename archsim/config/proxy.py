"""`Parent.clock` and `Parent.any`: parameter values that are found further up the tree."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from archsim.core.errors import suggestion

if TYPE_CHECKING:
    from archsim.config.simobject import SimObject


@dataclass(frozen=True)
class Proxy:
    """Stands for the nearest ancestor's parameter or child `name`, or, for `any`, its object of a type."""

    name: str

    def __repr__(self) -> str:
        return f"Parent.{self.name}"

    def resolve(self, asker: SimObject, wanted: type | None) -> Any:
        """Raises ValueError if nothing, or more than one thing, fits."""
        if self.name != "any":
            names: set[str] = set()
            for ancestor in asker.ancestors():
                names.update(ancestor.member_names())
                if self.name in names:
                    return getattr(ancestor, self.name)
            raise ValueError(f"nothing above it has '{self.name}'{suggestion(self.name, names)}")
        if wanted is None:
            raise ValueError("only a parameter that holds a SimObject can be found by type")
        for ancestor in asker.ancestors():
            found = [o for o in (ancestor, *ancestor.children()) if isinstance(o, wanted) and o is not asker]
            if len(found) > 1:
                raise ValueError(f"it could mean {found[0]} or {found[1]}")
            if found:
                return found[0]
        raise ValueError(f"no {wanted.__name__} is attached to anything above it")


class _Parent:
    def __getattr__(self, name: str) -> Proxy:
        if name.startswith("_"):
            raise AttributeError(name)
        return Proxy(name)


Parent = _Parent()
