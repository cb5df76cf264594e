"""Months of real plant data, as it is and with known faults added. The protocol is in docs/detection.md.

python -m benchmarks.field FOLDER [--seed N] [--peers]

FOLDER holds `plants.toml` and a `NAME.csv.gz` for each plant. It needs `pip install '.[peers]'`.
"""

import argparse
import tomllib
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor import Monitor

FAULTS = 8  # of each shape, in each log
SHAPES = {
    "steps": (1, 1, 1),
    "ramps": (3, 0, 2),
    "faint steps": (1, 1 / 3, 1 / 3),
}  # spans; first and last size
LATE_RECORDS = 20_000
SMOOTHING = 32  # records, for the detectors that have no alerts of their own


class Span(NamedTuple):
    tag: str
    kind: str
    first: int
    stop: int


def ours(plant, log, cold=False):
    """Each detector gives a function from a log to its alerts and expected values."""
    outputs = list(plant["sizes"])

    def watch(log):
        unit = Monitor(inputs=plant["inputs"], outputs=outputs, **{} if cold else {"warmup": plant["warmup"]})
        scores = unit.update_many(log[plant["inputs"] + outputs], log.time.dt.tz_convert(None), expected=True)
        ends = {a.id: log.time.searchsorted(a.time) for a in scores.alerts if a.status == "resolved"}
        spans = [
            Span(a.tags[0].name, a.kind, log.time.searchsorted(a.time), ends.get(a.id, len(log)))
            for a in scores.alerts
            if a.status == "firing"
        ]
        return spans, pd.DataFrame(scores.expected[:, len(plant["inputs"]) :], columns=outputs)

    return watch


def spans_of(ratios, warmup):
    """An alert for each tag from when its ratio passes 1 until it is under a half."""
    spans = []
    for tag, ratio in ratios.items():
        state = pd.Series(
            np.select([ratio.index < warmup, ratio > 1, ratio < 0.5], [0, 1, 0], np.nan)
        ).ffill()
        edges = np.flatnonzero(np.diff(state, prepend=0, append=0)).reshape(-1, 2)
        spans += [Span(tag, "process", first, stop) for first, stop in edges]
    return spans


