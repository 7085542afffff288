"""A program trace that is being written. It gets its name only once it is whole."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

import numpy as np

from archsim.core.errors import UserError
from archsim.io.failures import cause_of
from archsim.io.guard import TRACE, current_guard
from archsim.io.staging import StagedFile
from archsim.program.bytecode import Modify, Op
from archsim.program.compiler import Program
from archsim.program.memory import Memory
from archsim.program.trace.container import FIRST_LINE, Description, ending
from archsim.program.trace.recorder import SHAPE, Recorder

_OFFSET_BYTES = 8  # Per thread, in the index.


class Recording:
    """The file of one program trace, and the `recorder` that fills it. `starts` has each main thread's place."""

    def __init__(self, name: str, program: Program, memory: Memory, starts: Sequence[int], workload: str) -> None:
        self._name = name
        self._program = program
        self._memory = memory
        self._starts = starts
        self._workload = workload
        self._staged = StagedFile(name, TRACE)
        resources = ExitStack()
        weakref.finalize(self, resources.close)
        resources.enter_context(self._staged)
        current_guard().cleanup.callback(self._staged.close)
        with self._staged.file() as staged:
            self._file = resources.enter_context(staged.open("x+b", buffering=0))
            self._index = resources.enter_context(tempfile.TemporaryFile(dir=staged.parent, buffering=0))  # noqa: SIM115
            self._file.write(FIRST_LINE)
        files = self._file.fileno(), self._index.fileno()
        self.recorder = Recorder(program, memory.arrays, *files, len(FIRST_LINE), len(starts), self._fail)

    def finish(self, whole: bool) -> None:
        """Makes the file a valid trace, and gives it its name. `whole` says that the program ran to its end.

        If the run goes on, its next blocks overwrite this ending, and the next call writes another.
        """
        self.recorder.flush()
        try:
            self._index.truncate(_OFFSET_BYTES * self.recorder.thread_count)
            self._index.seek(0)
            with os.fdopen(os.dup(self._file.fileno()), "wb") as file:
                file.seek(self.recorder.end)
                shutil.copyfileobj(self._index, file)
                file.write(ending(self._description(whole)))
                file.truncate()
        except OSError as error:
            self._fail(error)
        self._staged.commit()  # The file stays open, so after the first commit it grows under its own name.
        self._staged.close()

    def _description(self, whole: bool) -> Description:
        """Returns all that a replay needs besides the threads' steps."""
        recorder = self.recorder
        program = self._program
        return {
            "workload": self._workload,
            "whole": whole,
            "places": self._memory.places,
            "starts": list(self._starts),
            "threads": recorder.thread_count,
            "steps": recorder.steps,
            "index": recorder.end,
            "phases": program.phases,
            "lines": [(Path(where.file).name, where.line, where.kernel) for where in program.source],
            "dependences": program.dependences,
            "arrays": [
                {
                    "name": array.name,
                    "length": len(array),
                    "places": (array.places.start, array.places.stop),
                    "block": array.block,
                    "replicated": array.replicated,
                    "role": int(array.role),
                    **({} if array.original is None else {"copiesOf": self._memory.arrays.index(array.original)}),
                }
                for array in self._memory.arrays
            ],
            "syncWords": [(*word, value) for word, value in recorder.sync_words.items() if value],
            "shapes": [self._shape(shape) for shape in np.frombuffer(b"".join(recorder.shapes), SHAPE)],
        }

    def _shape(self, shape: np.void) -> Description:
        """Returns the description of one of blocks.pxd's Shapes."""
        op = Op(shape["op"])
        code = self._program.code
        described = {name: shape[name].tolist() for name in ("pc", "array", "phase", "live", "tally")}
        if op in (Op.SPAWN, Op.SPAWN_AT):
            spawn = code[int(shape["pc"]) - 1]
            child = self._program.functions[spawn["variant"]]
            described["childLive"] = int(code[child.pc]["live"])
        return {"op": op.name, "how": Modify(shape["how"]).name, **described}

    def _fail(self, error: OSError) -> NoReturn:
        raise UserError(f"cannot write {TRACE} to {self._name}: {cause_of(error)}") from None
