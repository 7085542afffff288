"""Saves a compiled program in a checkpoint, so that a later release, which may compile it otherwise, can resume."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from archsim.io.own_files import is_own
from archsim.io.reading import digest, file_digest
from archsim.program.bytecode import MATH_FUNCTIONS, Cost, Modify, Op
from archsim.program.compiler.ir import Where
from archsim.program.compiler.link import Function, Message, Program
from archsim.runtime.checkpoint.carried import Cargo

Conventions: TypeAlias = dict[str, object]


def program_digest(program: Program) -> str:
    """Returns a digest of a program's instructions and phases, leaving out its source lines. Checkpoints hold it."""
    code = program.code.tolist(), [tuple(function) for function in program.functions], program.arguments
    return digest(code, program.phases)


def pack_program(program: Program, conventions: Conventions) -> Cargo:
    """Returns a program as a dict of plain data and arrays, with the conventions that `unpack_program` checks."""
    return {
        "conventions": conventions,
        "code": program.code,
        # A later release has other text at these lines, so the files are only named, for the statistics.
        "source": [{"file": Path(line.file).name, "line": line.line, "kernel": line.kernel} for line in program.source],
        "functions": [function._asdict() for function in program.functions],
        "arguments": program.arguments,
        "phases": program.phases,
        "dependences": program.dependences,
        "messages": [[pc, *message] for pc, message in program.messages.items()],
    }


def unpack_program(cargo: Cargo, present: Program, conventions: Conventions) -> Program | None:
    """Returns the program that `pack_program` saved, or None if it cannot stand in for the `present` one.

    The rest of the run is the present release's, so the phases must be the same, and no convention may have changed.
    """
    program = Program(
        code=cargo["code"],
        source=[Where(**line) for line in cargo["source"]],
        functions=[Function(**function) for function in cargo["functions"]],
        arguments=cargo["arguments"],
        phases=cargo["phases"],
        dependences=cargo["dependences"],
        messages={pc: Message(*fields) for pc, *fields in cargo.get("messages", ())},
    )
    same_conventions = all(conventions.get(name) == value for name, value in cargo["conventions"].items())
    fits = same_conventions and program.code.dtype == present.code.dtype and program.phases == present.phases
    return program if fits else None


def conventions_of(program: Program, main_parameters: Iterable[str]) -> Conventions:
    """Returns, by name, what a program and the code around it must agree on.

    That is the numbers of the instructions, the main kernel's parameters, and the whole-number constants of the
    kernels' modules, such as the codes that Python and a kernel pass to each other. A user's own kernels must not have
    been edited at all, since the user would then expect the edit to apply.
    """
    files = {line.file for line in program.source}
    conventions: Conventions = {
        "main parameters": list(main_parameters),
        "users' kernels": sorted(file_digest(file) or "" for file in files if not is_own(file)),
        **{f"function {name}": number for number, name in enumerate(MATH_FUNCTIONS)},
    }
    for kind in (Op, Modify, Cost):
        conventions |= _members(kind)
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType) and vars(module).get("__file__") in files:
            conventions |= _constants(module)
    return conventions


def _constants(module: ModuleType) -> dict[str, int]:
    """Returns the whole-number constants that a module defines or imports, with the members of its enums."""
    constants = {}
    for name, value in vars(module).items():
        if name.isupper() and isinstance(value, int):
            constants[f"{module.__name__.rpartition('.')[2]}.{name}"] = int(value)
        elif isinstance(value, type) and issubclass(value, IntEnum):
            constants |= _members(value)
    return constants


def _members(kind: type[IntEnum]) -> dict[str, int]:
    return {f"{kind.__name__}.{member.name}": member.value for member in kind}
