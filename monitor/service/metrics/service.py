"""The metrics of the daemon itself, and of its routes."""

import time
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from itertools import product
from typing import get_args

from prometheus_client import Metric

from monitor.engine.alerts import Kind
from monitor.service.metrics.families import labelled, single
from monitor.service.routes import Router
from monitor.service.view import DaemonView

_version = cache(version)


def service_metrics(view: DaemonView) -> Iterator[Metric]:
    totals = view.totals
    yield labelled(
        "build_info", "The installed version.", ["version"], [([_version("canonical-monitor")], 1)]
    )
    for name, meaning, value in (
        ("ready", "1 while /readyz passes.", view.why_unready() is None),
        ("source_up", "1 while the input can be read.", totals.source_up),
        ("records_total", "Messages or lines consumed, rejected ones included.", totals.records),
        ("batches_total", "Batches processed.", totals.batches),
        ("processing_seconds_total", "Time spent processing batches.", totals.processing_seconds),
        ("refits_total", "Refits of canonical models.", totals.refits),
        ("refit_seconds_total", "Time spent refitting.", totals.refit_seconds),
        ("commits_total", "Commits that succeeded.", totals.commits),
        ("commit_failures_total", "Commits that failed.", totals.commit_failures),
        ("snapshots_total", "Snapshots of streams written.", totals.snapshots),
        ("offsets_lost_total", "Input offsets deleted before they were read.", totals.offsets_lost),
    ):
        yield single(name, meaning, value)
    for name, meaning, counts in (
        ("rejected_total", "Messages rejected whole, by reason.", totals.rejected),
        ("dropped_total", "Records, samples and values not used, by reason.", totals.dropped),
    ):
        yield labelled(name, meaning, ["reason"], (([reason], count) for reason, count in counts.items()))
    yield labelled(
        "alerts_total",
        "Alert events committed.",
        ["kind", "status"],
        ((key, totals.alerts[key]) for key in product(get_args(Kind), ("firing", "resolved"))),
    )
    yield labelled(
        "lag_records",
        "Input not yet processed, in the partitions that this instance owns.",
        ["topic", "partition"],
        (([topic, str(partition)], lag) for (topic, partition), lag in totals.lag.items()),
    )


def route_metrics(router: Router) -> Iterator[Metric]:
    if not router.couriers:
        return
    outbox, now = router.outbox, time.time()
    entries = {} if outbox is None else outbox.entries
    for name, meaning, value in (
        ("routing_active", "1 on the instance that delivers alerts.", outbox is not None),
        ("routing_held_alerts", "Old alerts not yet known to be open.", len(outbox.held()) if outbox else 0),
        ("routing_skipped_total", "Alerts not routed because they ended long ago.", router.skipped),
        ("routing_abandoned_total", "Alerts still undelivered a week after they ended.", router.abandoned),
    ):
        yield single(name, meaning, value)

    couriers = router.couriers
    labels = [(courier.receiver.name, courier.receiver.route.kind) for courier in couriers]
    owed = [[entry for entry in entries.values() if courier.owes(entry)] for courier in couriers]
    waits = [now - min((entry.committed_at for entry in pending), default=now) for pending in owed]
    for name, meaning, values in (
        ("route_failing", "1 if the last attempt failed.", [c.failures_in_a_row > 0 for c in couriers]),
        (
            "route_deliveries_total",
            "Alert events delivered, resends included.",
            [c.delivered for c in couriers],
        ),
        ("route_failures_total", "Attempts that failed.", [c.failures for c in couriers]),
        ("route_pending_alerts", "Alerts whose latest event is undelivered.", list(map(len, owed))),
        ("route_oldest_pending_seconds", "Time since the oldest of those alerts fired.", waits),
    ):
        yield labelled(name, meaning, ["receiver", "type"], zip(labels, values, strict=True))
