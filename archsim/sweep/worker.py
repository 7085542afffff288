"""Runs one point on a Dask worker, on copies of its inputs."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from archsim.core.host import end_with
from archsim.io.own_files import source_digest
from archsim.io.scratch import Scratch
from archsim.session.preload import import_everything
from archsim.sweep import overlay
from archsim.sweep.inputs import Digests
from archsim.sweep.job import RESULTS_WITH_PATHS, Job, run_job
from archsim.sweep.processes import Failure, in_own_process

_HELPER_PROGRAM = """
from archsim.sweep import overlay
overlay.install()
from archsim.sweep.worker import serve
serve({worker_pid})
"""
_this_thread = threading.local()


class Request(NamedTuple):
    """What the sweep sends for one point. The inputs' contents travel apart from it, by their hashes."""

    job: Job
    working_folder: Path  # On the sweep's host.
    source_digest: str  # Of the sweep's archsim.


class Reply(NamedTuple):
    """What a worker sends back for one point."""

    outcome: Digests | Failure  # The files that the run read, if it succeeded.
    files: dict[str, bytes]  # The results, by their names in the point's folder.


def work(pickled_request: bytes, contents: Mapping[str, bytes]) -> Reply:
    """Runs a point in a temporary folder. `contents` has the content of each input, by its SHA-256.

    The request arrives pickled, since Dask would search its tuples for tasks.
    """
    request: Request = pickle.loads(pickled_request)
    if request.source_digest != source_digest():
        cause = f"the worker has archsim {source_digest()}, and the sweep has {request.source_digest}"
        return Reply(Failure(cause), {})
    with Scratch() as root:
        mirror = _Mirror(root, request.working_folder)
        mirror.path_of(request.working_folder).mkdir(parents=True, exist_ok=True)
        for name, sha256 in request.job.inputs.items():
            mirror.add(name, contents[sha256])
        folder = mirror.path_of(request.job.folder)
        outcome = _call_in_helper(partial(mirror.run, request.job.command, folder))
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return mirror.with_original_paths(Reply(outcome, files))


class _Mirror:
    """A temporary folder that stands for / on the sweep's host: the copy of /data/a.svm is ROOT/data/a.svm."""

    def __init__(self, root: Path, working_folder: Path) -> None:
        self._root = root
        self._working_folder = working_folder
        self._copies: dict[Path, Path] = {}  # By the originals' absolute paths.

    def path_of(self, name: str | Path) -> Path:
        """Returns the path in the mirror for a name on the sweep's host."""
        return self._root / self._absolute(name).relative_to("/")

    def add(self, name: str, content: bytes) -> None:
        """Writes the copy of an input."""
        for folder in Path(name).parents:  # Opening a/../b needs the folder a.
            self.path_of(folder).mkdir(parents=True, exist_ok=True)
        self.path_of(name).write_bytes(content)
        self._copies[self._absolute(name)] = self.path_of(name)

    def run(self, command: Sequence[str], folder: Path) -> Digests:
        """Does as `run_job`, with the inputs' names leading to the copies. It needs a process of its own."""
        os.chdir(self.path_of(self._working_folder))
        overlay.redirect(self._copies)
        return run_job(command, folder)

    def with_original_paths(self, reply: Reply) -> Reply:
        """Returns a reply in which the paths that the run has recorded are those on the sweep's host."""
        root = str(self._root)
        files = {
            name: content.replace(os.fsencode(root), b"") if name.endswith(RESULTS_WITH_PATHS) else content
            for name, content in reply.files.items()
        }
        if isinstance(reply.outcome, Failure):
            return Reply(Failure(reply.outcome.message.replace(root, "")), files)
        copies = {name.removeprefix(root): sha256 for name, sha256 in reply.outcome.items() if name.startswith(root)}
        others = {name: sha256 for name, sha256 in reply.outcome.items() if not name.startswith(root)}
        return Reply(copies | others, files)  # A copy must not hide that the worker's own file was read as well.

    def _absolute(self, name: str | Path) -> Path:
        return Path("/", os.path.normpath(self._working_folder / name).lstrip("/"))


def _call_in_helper(call: Callable[[], Digests]) -> Digests | Failure:
    """Has this thread's helper process make a call, in a fork of itself.

    A worker cannot fork safely, as it has threads. Nor can it use multiprocessing, as Dask may make it a daemon.
    """
    helper: subprocess.Popen[bytes] | None = getattr(_this_thread, "helper", None)
    if helper is None or helper.poll() is not None:
        command = [sys.executable, "-c", _HELPER_PROGRAM.format(worker_pid=os.getpid())]
        helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        _this_thread.helper = helper
    assert helper.stdin and helper.stdout
    try:
        pickle.dump(call, helper.stdin)
        helper.stdin.flush()
        outcome: Digests | Failure = pickle.load(helper.stdout)
    except (EOFError, OSError):
        return Failure(f"the worker's helper process ended with {helper.wait()}")
    return outcome


def serve(worker_pid: int) -> None:
    """Runs the helper process: reads each pickled call, makes it in a fork, and writes the pickled result."""
    end_with(worker_pid)
    sys.path[:] = [os.path.abspath(folder) for folder in sys.path]  # noqa: PTH100 (points change folder)
    import_everything()
    with suppress(EOFError):
        while True:
            call = pickle.load(sys.stdin.buffer)
            pickle.dump(in_own_process(call), sys.stdout.buffer)
            sys.stdout.flush()
