"""Runs points on a dask.distributed cluster. Inputs go there and results come back through Dask itself."""

from __future__ import annotations

import importlib.metadata
import json
import logging
import os
import pickle
import queue
import re
import subprocess
import sys
import threading
import uuid
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from archsim.config.yaml_file import MAX_BYTES
from archsim.core.errors import UserError
from archsim.core.host import end_with
from archsim.io.failures import writing
from archsim.io.notices import notify
from archsim.io.reading import read_text
from archsim.io.scratch import Scratch
from archsim.sweep.inputs import source_digest
from archsim.sweep.job import NAMING_FILES, Digests, Job, RunScript, run_job
from archsim.sweep.processes import Failure, in_processes

CONNECT_SECONDS = 10
SECONDS_BETWEEN_CHECKS = 0.2
SECONDS_TO_CLOSE = 2
_DASKS_LOGGERS = ("distributed", "distributed.client", "tornado", "asyncio")
_thread = threading.local()


class Parcel(NamedTuple):
    run: RunScript
    job: Job
    home: Path  # The sweep's working folder.
    release: str


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise UserError("--scheduler needs Dask: pip install 'archsim[cluster]'") from None
        self._dask: Any = distributed
        self._address = address
        self._sent: dict[str, Any] = {}
        self._resources = ExitStack()
        self._resources.enter_context(_without_dasks_reports())
        try:
            self._connect()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._resources.close()

    def run(
        self, run: RunScript, jobs: Mapping[str, Job], at_once: int | None
    ) -> Generator[tuple[str, Digests | Failure], None, None]:
        waiting, names = iter(jobs.items()), dict[str, str]()
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        while True:
            for name, job in islice(waiting, (at_once or len(jobs)) - len(names)):
                parcel = Parcel(run, job, Path.cwd(), source_digest())
                contents = [self._send(*item) for item in job.inputs.items()]
                future = self._submit(work, pickle.dumps(parcel), *contents, pure=False)
                names[future.key] = name
                future.add_done_callback(ended.put)
            if not names:
                return
            future = self._next_of(ended)
            name = names.pop(future.key)
            try:
                outcome, files = future.result(timeout=CONNECT_SECONDS)
            except Exception as error:  # Dask's own, such as KilledWorker, or whatever the worker raised.
                self._require_scheduler()
                outcome, files = Failure(f"the cluster could not run it: {type(error).__name__}: {error}"), {}
            future.release()  # Or Dask would compute it again when its worker dies.
            _write(jobs[name].folder, files)
            yield name, outcome

    def _connect(self) -> None:
        import asyncio  # Not at the top, so that a local sweep does not wait for it.

        try:
            # A client that meets a scheduler of another version fails half-way, and then cannot be closed.
            asking = asyncio.wait_for(self._scheduler_versions(), 2 * CONNECT_SECONDS)
            _require_same_dask("the scheduler", asyncio.run(asking))
            self._client = self._dask.Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
            self._resources.callback(self._disconnect)
            workers = self._client.get_versions()["workers"]
        except UserError:
            raise
        except Exception as error:  # Whatever answers at that address can fail in any way.
            cause = " ".join(str(error).split()) or type(error).__name__
            raise UserError(f"cannot reach a Dask scheduler at {self._address}: {cause}") from None
        self._scheduler_stream = self._client.scheduler_comm
        for address, versions in workers.items():
            _require_same_dask(f"the worker at {address}", versions)
        if not workers:
            notify(f"the scheduler at {self._address} has no workers yet; waiting for one")

    async def _scheduler_versions(self) -> Any:
        security = self._dask.Security().get_connection_args("client")
        async with self._dask.rpc(self._address, timeout=CONNECT_SECONDS, connection_args=security) as scheduler:
            return await scheduler.versions()

    def _disconnect(self) -> None:
        with suppress(Exception):  # Without a scheduler, closing can time out, and there is nothing left to close.
            self._client.close(timeout=SECONDS_TO_CLOSE)

    def _require_scheduler(self) -> None:
        """Dask would try to connect again, but a scheduler that comes back has forgotten the points."""
        if self._client.status != "running" or self._client.scheduler_comm is not self._scheduler_stream:
            raise UserError(f"lost the Dask scheduler at {self._address}; the finished points are kept, so run again")

    def _submit(self, *call: Any, **options: Any) -> Any:
        try:
            return self._client.submit(*call, **options)
        except Exception:
            self._require_scheduler()
            raise

    def _next_of(self, ended: queue.SimpleQueue[Any]) -> Any:
        while True:
            try:
                return ended.get(timeout=SECONDS_BETWEEN_CHECKS)
            except queue.Empty:
                self._require_scheduler()

    def _send(self, name: str, digest: str) -> Any:
        """As a task, which the scheduler keeps. Scattered data would die with its worker."""
        if digest not in self._sent:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                key = f"input-{uuid.uuid4().hex}"
                self._sent[digest] = self._submit(bytes, Path(name).read_bytes(), key=key)
        return self._sent[digest]


