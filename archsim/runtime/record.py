"""What a run's config.json holds beside the tree, so that the run can be repeated."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from archsim.config.registry import has_gem5s_name
from archsim.config.simobject import SimObject
from archsim.core.version import VERSION
from archsim.io.guard import Guard
from archsim.io.own_files import is_own
from archsim.io.reading import digest, file_digest
from archsim.runtime.run_files import guard_files, input_files


class RunRecord:
    """A run's inputs, the sources of its classes, and its dumps and resets. Making one also guards those inputs."""

    def __init__(self, objects: Sequence[SimObject], checkpoint: Path | None) -> None:
        self.steps: list[tuple[object, ...]] = []  # Each dump, reset and the like: tick, name, arguments.
        self.inputs: dict[str, str] = {}  # Each file as it was named, with its SHA-256.
        self._absolute: dict[str, str] = {}
        self._restore = str(checkpoint) if checkpoint else None
        self._sources: dict[str, str] = {}  # For objects whose class is not ours: its file or its module.
        self._modules: dict[str, str] = {}  # The files of those modules that are not installed.
        self._command: list[str] | None = None
        self._from_script: list[str] = []  # The objects whose class the script defines.
        # The tree's description lists children in another order than that in which they are created and reported.
        self._child_order = {member.path(): list(member._children) for member in objects if len(member._children) > 1}
        self.add_input(self._restore)
        for member in objects:
            for path in input_files(member):
                self.add_input(path)
            module = type(member).__module__
            if source := getattr(member, "_source_file", None):
                self._sources[member.path()] = source
                self.add_input(source)
            elif module == "__main__":
                self._from_script.append(member.path())
                self._command = list(sys.argv)  # Only the script itself can define that class again.
                self.add_input(self._command[0])
            elif has_gem5s_name(type(member)):
                self._sources[member.path()] = module
            elif not module.startswith("archsim."):
                self._sources[member.path()] = module
                file = getattr(sys.modules.get(module), "__file__", None)
                if file and "site-packages" not in Path(file).parts:
                    self._modules[module] = file
                    self.add_input(file)
        guard_files(objects, self.inputs, checkpoint)

    def describe(self, seed: int, stop: int | None) -> dict[str, object]:
        """Returns the record as JSON. `stop` is the tick at which the run stopped."""
        return {
            "archsim": VERSION,
            "seed": seed,
            "inputs": [{"path": p, "absolute": self._absolute[p], "sha256": d} for p, d in self.inputs.items()],
            "restore": self._restore,
            "sources": self._sources,
            "modules": self._modules,
            "command": self._command,
            **({"from_script": self._from_script} if self._command else {}),
            "child_order": self._child_order,
            "steps": [*self.steps, (stop, "stop")],
        }

    def users_code_digest(self) -> str:
        """Returns a digest of the user's files that define the objects' classes, as they were when the run began."""
        files = {*self._sources.values(), *self._modules.values(), *(self._command or [])[:1]}
        return digest(
            sorted(self.inputs[file] for file in files & self.inputs.keys() if not is_own(self._absolute[file]))
        )

    def note_inputs(self, guard: Guard) -> None:
        """Protects the inputs from results that are saved later, outside any command."""
        for path, absolute in self._absolute.items():
            if path != self._restore:
                guard.note_input(absolute)

    def add_input(self, path: str | None) -> None:
        """Notes a file that the run reads."""
        if path and path not in self.inputs and (sha256 := file_digest(path)):
            self.inputs[path] = sha256
            self._absolute[path] = str(Path(path).absolute())
