"""A user's Python file as a workload: `--workload my_kernel.py`."""

from __future__ import annotations

import inspect
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from archsim.config.param import Param
from archsim.config.parameter import Parameter
from archsim.config.system import Workload
from archsim.core.errors import InputError, KernelFault, excerpt
from archsim.io.reading import compile_python
from archsim.program import Kernel, Launch, Memory, ProgramWorkload, SimArray

_FLAG_TYPES: dict[Any, Any] = {
    key: declare
    for kind, declare in ((int, Param.Int), (float, Param.Float), (bool, Param.Bool), (str, Param.String))
    for key in (kind, kind.__name__)
}


class KernelFile(ProgramWorkload):
    """Runs the kernel `main` of a file, with the arrays that the file's `setup` allocates."""

    abstract = True

    _main: Kernel[..., Any]
    _namespace: Mapping[str, Any]
    _file: Path

    def load(self, memory: Memory) -> Launch:
        self._arguments = {name: getattr(self, name) for name in self._parameters}
        made = self._call("setup", {**self._arguments, "memory": memory})
        made = {} if made is None else made
        if not isinstance(made, Mapping):
            raise InputError(self._file, self._line("setup"), f"setup() must return a dict, not {excerpt(made)}")
        self._arguments.update(made)
        wanted = inspect.signature(self._main.function).parameters
        checked = inspect.signature(self._namespace["check"]).parameters if "check" in self._namespace else {}
        for name in made:
            if name in self._parameters and made[name] != getattr(self, name):
                raise InputError(self._file, self._line("setup"), f"setup() overrides the flag for '{name}'")
            if name not in wanted and name not in checked:
                raise InputError(self._file, self._line("setup"), f"setup() returns '{name}', which nothing takes")
        return Launch(self._main, **{name: self._arguments[name] for name in wanted if name in self._arguments})

    def finished(self) -> None:
        arguments = {name: _on_host(argument) for name, argument in self._arguments.items()}
        try:
            verdict = self._call("check", {**arguments, "result": self.result})
        except AssertionError as error:
            inside = traceback.extract_tb(error.__traceback__)[2]  # Below this method and `_call`.
            cause = f": {error}" if str(error) else ""
            raise KernelFault(f"{inside.filename}:{inside.lineno}: check() failed{cause}") from None
        if verdict is not None and not np.all(verdict):
            raise KernelFault(f"{self._file}:{self._line('check')}: check() returned {excerpt(verdict)}")

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        return [] if self.result is None else [("result", str(self.result))]

    def _call(self, name: str, available: Mapping[str, Any]) -> Any:
        """Calls one of the file's functions, if it has it, with the arguments that it names."""
        if name not in self._namespace:
            return None
        wanted = inspect.signature(self._namespace[name]).parameters
        for parameter in wanted.values():
            if parameter.name not in available and parameter.default is parameter.empty:
                cause = f"{name}() takes '{parameter.name}', but there is only {', '.join(available)}"
                raise InputError(self._file, self._line(name), cause)
        return self._namespace[name](**{key: available[key] for key in wanted if key in available})

    def _line(self, function: str) -> int:
        return int(self._namespace[function].__code__.co_firstlineno)


def _on_host(argument: Any) -> Any:
    if isinstance(argument, tuple) and hasattr(argument, "_make"):
        return argument._make(map(_on_host, argument))
    return argument.values if isinstance(argument, SimArray) else argument


def load_workload_file(path: Path) -> Workload:
    """The Workload subclass that a file defines, or else its kernel `main`, or else its only kernel."""
    module = types.ModuleType(f"archsim_workload_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # For annotations. A file of the same name replaces it.
    sys.path.insert(0, str(path.parent))  # As for a script, its neighbours can be imported.
    try:
        exec(compile_python(path), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    own = {name: item for name, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__}
    classes = [item for item in own.values() if isinstance(item, type) and issubclass(item, Workload)]
    classes = [cls for cls in classes if not any(other is not cls and issubclass(other, cls) for other in classes)]
    if len(classes) > 1:
        raise InputError(path, None, f"it defines the workloads {' and '.join(c.__name__ for c in classes)}; keep one")
    if classes:
        return _from_file(classes[0], path)
    kernels = [item for item in own.values() if isinstance(item, Kernel)]
    main = vars(module).get("main", kernels[0] if len(kernels) == 1 else None)
    if not isinstance(main, Kernel):
        raise InputError(
            path, None, "it needs a @kernel called main, or a subclass of ProgramWorkload or GraphWorkload"
        )
    hooks = {name: vars(module)[name] for name in ("setup", "check") if name in vars(module)}
    for name, hook in hooks.items():
        if not inspect.isfunction(hook) and hook is not main:
            raise InputError(path, None, f"'{name}' runs on the host, so it must be a plain function")
    hooks = {name: hook for name, hook in hooks.items() if hook is not main}
    members: dict[str, Any] = {"__doc__": module.__doc__, "_main": main, "_namespace": hooks, "_file": path}
    for function in (main.function, *([hooks["setup"]] if "setup" in hooks else [])):
        _add_flags(members, function)
    return _from_file(type("KernelWorkload", (KernelFile,), members), path)


def _from_file(cls: type[Workload], path: Path) -> Workload:
    workload = cls()
    workload._source_file = str(path)  # For the run's record.
    return workload


def _add_flags(members: dict[str, Any], function: Callable[..., Any]) -> None:
    """Each argument that has a plain default becomes a parameter, and so a flag."""
    for name, argument in inspect.signature(function).parameters.items():
        declare = _FLAG_TYPES.get(argument.annotation) or _FLAG_TYPES.get(type(argument.default))
        if declare is None or argument.default is argument.empty:
            continue
        earlier: Parameter[Any] | None = members.get(name)
        where = members["_file"], function.__code__.co_firstlineno
        if hasattr(KernelFile, name) or name in ("memory", "result"):
            raise InputError(*where, f"'{name}' has another meaning for a workload; rename that argument")
        if earlier and earlier.default != argument.default:
            raise InputError(*where, f"'{name}' has two different defaults")
        members[name] = declare(argument.default, f"The argument '{name}' of {function.__name__}()")
