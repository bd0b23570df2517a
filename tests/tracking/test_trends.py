import numpy as np
import pytest

from eefstream import Tracker

RATE = 200
MINUTE = 60 * RATE


def generate_noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def select_trends(events):
    return [event for event in events if event.type == "trend"]


def track_trends(x, block_length=10**9, rate=RATE, **options):
    tracker, events = Tracker(rate, trends=True, **options), []
    for start in range(0, len(x), block_length):
        events += tracker.push(x[start : start + block_length]).events
    return select_trends(events + tracker.close().events)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_statistics_match_their_definitions_on_any_offset(offset):
    x = generate_noise(2 * MINUTE, 2) ** 3 + offset
    x[5000:7000, 1] = np.nan
    trends = track_trends(x)
    assert [(trend.start, trend.t, trend.channel) for trend in trends] == [
        (start, start + 60, channel) for start in (0, 60) for channel in (0, 1)
    ]
    for trend in trends:
        values = x[int(trend.start * RATE) :][:MINUTE, trend.channel] - offset
        values = values[np.isfinite(values)]
        deviations = values - values.mean()
        assert trend.mean - offset == pytest.approx(values.mean(), abs=1e-6)
        assert (trend.minimum - offset, trend.maximum - offset) == (values.min(), values.max())
        assert trend.rms == pytest.approx(values.std())
        assert trend.crest_factor == pytest.approx(abs(deviations).max() / values.std(), abs=1e-3)
        assert trend.kurtosis == pytest.approx((deviations**4).mean() / values.var() ** 2, abs=1e-3)


@pytest.mark.parametrize("block_length", [7, 1000, MINUTE])
def test_any_split_gives_the_same_trends(block_length):
    x = generate_noise(3 * MINUTE + 5000, 2)
    x[MINUTE - 300 : MINUTE + 900] = x[500:502] = np.nan
    x[2 * MINUTE :, 0] += 3 * np.sin(np.arange(MINUTE + 5000))
    assert track_trends(x, block_length) == track_trends(x)


def test_order_and_score_belong_to_their_period():
    x = generate_noise(2 * MINUTE)
    x[MINUTE + 10 :] += 5 * np.sin(np.arange(MINUTE - 10))
    before, after = track_trends(x)
    assert (before.order, before.score < 1) == (0, True)
    assert after.order >= 2
    assert after.score > 1
    assert [trend.score for trend in track_trends(x, detect=False)] == [None, None]


def test_each_burst_has_one_trend_even_across_a_whole_minute():
    tracker, events, starts = Tracker(RATE, trends=True), [], [0, 595, 1190]
    for start in starts:
        events += tracker.push(generate_noise(10 * RATE) + start, start * RATE).events
    trends = select_trends(events + tracker.close().events)
    assert [(trend.start, trend.t, round(trend.mean)) for trend in trends] == [
        (start, start + 10, start) for start in starts
    ]


def test_the_period_of_a_slow_sensor_has_16_samples():
    assert [trend.t for trend in track_trends(generate_noise(32), rate=0.01)] == [1600, 3200]


@pytest.mark.parametrize(("seconds", "expected"), [(1, [1]), (61, [60]), (70, [60, 70])])
def test_a_last_partial_period_is_reported_unless_it_is_a_tiny_remainder(seconds, expected):
    assert [trend.t for trend in track_trends(generate_noise(seconds * RATE))] == expected


def test_a_constant_signal_has_no_ratios():
    (trend,) = track_trends(np.full(MINUTE, 0.1))
    assert (trend.mean, trend.rms, trend.crest_factor, trend.kurtosis) == (0.1, 0, None, None)


def test_a_restored_tracker_continues_the_period():
    x, first, second = generate_noise(MINUTE), *(Tracker(RATE, trends=True) for _ in range(2))
    first.push(x[:7001])
    second.restore_state(first.export_state())
    assert select_trends(second.push(x[7001:]).events) == track_trends(x)


def test_the_library_has_no_trends_by_default():
    assert not select_trends(Tracker(RATE).push(generate_noise(MINUTE)).events)