def boosting(plant, log):
    """Fitted once on the warm-up. Its limit is the largest smoothed error in cross-validation there."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import cross_val_predict

    causes = pd.concat(
        [log[plant["inputs"]].ewm(span=span).mean() for span in (1, 8, 32, 128)], axis=1
    ).to_numpy()
    expected, limits = pd.DataFrame(index=log.index), {}
    for tag in plant["sizes"]:
        known = np.flatnonzero(log[tag][: plant["warmup"]].notna())
        model, values = HistGradientBoostingRegressor(random_state=0), log[tag][known]
        errors = values - cross_val_predict(model, causes[known], values)
        limits[tag] = errors.rolling(SMOOTHING).mean().abs().max()
        expected[tag] = model.fit(causes[known], values).predict(causes)

    def watch(log):
        errors = (log[list(limits)] - expected[: len(log)]).rolling(SMOOTHING).mean().abs()
        return spans_of(errors / pd.Series(limits), plant["warmup"]), expected[: len(log)]

    return watch


def process_improve(plant, log):
    """PCA of all tags for 90% of their variance, fitted once. It names the output that adds most to SPE."""
    from process_improve.multivariate.methods import PCA

    tags, outputs = plant["inputs"] + list(plant["sizes"]), list(plant["sizes"])
    normal = log[tags][: plant["warmup"]].dropna()
    mean, deviation = normal.mean(), normal.std()
    explained = np.linalg.eigvalsh(normal.corr())[::-1].cumsum() / len(tags)
    model = PCA(n_components=min(int(explained.searchsorted(0.9)) + 1, len(tags) - 1))
    limit = model.fit((normal - mean) / deviation).spe_limit(conf_level=0.99)

    def watch(log):
        scaled = (log[tags].ffill().bfill() - mean) / deviation
        ratio = (pd.Series(model.diagnose(scaled).spe) / limit).rolling(SMOOTHING).median()
        worst = model.spe_contributions(scaled)[outputs].abs().rolling(SMOOTHING, 1).mean().idxmax(axis=1)
        return [s._replace(tag=worst[s.first]) for s in spans_of({"": ratio}, plant["warmup"])], None

    return watch


def standing(spans, tag, row):
    return [s for s in spans if s.tag == tag and s.kind in ("process", "drift") and s.first <= row < s.stop]


def in_alert(spans, records):
    marks = np.zeros(records, bool)
    for span in spans:
        marks[span.first : span.stop] |= span.kind != "sensor"
    return marks


def trial(plant, log, detector, seed):
    watch, warmup, random = detector(plant, log), plant["warmup"], np.random.default_rng(seed)
    untouched, usual = watch(log)
    months = (len(log) - warmup) * log.time.diff().median() / pd.Timedelta(days=30)
    figures = {
        "time in alert, %": 100 * in_alert(untouched, len(log))[warmup:].mean(),
        "alerts a month": sum(span.first >= warmup for span in untouched) / months,
    }
    delays, absorbed = [], []
    for shape, (spans, first, last) in SHAPES.items():
        length, found, tags = spans * plant["span"], 0, random.permutation(list(plant["sizes"]))
        starts = np.array_split(np.arange(warmup + plant["span"], len(log) - length), FAULTS)
        for n, start in enumerate(map(random.choice, starts)):
            tag, stop = tags[n % len(tags)], start + length
            size, faulty = plant["sizes"][tag] * random.choice([-1, 1]), log[:stop].copy()
            faulty.loc[start:, tag] += size * np.linspace(first, last, length)
            alerts, expected = watch(faulty)
            own = [s for s in standing(alerts, tag, stop - 1) if s.first >= start]
            own = [] if standing(untouched, tag, stop - 1) else own
            found += bool(own)
            if shape == "steps":
                delays += [(span.first - start) / length for span in own[:1]]
                if expected is not None:
                    absorbed.append(
                        abs((expected[tag] - usual[tag])[start + length // 2 : stop].median() / size)
                    )
        figures[f"{shape} found, %"] = 100 * found / FAULTS
    return figures | {
        "delay, %": 100 * pd.Series(delays).median(),
        "absorbed, %": 100 * pd.Series(absorbed).median(),
    }


def late_starts(plant, log):
    """Time in alert when the untouched log is started at six other points, with the default warm-up."""
    shares = {}
    for share in np.arange(1, 7) / 10:
        part = log[int(share * len(log)) :][:LATE_RECORDS].reset_index(drop=True)
        shares[f"from {share:.0%}"] = (
            100 * in_alert(ours(plant, part, cold=True)(part)[0], len(part))[500:].mean()
        )
    return shares


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    plants = tomllib.loads((options.folder / "plants.toml").read_text())
    logs = {
        name: pd.read_csv(options.folder / f"{name}.csv.gz", parse_dates=["time"]).astype(
            dict.fromkeys(plant["sizes"], float)
        )
        for name, plant in plants.items()
    }
    detectors = {"canonical-monitor": ours, "the same, started cold": partial(ours, cold=True)}
    if options.peers:
        detectors |= {"frozen gradient boosting": boosting, "process-improve PCA": process_improve}
    for title, detector in detectors.items():
        table = pd.DataFrame(
            {name: trial(plants[name], logs[name], detector, options.seed) for name in plants}
        ).T
        print(
            f"\n{title}\n{pd.concat([table, table.agg(['median', 'mean'])]).round(1).to_string()}", flush=True
        )
    late = pd.DataFrame({name: late_starts(plants[name], logs[name]) for name in plants}).T
    print(f"\ntime in alert, %, started cold and late: median {late.stack().median():.1f}\n{late.round(1)}")


if __name__ == "__main__":
    main()
