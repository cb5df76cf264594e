import numpy as np
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter
from statsmodels.multivariate.cancorr import CanCorr

from monitor import Monitor
from monitor.config.models import ModelSettings
from monitor.errors import InputError
from monitor.model.canonical import canonical_pairs
from monitor.model.describe import regime
from monitor.model.fit import fit as fit_blocks
from monitor.model.projection import project

INPUTS, OUTPUTS = ["a", "b", "c"], ["p", "q"]
LINEAR = ModelSettings(inputs=INPUTS, outputs=OUTPUTS, kind="linear")


def fit(settings, rows, validation=None):
    return fit_blocks(settings, [rows], None if validation is None else [validation])


def sample(seed=0, records=400):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(records, 3)) @ [[1, 0.5, 0], [0, 2, 1], [0, 0, 30]] + 5
    return np.hstack((inputs, inputs @ [[1, 0.1], [0.5, 0], [0, 0.01]] + random.normal(size=(records, 2))))


def armax(seed, records, pole=0.7, ma=0.5):
    random = np.random.default_rng(seed)
    u, e = random.normal(size=(2, records))
    return np.column_stack((u, lfilter([2, -0.6], [1, -pole], u) + lfilter([1, ma], [1, -pole], e) + 10))


def vector(named):
    return np.array(list(named.values()))


def test_linear_case_agrees_with_statsmodels():
    rows = sample()
    model, reference = fit(LINEAR, rows), CanCorr(rows[:, 3:], rows[:, :3])
    np.testing.assert_allclose(model.canonical_correlations, reference.cancorr, rtol=1e-7)
    for index, pair in enumerate(model.pairs):
        for ours, theirs in ((pair.alpha, reference.y_cancoef), (pair.gamma, reference.x_cancoef)):
            ratios = vector(ours) / theirs[:, index]
            np.testing.assert_allclose(ratios, ratios[0], rtol=1e-5)
        wilks = reference.corr_test().stats.iloc[index]
        assert pair.significance.wilks_lambda == pytest.approx(wilks["Wilks' lambda"])
        assert pair.significance.p_value == pytest.approx(wilks["Pr > F"], rel=0.05, abs=1e-12)
    for j, output in enumerate(OUTPUTS):
        least_squares = sm.OLS(rows[:, 3 + j], sm.add_constant(rows[:, :3])).fit()
        ours = [model.intercepts[output], *model.coefficients[output].values()]
        np.testing.assert_allclose(ours, least_squares.params, atol=1e-7)
        assert model.r_squared[output] == pytest.approx(least_squares.rsquared)


def test_pairs_solve_the_papers_equations():
    rows = sample()
    model, covariance = fit(LINEAR, rows), np.cov(rows.T, ddof=0)
    b = np.array([vector(model.coefficients[output]) for output in OUTPUTS])
    psi = np.array([vector(model.residual_covariance[output]) for output in OUTPUTS])
    inputs, deviation = covariance[:3, :3], rows.std(axis=0)
    for pair in model.pairs:
        alpha, gamma, eigenvalue = vector(pair.alpha), vector(pair.gamma), pair.eigenvalue
        np.testing.assert_allclose(b @ inputs @ b.T @ alpha, eigenvalue * psi @ alpha, atol=1e-6)  # eq. 5
        np.testing.assert_allclose(gamma, b.T @ alpha / np.sqrt(eigenvalue), atol=1e-7)  # eq. 8
        # Remark 1 gives λ, which is the variance of the fitted part alone.
        assert (rows[:, 3:] @ alpha).var() == pytest.approx(1 + eigenvalue)
        assert vector(pair.output_loadings)[0] == pytest.approx(
            np.corrcoef(rows[:, 3], rows[:, 3:] @ alpha)[0, 1]
        )

        alpha, gamma = vector(pair.output_weights) / deviation[3:], vector(pair.input_weights) / deviation[:3]
        assert pair.omega == pytest.approx(alpha @ psi @ alpha / (gamma @ inputs @ gamma))
        # Eq. 9 holds for the reciprocal of the ω that Definitions 1 to 3 describe.
        np.testing.assert_allclose(gamma, b.T @ alpha / np.sqrt(eigenvalue * pair.omega), atol=1e-7)
    assert [regime(omega) for omega in (0.5, 1.0, 2.0)] == ["convergence", "uniformity", "divergence"]


def test_power_case_finds_the_exponents_and_leaves_out_values_that_have_no_logarithm():
    random = np.random.default_rng(1)
    labour, capital = np.exp(random.normal(size=(2, 500)))
    output = 3 * labour**0.7 * capital**0.3 * np.exp(0.01 * random.normal(size=500))
    output[7], labour[9] = 0, -1
    settings = ModelSettings(inputs=["l", "k"], outputs=["q"], kind="power")
    model = fit(settings, np.column_stack((labour, capital, output)))
    assert model.coefficients["q"] == pytest.approx({"l": 0.7, "k": 0.3}, abs=0.003)
    assert model.intercepts["q"] == pytest.approx(np.log(3), abs=0.003)
    assert model.records == 498


