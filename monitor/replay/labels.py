"""Flags against known faults: what `replay --labels` measures.

Warm-up rows are left out, and any other row that was not scored counts as not flagged. There is no point
adjustment: each row counts for itself. A fault is an unbroken run of faulty rows in one stream. `alarm`
finds a fault only through an alert that fires within it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.models import ModelSettings
from monitor.config.settings import Settings
from monitor.engine.alerts import Alert, to_microseconds
from monitor.engine.records import Batch, Floats, Integers, Rows, Samples, Scores, State
from monitor.errors import InputError
from monitor.formats.events import Event
from monitor.formats.intake import take
from monitor.history.notes import is_fault

FLAGS = ("outlier", "alarm")


class Detection(msgspec.Struct, frozen=True):
    """How one flag compares with the labels. A rate is None where it has no rows to be a share of."""

    true_positives: int
    false_positives: int
    detection_rate: float | None
    false_alarm_rate: float | None
    precision: float | None
    f1: float | None
    faults_detected: int
    median_delay_rows: float | None  # from a detected fault's first row to its first flag
    median_delay_seconds: float | None


class Evaluation(msgspec.Struct, frozen=True):
    column: str
    faulty_rows: int
    normal_rows: int
    unlabelled_rows: int
    faults: int
    outlier: Detection
    alarm: Detection


class Labels:
    """The label travels through the readers as one more tag, and is taken off before the engine."""

    def __init__(self, settings: Settings, column: str) -> None:
        if any(column.casefold() == tag.casefold() for model in settings.models for tag in model.tags):
            raise InputError(
                f"the labels' column {column!r} is one of the modelled tags; take it out of the config"
            )
        models = tuple(_with_tag(model, column) for model in settings.models)
        self.reading_settings = settings.model_copy(update={"models": models})
        self._column, self._models = column, settings.models
        self._labels = np.zeros(0)  # of the last batch of rows
        self._changes: dict[str, list[tuple[int, float]]] = {}  # by stream, for rows yet to be assembled
        self._rows = np.zeros(3, np.int64)  # faulty, normal, unlabelled
        self._tallies = {flag: _FlagTally() for flag in FLAGS}

    def take_from(self, batch: Batch) -> Batch:
        if isinstance(batch, Rows):
            self._labels = batch.values[:, -1]
            values = np.ascontiguousarray(batch.values[:, :-1])
            return Rows(batch.model, batch.streams, batch.times, values, batch.origins, batch.modes)
        is_label = batch.columns == len(self._models[batch.model].columns)
        at, kept = np.flatnonzero(is_label), np.flatnonzero(~is_label)
        labels = zip(batch.times[at].tolist(), batch.values[at].tolist(), strict=True)
        for stream, label in zip(take(batch.streams, at), labels, strict=True):
            self._changes.setdefault(stream, []).append(label)
        times, columns, origins = (array[kept] for array in (batch.times, batch.columns, batch.origins))
        modes = batch.modes and take(batch.modes, kept)
        return Samples(
            batch.model, take(batch.streams, kept), times, columns, batch.values[kept], origins, modes
        )

    def add(self, scores: Scores, alerts: Sequence[Alert] = ()) -> None:
        rows = scores.rows
        groups = _by_stream(rows.streams)
        labels = self._labels
        if self._models[rows.model].period:
            labels = np.empty(len(rows.times))
            for stream, own in groups.items():
                labels[own] = self._held(stream, rows.times[own])
        warm = scores.state != State.WARMING
        counted = warm & ~np.isnan(labels)
        faulty = counted & (labels != 0)
        self._rows += [faulty.sum(), (counted & ~faulty).sum(), (warm & ~counted).sum()]
        fired = np.zeros(len(rows.times), np.bool_)
        for alert in alerts:
            if alert.status == "firing" and is_fault(alert):
                own = groups[alert.stream]
                fired[own] |= rows.times[own] == to_microseconds(alert.time)
        for flag, tally in self._tallies.items():
            flagged = getattr(scores, flag) & (scores.state == State.SCORED)
            finding = fired if flag == "alarm" else flagged
            for stream, own in groups.items():
                own = own[counted[own]]
                tally.add(stream, faulty[own], flagged[own], finding[own], rows.times[own])

    def events(self) -> list[Event]:
        faults = self._tallies["alarm"].faults
        return [Event(fault.stream, fault.start, fault.end, note=self._column) for fault in faults]

    def result(self) -> Evaluation:
        faulty, normal, unlabelled = self._rows.tolist()
        if unlabelled and not faulty + normal:
            raise InputError(
                f"the labels' column {self._column!r} must hold 0 for normal and another number for a fault"
            )
        outlier, alarm = (self._tallies[flag].result(faulty, normal) for flag in FLAGS)
        return Evaluation(
            self._column, faulty, normal, unlabelled, len(self._tallies["alarm"].faults), outlier, alarm
        )

    def _held(self, stream: str, times: Integers) -> Floats:
        """An assembled row has the latest label up to its time."""
        changes = sorted(self._changes.get(stream, ()), key=lambda change: change[0])
        at = np.searchsorted([time for time, _ in changes], times, side="right")
        self._changes[stream] = changes[max(at[-1] - 1, 0) :]
        return np.array([np.nan, *(label for _, label in changes)])[at]


def _with_tag(model: ModelSettings, tag: str) -> ModelSettings:
    keys = {key: getattr(model, key) for key in ModelSettings.model_fields}
    keys |= {"inputs": model.columns, "outputs": (tag,), "off": None, "calculated": {}}
    return ModelSettings.model_construct(**keys)


def _by_stream(streams: list[str]) -> dict[str, Integers]:
    groups: dict[str, list[int]] = {}
    for row, stream in enumerate(streams):
        groups.setdefault(stream, []).append(row)
    return {stream: np.array(rows) for stream, rows in groups.items()}


@dataclass(slots=True)
class _Fault:
    stream: str
    start: int  # its first row's time
    end: int = 0
    rows: int = 0
    detected: bool = False


class _FlagTally:
    def __init__(self) -> None:
        self.faults: list[_Fault] = []
        self._hits = self._false = 0
        self._open: dict[str, _Fault] = {}  # by stream, the fault that its last row belongs to
        self._delays: list[tuple[int, float]] = []  # rows and seconds

    def add(
        self,
        stream: str,
        faulty: NDArray[np.bool_],
        flagged: NDArray[np.bool_],
        finding: NDArray[np.bool_],
        times: Integers,
    ) -> None:
        if not len(faulty):
            return
        self._hits += int((faulty & flagged).sum())
        self._false += int((~faulty & flagged).sum())
        continued = self._open.pop(stream, None)
        for start, stop in (
            np.flatnonzero(np.diff(faulty, prepend=False, append=False)).reshape(-1, 2).tolist()
        ):
            fault = continued if continued and start == 0 else _Fault(stream, int(times[start]))
            if fault is not continued:
                self.faults.append(fault)
            if not fault.detected and finding[start:stop].any():
                wait = int(finding[start:stop].argmax())
                fault.detected = True
                self._delays.append((fault.rows + wait, (int(times[start + wait]) - fault.start) / 1e6))
            fault.rows, fault.end = fault.rows + stop - start, int(times[stop - 1])
            if stop == len(faulty):
                self._open[stream] = fault

    def result(self, faulty: int, normal: int) -> Detection:
        hits, false, delays = self._hits, self._false, self._delays
        return Detection(
            true_positives=hits,
            false_positives=false,
            detection_rate=_share(hits, faulty),
            false_alarm_rate=_share(false, normal),
            precision=_share(hits, hits + false),
            f1=_share(2 * hits, hits + false + faulty),
            faults_detected=len(delays),
            median_delay_rows=median(rows for rows, _ in delays) if delays else None,
            median_delay_seconds=median(seconds for _, seconds in delays) if delays else None,
        )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
