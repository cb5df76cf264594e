import numpy as np
import pytest

from monitor.engine.records import Rows, Scores, State
from monitor.errors import InputError
from monitor.replay.labels import Labels
from tests.support.files import settings_for

# In flags, W is warming, S skipped, . scored and x an outlier. In labels, ? is none.
FLAGS = "WW.x.S.xx.x..."
TRUTH = "1000011110?011"


def evaluate(streams, flags, truth, size):
    labels = Labels(settings_for(["a"]), "fault")
    states = {"W": State.WARMING, "S": State.SKIPPED}
    for start in range(0, len(flags), size):
        rows = np.arange(start, min(start + size, len(flags)))
        values = np.array([[0, float(truth[row].replace("?", "nan"))] for row in rows])
        batch = labels.take_from(Rows(0, [streams[row] for row in rows], rows * 60_000_000, values, rows))
        assert batch.values.shape == (len(rows), 1)
        state = np.array([states.get(flags[row], State.SCORED) for row in rows])
        outlier = np.array([flags[row] == "x" for row in rows])
        labels.add(Scores(batch, state, None, None, outlier, np.ones(len(rows), bool), None, None, None))
    return labels.result()


@pytest.mark.parametrize("size", [1, 3, 14])
def test_figures_worked_by_hand(size):
    result = evaluate("a" * 14, FLAGS, TRUTH, size)
    assert (result.faulty_rows, result.normal_rows, result.unlabelled_rows, result.faults) == (6, 5, 1, 2)
    outlier = result.outlier
    assert (outlier.detection_rate, outlier.false_alarm_rate, outlier.f1) == (2 / 6, 1 / 5, 4 / 9)
    assert (outlier.faults_detected, outlier.median_delay_rows, outlier.median_delay_seconds) == (1, 2, 120)
    assert result.alarm.detection_rate == 5 / 6  # the skipped row counts as not flagged
    assert result.alarm.faults_detected == 0  # it was on all along


def test_each_stream_has_its_own_faults():
    result = evaluate("ababab", "....x.", "101010", 2)
    assert (result.faults, result.outlier.median_delay_rows) == (1, 2)


def test_labels_that_are_no_numbers_are_refused():
    with pytest.raises(InputError, match="0 for normal"):
        evaluate("aa", "..", "??", 2)


def test_the_label_may_not_be_modelled():
    with pytest.raises(InputError, match="modelled tags"):
        Labels(settings_for(["Fault"]), "fault")
