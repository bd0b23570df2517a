"""Changes that are much shorter or much longer than a window."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eefstream import Tracker
from tests.support.signals import collect_events, filter_events, generate_white_noise


def find_records(x, rate, **options):
    events = collect_events(Tracker(rate, **options), x)
    return filter_events(events, "alarm"), filter_events(events, "detection")


def count_states(x, rate):
    return len(filter_events(collect_events(Tracker(rate), x), "status"))


def test_a_click_of_8_samples_is_an_impulse():
    x, starts = generate_white_noise(48_000 * 22), range(96_000, 1_050_000, 96_007)
    for start in starts:
        x[start : start + 8] += 5 * np.sign(generate_white_noise(8, start))  # 23 dB of energy
    _, detections = find_records(x, 48_000)
    assert len(detections) >= 0.9 * len(starts)
    for found in detections:
        assert (found.kind, found.end - found.start < 0.001) == ("impulse", True)
        assert np.abs(found.start * 48_000 - np.array(starts)).min() < 24


def test_a_lasting_tone_at_minus_27_db_is_found_and_measured():
    x = generate_white_noise(8000 * 200)
    x[480_000:] += np.sqrt(2 * 10**-2.7) * np.sin(2 * np.pi * 1234.5 / 8000 * np.arange(1_120_000))
    [alarm], [found] = find_records(x, 8000)
    assert (alarm.kind, 60 < alarm.t < 120) == ("tone", True)
    assert (found.kind, found.lasting) == ("tone", True)
    assert found.low_hz < 1234.5 < found.high_hz
    assert found.level_db == pytest.approx(-27, abs=3)


@pytest.mark.parametrize("gain_db", [10, -10])
def test_a_slow_ramp_of_level_is_one_event(gain_db):
    x = generate_white_noise(8000 * 300)
    x *= 10 ** (gain_db / 20 * np.clip((np.arange(len(x)) / 8000 - 100) / 60, 0, 1))
    [alarm], [found] = find_records(x, 8000)
    assert alarm.kind == found.kind == ("level_up" if gain_db > 0 else "level_down")
    assert (100 < alarm.t < 130, found.lasting) == (True, True)


def test_a_spectral_event_is_measured():
    x = 0.1 * generate_white_noise(8000 * 20)
    x[80_000:96_000] *= 4
    _, [found] = find_records(x, 8000)
    assert (found.snr_db, found.level_db) == pytest.approx((12, -8), abs=1)
    assert (found.low_hz, found.high_hz) == pytest.approx((0, 4000), abs=10)


def test_a_spike_in_the_warm_up_does_not_hide_later_bursts():
    x, starts = generate_white_noise(60_000), range(3000, 60_000, 3000)
    x[400] = 100
    for start in starts:
        x[start : start + 300] *= 4
    _, detections = find_records(x, 100)
    assert [found.start for found in detections] == pytest.approx(np.array(starts) / 100, abs=0.2)


@pytest.mark.parametrize("rate", [100, 8000])
@pytest.mark.parametrize("noise_lsb", [0, 0.2])
def test_bursts_are_found_in_coarse_quantisation_and_digital_silence(rate, noise_lsb):
    period = 40 * Tracker(rate).window
    x, starts = noise_lsb * generate_white_noise(12 * period), range(period, 12 * period, period)
    for start in starts:
        x[start : start + period // 10] = 100 * generate_white_noise(period // 10, start)
    _, detections = find_records(x.round(), rate)
    assert [found.start * rate for found in detections] == pytest.approx(starts, abs=period / 200)
    assert {found.kind for found in detections} == {"level_up"}
    assert count_states(x.round(), rate) <= 4


def test_the_first_start_and_stop_of_a_cycling_machine_are_found():
    x = generate_white_noise(126_000) * np.where(np.arange(126_000) // 6000 % 2, 10, 1)
    _, detections = find_records(x, 100)
    edges = np.array([time for found in detections for time in (found.start, found.end)])
    assert max(np.abs(edges - time).min() for time in (60, 120)) < 1


def test_a_lasting_fault_on_a_burst_sensor_is_one_event():
    tracker, events = Tracker(8000), []
    for burst in range(60):
        samples = generate_white_noise(8000, burst) * (3 if burst >= 20 else 1)
        events += tracker.push(samples, index=burst * 600 * 8000).events
    [alarm] = filter_events(events + tracker.close().events, "alarm")
    assert (alarm.kind, alarm.t) == ("level_up", pytest.approx(12_000, abs=1))


def test_bursts_accumulate_evidence_across_their_pauses():
    tracker, events = Tracker(8000), []
    for burst in range(300):
        samples = generate_white_noise(2048, burst) * (1.15 if burst >= 200 else 1)
        events += tracker.push(samples, index=burst * 600 * 8000).events
    [alarm] = filter_events(events, "alarm")
    assert (alarm.kind, 200 <= alarm.t / 600 < 260) == ("level_up", True)


def test_a_change_of_the_model_at_equal_power_is_located():
    x = generate_white_noise(3001)
    x[1500:-1] = (x[1500:-1] + 0.6 * x[1501:]) / np.hypot(1, 0.6)
    _, [found] = find_records(x, 1)
    assert (found.start, found.lasting) == (pytest.approx(1500, abs=64), True)


@pytest.mark.parametrize(
    ("rate", "sample_count"), [(0.01, 200_000), (1, 200_000), (100, 3_600_000)]
)
@pytest.mark.parametrize("noise", ["gaussian", "random walk", "cauchy"])
def test_false_alarms_are_near_the_requested_rate(rate, sample_count, noise):
    random, expected = np.random.default_rng(0), 10 if rate == 100 else 50
    x = (
        random.standard_cauchy(sample_count)
        if noise == "cauchy"
        else random.normal(size=sample_count)
    )
    alarm_rate = expected * 3600 * rate / sample_count
    alarms, _ = find_records(
        x.cumsum() if noise == "random walk" else x, rate, false_alarms_per_hour=alarm_rate
    )
    assert (0.3 if noise == "gaussian" else 0) <= len(alarms) / expected <= 2


def test_the_default_rate_of_a_slow_sensor_is_one_alarm_per_3600_samples():
    alarms, _ = find_records(generate_white_noise(180_000), 1 / 300)
    assert 0.3 <= len(alarms) / 50 <= 2


def generate_plant_scene():
    """Return two slow channels with a step, an outlier, a gap, a flatline and a drift."""
    x = generate_white_noise((4000, 2))
    x[600:, 0] += 8
    x[1200, 1] += 15
    x[1500:1510] = np.nan
    x[2000:2100, 0] = 3.0
    x[3000:, 1] += np.linspace(0, 20, 1000)
    return x


@given(block=st.integers(1, 900))
def test_value_events_are_the_same_for_any_block_size(block):
    whole = collect_events(Tracker(1), generate_plant_scene())
    assert {found.kind for found in filter_events(whole, "detection")} >= {
        "mean_up",
        "impulse",
        "flatline",
    }
    assert collect_events(Tracker(1), generate_plant_scene(), block) == whole


@pytest.mark.parametrize("seconds", [0.5, 6])
def test_a_gain_that_also_scales_a_recorders_offset_is_a_change_of_level(seconds):
    x = 8 + generate_white_noise(8000 * 30)
    x *= 10 ** (0.5 * np.clip((np.arange(len(x)) / 8000 - 20) / seconds, 0, 1))
    _, [found] = find_records(x, 8000)
    assert (found.kind, found.snr_db) == ("level_up", pytest.approx(10, abs=2))
