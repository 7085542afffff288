"""Cython's performance hints fail a strict build, and no other."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import PROJECT

pytest.importorskip("Cython")
# Without `noexcept`, each call must take the GIL to look for an exception.
SLOW_MODULE = "cdef void step() nogil:\n    pass\n\ncdef void run() noexcept nogil:\n    step()\n"
HINT = "Exception check"


def translate(folder, strict):
    """Runs a folder's setup.py as far as Cython's translation, which comes before any command."""
    environment = {**os.environ, "ARCHSIM_STRICT_BUILD": "1" if strict else ""}
    words = [sys.executable, "setup.py", "--name"]
    return subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)


def test_a_hint_fails_archsims_build_only_on_request(tmp_path):
    (tmp_path / "archsim/core").mkdir(parents=True)
    for name in ("setup.py", "archsim/__init__.py", "archsim/core/__init__.py", "archsim/core/build.py"):
        shutil.copy(PROJECT / name, tmp_path / name)
    (tmp_path / "archsim/core/slow.pyx").write_text(SLOW_MODULE)
    users = translate(tmp_path, strict=False)
    assert (users.returncode, HINT in users.stderr) == (0, True), users.stderr
    strict = translate(tmp_path, strict=True)
    assert (strict.returncode, HINT in strict.stderr) == (1, True), strict.stderr
    (tmp_path / "archsim/core/slow.pyx").write_text(SLOW_MODULE.replace("step() nogil", "step() noexcept nogil"))
    assert translate(tmp_path, strict=True).returncode == 0


def test_a_hint_never_fails_a_plugins_build(tmp_path):
    shutil.copy(PROJECT / "docs/example-plugin/setup.py", tmp_path)
    (tmp_path / "archsim_banked").mkdir()
    (tmp_path / "archsim_banked/banks.pyx").write_text(SLOW_MODULE)
    built = translate(tmp_path, strict=True)
    assert (built.returncode, HINT in built.stderr) == (0, True), built.stderr


def test_ci_asks_for_a_strict_build():
    assert "ARCHSIM_STRICT_BUILD=1 pip install" in (PROJECT / ".ci/run").read_text()
