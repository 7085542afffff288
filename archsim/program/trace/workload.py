"""The workload that replays a program trace."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from archsim.config.param import Param
from archsim.core.arrays import Rows
from archsim.core.errors import ConfigError, InputError
from archsim.program.bytecode import INSTRUCTION, Modify, Op
from archsim.program.compiler.calls import MAX_PHASES
from archsim.program.compiler.dependence import LOADS
from archsim.program.compiler.ir import MAX_INSTRUCTIONS, Where
from archsim.program.compiler.link import MAX_FRAME, Function, Program
from archsim.program.memory import MAX_WORDS, Memory, Role, SimArray
from archsim.program.trace.container import read_description
from archsim.program.trace.recorder import SHAPE
from archsim.program.trace.replayer import Replayer
from archsim.program.workload import ProgramWorkload
from archsim.runtime.checkpoint.manifest import Json

# Bounds on the numbers in a trace's description, far beyond any that a recording has.
_MAX_PLACES = 2**20
_MAX_LINES = 2**20
_MAX_THREADS = 2**60
_MAX_OFFSET = 2**62
_MAX_TALLY = MAX_INSTRUCTIONS + 64  # Instructions of one class in one step.


class ProgramTrace(ProgramWorkload):
    """Replays the threads that --trace-out recorded."""

    trace = Param.Path("The file of the program trace")

    def validate(self) -> None:
        if self.trace_out is not None:
            raise ConfigError(f"{self}.trace_out does not apply: a replay has the operations of its trace")

    def make_interpreter(self, memory: Memory) -> Replayer:
        self._about = about = read_description(self.trace)
        self._file = os.open(self.trace, os.O_RDONLY)
        try:
            self._replayer = self._make_replayer(about, memory)
        except (KeyError, TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError):
            os.close(self._file)
            raise InputError(self.trace, None, "the trace's description is not as this version writes it") from None
        weakref.finalize(self.simulation, os.close, self._file)
        floats = any(shape["how"].endswith("FLOAT") for shape in about["shapes"])
        self._lacks_atomics = floats and not self._places[0].float_atomics
        if self._lacks_atomics and self._places[0].migrates:
            raise ConfigError(
                f"{self}: the trace has floating-point atomics, and this machine has none; record it again"
            )
        return self._replayer

    def cargo(self) -> None:
        """Carries nothing, since the program comes from the trace, which cannot change."""

    def damaged(self, offset: int) -> NoReturn:
        """Hears from the replayer that the steps at this offset of the file make no sense."""
        raise InputError(self.trace, None, f"offset {offset}: the trace is damaged")

    def ran_out(self) -> None:
        """Hears from the replayer that a thread has no more steps, which ends a recording that was stopped."""
        if self._about["whole"]:
            raise InputError(self.trace, None, "the trace is damaged: a thread's steps stop before its end")
        self.end_now()

    def progress(self) -> float:
        return float(self._replayer.steps / max(1, self._about["steps"]))

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        about = self._about
        rows = [
            ("trace", f"{self.trace}: {about['workload']}, {about['threads']:,} threads, with values and races frozen")
        ]
        if about["places"] != len(self._places):
            rows.append(
                ("note", f"it was recorded on {about['places']} places, and is laid out on {len(self._places)}")
            )
        if self._lacks_atomics:
            rows.append(("note", "each floating-point atomic runs as one locked instruction, and never retries"))
        if not about["whole"]:
            rows.append(("warning", "the recording stopped early, so this ends when the first thread's steps run out"))
        return rows

    def _make_replayer(self, about: Json, memory: Memory) -> Replayer:
        """Returns the replayer of a description. The replayer trusts it, so every number is checked here."""
        _allocate_arrays(about, memory)
        program = _program_of(about)
        shapes, child_live = _step_shapes(about, program, len(memory.arrays))
        self._main_threads = [
            (_below(_scaled_place(start, about, memory), memory.places), []) for start in about["starts"]
        ]
        self._returns = None
        _below(len(self._main_threads) - 1, _below(about["threads"], _MAX_THREADS))
        _below(about["steps"], 2**64)
        if not {"workload", "whole"} <= about.keys():
            raise ValueError
        index_offset = _below(about["index"], _MAX_OFFSET)
        return Replayer(program, memory.arrays, shapes, child_live, self._file, index_offset, about["threads"], self)


def _below(value: object, end: int) -> int:
    """Returns the value if it is an int from 0 to just below `end`, and otherwise raises ValueError."""
    if not isinstance(value, int) or not 0 <= value < end:
        raise ValueError
    return value


def _scaled_place(place: int, about: Json, memory: Memory) -> int:
    """Returns the place of this machine that is as far along as a place of the recording's machine."""
    return _below(place, about["places"] + 1) * memory.places // _below(about["places"], _MAX_PLACES)


