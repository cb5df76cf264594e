"""A whole plant as one stream: units that have nothing to do with each other, their tags in any order."""

import numpy as np

from monitor import Monitor
from tests.support.plants import STRUCTURES, Plant, fired, outlier_rate, seeds, story

ONSET = 1500


class Site:
    """Tag `3.y1` is an output of unit 3."""

    def __init__(self, seed, records, units=9):
        plants = [Plant(1000 * seed + n, STRUCTURES[seed % 3], inputs=2, outputs=6) for n in range(units)]
        self.columns = {
            f"{n}.{tag}": column
            for n, plant in enumerate(plants)
            for tag, column in zip(plant.tags, plant.run(records).T, strict=True)
        }
        tags = np.random.default_rng(seed).permutation(list(self.columns)).tolist()
        self.inputs, self.outputs = ([tag for tag in tags if role in tag] for role in "uy")

    def monitor(self, without=()):
        inputs, outputs = (
            [tag for tag in tags if tag not in without] for tags in (self.inputs, self.outputs)
        )
        return Monitor(inputs=inputs, outputs=outputs)

    def feed(self, monitor, start=0, stop=None):
        rows = np.column_stack([self.columns[tag][start:stop] for tag in monitor.settings.tags])
        return monitor.update_many(rows, expected=True)


def share(trial, records, count=12):
    return np.mean([bool(trial(Site(seed, records))) for seed in seeds(count)])


def test_each_output_is_modelled_with_its_own_unit_and_few_others():
    whole, foreign = [], []
    for seed in seeds(12):
        site = Site(seed, 501)
        site.feed(monitor := site.monitor())
        coefficients = monitor.describe().coefficients
        assert set(coefficients) == set(site.outputs)
        for output, row in coefficients.items():
            whole.append({f"{output[0]}.u0", f"{output[0]}.u1"} <= set(row))
            foreign += [name[0] != output[0] for name in row]
    assert np.mean(whole) > 0.85 and np.mean(foreign) < 0.25  # measured: 0.93 and 0.13


def test_a_plant_in_which_all_acts_on_all_stays_one_model():
    plant = Plant(0, inputs=30, outputs=40)
    (monitor := plant.monitor()).update_many(plant.run(501))
    assert {len(row) for row in monitor.describe().residual_covariance.values()} == {40}


def test_a_sound_site_is_quiet_and_keeps_its_outlier_rate():
    runs = [site.feed(site.monitor()) for site in (Site(seed, 4000) for seed in seeds(9))]
    assert 0.005 < np.mean([outlier_rate(scores) for scores in runs]) < 0.02
    assert np.mean([bool(scores.alerts) for scores in runs]) < 0.35


def test_faults_in_two_units_are_named_sized_and_accepted_one_by_one():
    def trial(site):
        site.columns["7.y2"][ONSET:] += 6
        site.columns["2.y5"][ONSET + 300 :] -= 6
        scores = site.feed(monitor := site.monitor(), stop=ONSET + 600)
        if story(scores) != [("process", "firing", "7.y2"), ("process", "firing", "2.y5")]:
            return False
        departures = {tag.name: tag.departure for tag in monitor.status().tags}
        assert abs(departures["7.y2"] - 6) < 1.5 and abs(departures["2.y5"] + 6) < 1.5
        assert [alert.id for alert in monitor.accept("7.y2")] == [scores.alerts[0].id]
        return "7.y2" in scores.suspect[ONSET : ONSET + 5] and not site.feed(monitor, ONSET + 600).alerts

    assert share(trial, ONSET + 900) >= 0.7


def test_an_input_that_rested_in_the_warmup_may_move_its_unit_later():
    def trial(site):
        site.inputs.append("3.u2")
        site.columns["3.u2"] = 20.0 + 5 * (np.arange(ONSET + 1000) > ONSET)
        for tag in ("3.y0", "3.y4"):
            site.columns[tag] += 4 * site.columns["3.u2"]
        return not site.feed(site.monitor()).alerts

    assert share(trial, ONSET + 1000) >= 0.7


def test_an_upset_of_the_whole_site_is_one_alert():
    def trial(site):
        for n, tag in enumerate(site.outputs):
            site.columns[tag][ONSET + n // 4 :] += 15
        return len(site.feed(site.monitor()).alerts) == 1

    assert share(trial, ONSET + 200) >= 0.7


def test_a_unit_that_falls_silent_is_one_alert_and_the_rest_are_watched():
    def trial(site):
        for tag in site.columns:
            site.columns[tag][ONSET:] *= np.nan if tag[0] == "4" else 1
        site.columns["5.y0"][ONSET + 200 :] += 8
        alerts = site.feed(site.monitor()).alerts
        return [(alert.kind, alert.tags[0].name[0]) for alert in alerts] == [
            ("sensor", "4"),
            ("process", "5"),
        ]

    assert share(trial, ONSET + 300) >= 0.7


def test_results_depend_on_neither_batches_nor_snapshots():
    site = Site(0, 2500)
    site.columns["1.y1"][ONSET:] += 8
    whole, monitor, pieces = site.feed(site.monitor()), site.monitor(), []
    for start in range(0, 2500, 333):
        saved, monitor = monitor.save(), site.monitor()
        monitor.load(saved)
        pieces.append(site.feed(monitor, start, start + 333))
    np.testing.assert_array_equal(np.concatenate([piece.score for piece in pieces]), whole.score)
    np.testing.assert_array_equal(np.concatenate([piece.expected for piece in pieces]), whole.expected)
    assert [alert for piece in pieces for alert in piece.alerts] == whole.alerts != []


def test_tags_come_and_go_without_a_new_warmup_and_a_new_one_finds_its_unit():
    def trial(site):
        site.columns["1.y1"][ONSET - 200 : ONSET + 100] += 8
        site.columns["3.y3"][ONSET + 1500 :] += 8
        site.feed(before := site.monitor(without=["3.y3"]), stop=ONSET)
        after = site.monitor(without=[tag for tag in site.columns if tag[0] == "0"] + ["6.y0"])
        after.load(before.save())
        scores = site.feed(after, ONSET)
        assert set(scores.state) == {"scored"}
        return (
            story(scores) == [("process", "resolved", "1.y1"), ("process", "firing", "3.y3")]
            and not {"3.u0", "3.u1"}.isdisjoint(after.describe().coefficients["3.y3"])
            and fired(scores)[0].severity != "info"
        )

    assert share(trial, ONSET + 1700) >= 0.7


def test_tags_that_never_move_or_never_report_are_no_trouble():
    site = Site(0, 700)
    for n, tag in enumerate(site.columns):
        site.columns[tag][:] = (5.0, np.nan, site.columns[tag])[min(n % 5, 2)]
    assert np.isfinite(site.feed(site.monitor()).score[500:]).all()
