"""Liveness, which gives contexts their size, and the packing of registers into a frame.

A set of registers is an int with a bit for each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from archsim.core.errors import InputError
from archsim.program.bytecode import Op
from archsim.program.compiler.ir import Instruction, Register, to_bits
from archsim.program.compiler.statements import RESULT


@dataclass(frozen=True)
class Frame:
    """Where each register of a thread function is kept, and how many are live at each instruction."""

    slots: dict[Register, int]  # The parameters come first, in order, and the constants last.
    initial: list[int]  # The bits with which a thread's frame starts.
    live: list[int]  # For each instruction, how many registers are live before it.


class _Liveness(NamedTuple):
    """The set of registers whose values are still needed, before and after each instruction."""

    before: list[int]
    after: list[int]


@dataclass
class _Slot:
    """One word of a frame, which variables share if they are never live together."""

    members: int = 0  # The set of variables in it.
    conflicts: int = 0  # The set of variables that are live when any member is written.


def _successors(code: Sequence[Instruction], position: int) -> Iterator[int]:
    """Yields the positions of the instructions that can run right after this one."""
    instruction = code[position]
    if instruction.target:
        yield instruction.target.position
    if instruction.op not in (Op.JUMP, Op.END):
        yield position + 1


def allocate(code: Sequence[Instruction], parameters: Sequence[Register]) -> Frame:
    """Gives each register a slot in the thread's frame. Refuses a variable that may be read before it is assigned."""
    operands = (register for each in code for register in (each.result, *each.sources) if register)
    used = list(dict.fromkeys([*parameters, *operands]))
    variables = [register for register in used if register.constant is None]
    bit = {register: 1 << number for number, register in enumerate(variables)}
    liveness = _liveness(code, bit)
    all_parameters = (1 << len(parameters)) - 1
    if unassigned := liveness.before[0] & ~all_parameters:
        register = variables[unassigned.bit_length() - 1]
        raise _read_too_early(code, register, [bool(live & bit[register]) for live in liveness.before])

    # A register cannot share a slot with those that are live when it is written. Parameters are written together.
    conflicts = {register: all_parameters if register in parameters else 0 for register in variables}
    for instruction, live in zip(code, liveness.after, strict=True):
        if instruction.result:
            conflicts[instruction.result] |= live
    slots = _share_slots({register: own for register, own in bit.items() if not register.words}, conflicts)

    initial = [0] * len(set(slots.values()))
    local_arrays = [register for register in variables if register.words]
    for array in local_arrays:
        slots[array] = len(initial)
        initial += [0] * array.words
    for register in used:
        if register.constant is not None:
            slots[register] = len(initial)
            initial.append(to_bits(register.constant))
    live_words = [
        live.bit_count() + sum(array.words - 1 for array in local_arrays if live & bit[array])
        for live in liveness.before
    ]
    return Frame(slots, initial, live_words)


def _share_slots(bit: dict[Register, int], conflicts: dict[Register, int]) -> dict[Register, int]:
    """Returns a slot's number for each variable: the first whose members have no conflict with it, either way."""
    slots: list[_Slot] = []
    numbers: dict[Register, int] = {}
    for register, own_bit in bit.items():
        own_conflicts = conflicts[register]
        fitting = (n for n, slot in enumerate(slots) if not (slot.members & own_conflicts or slot.conflicts & own_bit))
        number = next(fitting, len(slots))
        if number == len(slots):
            slots.append(_Slot())
        slots[number].members |= own_bit
        slots[number].conflicts |= own_conflicts
        numbers[register] = number
    return numbers


def _liveness(code: Sequence[Instruction], bit: dict[Register, int]) -> _Liveness:
    """Finds the live variables, by passing backwards over the code until nothing changes."""
    before = [0] * len(code)
    after = [0] * len(code)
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
    return _Liveness(before, after)


def _read_too_early(code: Sequence[Instruction], register: Register, live: list[bool]) -> InputError:
    """Returns the error for a variable that is live at the start, naming a line that reads it unassigned.

    `live` says before which instructions it is live. A path through those does not write the variable.
    """
    position = 0
    seen = {position}
    pending: list[int] = []
    while register not in code[position].sources:
        unseen = [each for each in _successors(code, position) if live[each] and each not in seen]
        seen.update(unseen)
        pending += unseen
        position = pending.pop()
    if register.name.startswith(f"{RESULT} "):
        return code[position].where.error(f"{register.name.split()[1]}() may end without returning a value")
    return code[position].where.error(f"'{register.name}' may be read before it is assigned")
