"""Compiles the Cython modules of archsim and of its plugins.

setup.py runs this file before archsim is installed, so it must import nothing from archsim.
"""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from setuptools import Extension

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}
# These flags do not reach the C library. Its exp, log and pow use fused multiply-add where the host has it, so their
# last bit can differ between hosts, and with it the model.npy of a run with the logistic loss.
C_FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=off",  # With no fused multiply-add and no -march=native, every host's arithmetic is the same.
    "-Wno-unused-function",  # Cython makes a converter for each enum that a module could use.
    "-fwrapv",  # Kernels' integers wrap.
    "-fno-tree-vectorize",  # Packing a struct's fields into vectors costs more than storing them.
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",  # Error paths make small functions look large.
]


def extensions(
    sources: Iterable[str | Path], shared_utility: str | None = None, *, refuse_hints: bool = False
) -> list[Extension]:
    """Translates .pyx files to C, and returns them as setuptools' `ext_modules`.

    A module is named after its path from the current folder. `shared_utility` names one more module, which holds
    the support code that Cython would otherwise copy into each. With `refuse_hints`, a performance hint is an error.
    """
    from Cython.Build import cythonize
    from setuptools import Extension

    modules = [
        Extension(".".join(Path(source).with_suffix("").parts), [str(source)], extra_compile_args=C_FLAGS)
        for source in sources
    ]
    if shared_utility:
        modules.append(Extension(shared_utility, [], extra_compile_args=["-O1", "-g0"]))
    # Only a forked process inherits the handling of hints, and does not run setup.py again.
    can_fork = multiprocessing.get_start_method() == "fork"
    with _hints_as_errors() if refuse_hints else nullcontext():
        translated: list[Extension] = cythonize(
            modules,
            compiler_directives=DIRECTIVES,
            include_path=[".", str(Path(__file__).resolve().parents[2])],
            # Cython skips a module whose C is up to date, so a strict build must not find a lenient one's.
            build_dir="build/cython-strict" if refuse_hints else "build/cython",
            nthreads=os.cpu_count() if can_fork else 0,
            shared_utility_qualified_name=shared_utility,
        )
    return translated


@contextmanager
def _hints_as_errors() -> Iterator[None]:
    """Makes Cython fail at a performance hint, which means that a call takes the GIL and costs some thirty times more.

    Cython has no option for this, so its internals are patched. Any release of Cython may change those, or add a
    hint, and therefore a user's build never comes here.
    """
    from unittest import mock

    from Cython.Compiler import Errors, ExprNodes, PyrexTypes

    def refuse(position: object, message: str, _scope: object) -> NoReturn:
        raise Errors.CompileError(position, message)

    with ExitStack() as patches:
        for module in (Errors, ExprNodes, PyrexTypes):
            patches.enter_context(mock.patch.object(module, "performance_hint", refuse))
        yield
