"""Counts what a memory trace holds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from archsim.formats.memtrace.reader import Records
from archsim.formats.memtrace.record import Kind


class ValueRange(NamedTuple):
    """The least and the greatest value of one field of a trace's requests."""

    least: int
    greatest: int


class Census:
    """Reads all batches of a trace, and keeps their totals. A request is any record that moves data."""

    def __init__(self, batches: Iterable[Records]) -> None:
        self.kinds = dict.fromkeys(Kind, 0)  # The number of records of each kind.
        self.ranges: dict[str, ValueRange] = {}  # By field. Empty if there are no requests.
        self.bytes = 0
        self.falls = 0  # The number of requests whose time is earlier than the previous request's.
        self._last_time = 0
        for records in batches:
            for kind in Kind:
                self.kinds[kind] += int(np.count_nonzero(records["kind"] == kind))
            requests = records[records["kind"] != Kind.NO_DATA]
            if len(requests):
                self._count_requests(requests)
        self.writes = self.kinds[Kind.STORE] + self.kinds[Kind.MODIFY_STORE]
        self.reads = self.kinds[Kind.LOAD] + self.kinds[Kind.MODIFY_LOAD] + self.kinds[Kind.FETCH]

    def _count_requests(self, requests: Records) -> None:
        """Adds one batch of requests to the ranges, the bytes and the falls in time."""
        for field in ("address", "size", "time", "pc"):
            values = requests[field]
            extremes = (int(values.min()), int(values.max()), *self.ranges.get(field, ()))
            self.ranges[field] = ValueRange(min(extremes), max(extremes))
        self.bytes += int(requests["size"].sum(dtype=np.uint64))
        times = requests["time"]
        if int(times[0]) < self._last_time:
            self.falls += 1
        self.falls += int(np.count_nonzero(times[1:] < times[:-1]))
        self._last_time = int(times[-1])
