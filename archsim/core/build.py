"""How archsim's Cython modules are compiled, and plugins' too. setup.py runs this file before archsim exists."""

import multiprocessing
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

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
    "-O2",
    "-g0",
    "-ffp-contract=off",  # With no fused multiply-add and no -march=native, every host's arithmetic is the same.
    "-Wno-unused-function",  # Cython makes a converter for each enum that a module could use.
    "-fwrapv",  # Kernels' integers wrap.
    "-fno-tree-vectorize",  # Packing a struct's fields into vectors costs more than storing them.
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",  # Error paths make small functions look large.
]


def extensions(sources: Iterable[str | Path], shared_utility: str | None = None) -> list[Any]:
    """setuptools' `ext_modules` for some .pyx files, each named by its path from the current folder."""
    from Cython.Build import cythonize
    from Cython.Compiler import Errors, ExprNodes, PyrexTypes
    from setuptools import Extension

    def refuse_hint(position: Any, message: str, _scope: Any) -> NoReturn:
        """A performance hint means that a hot call takes the GIL, which costs some thirty times the call."""
        raise Errors.CompileError(position, message)

    for module in (Errors, ExprNodes, PyrexTypes):
        module.performance_hint = refuse_hint
    modules = [
        Extension(".".join(Path(source).with_suffix("").parts), [str(source)], extra_compile_args=C_FLAGS)
        for source in sources
    ]
    if shared_utility:
        modules.append(Extension(shared_utility, [], extra_compile_args=["-O1", "-g0"]))
    compiled: list[Any] = cythonize(
        modules,
        compiler_directives=DIRECTIVES,
        include_path=[".", str(Path(__file__).resolve().parents[2])],
        build_dir="build/cython",
        nthreads=os.cpu_count() if multiprocessing.get_start_method() == "fork" else 0,  # Children need refuse_hint.
        shared_utility_qualified_name=shared_utility,
    )
    return compiled
