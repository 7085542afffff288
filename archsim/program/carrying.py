"""Puts a compiled program into a checkpoint, and takes it out for a later release that would compile another."""

from __future__ import annotations

from pathlib import Path

from archsim.io.reading import digest
from archsim.program.bytecode import MATH_FUNCTIONS, Cost, Modify, Op
from archsim.program.compiler.ir import Where
from archsim.program.compiler.link import Function, Program
from archsim.runtime.checkpoint.carried import Parts


def program_digest(program: Program) -> str:
    """Returns a digest of a program's instructions and phases, leaving out its source lines. Checkpoints hold it."""
    code = program.code.tolist(), [tuple(function) for function in program.functions], program.arguments
    return digest(code, program.phases)


def pack_program(program: Program) -> Parts:
    """Returns a program as plain data and arrays, with everything under its name."""
    return {
        "instruction_set": _instruction_set(),
        "code": program.code,
        # A later release has other text at these lines, so the files are only named, for the statistics.
        "source": [{"file": Path(line.file).name, "line": line.line, "kernel": line.kernel} for line in program.source],
        "functions": [function._asdict() for function in program.functions],
        "arguments": program.arguments,
        "phases": program.phases,
        "dependences": program.dependences,
    }


def unpack_program(parts: Parts, present: Program) -> Program | None:
    """Returns the program that `pack_program` saved, or None if it cannot stand in for the `present` one.

    The interpreter must still give each instruction its meaning. The workload starts threads and reads its statistics
    as for the present program, so the phases and the main kernel's number of arguments must be the same.
    """
    program = Program(
        code=parts["code"],
        source=[Where(**line) for line in parts["source"]],
        functions=[Function(**function) for function in parts["functions"]],
        arguments=parts["arguments"],
        phases=parts["phases"],
        dependences=parts["dependences"],
    )
    fits = (
        parts["instruction_set"].items() <= _instruction_set().items()
        and program.code.dtype == present.code.dtype
        and program.phases == present.phases
        and program.functions[0].parameters == present.functions[0].parameters
    )
    return program if fits else None


def _instruction_set() -> dict[str, int]:
    """Returns the number that instructions hold for each operation, atomic, class of cost and function."""
    numbers = {f"{kind.__name__}.{member.name}": member.value for kind in (Op, Modify, Cost) for member in kind}
    return numbers | {name: number for number, name in enumerate(MATH_FUNCTIONS)}
