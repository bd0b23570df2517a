import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eefstream import InputError, Tracker
from tests.support.signals import (
    build_resonant_filter,
    collect_events,
    filter_events,
    generate_ar_process,
    generate_white_noise,
)

RATE = 8000
SEA = build_resonant_filter((0.8, 0.03))


def generate_noise(seconds, seed=0):
    return generate_ar_process(SEA, round(seconds * RATE), seed)


def select_seconds(start, end):
    return slice(round(start * RATE), round(end * RATE))


def generate_tone(hz, seconds, amplitude):
    return amplitude * np.sin(2 * np.pi * hz / RATE * np.arange(round(seconds * RATE)))


def find_detections(x, **options):
    return filter_events(collect_events(Tracker(RATE, **options), x), "detection")


def assert_spans(found, *spans, tolerance=0.05):
    assert len(found) == len(spans), found
    np.testing.assert_allclose([(d.start, d.end) for d in found], spans, atol=tolerance)


@pytest.mark.parametrize(
    ("rate", "hours", "alarm_rate", "channels"),
    [(100, 60, 1, 1), (8000, 1, 40, 1), (500, 3, 10, 4)],
)
def test_gaussian_noise_raises_the_alarms_that_were_asked_for(rate, hours, alarm_rate, channels):
    x = generate_ar_process(SEA, rate * 3600 * hours, records=(channels,)).T
    alarms = filter_events(
        collect_events(Tracker(rate, false_alarms_per_hour=alarm_rate), x), "alarm"
    )
    assert 0.3 <= len(alarms) / (hours * alarm_rate) <= 2


@pytest.mark.parametrize(("gain", "kind"), [(2, "level_up"), (0.3, "level_down")])
def test_a_change_of_level_is_named_and_timed(gain, kind):
    x = generate_noise(30)
    x[select_seconds(20, 22)] *= gain
    events = collect_events(Tracker(RATE), x)
    [alarm], [found] = filter_events(events, "alarm"), filter_events(events, "detection")
    assert_spans([found], (20, 22))
    assert (alarm.id, alarm.start, found.kind) == (found.id, found.start, kind)
    assert 20 < alarm.t < 20.2
    assert found.score > 1


def test_a_change_of_shape_at_equal_power_is_named():
    x = generate_white_noise(30 * RATE)
    x[select_seconds(20, 22)] = generate_ar_process(build_resonant_filter((0.8, 0.2)), 2 * RATE)
    x[select_seconds(20, 22)] /= x[select_seconds(20, 22)].std()
    [found] = find_detections(x)
    assert_spans([found], (20, 22))
    assert (found.kind, found.peak_hz) == ("shape", pytest.approx(1600, abs=200))


def test_a_faint_tone_is_named_with_its_frequency():
    x = generate_white_noise(30 * RATE)
    x[select_seconds(20, 21)] += generate_tone(1234, 1, 0.7)
    [found] = find_detections(x)
    assert_spans([found], (20, 21))
    assert (found.kind, found.peak_hz) == ("tone", pytest.approx(1234, abs=3))


def test_a_click_is_found_whatever_the_hop():
    x = generate_noise(30)
    x[20 * RATE] += 100 * x.std()
    for hop in (16, 256, 1024, 5000):
        assert_spans(find_detections(x, hop=hop), (20, 20), tolerance=0.01)


def test_a_machine_that_is_all_tones_raises_an_event_when_it_stops():
    x = generate_white_noise(60 * RATE)
    x[select_seconds(0, 30)] += generate_tone(300, 30, 30) * np.minimum(
        np.arange(30 * RATE)[::-1] / 4000, 1
    )
    [found] = find_detections(x)
    assert (found.kind, found.lasting) == ("level_down", True)
    assert found.peak_hz == pytest.approx(300, abs=10)


@pytest.mark.parametrize("gain", [5, 0.1])
def test_a_lasting_change_is_one_event_and_then_the_background(gain):
    x = generate_noise(90)
    x[select_seconds(30, 90)] *= gain
    x[select_seconds(60, 61)] *= 3
    change, later = find_detections(x)
    assert (change.start, change.lasting) == (pytest.approx(30, abs=0.02), True)
    assert_spans([later], (60, 61))


def test_a_drift_that_has_always_been_there_is_background():
    x = generate_noise(600) * np.geomspace(1, 10, 600 * RATE)
    assert len(find_detections(x)) <= 1


def test_repeated_events_do_not_become_the_background():
    x = generate_white_noise(400 * RATE)
    for start in range(20, 400, 5):
        x[select_seconds(start, start + 2)] += generate_tone(900, 2, 1)
    assert_spans(find_detections(x), *[(start, start + 2) for start in range(20, 400, 5)])


def test_a_far_stronger_event_does_not_hide_in_a_weak_one():
    x = generate_noise(40)
    x[select_seconds(20, 24)] *= 1.7
    x[select_seconds(22, 23)] *= 100
    assert [round(found.start, 1) for found in find_detections(x)] == [20, 22]


def test_warm_up_is_short_and_visible():
    update = Tracker(RATE).push(generate_noise(5))
    warming, ready = filter_events(update.events, "status")
    assert (warming.state, ready.state) == ("warming", "ok")
    assert ready.t < 2
    assert not update.statistic[update.state == "warming"].any()
    assert (update.threshold > 0).all()


def test_an_event_still_on_at_the_end_is_closed_as_cut_short():
    x = generate_noise(21)
    x[select_seconds(20, 21)] *= 4
    [found] = find_detections(x)
    assert (found.end, found.cut_short) == (21, True)