@contextmanager
def _without_dasks_reports() -> Iterator[None]:
    """Dask logs tracebacks and warns with tables where the sweep has one message of its own."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, _DASKS_LOGGERS)}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)


def _require_same_dask(who: str, versions: Mapping[str, Any]) -> None:
    """Dask's messages change from one release to the next, so all its processes must have the same."""
    for package in ("dask", "distributed"):
        theirs = versions["packages"].get(package)
        ours = importlib.metadata.version(package)
        if theirs != ours:
            raise UserError(f"{who} has {package} {theirs}, and this host has {ours}; install the same version")


def work(packed: bytes, *contents: bytes) -> tuple[Digests | Failure, dict[str, bytes]]:
    """On a worker: mirrors the user's folders in a temporary one, and runs the point there."""
    parcel: Parcel = pickle.loads(packed)
    if parcel.release != source_digest():
        return Failure(f"the worker has archsim {source_digest()}, and the sweep has {parcel.release}"), {}
    with Scratch() as scratch:
        mirror = _Mirror(scratch, parcel)
        for (name, digest), content in zip(parcel.job.inputs.items(), contents, strict=True):
            if sha256(content).hexdigest() != digest:
                return Failure(f"{name} changed while the sweep ran"), {}
            mirror.add(name, content)
        folder, home = mirror.place(parcel.job.folder), mirror.place(parcel.home)
        home.mkdir(parents=True, exist_ok=True)
        outcome = _in_helper(partial(_run_in, home, parcel.run, list(map(mirror.word, parcel.job.words)), folder))
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    root = str(mirror.root)
    files |= {name: text.replace(root.encode(), b"") for name, text in files.items() if name.endswith(NAMING_FILES)}
    if isinstance(outcome, Failure):
        return Failure(outcome.message.replace(root, "")), files
    return {name.removeprefix(root): mirror.originals.get(digest, digest) for name, digest in outcome.items()}, files


class _Mirror:
    """Relative names work in it as they are. Absolute ones, in arguments and YAML files, get its root in front."""

    def __init__(self, root: Path, parcel: Parcel) -> None:
        self.root = root
        self.originals: dict[str, str] = {}  # From a rewritten file's digest to the original's.
        self._home = parcel.home
        self._names = [str(parcel.home / name) for name in parcel.job.inputs]

    def place(self, name: str | Path) -> Path:
        return self.root / os.path.normpath(self._home / name).lstrip("/")

    def add(self, name: str, content: bytes) -> None:
        for folder in Path(name).parents:  # a/../b needs a.
            self.place(folder).mkdir(parents=True, exist_ok=True)
        path = self.place(name)
        path.write_bytes(content)
        if path.suffix.lower() in (".yaml", ".yml"):
            try:
                text = before = read_text(path, MAX_BYTES)
                tokens = list(yaml.scan(text, yaml.SafeLoader))
            except (UserError, yaml.YAMLError, ValueError, OverflowError):
                return  # It is a script's own, or the run will say what is wrong with it.
            for token in reversed(tokens):
                if isinstance(token, yaml.ScalarToken) and self._is_mirrored(token.value):
                    moved = json.dumps(f"{self.root}{token.value}", ensure_ascii=False)
                    text = text[: token.start_mark.index] + moved + text[token.end_mark.index :]
            if text != before:
                path.write_bytes(text.encode())
                self.originals[sha256(text.encode()).hexdigest()] = sha256(content).hexdigest()

    def word(self, word: str) -> str:
        before, slash, rest = word.partition("/")
        named = before.rstrip("'\"")[-1:] in ("", "=") and self._is_mirrored((slash + rest).rstrip("'\""))
        return f"{before}{self.root}/{rest}" if named else word

    def _is_mirrored(self, text: str) -> bool:
        """Whether it names an input, the folder of some, or the prefix of a Chakra trace."""
        named = re.compile(rf"{re.escape(str(Path(text)))}($|/|\.\d+\.)")
        return text.startswith("/") and any(map(named.match, self._names))


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes a point's files into its staging folder."""
    with writing("the results that a worker sent"):
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def _run_in(home: Path, run: RunScript, words: list[str], folder: Path) -> Digests:
    os.chdir(home)
    return run_job(run, words, folder)


def _in_helper(call: partial[Digests]) -> Digests | Failure:
    """A worker has threads, so it cannot safely fork. Each thread keeps a helper process that does."""
    helper = getattr(_thread, "helper", None)
    if helper is None or helper.poll() is not None:
        words = [sys.executable, "-c", f"from {__name__} import serve; serve({os.getpid()})"]
        helper = _thread.helper = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert helper.stdin and helper.stdout
    try:
        pickle.dump(call, helper.stdin)
        helper.stdin.flush()
        outcome: Digests | Failure = pickle.load(helper.stdout)
    except (EOFError, OSError):
        return Failure(f"the worker's helper process ended with {helper.wait()}")
    return outcome


def serve(worker: int) -> None:
    end_with(worker)
    sys.path[:] = [os.path.abspath(folder) for folder in sys.path]  # noqa: PTH100 (points change folder)
    with suppress(EOFError):
        while True:
            ((_, outcome),) = in_processes({0: pickle.load(sys.stdin.buffer)}, 1)
            pickle.dump(outcome, sys.stdout.buffer)
            sys.stdout.flush()
