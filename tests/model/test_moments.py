import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitor import Monitor
from monitor.model.layout import layout_of
from monitor.model.moments import batch_moments, symmetric
from monitor.model.projection import least_floor, project
from monitor.model.state import BLOCK, HELD_BLOCKS

seeds = st.integers(0, 2**32 - 1)


def learned(unit):
    return unit._group.streams[0].learner.sections[0].model


@given(seeds, st.sampled_from([100, 400, 1e6]), st.sampled_from([0.0, 1e9]), st.integers(3, 40))
def test_recursive_estimates_equal_weighted_batch_ones(seed, half_life, offset, blocks):
    random, warmup = np.random.default_rng(seed), 200
    rows = random.uniform(-1, 1, (warmup + blocks * BLOCK, 3)) @ (np.eye(3) + 0.3) + offset
    unit = Monitor(inputs=["a"], outputs=["b", "c"], kind="linear", warmup=warmup, half_life=half_life,
                   false_alert_interval=1e12)  # fmt: skip
    unit.update_many(rows)

    rows = rows[: -(HELD_BLOCKS - 1) * BLOCK] - offset  # the rest still wait to be learned
    ages = np.minimum(np.arange(len(rows))[::-1], len(rows) - warmup)
    weights, model = 0.5 ** (ages / half_life), learned(unit)
    assert np.isclose(model.weight, weights.sum())
    np.testing.assert_allclose(model.mean - offset, np.average(rows, axis=0, weights=weights), atol=2e-6)
    np.testing.assert_allclose(
        symmetric(model.covariance), np.cov(rows.T, aweights=weights, ddof=0), atol=2e-6
    )


@given(seeds, st.integers(1, 5), st.integers(1, 4))
def test_residuals_are_orthogonal_to_regressors(seed, regressors, outputs):
    random, size = np.random.default_rng(seed), regressors + outputs
    rows = random.normal(size=(80, size)) @ (random.normal(size=(size, size)) / 4 + np.eye(size)) + 7
    mean, covariance = batch_moments(rows, np.ones(80, bool))
    projection = project(covariance, regressors, least_floor(mean, covariance.diagonal()))

    z, y = np.hsplit(rows - rows.mean(axis=0), [regressors])
    residuals = y - z @ projection.coefficients.T
    np.testing.assert_allclose(z.T @ residuals / 80, 0, atol=1e-7)
    np.testing.assert_allclose(projection.residual_covariance, residuals.T @ residuals / 80, atol=1e-6)


def test_windows_hold_the_named_lags_and_none_across_a_break():
    layout = layout_of(1, 1, 2, 1, 0)
    rows = np.array([[1.0, 10], [2, 20], [3, 30], [4, 40]])
    windows = layout.windows(rows, np.array([0, 1, 2, 0]))
    names = layout.names(("u", "y"))
    assert dict(zip(names, windows[2], strict=True)) == {
        "u": 3,
        "u[-1]": 2,
        "y": 30,
        "y[-1]": 20,
        "y[-2]": 10,
    }
    assert [name for name, v in zip(names, windows[3], strict=True) if not np.isnan(v)] == ["u", "y"]