def test_an_event_on_three_channels_is_one_detection():
    x = generate_white_noise((30 * RATE, 4))
    for channel in range(3):
        x[20 * RATE + 20 * channel : 21 * RATE, channel] *= 4
    events = collect_events(Tracker(RATE), x)
    assert len(filter_events(events, "alarm")) == 1
    assert [found.channels for found in filter_events(events, "detection")] == [[0, 1, 2]]


@pytest.mark.parametrize("filler", [np.nan, 0.0, 1e6])
@pytest.mark.parametrize("start", [10.0, 10.013, 10.0318, 10.0322])
def test_a_gap_is_no_event_a_dropout_is_a_flatline_and_both_keep_what_was_learned(filler, start):
    x = generate_noise(30) + 1e6
    x[select_seconds(start, 20)] = filler
    x[select_seconds(20.5, 21)] = 1e6 + 3 * generate_noise(0.5, 1)
    events = collect_events(Tracker(RATE), x)
    *dropouts, burst = filter_events(events, "detection")
    assert_spans([burst], (20.5, 21))
    assert [found.kind for found in dropouts] == ([] if np.isnan(filler) else ["flatline"])
    if dropouts:
        assert_spans(dropouts, (start, 20))
    assert [status.state for status in filter_events(events, "status")].count("warming") == 1


def test_a_jump_in_the_index_is_no_event():
    x, tracker = generate_noise(20) + 1e3, Tracker(RATE)
    events = tracker.push(x[: 10 * RATE]).events + tracker.push(x[::-1], 500 * RATE + 3).events
    assert [event.type for event in events if event.type in ("gap", "alarm")] == ["gap"]


def test_clipping_is_a_state_and_coarse_steps_are_not():
    x = generate_white_noise(20 * RATE)
    x[select_seconds(10, 12)] = np.clip(8 * x[select_seconds(10, 12)], -6, 6)
    events = collect_events(Tracker(RATE), x)
    states = [status.state for status in filter_events(events, "status")]
    assert states == ["warming", "ok", "clipped", "ok"]
    assert_spans(filter_events(events, "detection"), (10, 12))
    assert "clipped" not in Tracker(RATE).push(generate_white_noise(20 * RATE).round()).state


def test_a_band_hears_only_what_is_in_it():
    x = generate_white_noise(40 * RATE)
    x[select_seconds(20, 21)] += generate_tone(3000, 1, 2) * np.hanning(RATE)
    x[select_seconds(30, 31)] += generate_tone(500, 1, 2)
    assert len(find_detections(x)) == 2
    assert_spans(find_detections(x, band="200-1k"), (30, 31))


@pytest.mark.parametrize(
    ("band", "cause"),
    [("loud", "LOW-HIGH"), ((300, 100), "LOW < HIGH"), ("5000-6000", "half the rate")],
)
def test_an_impossible_band_is_named(band, cause):
    with pytest.raises(InputError, match=cause):
        Tracker(RATE, band=band)


def generate_scene():
    x = generate_white_noise((12_000, 2))
    x[5000:5600, 0] *= 5
    x[5020:5700, 1] *= 5
    x[7000:7100] = np.nan
    x[9000:9500, 1] += 4 * np.sin(np.arange(500))
    return x


@given(block=st.integers(5, 4000), hop=st.sampled_from([5, 32, 300]))
def test_events_are_the_same_for_any_block_size(block, hop):
    whole = collect_events(Tracker(100, hop=hop), generate_scene())
    assert len(filter_events(whole, "detection")) == 2
    assert collect_events(Tracker(100, hop=hop), generate_scene(), block) == whole


def test_events_are_the_same_sample_by_sample():
    assert collect_events(Tracker(100), generate_scene(), 1) == collect_events(
        Tracker(100), generate_scene()
    )


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_scale_and_offset_change_no_event(scale, offset):
    def list_events(x):
        events = collect_events(Tracker(100), x)
        return [(e.type, getattr(e, "start", 0), getattr(e, "kind", "")) for e in events]

    assert list_events(scale * generate_scene() + offset) == list_events(generate_scene())


@pytest.mark.parametrize("window", [8, 50, 100, 700, 20_000])
@pytest.mark.parametrize("band", [None, (1000, 1001), (0, 30), (3990, 9000)])
def test_any_window_and_band_give_finite_statistics(window, band):
    x = generate_noise(30)
    x[select_seconds(25, 26)] *= 1e6
    tracker = Tracker(RATE, window, band=band)
    update = tracker.push(x)
    assert np.isfinite(update.statistic / update.threshold).all()
    assert any(25 <= alarm.t < 28 for alarm in filter_events(update.events, "alarm"))


@pytest.mark.parametrize(("window", "hop"), [(2**18, 2**16), (100_000, 7), (64, 50_000)])
def test_events_are_found_whatever_the_window_and_hop(window, hop):
    x = generate_white_noise(600_000)
    x[400_000:430_000] *= 10
    found = filter_events(collect_events(Tracker(48_000, window, hop, 2), x), "detection")
    assert [round(event.start * 48) for event in found] == [400]


def test_threads_change_nothing():
    x = generate_white_noise((100_000, 21))
    x[60_000:70_000, [2, 19]] *= 10
    alone, shared = (Tracker(48_000, threads=threads).push(x) for threads in (1, 3))
    assert alone.events == shared.events
    assert [event.channels for event in filter_events(shared.events, "detection")] == [[2, 19]]
    np.testing.assert_array_equal(alone.variances, shared.variances)
    np.testing.assert_array_equal(alone.statistic, shared.statistic)
