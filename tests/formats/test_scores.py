import csv
import io
import json

import numpy as np
import pytest

from monitor.config.settings import Settings
from monitor.engine.records import Rows, Scores, State
from monitor.formats.scores import COLUMNS, ScoreWriter, encode_scores

MODELS = [{"inputs": ["u"], "outputs": ['=y,"1"']}, {"inputs": [], "outputs": ["other"]}]
SETTINGS = Settings.model_validate({"models": MODELS})
VARIATES = np.full((2, 2, 3), np.nan)
VARIATES[1, 0] = [1.959964, -1.0, 0.0]
SCORES = Scores(
    rows=Rows(0, ["null", "@SUM(1)"], np.array([0, 1_500_000]), np.zeros((2, 2)), np.arange(2)),
    state=np.array([State.WARMING, State.SCORED]),
    score=np.array([np.nan, 1 / 3]),
    limit=np.array([np.nan, 0.25]),
    outlier=np.array([False, True]),
    alarm=np.array([False, True]),
    suspect=np.array([-1, 1]),
    variates=VARIATES,
    expected=np.array([[np.nan, np.nan], [7.0, 8.0]]),
)


def table(**options):
    file = io.StringIO()
    ScoreWriter(file, SETTINGS, **options).write(SCORES)
    return list(csv.DictReader(io.StringIO(file.getvalue())))


def test_rows_have_the_documented_cells():
    warming, scored = table()
    assert list(warming.values()) == ["null", "1970-01-01T00:00:00Z", "warming", "", "0", "0", *[""] * 14]
    assert (scored["time"], float(scored["score"])) == ("1970-01-01T00:00:01.500000Z", 1 / 3)
    probabilities = [float(scored[f"pair1_{variate}_p"]) for variate in ("output", "input", "residual")]
    assert probabilities == pytest.approx([0.05, 0.3173105, 1], abs=1e-6)
    assert (scored["pair1_input_z"], scored["pair2_input_z"]) == ("-1.0", "")


def test_names_stay_text_in_a_spreadsheet():
    scored = table()[1]
    assert (scored["stream"], scored["suspect"]) == ("'@SUM(1)", '\'=y,"1"')


def test_expected_values_are_those_of_the_row_s_own_outputs():
    assert list(table(expected=True)[1].items())[len(COLUMNS) :] == [
        ('expected_=y,"1"', "8.0"),
        ("expected_other", ""),
    ]


@pytest.mark.parametrize("expected", [False, True])
def test_json_rows_say_what_the_table_does(expected):
    rows = map(json.loads, encode_scores(SCORES, SETTINGS, expected=expected))
    for row, cells in zip(rows, table(expected=expected), strict=True):
        cells.pop("expected_other", None)
        spelled = {name: "" if value is None else str(value) for name, value in row.items()}
        assert spelled == {name: cell.removeprefix("'") for name, cell in cells.items()}
