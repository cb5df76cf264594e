"""Keeps every record near an alert's onset, its firing and its end."""

from collections.abc import Callable

import numpy as np

from monitor.engine.alerts import Alert, to_microseconds
from monitor.engine.records import Floats, Integers
from monitor.history.rows import TIME
from monitor.history.store import EVIDENCE, RECORDS_LEVEL, Series, Store

NEAR = 500  # records on either side


class EvidenceKeeper:
    def __init__(self, store: Store, announce: Callable[[Series, Floats], None]) -> None:
        self._store, self._announce = store, announce
        self._owed: dict[int, int] = {}  # by series, how many of its next records are evidence

    def follow(self, records: Floats, owners: Integers) -> None:
        """Keep those of these new records that come soon after an earlier alert."""
        series = list(self._owed)
        starts, ends = owners.searchsorted(series).tolist(), owners.searchsorted(series, "right").tolist()
        kept = np.zeros(len(owners), np.bool_)
        for number, start, end in zip(series, starts, ends, strict=True):
            if count := min(end - start, self._owed[number]):
                kept[start : start + count] = True
                self._announce(self._store.series[number], records[start : start + count])
                self._owe(number, self._owed[number] - count)
        if kept.any():
            self._store.append(EVIDENCE, records[kept], owners[kept])

    def gather(self, alert: Alert) -> None:
        moments = {alert.time, alert.started_at} if alert.status == "firing" else {alert.time}
        for series in self._store.series_of(alert.stream):
            for moment in map(to_microseconds, sorted(moments)):
                before = self._store.beside(series, RECORDS_LEVEL, moment, NEAR, later=False)
                after = self._store.beside(series, RECORDS_LEVEL, moment, NEAR, later=True)
                self._announce(series, self.keep(series, np.concatenate([before, after])))
                self._owe(series.id, max(NEAR - len(after), self._owed.get(series.id, 0)))

    def keep(self, series: Series, records: Floats) -> Floats:
        """Store, and return, those that are not evidence yet."""
        if len(times := records[:, TIME]):
            blocks = self._store.blocks(series, EVIDENCE, times.min(), times.max())
            records = records[~np.isin(times, self._store.rows(series, EVIDENCE, blocks)[:, TIME])]
        if len(records):
            self._store.append(EVIDENCE, records, np.full(len(records), series.id))
        return records

    def _owe(self, series: int, count: int) -> None:
        self._owed[series] = count
        if not count:
            del self._owed[series]
