"""The CommMonitor as a config script sees it."""

from __future__ import annotations

import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

from archsim.config.param import Param
from archsim.config.ports import PortRef, RequestPort, ResponsePort
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError, excerpt
from archsim.core.responder import Responder
from archsim.core.simulation import Simulation
from archsim.formats.memtrace.reader import Records
from archsim.formats.memtrace.writer import TraceEncoder
from archsim.io.failures import writing
from archsim.io.scratch import Scratch
from archsim.mem.traffic.tap import Tap
from archsim.stats.kinds import Distribution, Scalar, Statistic

_SUFFIXES = (".trc", ".trc.gz")
_MAX_NAME_BYTES = 255
_GZIP = 31  # zlib's `wbits` for that container.
_LATENCIES = (
    Distribution("readLatencyHist", "Time from passing a read on to its answer", "Tick"),
    Distribution("writeLatencyHist", "Time from passing a write on to its answer", "Tick"),
)


class CommMonitor(Responder, SimObject):
    """Sits on a memory wire, takes no time, and records its requests as a trace in gem5's format."""

    trace_file = Param.String(None, "Name of the trace among the results; PATH.trc.gz if not given", timing=True)
    record = Param.Bool(True, "Whether it writes a trace", timing=True)
    latencies = Param.Bool(False, "Whether it measures how long requests take")

    cpu_side = ResponsePort("Takes requests")
    mem_side = RequestPort("Passes requests on")

    statistics = (
        Scalar("readReqs", "Read requests passed on", "Count"),
        Scalar("writeReqs", "Write requests passed on", "Count"),
        Scalar("atomicReqs", "Atomics, each of which is recorded as a read and a write", "Count"),
        Scalar("flushReqs", "Flushes, which are not recorded", "Count"),
        Scalar("bytesRead", "Bytes of the reads and atomics", "Byte"),
        Scalar("bytesWritten", "Bytes of the writes and atomics", "Byte"),
    )

    @property
    def cold_state(self) -> tuple[str, ...] | None:  # type: ignore[override]
        """A restore may add a monitor, unless that would have to know the requests that are under way."""
        return None if self.latencies else ()

    def declared_statistics(self) -> Sequence[Statistic]:
        return [*super().declared_statistics(), *(_LATENCIES if self.latencies else ())]

    def splice(self, port: PortRef, position: int = 0) -> None:
        """Inserts the monitor into a wire that a memory port, of either role, already has."""
        if not isinstance(port, PortRef) or port.declaration.role not in ("request", "response"):
            raise ConfigError(f"{self}: a monitor sits on a memory port, and {port} is not one")
        ends = self.cpu_side, self.mem_side
        port.splice(position, *(ends if port.declaration.role == "request" else reversed(ends)))

    def file_name(self) -> str:
        """Returns the name of its trace among the run's results."""
        return f"{self.path()}.trc.gz" if self.trace_file is None else self.trace_file

    def validate(self) -> None:
        if self.trace_file and not self.record:
            raise ConfigError(f"{self}.trace_file does not apply, since record is off")
        self._check_name()
        name = self.file_name()
        *_, root = self.ancestors()
        if not self.trace_file:  # The default name is the monitor's own path.
            return
        for other in root.descendants():
            if isinstance(other, CommMonitor) and other is not self and other.file_name() == name:
                raise ConfigError(f"{self} and {other} would both write {name}")

    def _check_name(self) -> None:
        """Raises ConfigError unless the trace's name is a plain file name with a known suffix."""
        name = self.file_name()
        if (
            Path(name).name != name
            or not name.endswith(_SUFFIXES)
            or not name.isprintable()
            or len(name.encode()) > _MAX_NAME_BYTES
        ):
            raise ConfigError(
                f"{self}.trace_file = {excerpt(name)}: give a name that ends in .trc or .trc.gz, and no folder"
            )

    def create(self, simulation: Simulation) -> Tap:
        if self.record:
            self._spool = _Spool(self.path(), TraceEncoder("gem5", simulation.tick), self.file_name().endswith(".gz"))
        self._tap = Tap(simulation.queue, self._spool.add if self.record else None, self.latencies)
        return self._tap

    def charges_transfers(self) -> bool:
        return True

    def knows_cache_commands(self) -> bool:
        return True

    def only_observes(self) -> bool:
        return True

    def restored(self) -> str | None:
        return "records only the requests that follow the checkpoint" if self.record else None

    def result_files(self) -> list[str]:
        self._check_name()
        return [self.file_name()] if self.record else []

    def write_results(self, folder: Path) -> None:
        if self.record:
            self._tap.hand_over()
            self._spool.copy_to(folder / self.file_name())


class _Spool:
    """The trace so far, in a temporary file. It is open only while in use, since a machine may have thousands."""

    def __init__(self, source: str, encoder: TraceEncoder, compressed: bool) -> None:
        self._scratch = Scratch()
        self._file = self._scratch.path / "trace"
        self._encoder = encoder
        self._compressor = zlib.compressobj(1, wbits=_GZIP) if compressed else None
        self._append(encoder.start(source))

    def add(self, records: Records) -> None:
        """Appends records to the trace."""
        self._append(self._encoder.encode(records))

    def copy_to(self, path: Path) -> None:
        """Writes the trace so far as a complete file. The spool can go on afterwards."""
        shutil.copyfile(self._file, path)
        if self._compressor:
            with path.open("ab") as file:
                file.write(self._compressor.copy().flush())

    def _append(self, data: bytes) -> None:
        where = f"a monitor's trace to {self._scratch.path} (TMPDIR says where it is kept during the run)"
        with writing(where), self._file.open("ab") as file:
            file.write(self._compressor.compress(data) if self._compressor else data)
