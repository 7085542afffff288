"""A user's Python file as a workload: `--workload my_kernel.py`.

The file defines either a subclass of Workload, or a kernel `main` with up to two plain functions, its hooks:

    setup(memory, ...)    allocates arrays, and returns them in a dict by the names of main's arguments
    check(result, ...)    asserts, after the run, that the arrays and main's result are right, and may return
                          a dict of numbers, which become statistics

All three get their arguments by name. An argument of `main` or `setup` that has a default becomes a flag.
If `setup` has an argument `seed`, it gets the run's seed, and `check` can take that too.
"""

from __future__ import annotations

import inspect
import numbers
import re
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from archsim.config.param import Declare, Param
from archsim.config.parameter import Parameter
from archsim.config.system import Workload
from archsim.core.errors import InputError, KernelFault, excerpt
from archsim.program import Kernel, Launch, Matrix, Memory, ProgramWorkload, Ragged, SimArray
from archsim.stats.kinds import Line, Statistic, Window
from archsim.workloads.python_file import run_as_module

UserValue: TypeAlias = Any  # Whatever the user's file defines, takes or returns.
Hooks: TypeAlias = Mapping[str, types.FunctionType]  # Those of `setup` and `check` that a file has.

_HOOK_NAMES = ("setup", "check")
_HOOK_ARGUMENTS = ("memory", "result")  # The workload supplies these itself.
_SEED = "seed"
_HOOK_FRAME = 2  # In the traceback of a failed check, below `finished` and `_call_hook`.
# How a flag of each type is declared. An annotation is text under `from __future__ import annotations`.
_FLAG_TYPES: dict[type | str, Declare[UserValue]] = {
    int: Param.Int,
    "int": Param.Int,
    float: Param.Float,
    "float": Param.Float,
    bool: Param.Bool,
    "bool": Param.Bool,
    str: Param.String,
    "str": Param.String,
}


class _ReturnedByCheck(Statistic):
    """The numbers that a file's `check` has returned. Each is a statistic under its own name."""

    def lines(self, window: Window) -> Iterator[Line]:
        for name, value in window.owner._returned.items():
            yield Line(name, value, self.description, self.unit)


class KernelFile(ProgramWorkload):
    """Runs the kernel `main` of a file, with the arrays that the file's `setup` allocates."""

    abstract = True

    state = ("_returned",)

    statistics = (_ReturnedByCheck("checked", "A number that check() returned, under its own name", "Count"),)

    # `load_workload_file` makes a subclass for each file, with these and a parameter for each flag.
    _main: Kernel[..., UserValue]
    _hooks: Hooks
    _file: Path

    def load(self, memory: Memory) -> Launch:
        """Runs the file's `setup`, and launches `main` with the flags and arrays that it names."""
        self._returned: dict[str, float] = {}
        flags = {name: getattr(self, name) for name in self._parameters}
        self._arguments = flags | self._run_setup(flags, memory)
        names = inspect.signature(self._main.function).parameters
        return Launch(self._main, **{name: self._arguments[name] for name in names if name in self._arguments})

    def finished(self) -> None:
        """Runs the file's `check`, and raises KernelFault if an assertion fails or it returns something false."""
        arguments = {name: _as_numpy(argument) for name, argument in self._arguments.items()}
        try:
            verdict = self._call_hook("check", {**arguments, "result": self.result})
        except AssertionError as error:
            frame = traceback.extract_tb(error.__traceback__)[_HOOK_FRAME]
            cause = f": {error}" if str(error) else ""
            raise KernelFault(f"{frame.filename}:{frame.lineno}: check() failed{cause}") from None
        if isinstance(verdict, Mapping):
            self._returned = {name: self._statistic(name, value) for name, value in verdict.items()}
        elif verdict is not None and not np.all(verdict):
            raise KernelFault(f"{self._file}:{self._line_of('check')}: check() failed: it returned {excerpt(verdict)}")

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        rows = [] if self.result is None else [("result", str(self.result))]
        if self._returned:
            rows.append(("check", ", ".join(f"{name} {value:.12g}" for name, value in self._returned.items())))
        return rows

    def _statistic(self, name: UserValue, value: UserValue) -> float:
        """Returns one of `check`'s statistics as a Python number, and refuses a bad name or value."""
        line = self._line_of("check")
        taken = {each.name for each in self.declared_statistics() if not isinstance(each, _ReturnedByCheck)}
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or name in taken:
            cause = f"check() returns {excerpt(name)}; a statistic's name is one word, and not one of archsim's own"
            raise InputError(self._file, line, cause)
        if isinstance(value, (numbers.Integral, np.bool_)):
            return int(value)
        if not isinstance(value, numbers.Real):
            raise InputError(self._file, line, f"check() returns {excerpt(value)} for '{name}', which is no number")
        return float(value)

    def _run_setup(self, flags: Mapping[str, UserValue], memory: Memory) -> dict[str, UserValue]:
        """Returns the arguments that the file's `setup` makes, and refuses one that changes a flag or is unused."""
        made = self._call_hook("setup", {**flags, "memory": memory})
        if made is None:
            return {}
        line = self._line_of("setup")
        if not isinstance(made, Mapping):
            raise InputError(self._file, line, f"setup() must return a dict, not {excerpt(made)}")
        taken = set(inspect.signature(self._main.function).parameters)
        if "check" in self._hooks:
            taken.update(inspect.signature(self._hooks["check"]).parameters)
        for name, value in made.items():
            if name in flags and value != flags[name]:
                raise InputError(self._file, line, f"setup() overrides the flag for '{name}'")
            if name not in taken:
                raise InputError(self._file, line, f"setup() returns '{name}', which nothing takes")
        return dict(made)

    def _call_hook(self, name: str, available: Mapping[str, UserValue]) -> UserValue:
        """Calls `setup` or `check` with the available arguments that it names. Returns None if the file lacks it."""
        if name not in self._hooks:
            return None
        if "setup" in self._hooks and _SEED in inspect.signature(self._hooks["setup"]).parameters:
            available = {_SEED: self.simulation.seed, **available}
        parameters = inspect.signature(self._hooks[name]).parameters
        for parameter in parameters.values():
            if parameter.name not in available and parameter.default is parameter.empty:
                cause = f"{name}() takes '{parameter.name}', but there is only {', '.join(available)}"
                raise InputError(self._file, self._line_of(name), cause)
        return self._hooks[name](**{key: available[key] for key in parameters if key in available})

    def _line_of(self, hook: str) -> int:
        """Returns the line at which the file defines `setup` or `check`."""
        return self._hooks[hook].__code__.co_firstlineno