def test_the_papers_third_case_equals_hoques_closed_form():
    u, y = armax(2, 300).T
    model = fit(ModelSettings(inputs=["u"], outputs=["y"], order={"ar": 1}), np.column_stack((u, y)))
    x, now, before = sm.add_constant(u[1:]), y[1:], y[:-1]
    annihilator = np.eye(299) - x @ np.linalg.pinv(x)
    a = now @ annihilator @ before / (before @ annihilator @ before)
    intercept, beta = np.linalg.pinv(x) @ (now - a * before)
    assert model.coefficients["y"] == pytest.approx({"u": beta, "y[-1]": a})
    assert model.intercepts["y"] == pytest.approx(intercept)


@pytest.mark.parametrize("ma", [0.5, -0.4])
def test_armax_coefficients_are_recovered_in_batch_and_recursively(ma):
    rows, keys = (
        armax(3, 20_000, ma=ma),
        {"inputs": ["u"], "outputs": ["y"], "order": {"ar": 1, "x": 1, "ma": 1}},
    )
    unit = Monitor(**keys)
    unit.update_many(rows)
    for model in (fit(ModelSettings(**keys), rows), unit.describe()):
        truth = {"u": 2, "u[-1]": -0.6, "y[-1]": 0.7, "y.error[-1]": ma}
        assert model.coefficients["y"] == pytest.approx(truth, abs=0.04)
        assert model.stable and model.spectral_radius == pytest.approx(0.7, abs=0.03)


def test_errors_of_one_output_may_drive_another():
    errors = np.random.default_rng(4).normal(size=(20_000, 2))
    rows = errors + np.roll(errors, 1, axis=0) @ [[0.4, 0.5], [0.0, -0.3]]
    model = fit(ModelSettings(inputs=[], outputs=OUTPUTS, order={"ma": 1}), rows)
    assert model.coefficients["q"] == pytest.approx({"p.error[-1]": 0.5, "q.error[-1]": -0.3}, abs=0.03)


def test_moving_average_terms_stay_invertible_on_overdifferenced_noise():
    noise = np.diff(np.random.default_rng(5).normal(size=(6001, 1)), axis=0)
    unit = Monitor(inputs=[], outputs=["y"], order={"ma": 1})
    assert np.isfinite(unit.update_many(noise).score[500:]).all()
    assert -1 < unit.describe().coefficients["y"]["y.error[-1]"] < -0.7


def test_explosive_dynamics_are_reported():
    model = fit(ModelSettings(inputs=["u"], outputs=["y"], order={"ar": 1}), armax(6, 200, pole=1.03))
    assert not model.stable


def test_orders_are_chosen_to_reach_a_dead_time():
    u, e = np.random.default_rng(7).normal(size=(2, 1000))
    y = lfilter([0, 0, 0, 0, 3], [1, -1.2, 0.5], u) + lfilter([1], [1, -1.2, 0.5], e)
    assert fit(ModelSettings(inputs=["u"], outputs=["y"]), np.column_stack((u, y))).order == {
        "ar": 2,
        "x": 4,
        "ma": 0,
    }


def test_a_sample_with_holes_in_most_rows_is_still_fitted():
    rows = sample(records=3000)
    holed = np.where(np.random.default_rng(8).random(rows.shape) < 0.2, np.nan, rows)
    assert fit(LINEAR, holed).coefficients["p"] == pytest.approx(
        fit(LINEAR, rows).coefficients["p"], abs=0.05
    )


def test_validation_measures_a_separate_sample():
    other = sample(seed=1, records=4000)
    other[:, 3] += 2
    validation = fit(LINEAR, sample(records=4000), other).validation
    assert validation.bias == pytest.approx({"p": 2, "q": 0}, abs=0.1)
    assert validation.rmse == pytest.approx({"p": 5**0.5, "q": 1}, abs=0.1)


def test_too_little_data_is_refused():
    with pytest.raises(InputError, match="4 usable rows"):
        fit(LINEAR, sample()[:4])
    with pytest.raises(InputError, match="'b'"):
        fit(LINEAR, sample() * [1, np.nan, 1, 1, 1])


def test_the_leading_pairs_alone_are_those_of_the_whole_solution():
    random = np.random.default_rng(0)
    rows = random.normal(size=(400, 50)) @ random.normal(size=(50, 50))
    projection = project(np.cov(rows.T), 30, np.zeros(50))
    whole, leading = canonical_pairs(projection), canonical_pairs(projection, 2)
    np.testing.assert_allclose(leading.eigenvalues, whole.eigenvalues[:2])
    signs = np.sign(leading.alpha[0] * whole.alpha[0, :2])
    np.testing.assert_allclose(leading.alpha * signs, whole.alpha[:, :2], atol=1e-8)
    np.testing.assert_allclose(leading.gamma * signs, whole.gamma[:, :2], atol=1e-8)


def test_missing_values_are_estimated_across_blocks_even_where_one_lacks_a_tag():
    rows = sample(records=4000) + 100
    holed = np.where(np.random.default_rng(1).random(rows.shape) < 0.2, np.nan, rows)
    holed[:1000, 0] = np.nan
    found = fit_blocks(LINEAR, np.split(holed, 4))
    assert found.records > 3900
    assert found.coefficients["p"] == pytest.approx(fit(LINEAR, rows).coefficients["p"], abs=0.05, rel=0.05)
