"""Which loads an operation waits for, on a machine that overlaps them. Branches are taken to be predicted."""

from collections import defaultdict
from collections.abc import Sequence

from archsim.program.bytecode import Op
from archsim.program.compiler.ir import Instruction, Register

LOADS = 32  # Loads are numbered modulo this, so those of one loop seldom share a number.

Origins = dict[Register, int]  # For each register, a bit for each load that its value may come from.


def dependences(code: Sequence[Instruction]) -> list[tuple[int, int]]:
    """Returns, for each instruction, the loads that it waits for (a bit each), and its own number as a load.

    In `w[index[k]]`, the load from `index` might be number 3. The load from `w` is then (1 << 3, 4).
    Only memory operations wait, so any other instruction has no bits.
    """
    numbers = _load_numbers(code)
    needs = _loads_behind_sources(code, numbers)
    return [
        (mask if _is_memory_operation(instruction) else 0, number)
        for instruction, mask, number in zip(code, needs, numbers, strict=True)
    ]


def _load_numbers(code: Sequence[Instruction]) -> list[int]:
    """Returns, for each instruction, how many loads stand before it, modulo LOADS."""
    numbers = []
    count = 0
    for instruction in code:
        numbers.append(count % LOADS)
        if _is_load(instruction):
            count += 1
    return numbers


def _loads_behind_sources(code: Sequence[Instruction], numbers: Sequence[int]) -> list[int]:
    """Returns, for each instruction, a bit for each load that any of its sources may come from.

    It passes over the code until the origins, which backward jumps carry into loops, grow no more.
    """
    needs = [0] * len(code)
    temporaries: Origins = {}
    at_labels: dict[int, Origins] = defaultdict(dict)  # What the jumps to each position bring with them.
    changed = True
    while changed:
        changed = False
        variables: Origins = {}  # An assignment replaces a variable's origins, so they follow the control flow.
        for position, instruction in enumerate(code):
            _merge(variables, at_labels.get(position, {}))
            for source in instruction.sources:
                needs[position] |= variables.get(source, 0) | temporaries.get(source, 0)
            if result := instruction.result:
                origin = _origin_of_result(instruction, numbers[position], needs[position])
                if not result.name:
                    changed |= _merge(temporaries, {result: origin})
                elif origin:
                    variables[result] = origin
                else:
                    variables.pop(result, None)
            if instruction.target:
                grew = _merge(at_labels[instruction.target.position], variables)
                changed |= grew and instruction.target.position <= position
            if instruction.op in (Op.JUMP, Op.END):  # The next instruction is reached only by a jump.
                variables = {}
    return needs


def _origin_of_result(instruction: Instruction, number: int, behind_sources: int) -> int:
    """Returns the loads that a result comes from: the instruction itself if it loads, or else its sources' loads."""
    if _is_load(instruction):
        return 1 << number
    return 0 if _is_memory_operation(instruction) else behind_sources


def _is_memory_operation(instruction: Instruction) -> bool:
    return instruction.op <= Op.BARRIER


def _is_load(instruction: Instruction) -> bool:
    return instruction.op in (Op.LOAD, Op.ATOMIC) and instruction.result is not None


def _merge(into: Origins, other: Origins) -> bool:
    """Adds the origins in `other` to those in `into`, and returns whether `into` grew."""
    grown = {register: mask for register, mask in other.items() if mask & ~into.get(register, 0)}
    for register, mask in grown.items():
        into[register] = into.get(register, 0) | mask
    return bool(grown)
