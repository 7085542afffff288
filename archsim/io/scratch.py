"""Temporary folders, for files that no user sees."""

import shutil
import tempfile
import weakref
from pathlib import Path

from archsim.io.failures import writing


class Scratch:
    """A folder under TMPDIR. It is removed at the end of a `with` block, or else when this object is."""

    def __init__(self) -> None:
        with writing("temporary files (TMPDIR says where they go)"):
            self.path = Path(tempfile.mkdtemp(prefix="archsim-")).resolve()
        self._remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self._remove()
