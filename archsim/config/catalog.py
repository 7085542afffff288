"""Finds a machine or a workload by name or by file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from archsim.config import built_in, plugins
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError, excerpt, suggestion
from archsim.io.guard import current_guard
from archsim.io.notices import announce_code
from archsim.io.reading import is_file

S = TypeVar("S", bound=SimObject)
MAX_BASES = 8  # Files in a chain, each of which names the next as its `base`.
_SUFFIXES = (".yaml", ".yml", ".py")


@dataclass(frozen=True)
class Catalog(Generic[S]):
    """The machines, or the workloads, that a user can name: classes, shipped files, and plugins."""

    noun: str  # "machine" or "workload".
    base: type[S]  # The class of everything that it loads.
    classes: Mapping[str, str]  # The names that stand for a class with its defaults, each with the class's own name.
    library: Path  # The folder of shipped files, each known by its stem.
    load_python: Callable[[Path], S] | None = None  # Loads a Python file. None if only YAML is allowed.

    def names(self) -> list[str]:
        """Returns every name in the catalog, with those that plugins offer."""
        return sorted({*self.own_names(), *plugins.offered(self.noun)})

    def own_names(self) -> list[str]:
        """Returns the names that come with archsim."""
        return sorted([*self.classes, *self._shipped()])

    def own_classes(self) -> list[type[S]]:
        """Imports and returns the classes that names stand for."""
        return [self._class_of(name) for name in self.classes]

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

    def load_for_parameter(self, name: str) -> S:
        """Does as `load`, but raises ValueError, to which a parameter adds its own path."""
        try:
            return self.load(name)
        except ConfigError as error:
            raise ValueError(str(error)) from None

    def _class_of(self, name: str) -> type[S]:
        cls: type[S] = built_in.load(self.classes[name])
        return cls

    def _shipped(self) -> dict[str, Path]:
        """Returns the library's files by their stems."""
        files = [path for path in self.library.iterdir() if path.suffix in _SUFFIXES]
        return {path.stem: path for path in files if not path.name.startswith("_")}

    def _load(self, name: str, folder: Path, depth: int, named_by: str | Path | None) -> S:
        """Looks for a name among the classes, the shipped files, the plugins, and the files in `folder`, in turn."""
        if depth > MAX_BASES:
            raise ValueError(f"'base' leads through more than {MAX_BASES} files, or in a circle")
        if name in self.classes:
            return self._class_of(name)()
        shipped = self._shipped()
        path = shipped.get(name, folder / name)
        if name not in shipped and (entry := plugins.offered(self.noun).get(name)):
            offer = plugins.load(entry, self.base, Path)
            if not isinstance(offer, Path):
                made: S = offer()
                return made
            path = offer
        if not is_file(path) and Path(name).parent.name in ("", "workloads"):
            # A path into the repository, as the manual writes it, also works where archsim is only installed.
            path = next((file for file in shipped.values() if file.name == Path(name).name), path)
        if not is_file(path):
            if path.suffix in _SUFFIXES or "/" in name:
                raise ValueError(f"{path}: there is no such file")
            raise ValueError(f"there is no {self.noun} {excerpt(name)}{suggestion(name, self.names())}")
        return self._load_file(path, depth, named_by)

    def _load_file(self, path: Path, depth: int, named_by: str | Path | None) -> S:
        if path.suffix.lower() != ".py":
            from archsim.config.yaml_file import load_yaml  # PyYAML is slow to import.

            return load_yaml(
                path, lambda base, folder: self._load(base, folder, depth + 1, path), shipped=self.ships(path)
            )
        if self.load_python is None:
            raise ValueError(f"{path}: a {self.noun} is a name or a YAML file; wire one by hand in a script")
        current_guard().note_input(path)
        if named_by and not self.ships(path):
            announce_code(path, named_by)
        return self.load_python(path)