def _allocate_arrays(about: Json, memory: Memory) -> None:
    """Lays the recording's arrays out on this machine. Only the words of locks and barriers have values."""
    for entry in about["arrays"]:
        first, end = (_scaled_place(place, about, memory) for place in entry["places"])
        zeros = np.broadcast_to(0, _below(entry["length"], MAX_WORDS + 1))
        block = _below(entry["block"] - 1, MAX_WORDS + 1) + 1
        if "copiesOf" in entry:
            array = _copies_view(memory, memory.arrays[_below(entry["copiesOf"], len(memory.arrays))], len(zeros))
        else:
            array = memory.like(zeros, range(first, max(end, first + 1)), block, bool(entry["replicated"]))
        array.name = str(entry["name"])
        array.role = Role(entry["role"])
    for number, index, value in about["syncWords"]:
        memory.arrays[number][index] = value


def _copies_view(memory: Memory, original: SimArray, words: int) -> SimArray:
    """Returns the view of a replicated array's copies, which must have as many words as in the recording."""
    view: SimArray = memory.copies(original).words
    if len(view) != words:
        raise ConfigError("the trace reaches each copy of a replicated array, so it needs as many places as it had")
    return view


def _program_of(about: Json) -> Program:
    """Returns a program that has the recording's source lines, phases and dependences, and no real instructions."""
    lines = [Where(str(file), int(line), str(kernel)) for file, line, kernel in about["lines"]]
    phases = list(about["phases"])
    _below(len(lines) - 1, _MAX_LINES)
    _below(len(phases) - 1, MAX_PHASES)
    chained = [(1, 0)] * len(lines)  # In a trace without dependences, each operation waits for the load before it.
    dependences = [(_below(needs, 2**LOADS), _below(load, LOADS)) for needs, load in about.get("dependences", chained)]
    if len(dependences) != len(lines) or not all(re.fullmatch(r"[A-Za-z][\w-]*", phase, re.ASCII) for phase in phases):
        raise ValueError
    return Program(np.zeros(len(lines), INSTRUCTION), lines, [Function(0, 0, [0])], [], phases, dependences)


def _step_shapes(about: Json, program: Program, array_count: int) -> tuple[Rows, list[int]]:
    """Returns the table of the kinds of step, and for each pc the live registers of a thread that is spawned there."""
    shapes = np.zeros(len(about["shapes"]), SHAPE)
    child_live = [0] * (len(program.source) + 1)
    for shape, entry in zip(shapes, about["shapes"], strict=True):
        op = _below(Op[entry["op"]], Op.COMPUTE + 1)
        lowest_pc = 0 if op == Op.COMPUTE else 1  # Any other step has run its own instruction.
        pc = _below(entry["pc"] - lowest_pc, len(program.source)) + lowest_pc
        shape["op"] = op
        shape["pc"] = pc
        shape["array"] = _below(entry["array"], array_count if op <= Op.SPAWN_AT else 1)
        shape["how"] = Modify[entry["how"]]
        shape["phase"] = _below(entry["phase"], len(program.phases))
        shape["live"] = _below(entry["live"], MAX_FRAME + 1)
        shape["tally"] = [_below(count, _MAX_TALLY) for count in entry["tally"]]
        child_live[pc] = _below(entry.get("childLive", child_live[pc]), MAX_FRAME + 1)
    return shapes, child_live
