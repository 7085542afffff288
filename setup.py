"""Builds the Cython modules, and installs configs/ and workloads/ inside the package.

With ARCHSIM_STRICT_BUILD=1, as in CI, a performance hint from Cython fails the build.
"""

import os
import runpy
from pathlib import Path

from setuptools import find_packages, setup

extensions = runpy.run_path("archsim/core/build.py")["extensions"]

setup(
    packages=[
        *find_packages(include=["archsim", "archsim.*"]),
        "archsim.configs",
        "archsim.workload_library",
    ],
    package_dir={"archsim": "archsim", "archsim.configs": "configs", "archsim.workload_library": "workloads"},
    package_data={"": ["*.pxd", "*.pyi", "*.yaml", "py.typed", "presets/*.yaml", "examples/*.py"]},
    include_package_data=False,
    ext_modules=extensions(
        sorted(Path("archsim").rglob("*.pyx")),
        shared_utility="archsim.core._cython_shared",
        refuse_hints=os.environ.get("ARCHSIM_STRICT_BUILD") == "1",
    ),
    options={"build_ext": {"parallel": os.cpu_count() or 1}},
)
