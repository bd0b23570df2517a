"""Steps, drifts, outliers, flatlines and daily patterns of a sensor's value."""

import numpy as np
import pytest

from eefstream import Tracker
from tests.support.signals import collect_events, filter_events, generate_white_noise

RARE = {"false_alarms_per_hour": 0.01}  # so that a test of one event meets no false alarm


def find_records(x, rate=1, **options):
    events = collect_events(Tracker(rate, **options), x)
    return filter_events(events, "alarm"), filter_events(events, "detection")


@pytest.mark.parametrize("rate", [1 / 300, 1, 100, 8000])
@pytest.mark.parametrize(("step", "kind"), [(10, "mean_up"), (-10, "mean_down")])
def test_a_step_of_the_mean_is_one_event_with_both_values(rate, step, kind):
    window = Tracker(rate).window
    x = 120 + generate_white_noise(250 * window)
    x[30 * window + 5 :] += step
    [alarm], [found] = find_records(x, rate, false_alarms_per_hour=0.01 * min(rate, 1))
    assert (alarm.kind, found.kind, found.lasting) == (kind, kind, True)
    assert found.start * rate == pytest.approx(30 * window + 5, abs=1)
    for record in (alarm, found):
        assert (record.value_before, record.value_after) == pytest.approx(
            (120, 120 + step), abs=1.5
        )


def test_a_dip_that_recovers_has_its_start_and_end():
    x = 120 + generate_white_noise(2000)
    x[1000:1060] -= 20
    _, [found] = find_records(x, **RARE)
    assert (found.kind, found.start, found.end, found.lasting) == ("mean_down", 1000, 1060, False)


def test_a_step_of_one_sigma_has_a_median_delay_of_at_most_60_samples():
    delays = []
    for seed in range(21):
        x = generate_white_noise(1400, seed)
        x[1000:] += 1
        delays.append(min([a.t for a in find_records(x)[0] if a.t > 1000] + [1400]) - 1000)
    assert np.median(delays) <= 60


def test_a_large_change_alarms_after_100_samples_without_waiting_for_a_frame():
    x, tracker = 20 + generate_white_noise(120), Tracker(1)
    x[100:] += 30
    counts = [len(filter_events(tracker.push(value).events, "alarm")) for value in x[:, None]]
    assert 100 <= counts.index(1) < 105
    assert tracker.states == ["ok"]


def test_a_temperature_that_climbs_for_two_hours_is_one_event():
    x = (
        60
        + 0.1 * generate_white_noise(14_400)
        + np.clip(np.arange(-3600, 10_800) / 7200, 0, 1) * 35
    )
    [alarm], [found] = find_records(x, **RARE)
    assert (alarm.kind, 3600 < alarm.t < 4200) == ("mean_up", True)
    assert (found.value_before, found.value_after) == pytest.approx((60, 95), abs=0.5)


def test_each_outlier_is_an_impulse():
    x, indices = 5 + generate_white_noise(6000), [1000, 2003, 3010, 4020, 5031]
    x[indices] += 12
    alarms, detections = find_records(x, **RARE)
    assert [(record.kind, record.start) for record in alarms] == [("impulse", i) for i in indices]
    for found in detections:
        assert (found.kind, found.end - found.start <= 3) == ("impulse", True)
        assert (found.value_before, found.value_after) == pytest.approx((5, 17), abs=3)


@pytest.mark.parametrize("rate", [1, 100, 1000])
@pytest.mark.parametrize("value", [0, 120.5])
def test_a_signal_that_sticks_is_one_flatline_within_10_samples(rate, value):
    x = 120 + generate_white_noise(12_000)
    x[6000:9000] = value
    [alarm], [found] = find_records(x, rate, **RARE)
    assert (alarm.kind, found.kind) == ("flatline", "flatline")
    assert 6000 < alarm.t * rate <= 6010
    assert (found.start * rate, found.end * rate) == pytest.approx((6000, 9000), abs=4)
    assert (found.value_before, found.value_after) == pytest.approx((120, value), abs=0.5)


@pytest.mark.parametrize("rate", [100, 1000])
def test_a_swing_from_rail_to_rail_alarms_within_10_samples(rate):
    x = generate_white_noise(60 * rate)
    x[40 * rate : 41 * rate] = np.where(np.arange(rate) // 25 % 2, -100, 100)
    [alarm], _ = find_records(x, rate, **RARE)
    assert 0 < (alarm.t - 40) * rate <= 10


def test_a_coarse_thermometer_raises_no_event_and_its_state_is_steady():
    t = np.arange(26_000)
    x = (21 + 0.4 * np.sin(2 * np.pi * t / 8640) + 0.01 * generate_white_noise(len(t))).round(1)
    events = collect_events(Tracker(0.1), x)
    assert len(filter_events(events, "status")) <= 4
    assert len(filter_events(events, "alarm")) <= 2


def test_a_setpoint_that_jumps_is_one_event():
    _, [found] = find_records(np.repeat([21.0, 35.0], 500))
    assert (found.kind, found.value_before, found.value_after) == ("mean_up", 21, 35)


def test_a_drift_and_a_cycle_that_have_always_been_there_are_background():
    t = np.arange(30_000)
    for trend in (0.01 * t, 20 * np.sin(2 * np.pi * t / 3000)):
        assert len(find_records(trend + generate_white_noise(len(t)), **RARE)[0]) == 0


@pytest.mark.parametrize("missing_day", [10, 23])
def test_a_working_day_without_its_usual_load_is_found(missing_day):
    slots = np.arange(28 * 288)
    days, is_daytime = slots // 288, (slots % 288 > 96) & (slots % 288 < 216)
    is_working = is_daytime & (days != missing_day) & ((days % 7 < 5) | (missing_day < 14))
    x = 20 + 30 * is_working + generate_white_noise(len(slots))
    alarms, _ = find_records(x, 1 / 300, false_alarms_per_hour=1e-4)
    first_day = 3 if missing_day < 14 else 16
    late = [alarm for alarm in alarms if alarm.t > first_day * 86_400]
    assert [(int(alarm.t / 86_400), alarm.kind) for alarm in late][:1] == [
        (missing_day, "mean_down")
    ]
    assert len(late) <= 2
