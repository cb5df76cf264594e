"""A short way to write a metric: its name gives its type."""

from collections.abc import Iterable, Sequence

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

Points = Iterable[tuple[Sequence[str], float | None]]


def labelled(name: str, meaning: str, labels: Sequence[str], series: Points) -> Metric:
    """A series whose value is None is left out."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"monitor_{name}", meaning, labels=labels)
    for label_values, value in series:
        if value is not None:
            family.add_metric(label_values, value)
    return family


def single(name: str, meaning: str, value: float) -> Metric:
    return labelled(name, meaning, (), [((), value)])
