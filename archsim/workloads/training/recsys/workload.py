"""A wide-and-deep model: replicated dense layers on top of sharded embedding tables."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from archsim.cluster import GraphWorkload, Layout, TaskGraph
from archsim.cluster.collectives.choice import ALGORITHMS
from archsim.cluster.graph.tasks import require_room
from archsim.config.param import Param, VectorParam
from archsim.config.units import brief_bytes
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError
from archsim.core.host import require_memory
from archsim.stats.kinds import Formula, Window
from archsim.workloads.training.recsys.iteration import KEY_SIZE, Iteration
from archsim.workloads.training.recsys.lookups import draw_lookups
from archsim.workloads.training.recsys.workers import TIERS, Workers

VALUE_SIZE = 4
ASYNC_WARMUP = 4  # Iterations in which the workers drift apart.
MAX_LOOKUPS = 2**30  # Of an iteration. Each is drawn.
_PLACES = {"gpu": "GPU memory", "cpu": "host memory", "ssd": "disks"}
_LARGER = {"gpu": "--gpu-memory", "cpu": "--memory-size"}


def _by_tier(counts: Ints) -> dict[str, float]:
    return dict(zip(TIERS, counts.tolist(), strict=True))


def _exchanged(window: Window) -> dict[str, float]:
    iteration = window.owner._iteration
    asked = iteration.lookups.asked.sum(axis=2)
    rows = int(asked.sum() - asked.trace())
    return {"keys": rows * KEY_SIZE, "vectors": rows * iteration.row_size, "gradients": rows * iteration.row_size}


def _imbalance(window: Window) -> float:
    rows = window.owner._iteration.lookups.asked.sum(axis=(0, 2))
    return float(rows.max() / rows.mean())


class Recsys(GraphWorkload):
    """Training of a recommendation model, whose embedding tables are sharded over the workers."""

    embedding_size = Param.DataSize("64GB", "All embedding tables together", minimum="1B", maximum="1PB")
    tables = Param.Int(32, "Tables, of equal size. A sample looks up a row of each", minimum=1, maximum=10**4)
    dimension = Param.Int(64, "Values in a row for the deep part; the wide part adds one", minimum=1, maximum=2**16)
    layers = VectorParam.Int([1024, 512, 256], "Widths of the hidden dense layers", minimum=1, maximum=2**20)
    batch = Param.Int(1024, "Samples in a worker's minibatch", minimum=1, maximum=10**7)
    skew = Param.Float(1, "Exponent of the power law of the rows' popularity; 0 is uniform", minimum=0, maximum=10)
    tier = Param.Choice(["mixed", *TIERS])("mixed", "Where tables are held. mixed fills each in turn, hot rows first")
    block_size = Param.DataSize("4KiB", "Unit in which a disk reads and writes a row", minimum="1B", maximum="1GiB")
    workers = Param.Choice(["gpus", "cpus"])(None, "Every GPU, or every host's CPU; none for GPUs if there are any")
    consistency = Param.Choice(["sync", "async"])(
        "sync", "sync uses alltoall and allreduce; async uses gather and scatter, and push and pull"
    )
    concurrent = Param.Bool(True, "Whether the embeddings and the dense gradients travel at the same time")
    algorithm = Param.Choice(["auto", *ALGORITHMS])("auto", "Of the allreduce")
    iterations = Param.Int(None, "Iterations that are measured; none for 1, or 8 if async", minimum=1, maximum=10**6)

    statistics = (
        Formula("denseBytes", "Weights of the dense layers", "Byte", lambda w: w.owner._iteration.dense_size),
        Formula("tierBytes", "Embedding tables on each tier", "Byte", lambda w: w.owner._tier_bytes),
        Formula("rowsRead", "Rows that an iteration reads from each tier", "Count", lambda w: w.owner._rows_read),
        Formula("exchangedBytes", "What an iteration's lookups send between workers", "Byte", _exchanged),
        Formula("ownerImbalance", "Rows asked of the busiest owner, over the mean", "Ratio", _imbalance),
    )

    def validate(self) -> None:
        self.refuse_unless(self.consistency == "sync", "--consistency async has no allreduce", "algorithm")
        if self.consistency == "async" and (self.iterations or 4) < 4:
            raise ConfigError(f"{self}.iterations must be at least 4 unless the workers are synchronous")
        if not self._rows:
            least = brief_bytes(self.tables * self._row_size)
            raise ConfigError(f"{self}.embedding_size must be at least {least}, for one row in each table")

    def build(self, layout: Layout) -> TaskGraph:
        workers, synchronous = self._choose_workers(layout), self.consistency == "sync"
        widths = [self.tables * self.dimension, *self.layers, 1]
        weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
        dense_size = VALUE_SIZE * (weights + sum(widths[1:]))
        # Weights, looked-up rows and activations, each with its gradient.
        working = 2 * (dense_size + self.batch * (self.tables * self._row_size + VALUE_SIZE * sum(widths[1:])))
        held = self._place(workers, working)
        self.refuse_unless(bool(held[:, TIERS.index("ssd")].any()), "no row is on a disk", "block_size")
        lookups = draw_lookups(
            self.simulation.stream(self.path()), self.tables, self._rows, self.batch, self.skew, held
        )
        filled = np.minimum(np.cumsum(held.sum(axis=0)), self._rows)  # Some shards are a row shorter.
        self._tier_bytes = _by_tier(np.diff(filled, prepend=0) * self.tables * self._row_size)
        self._rows_read = _by_tier(lookups.served.sum(axis=0) if synchronous else lookups.asked.sum(axis=(0, 1)))
        self._iteration = Iteration(
            workers=workers,
            lookups=lookups,
            batch=self.batch,
            row_size=self._row_size,
            block_size=self.block_size,
            dense_size=dense_size,
            forward_flops=2.0 * self.batch * weights,
            concurrent=self.concurrent,
        )
        if synchronous:
            return self._iteration.synchronous(self.iterations or 1, self.algorithm)
        return self._iteration.asynchronous(self.iterations or 8, ASYNC_WARMUP)

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        workers, held, read = self._iteration.workers, self._tier_bytes, self._rows_read
        dense, kind = brief_bytes(self._iteration.dense_size), "GPUs" if workers.on_gpus else "CPUs"
        tiers = (
            f"{brief_bytes(size)} on {tier} ({read[tier] / sum(read.values()):.1%} of the reads)"
            for tier, size in held.items()
            if size
        )
        return [
            ("training", f"wide and deep, {dense} of dense layers, on {workers.count:,} {kind}, {self.consistency}"),
            ("tables", ", ".join(tiers)),
            *super().summary(values),
        ]

    @property
    def _row_size(self) -> int:
        return VALUE_SIZE * (self.dimension + 1)

    @property
    def _rows(self) -> int:
        """Of each table."""
        return self.embedding_size // (self.tables * self._row_size)

    def _choose_workers(self, layout: Layout) -> Workers:
        if layout.in_detail.any():
            raise ConfigError(f"{self} has no kernels for hosts of nodelets")
        if self.workers == "gpus" and not layout.gpus:
            raise ConfigError(f"{self}.workers is gpus, but the cluster has none")
        workers = Workers(layout, on_gpus=self.workers != "cpus" and layout.gpus > 0)
        if self.tier == "gpu" and not workers.on_gpus:
            raise ConfigError(f"{self}.tier is gpu, but the workers are CPUs")
        self.refuse_unless(workers.count > 1, "one worker sends nothing", "concurrent", "algorithm")
        if (count := workers.count * self.batch * self.tables) > MAX_LOOKUPS:
            raise ConfigError(f"{self}: an iteration has {count:,} lookups, and may have {MAX_LOOKUPS:,}")
        require_room(3 * workers.count**2, f"the exchange between {workers.count:,} workers")
        require_memory(64 * workers.count * self.batch, f"{self}: the lookups of one table")
        return workers

    def _place(self, workers: Workers, working: int) -> Ints:
        """The rows of a table that each worker holds on each tier."""
        room, own = workers.room(), "gpu" if workers.on_gpus else "cpu"
        if working > (least := room[:, TIERS.index(own)].min()):
            raise ConfigError(
                f"{self}: the dense layers and a minibatch take {brief_bytes(working)}, "
                f"and a worker has {brief_bytes(least)} of {_PLACES[own]}"
            )
        room[:, TIERS.index(own)] -= working
        room[:, [self.tier not in ("mixed", tier) for tier in TIERS]] = 0
        # Any worker may be the one with which a table's rows begin, so each needs room for the largest shard.
        shard, across = -(-self._rows // workers.count), self.tables * self._row_size
        filled = np.minimum(np.cumsum(np.floor(room / across), axis=1), shard).astype(np.int64)
        if filled[:, -1].min() < shard:
            place, larger = _PLACES.get(self.tier, "all its tiers"), _LARGER.get(self.tier, "--disks")
            raise ConfigError(
                f"{self}: the tables do not fit: of their {brief_bytes(self.embedding_size)}, a worker holds "
                f"{brief_bytes(shard * across)}, and has room for {brief_bytes(room[filled[:, -1].argmin()].sum())} "
                f"in {place}; try more --nodes or {larger}" + ", or --tier mixed" * (self.tier != "mixed")
            )
        return np.array(np.diff(filled, prepend=0), np.int64)
