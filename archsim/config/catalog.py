"""Finds a machine or a workload by name or by file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from archsim.config import plugins
from archsim.config.simobject import SimObject
from archsim.config.yaml_file import load_yaml
from archsim.core.errors import ConfigError, excerpt, suggestion
from archsim.io.guard import current_guard
from archsim.io.notices import announce_code
from archsim.io.reading import is_file

S = TypeVar("S", bound=SimObject)
MAX_BASES = 8
_YAML = (".yaml", ".yml")


@dataclass(frozen=True)
class Catalog(Generic[S]):
    noun: str
    base: type[S]
    classes: Mapping[str, Callable[[], S]]  # The names that stand for a class with its defaults.
    library: Path  # The folder of shipped files, each known by its stem.
    load_python: Callable[[Path], S] | None = None

    def names(self) -> list[str]:
        return sorted({*self.own_names(), *plugins.offered(self.noun)})

    def own_names(self) -> list[str]:
        return sorted([*self.classes, *self._shipped()])

    def ships(self, path: Path) -> bool:
        """Returns whether a file is one of those that come with archsim."""
        return path.resolve().parent == self.library.resolve()

    def load(self, name: str, named_by: str | Path | None = None) -> S:
        """Returns a new object, from a name in the catalog or the path of a file.

        `named_by` is the data file from which the name comes, if the user did not give it.
        """
        try:
            return self._load(name, Path(), 0, named_by)
        except ValueError as error:
            raise ConfigError(str(error)) from None

    def _shipped(self) -> dict[str, Path]:
        files = [p for p in self.library.iterdir() if p.suffix in (*_YAML, ".py") and p.name[0] != "_"]
        return {path.stem: path for path in files}

    def _load(self, name: str, folder: Path, depth: int, named_by: str | Path | None) -> S:
        if depth > MAX_BASES:
            raise ValueError(f"'base' leads through more than {MAX_BASES} files, or in a circle")
        if name in self.classes:
            return self.classes[name]()
        shipped = self._shipped()
        path = shipped.get(name, folder / name)
        if name not in shipped and (entry := plugins.offered(self.noun).get(name)):
            offer = plugins.load(entry, self.base, Path)
            if not isinstance(offer, Path):
                made: S = offer()
                return made
            path = offer
        if not is_file(path) and Path(name).parent.name in ("", "workloads"):
            path = next((file for file in shipped.values() if file.name == Path(name).name), path)
        if not is_file(path):
            if path.suffix in (*_YAML, ".py") or "/" in name:
                raise ValueError(f"{path}: there is no such file")
            raise ValueError(f"there is no {self.noun} {excerpt(name)}{suggestion(name, self.names())}")
        if path.suffix.lower() != ".py":
            return load_yaml(
                path, lambda base, beside: self._load(base, beside, depth + 1, path), shipped=self.ships(path)
            )
        if self.load_python is None:
            raise ValueError(f"{path}: a {self.noun} is a name or a YAML file; wire one by hand in a script")
        current_guard().note_input(path)
        if named_by and not self.ships(path):
            announce_code(path, named_by)
        return self.load_python(path)
