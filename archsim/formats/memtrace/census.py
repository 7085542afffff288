"""Counts what a trace holds."""

from collections.abc import Iterable

import numpy as np

from archsim.formats.memtrace.reader import Records
from archsim.formats.memtrace.record import Kind


class Census:
    def __init__(self, batches: Iterable[Records]) -> None:
        self.kinds = dict.fromkeys(Kind, 0)
        self.ranges: dict[str, tuple[int, int]] = {}  # The least and the most of each field, over the requests.
        self.bytes = 0
        self.falls = 0  # Requests whose time is before that of the one before.
        latest = np.zeros(1, np.uint64)
        for records in batches:
            for kind in Kind:
                self.kinds[kind] += int(np.count_nonzero(records["kind"] == kind))
            requests = records[records["kind"] != Kind.NO_DATA]
            for field in ("address", "size", "time", "pc") if len(requests) else ():
                ends = (*self.ranges.get(field, ()), int(requests[field].min()), int(requests[field].max()))
                self.ranges[field] = min(ends), max(ends)
            times = np.concatenate((latest, requests["time"]))
            self.falls += int(np.count_nonzero(times[1:] < times[:-1]))
            self.bytes += int(requests["size"].sum(dtype=np.uint64))
            latest = times[-1:]
        self.writes = self.kinds[Kind.STORE] + self.kinds[Kind.MODIFY_STORE]
        self.reads = self.kinds[Kind.LOAD] + self.kinds[Kind.MODIFY_LOAD] + self.kinds[Kind.FETCH]
