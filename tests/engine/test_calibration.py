"""The rates that users ask for are the rates that they get. One run's rate is noisy, so seeds are pooled."""

import numpy as np
import pytest

from tests.support.plants import STRUCTURES, WARMUP, Plant, fired, outlier_rate, seeds


def pooled(records, change=lambda rows, plant: rows, plant=None, **settings):
    runs = []
    for seed in seeds(12):
        simulated = Plant(seed, STRUCTURES[seed % 3], **plant or {})
        runs.append(simulated.monitor(**settings).update_many(change(simulated.run(records), simulated)))
        assert np.isfinite(runs[-1].score[runs[-1].state == "scored"]).all()
    return np.mean([outlier_rate(run) for run in runs]), sum(len(fired(run)) for run in runs), runs


@pytest.mark.parametrize("noise", ["gaussian", "heavy", "autocorrelated"])
@pytest.mark.parametrize(("rate", "factor"), [(0.01, 1.5), (0.001, 2)])
def test_false_alarm_rate_and_alert_interval_hold(noise, rate, factor):
    measured, alerts, _ = pooled(WARMUP + 15_000, plant={"noise": noise}, false_alarm_rate=rate)
    assert rate / factor < measured < rate * factor
    assert alerts <= 2 * 12 * 15_000 / 10_000


def test_a_longer_alert_interval_is_quieter():
    eager, patient = (
        pooled(8000, plant={"noise": "autocorrelated"}, false_alert_interval=n)[1] for n in (100, 1e7)
    )
    assert patient == 0 < eager <= 2 * 12 * 7500 / 100


def with_holes(rows, plant):
    return np.where(plant.random.random(rows.shape) < 0.05, np.nan, rows)


def with_bad_warmup(rows, plant):
    for row in plant.random.integers(0, WARMUP, 5):
        rows[row, plant.random.integers(8)] += plant.random.choice([20, 100, 1e6])
    return rows


def degenerate(rows, plant):
    """A duplicate, a sum of two others, and a constant."""
    return np.column_stack((rows[:, :5], rows[:, 4], rows[:, 3] + rows[:, 4], np.full(len(rows), 3.0)))


@pytest.mark.parametrize(
    "change",
    [
        with_holes,
        with_bad_warmup,
        degenerate,
        lambda rows, _: rows + 1e9,
        lambda rows, _: np.round(rows / 2) * 2,
    ],
    ids=["holes", "bad warm-up", "degenerate", "offset", "rounded"],
)
def test_awkward_data_stay_calibrated(change):
    measured, alerts, runs = pooled(4000, change)
    assert 0.01 / 1.5 < measured < 0.015
    assert alerts <= 2
    assert all((run.state[WARMUP + 5 :] == "scored").mean() > 0.999 for run in runs)


def test_bad_records_in_the_warmup_do_not_blunt_the_first_limits():
    def spiked(rows, plant):
        rows[WARMUP + 20, 5] += 7
        return with_bad_warmup(rows, plant)

    assert sum(run.outlier[WARMUP + 20] for run in pooled(WARMUP + 21, spiked)[2]) >= 11


@pytest.mark.parametrize(("warmup", "inputs", "outputs"), [(60, 3, 5), (100, 5, 25), (200, 10, 40)])
def test_a_short_warmup_gives_honest_limits(warmup, inputs, outputs):
    measured, alerts, _ = pooled(warmup + 1500, plant={"inputs": inputs, "outputs": outputs}, warmup=warmup)
    assert 0.005 < measured < 0.02
    assert alerts <= 3


def test_canonical_variates_follow_their_normal_distributions():
    _, _, runs = pooled(4000)
    variates = np.concatenate([run.variates[WARMUP:] for run in runs])
    np.testing.assert_allclose(variates.std(axis=0), 1, atol=0.1)
    np.testing.assert_allclose(variates.mean(axis=0), 0, atol=0.1)
    assert 0.007 < (np.abs(variates[:, :, 2]) > 2.576).mean() < 0.016