def _as_numpy(argument: UserValue) -> UserValue:
    """Returns a kernel's argument as `check` sees it, with numpy arrays in place of simulated ones, in records too."""
    if isinstance(argument, tuple) and hasattr(argument, "_make"):
        return argument._make(map(_as_numpy, argument))
    return argument.values if isinstance(argument, (SimArray, Matrix, Ragged)) else argument


def load_workload_file(path: Path) -> Workload:
    """Runs a Python file, and returns its workload: its Workload subclass, or else one made of its main kernel."""
    module = run_as_module(path)
    workload_class = _own_workload_class(module, path) or _class_for_kernel(module, path)
    workload = workload_class()
    workload._source_file = str(path)  # For the run's record.
    return workload


def _defined_in(module: types.ModuleType) -> list[object]:
    """Returns the classes and functions that a module defines itself, leaving out those that it imports."""
    return [item for item in vars(module).values() if getattr(item, "__module__", "") == module.__name__]


def _own_workload_class(module: types.ModuleType, path: Path) -> type[Workload] | None:
    """Returns the Workload subclass that a file defines, if any. A base of another of its classes does not count."""
    classes = [item for item in _defined_in(module) if isinstance(item, type) and issubclass(item, Workload)]
    leaves = [cls for cls in classes if not any(other is not cls and issubclass(other, cls) for other in classes)]
    if len(leaves) > 1:
        names = " and ".join(cls.__name__ for cls in leaves)
        raise InputError(path, None, f"it defines the workloads {names}; keep one")
    return leaves[0] if leaves else None


def _class_for_kernel(module: types.ModuleType, path: Path) -> type[Workload]:
    """Returns a new subclass of KernelFile, for a file's main kernel, its hooks and its flags."""
    main = _main_kernel(module, path)
    hooks = _find_hooks(module, main, path)
    flags: dict[str, Parameter[UserValue]] = {}
    _add_flags(flags, main.function, path)
    if "setup" in hooks:
        _add_flags(flags, hooks["setup"], path)
    members = {"__doc__": module.__doc__, "_main": main, "_hooks": hooks, "_file": path, **flags}
    return type("KernelWorkload", (KernelFile,), members)


def _main_kernel(module: types.ModuleType, path: Path) -> Kernel[..., UserValue]:
    """Returns a file's kernel `main` or, if nothing has that name, its only kernel."""
    kernels = [item for item in _defined_in(module) if isinstance(item, Kernel)]
    only_kernel = kernels[0] if len(kernels) == 1 else None
    main = vars(module).get("main", only_kernel)
    if not isinstance(main, Kernel):
        cause = "it needs a @kernel called main, or a subclass of ProgramWorkload or GraphWorkload"
        raise InputError(path, None, cause)
    return main


def _find_hooks(module: types.ModuleType, main: Kernel[..., UserValue], path: Path) -> Hooks:
    """Returns those of `setup` and `check` that a file has. Its only kernel may have such a name, and is no hook."""
    hooks = {}
    for name in _HOOK_NAMES:
        if name not in vars(module) or vars(module)[name] is main:
            continue
        hook = vars(module)[name]
        if not inspect.isfunction(hook):
            raise InputError(path, None, f"'{name}' runs on the host, so it must be a plain function")
        hooks[name] = hook
    return hooks


def _add_flags(flags: dict[str, Parameter[UserValue]], function: Callable[..., object], path: Path) -> None:
    """Adds to `flags` a parameter for each of a function's arguments with a default int, float, bool or str."""
    line = function.__code__.co_firstlineno
    for name, argument in inspect.signature(function).parameters.items():
        declare = _FLAG_TYPES.get(argument.annotation) or _FLAG_TYPES.get(type(argument.default))
        takes_the_runs_seed = name == _SEED and function.__name__ == "setup"
        if declare is None or argument.default is argument.empty or takes_the_runs_seed:
            continue
        if hasattr(KernelFile, name) or name in _HOOK_ARGUMENTS:
            raise InputError(path, line, f"'{name}' has another meaning for a workload; rename that argument")
        if name in flags and flags[name].default != argument.default:
            raise InputError(path, line, f"'{name}' has two different defaults")
        flags[name] = declare(argument.default, f"The argument '{name}' of {function.__name__}()")
