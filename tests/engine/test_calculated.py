import numpy as np
import pytest

from monitor import Monitor
from monitor.config.models import ModelSettings
from monitor.engine.calculated import variables_of
from monitor.errors import InputError

NAN = np.nan
A, B = np.array([1.0, 4, NAN, 0]), np.array([2.0, -2, 1, 0])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a - b * 2", [-3, 8, NAN, 0]),
        ("a / b", [0.5, -2, NAN, NAN]),
        ("a ** 0", [1, 1, NAN, 1]),
        ("-(a > 1) + (b > 1)", [1, -1, NAN, 0]),
        ("a < 2 or b > 0", [1, 0, NAN, 1]),
        ("not 0 < b < 2 and a", [1, 1, NAN, 0]),
        ("max(a, b, 1.5)", [2, 4, NAN, 1.5]),
        ("sqrt(b * 2)\n + abs(b)", [4, NAN, 2**0.5 + 1, 0]),
    ],
)
def test_formulas(formula, expected):
    settings = ModelSettings(inputs=["a", "b"], outputs=["c"], calculated={"c": formula})
    np.testing.assert_allclose(variables_of(settings, np.column_stack((A, B)))[:, 2], expected)


def test_any_name_can_be_an_operand():
    formulas = {"c": "d + µ_1 + FIC.OP", "d": "`TI-101 #2 [°C]` * 2"}
    settings = ModelSettings(inputs=[], outputs=["c"], calculated=formulas)
    assert settings.columns == ("µ_1", "FIC.OP", "TI-101 #2 [°C]")
    assert variables_of(settings, np.array([[1.0, 2, 3]])).tolist() == [[9]]


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"c": "a +* b"}, r"calculated.c: this cannot be read.*\n    a \+\* b\n       \^$"),
        ({"c": "é + sqr(b)"}, r"did you mean 'sqrt'\?\n.*\n        \^$"),
        ({"c": "a ^ 2"}, r"write a power as \*\*"),
        ({"c": "pump#1"}, "backticks"),
        ({"c": "max(a)"}, "two values or more"),
        ({"c": "a[0]"}, "only arithmetic"),
        ({"c": "a.b()"}, "only arithmetic"),
        ({"c": ""}, "cannot be read"),
        ({"c": "-" * 1500 + "a"}, "too deep"),
        ({"c": "1 + 2"}, "names no tag"),
        ({"c": "d", "d": "c"}, "depend on itself"),
        ({"c": "a", "d": "a"}, "'d', which is not in"),
    ],
)
def test_a_bad_formula_is_a_config_error(formulas, message):
    with pytest.raises(InputError, match=message):
        Monitor(inputs=[], outputs=["c"], calculated=formulas)


def test_calculated_tags_are_like_any_other():
    load, t_in, t_out, pump = 20 + np.random.default_rng(0).normal(size=(4, 700))
    t_out, pump[600:610] = t_in + load + 0.1 * t_out + 5 * (np.arange(700) > 660), 0
    keys = {"inputs": ["load"], "outputs": ["rise"], "off": {"tag": "stopped", "above": 0}}
    formulas = {"rise": "t_out - t_in", "stopped": "pump < 5 or load < 5"}
    plain = Monitor(**keys).update_many(np.column_stack((load, t_out - t_in, pump < 5)))
    rows = np.column_stack((load, t_out, t_in, pump))
    many, unit = Monitor(**keys, calculated=formulas).update_many(rows), Monitor(**keys, calculated=formulas)
    singly = [unit.update(dict(zip(unit.settings.columns, row, strict=True))).score for row in rows]
    np.testing.assert_array_equal(many.score, plain.score)
    np.testing.assert_array_equal(singly, plain.score)
    assert (many.state[605], many.alerts[-1].tags[0].name) == ("off", "rise")
