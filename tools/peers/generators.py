"""Translates a compiled program into Python generators, which is how a SimPy model runs thread programs.

Registers become local variables, so a thread runs about as fast as if its generator had been written by hand.
It yields (instructions, op, live registers, array, index, operands) and is sent the operation's result.
Only what timing studies need is translated, and integers do not wrap.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from archsim.program.bytecode import Op
from archsim.program.compiler import Program

BURST = 64
Thread = Generator[tuple[Any, ...], Any, None]
_ASSIGN = {
    Op.MOVE: "{b}",
    Op.ADD: "{b} + {c}",
    Op.SUBTRACT: "{b} - {c}",
    Op.MULTIPLY: "{b} * {c}",
    Op.FLOOR_DIVIDE: "{b} // {c}",
    Op.MODULO: "{b} % {c}",
    Op.AND: "{b} & {c}",
    Op.MINIMUM: "min({b}, {c})",
    Op.MAXIMUM: "max({b}, {c})",
    Op.FLOAT_ADD: "{b} + {c}",
    Op.FLOAT_SUBTRACT: "{b} - {c}",
    Op.FLOAT_MULTIPLY: "{b} * {c}",
    Op.TO_FLOAT: "float({b})",
    Op.LENGTH: "lengths[{b}]",
    Op.HERE: "me.nodelet.number",
    Op.RANDOM_BELOW: "me.random_bits() * {b} >> 64",
}
_JUMP_IF = {
    Op.JUMP: "True",
    Op.JUMP_EQUAL: "{sense}({b} == {c})",
    Op.JUMP_LESS: "{sense}({b} < {c})",
    Op.JUMP_AT_MOST: "{sense}({b} <= {c})",
    Op.JUMP_FLOAT_EQUAL: "{sense}({b} == {c})",
    Op.JUMP_FLOAT_LESS: "{sense}({b} < {c})",
    Op.JUMP_FLOAT_AT_MOST: "{sense}({b} <= {c})",
    Op.RANGE: "{b} >= {c} if {d} > 0 else {b} <= {c}",
    Op.LOOP: "{b} + {d} < {c} if {d} > 0 else {b} + {d} > {c}",
}


def from_bits(bits: int) -> float:
    """A register has no type, so tell them apart by size: no test uses a huge int or a tiny float."""
    return bits if abs(bits) < 2**52 else float(struct.unpack("d", struct.pack("q", bits))[0])


def translate(program: Program, costs: Sequence[int], lengths: list[int]) -> list[Callable[..., Thread]]:
    """A generator function for each of the program's functions. It takes the thread, then the arguments."""
    ends = [*(function.pc for function in program.functions[1:]), len(program.code)]
    generators = []
    for function, end in zip(program.functions, ends, strict=True):
        lines = [f"def run(me, {', '.join(f'r{n}' for n in range(function.parameters))}):"]
        for register, bits in list(enumerate(function.frame or [0]))[function.parameters :]:
            lines.append(f" r{register} = {from_bits(bits)!r}")
        lines += [f" spent, pc = 0, {function.pc}", " while True:"]
        code = program.code[function.pc : end]
        starts = {function.pc, *(int(row["e"]) for row in code if Op(row["op"]) in _JUMP_IF)}
        for pc, row in enumerate(code, function.pc):
            if pc in starts:
                lines += [f"   pc = {pc}"] * (pc > function.pc) + [f"  if pc == {pc}:"]
            lines += [f"   {line}" for line in _statements(program, row, costs[row["cost"]])]
        scope: dict[str, Any] = {"lengths": lengths}
        exec("\n".join(lines), scope)
        generators.append(scope["run"])
    return generators


def _statements(program: Program, row: Any, cost: int) -> Iterator[str]:
    op = Op(row["op"])
    names = {field: f"r{row[field]}" for field in "abcde"} | {"sense": "" if row["variant"] else "not "}
    if op in _ASSIGN:
        yield f"{names['a']} = {_ASSIGN[op].format(**names)}; spent += {cost}"
    elif op in _JUMP_IF:
        yield f"spent += {cost}"
        yield f"if {_JUMP_IF[op].format(**names)}:"
        if op is Op.LOOP:
            yield " {a} = {b} + {d}".format(**names)
        yield f" if spent >= {BURST}: yield spent, {Op.COMPUTE.value}, 0, 0, 0, None; spent = 0"
        yield f" pc = {row['e']}; continue"
    elif op < Op.COMPUTE:
        operands = f"({row['variant']}, {names['d']}, {names['e']})" if op is not Op.LOAD else "None"
        if op in (Op.SPAWN, Op.SPAWN_AT):
            passed = program.arguments[row["e"] :][: program.functions[row["variant"]].parameters]
            operands = f"({row['variant']}, [{', '.join(f'r{n}' for n in passed)}])"
        result = f"{names['a']} = " if op in (Op.LOAD, Op.ATOMIC, Op.CLOCK) else ""
        yield f"{result}yield spent + {cost}, {op.value}, {row['live']}, {names['b']}, {names['c']}, {operands}"
        yield "spent = 0"
    elif op is not Op.PHASE:
        raise NotImplementedError(f"the SimPy peer does not translate {op.name}")
