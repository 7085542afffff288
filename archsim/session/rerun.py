"""`archsim config.json`: repeats a run from its record."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import archsim.objects  # noqa: F401 (a record names classes, which must therefore be defined)
from archsim.config.describe import FORMAT_VERSION
from archsim.config.rebuild import rebuild
from archsim.config.simobject import SimObject, simobject_class
from archsim.core.errors import InputError
from archsim.core.events import LAST_TICK
from archsim.core.version import VERSION
from archsim.io.notices import announce_code, notify
from archsim.io.reading import compile_python, file_digest, read_text
from archsim.runtime.instance import Instance, instantiate, observed_by, observer
from archsim.runtime.run_files import trace_writers
from archsim.session.session import Session
from archsim.session.trace_paths import RecordedPath
from archsim.workloads.catalog import WORKLOADS
from archsim.workloads.kernel_file import load_workload_file

MAX_BYTES = 2**26


class _Reached(BaseException):
    pass


class _StopAtInstantiate:
    def starting(self, root: object) -> NoReturn:
        raise _Reached

    def check_running(self, instance: object) -> None: ...
    def started(self, instance: object) -> None: ...


class Record:
    """A config.json, with its inputs found and checked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._tree = json.loads(read_text(path, MAX_BYTES))
            if self._tree["format"] != "archsim-config" or str(self._tree["version"]) != str(FORMAT_VERSION):
                raise InputError(path, None, f"this release reads version {FORMAT_VERSION} of archsim's config.json")
            self._run: dict[str, Any] = self._tree.get("run", {})
            self._inputs = {entry["path"]: self._find(entry) for entry in self._run.get("inputs", [])}
        except json.JSONDecodeError as error:
            raise InputError(path, error.lineno, f"this is not valid JSON: {error.msg}") from None
        except (KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(path, None, "this is not a config.json that archsim wrote") from None
        if self._run.get("archsim", VERSION) != VERSION:
            print(f"archsim: {path} is from release {self._run['archsim']}; numbers may differ", file=sys.stderr)

    def replay(self) -> None:
        """Builds the tree, and dumps, resets and stops at the ticks at which the run did."""
        try:
            if self._run.get("command"):
                self._define_classes(*(self._inputs.get(word, word) for word in self._run["command"]))
            root = rebuild(self._tree, self._make, self._inputs)
            for member in trace_writers(root.descendants()):
                member.trace_out = RecordedPath(member.trace_out)
            instance = instantiate(self._inputs.get(self._run.get("restore")), root=root)
            steps = list(self._steps(instance, restored=self._run.get("restore") is not None))
        except (KeyError, TypeError, AttributeError, ValueError, IndexError, ImportError) as error:
            raise InputError(self._path, None, f"the run cannot be rebuilt: {error}") from None
        for tick, action in steps:
            if tick is not None:  # It is None for what came before the first simulate().
                instance.simulate(max(0, tick - instance.now))
            if not instance.finished or tick in (None, LAST_TICK):  # Other timing may end the run earlier.
                action()

    def _steps(self, instance: Instance, restored: bool) -> Iterator[tuple[int | None, Callable[[], object]]]:
        """--stats-period, --restore and --max-tick take the place of what the record says of those."""
        session = observer()
        flagged = isinstance(session, Session) and session.settings and session.settings.stats_period
        actions: dict[str, Callable[..., object]] = {
            "dump": instance.dump_stats,
            "reset": instance.reset_stats,
            "period": (lambda _: None) if flagged else instance.periodic_dump,
            "stop": lambda: None,
        }
        for tick, name, *arguments in self._run.get("steps", [[LAST_TICK, "stop"]]):
            if name == "stop" and instance.max_tick is not None:
                yield LAST_TICK, actions[name]
            elif restored or (tick or 0) >= instance.now:
                yield tick, partial(actions[name], *arguments)

    def _define_classes(self, script: str, *arguments: str) -> None:
        """Runs the script that defines some of the models, up to its first `instantiate`."""
        announce_code(script, self._path)
        sys.argv = [script, *arguments]
        sys.path.insert(0, str(Path(script).parent))
        namespace = vars(sys.modules["__main__"])
        namespace["__file__"] = script
        with suppress(_Reached), observed_by(_StopAtInstantiate()):
            exec(compile_python(Path(script)), namespace)

    def _make(self, entry: dict[str, Any]) -> SimObject:
        source = self._run.get("sources", {}).get(entry["path"])
        if source and source in self._inputs:
            if not WORKLOADS.ships(Path(self._inputs[source])):
                announce_code(self._inputs[source], self._path)
            return load_workload_file(Path(self._inputs[source]))
        if source:
            if file := self._inputs.get(self._run.get("modules", {}).get(source)):
                announce_code(file, self._path)
                sys.path.insert(0, str(Path(file).parents[source.count(".") + (Path(file).stem == "__init__")]))
            __import__(source)
        # An older record does not say which objects are the script's. Then each class that the script defines counts.
        from_script = self._run.get("command") and entry["path"] in self._run.get("from_script", [entry["path"]])
        return simobject_class(entry["type"], SimObject, source or ("__main__" if from_script else None))()

    def _find(self, entry: dict[str, str]) -> str:
        """An input, as it was named from here, or where it was."""
        found = {path: file_digest(path) for path in (entry["path"], entry["absolute"])}
        for path, digest in found.items():
            if digest == entry["sha256"]:
                return path
        shipped = WORKLOADS.library / Path(entry["path"]).name
        recorded = Path(entry["absolute"])
        if shipped.is_file() and (WORKLOADS.ships(recorded) or recorded.parent.name == "workload_library"):
            if file_digest(shipped) != entry["sha256"]:
                notify(f"{shipped.name} comes with archsim, and has changed since that run; numbers may differ")
            return str(shipped)
        cause = "has changed since that run" if any(found.values()) else "is missing"
        raise InputError(self._path, None, f"the input {entry['path']} ({entry['absolute']}) {cause}")
