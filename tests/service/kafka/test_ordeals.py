import pytest

from tests.support import ordeals


@pytest.mark.parametrize(
    ("ordeal", "times"),
    [(ordeals.kills, 2), (ordeals.comings_and_goings, 1), (ordeals.zombie, 1), (ordeals.broker_restarts, 1)],
)
async def test_committed_results_are_those_of_an_uninterrupted_run(broker, tmp_path, ordeal, times):
    async with ordeals.trial(broker, tmp_path) as run:
        await ordeal(run, times)
