"""gantt.json: what some GPUs computed in a few steady iterations."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.tasks import TaskTables
from archsim.cluster.run.execution import Execution

VERSION = 1
MOST_GPUS = 16
MOST_PIECES = 150_000  # Logged in a whole run, so this bounds the memory and the file.


class Gantt:
    """Has the engine log the computations of as many of `tracks`, evenly spread, as fit. They are names by GPU."""

    def __init__(self, execution: Execution, tasks: TaskTables, tracks: Mapping[int, str], iterations: int) -> None:
        self._execution, self._tasks, self._iterations = execution, tasks, iterations
        self._tracks: dict[int, str] = {}
        numbers, gpus, pieces = execution.gpu_computations()
        for count in range(min(len(tracks), MOST_GPUS), 0, -1):
            chosen = np.array(list(tracks))[np.linspace(0, len(tracks) - 1, count).round().astype(int)]
            if pieces[own := np.isin(gpus, chosen)].sum() <= MOST_PIECES:
                self._tracks, self._numbers = {gpu: tracks[gpu] for gpu in chosen.tolist()}, numbers[own]
                execution.watch(self._numbers)
                break

    def text(self, tick: float, gpus: int) -> str | None:
        """None if the run stopped before a steady iteration had ended, or the log lacks some of the pieces."""
        if not self._tracks:
            return None
        log = self._execution.log()
        window, log = self._window(log), log[np.isin(log["task"], self._numbers)]
        if window is None or len(log) != self._execution.ended()[self._numbers].sum():
            return None
        start, end = window
        log = log[(log["end"] > start) & (log["start"] < end)]
        sources = self._execution.graph.tasks["source"][log["task"]]
        tracks = [{"name": name, "spans": self._spans(log[sources == gpu])} for gpu, name in self._tracks.items()]
        about = {"format": "archsim-gantt", "version": VERSION, "tick": tick, "start": start, "end": end, "gpus": gpus}
        return json.dumps({**about, "tracks": tracks}, separators=(",", ":")) + "\n"

    def _window(self, log: NDArray[Any]) -> tuple[int, int] | None:
        """The first iterations after the warm-up. In a run that was stopped, none in which a piece is still open."""
        measure = self._tasks.measure
        mark = measure.marks[0]
        ends = [0, *log["end"][log["task"] == mark].tolist()]
        steady = ends[measure.warmup : int(self._tasks.tasks["repeat"][mark]) + 1 - measure.cooldown]
        known_until = self._execution.first_open_start(self._numbers)
        steady = [tick for tick in steady[: self._iterations + 1] if tick <= known_until]
        return (steady[0], steady[-1]) if steady and steady[0] < steady[-1] else None

    def _spans(self, log: NDArray[Any]) -> list[list[Any]]:
        """Kind, start and end. The blocks of one pass become one span where nothing came between them."""
        spans: list[list[Any]] = []
        joined: set[int] = set()
        labels = self._execution.graph.tasks["label"][log["task"]].tolist()
        for label, start, end in zip(labels, log["start"].tolist(), log["end"].tolist(), strict=True):
            kind = self._tasks.labels[label].partition(" ")[0]
            if spans and spans[-1][::2] == [kind, start] and label not in joined:
                spans[-1][2] = end
            else:
                spans.append([kind, start, end])
                joined.clear()
            joined.add(label)
        return spans
