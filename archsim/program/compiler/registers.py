"""Liveness, which gives contexts their size, and the packing of registers into a frame.

A set of registers is an int with a bit for each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from archsim.core.errors import InputError
from archsim.program.bytecode import Op
from archsim.program.compiler.ir import Instruction, Register, to_bits
from archsim.program.compiler.statements import RESULT


@dataclass(frozen=True)
class Frame:
    slots: dict[Register, int]  # The parameters come first, in order, and the constants last.
    initial: list[int]  # The bits with which a thread's frame starts.
    live: list[int]  # For each instruction, how many registers are live before it.


def _successors(code: Sequence[Instruction], position: int) -> Iterator[int]:
    instruction = code[position]
    if instruction.target:
        yield instruction.target.position
    if instruction.op not in (Op.JUMP, Op.END):
        yield position + 1


def allocate(code: Sequence[Instruction], parameters: Sequence[Register]) -> Frame:
    used = dict.fromkeys([*parameters, *(r for i in code for r in (i.result, *i.sources) if r)])
    variables = [register for register in used if register.constant is None]
    bit = {register: 1 << number for number, register in enumerate(variables)}
    before, after = _liveness(code, bit)
    arguments = (1 << len(parameters)) - 1
    if unassigned := before[0] & ~arguments:
        register = variables[unassigned.bit_length() - 1]
        raise _read_too_early(code, register, [bool(live & bit[register]) for live in before])

    # A register cannot share a slot with those that are live when it is written.
    conflicts = {register: arguments if register in parameters else 0 for register in variables}
    for instruction, live in zip(code, after, strict=True):
        if instruction.result:
            conflicts[instruction.result] |= live
    slots: dict[Register, int] = {}
    members: list[int] = []
    rivals: list[int] = []
    for register in variables:
        free = (s for s, m in enumerate(members) if not (m & conflicts[register] or rivals[s] & bit[register]))
        slot = slots[register] = next(free, len(members))
        if slot == len(members):
            members.append(0)
            rivals.append(0)
        members[slot] |= bit[register]
        rivals[slot] |= conflicts[register]

    initial = [0] * len(members)
    for register in used:
        if register.constant is not None:
            slots[register] = len(initial)
            initial.append(to_bits(register.constant))
    return Frame(slots, initial, [live.bit_count() for live in before])


def _liveness(code: Sequence[Instruction], bit: dict[Register, int]) -> tuple[list[int], list[int]]:
    before, after = [0] * len(code), [0] * len(code)
    changed = True
    while changed:
        changed = False
        for position in reversed(range(len(code))):
            instruction = code[position]
            for successor in _successors(code, position):
                after[position] |= before[successor]
            live = after[position] & ~bit[instruction.result] if instruction.result else after[position]
            for source in instruction.sources:
                live |= bit.get(source, 0)
            changed |= live != before[position]
            before[position] = live
    return before, after


def _read_too_early(code: Sequence[Instruction], register: Register, live: list[bool]) -> InputError:
    """Follows a path from the start on which the register is not written, to the line that reads it."""
    pending, seen = [0], {0}
    while register not in code[position := pending.pop()].sources:
        fresh = [s for s in _successors(code, position) if live[s] and s not in seen]
        seen.update(fresh)
        pending += fresh
    if register.name.startswith(f"{RESULT} "):
        return code[position].where.error(f"{register.name.split()[1]}() may end without returning a value")
    return code[position].where.error(f"'{register.name}' may be read before it is assigned")
