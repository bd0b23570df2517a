import numpy as np
import pytest

from eefstream import Tracker
from eefstream.detectors.findings import Family
from tests.detectors.glrt.oracles import generate_noise
from tests.detectors.glrt.snapshots import get_latest_values, push_samples


def generate_load(day_count, samples_per_day, weekend_drop=0):
    days = np.arange(day_count * samples_per_day) / samples_per_day
    return (
        10 * np.sin(2 * np.pi * days) - weekend_drop * (days % 7 >= 5) + generate_noise(len(days))
    )


def assert_median_predictions(x, samples_per_day, period_days):
    """Compare the last day's predictions with the median of up to three earlier periods."""
    tracker = Tracker(samples_per_day / 86400, 32, learn=True)
    slots_per_day = push_samples(tracker, x[:-samples_per_day]).config["slots_per_day"]
    slots = x.reshape(-1, samples_per_day // slots_per_day)
    means, period = slots.mean(axis=1), period_days * slots_per_day
    for slot in range(len(slots) - slots_per_day, len(slots)):
        snapshot = push_samples(tracker, slots[slot])
        expected = np.nanmedian(means[slot - period :: -period][:3])
        assert snapshot.get_finding(Family.SEASON)["value_before"] == pytest.approx(expected)
    [residual] = get_latest_values(snapshot.state["season"]["test"]["pyramid"], 1)
    assert residual == pytest.approx(means[-1] - expected)


@pytest.mark.parametrize("samples_per_day", [24, 1440])
@pytest.mark.parametrize("day_count", [2, 3, 4, 30])
def test_a_daily_cycle_is_predicted_by_the_median_of_three_days(day_count, samples_per_day):
    assert_median_predictions(generate_load(day_count, samples_per_day), samples_per_day, 1)


@pytest.mark.parametrize("day_count", [20, 27, 48])
def test_a_weekly_cycle_is_predicted_by_the_median_of_three_weeks(day_count):
    assert_median_predictions(generate_load(day_count, 24, weekend_drop=20), 24, 7)


def test_the_slots_of_a_gap_are_excluded_from_the_median():
    x = generate_load(30, 24)
    x[-60:-52] = np.nan
    assert_median_predictions(x, 24, 1)
