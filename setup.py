"""Builds the Cython modules, and installs configs/ and workloads/ inside the package."""

import os
from pathlib import Path
from typing import Any, NoReturn

from Cython.Build import cythonize
from Cython.Compiler import Errors, ExprNodes, PyrexTypes
from setuptools import Extension, find_packages, setup

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}
# No fused multiply-add and no -march=native: a run must give the same bits on every host.
# Kernels' integers wrap, and their words are read as integers and as floats.
C_FLAGS = [
    "-O2",
    "-g0",
    "-ffp-contract=off",
    "-fwrapv",
    "-fno-tree-vectorize",
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
]
SHARED_UTILITY = "archsim.core._cython_shared"
JOBS = os.cpu_count() or 1


def refuse_hint(position: Any, message: str, _scope: Any) -> NoReturn:
    """A performance hint means that a hot call takes the GIL, which costs some thirty times the call."""
    raise Errors.CompileError(position, message)


for module in (Errors, ExprNodes, PyrexTypes):
    module.performance_hint = refuse_hint

extensions = [
    Extension(".".join(source.with_suffix("").parts), [str(source)], extra_compile_args=C_FLAGS)
    for source in sorted(Path("archsim").rglob("*.pyx"))
]
extensions.append(Extension(SHARED_UTILITY, [], extra_compile_args=["-O1", "-g0"]))

setup(
    packages=[
        *find_packages(include=["archsim", "archsim.*"]),
        "archsim.configs",
        "archsim.workload_library",
    ],
    package_dir={"archsim": "archsim", "archsim.configs": "configs", "archsim.workload_library": "workloads"},
    package_data={"": ["*.pxd", "*.pyi", "*.yaml", "py.typed", "presets/*.yaml", "examples/*.py"]},
    include_package_data=False,
    ext_modules=cythonize(
        extensions,
        compiler_directives=DIRECTIVES,
        build_dir="build/cython",
        shared_utility_qualified_name=SHARED_UTILITY,
    ),
    options={"build_ext": {"parallel": JOBS}},
)
