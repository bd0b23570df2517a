import numpy as np
import pytest

from eefstream import Tracker

RATE = 32_000
TIMES = np.arange(20 * RATE) / RATE
NOISE = np.random.default_rng(0).standard_normal(len(TIMES))


def track_band(samples, **options):
    return Tracker(RATE, band="5-500", detect=False, coefficients=True, **options).push(samples)


def test_white_noise_and_a_loud_tone_above_the_band_have_order_zero():
    update = track_band(NOISE + 300 * np.sin(2 * np.pi * 3000 * TIMES))
    assert np.mean(update.order == 0) > 0.95


def test_two_close_low_tones_are_resolved_at_their_frequencies():
    update = track_band(NOISE + np.sin(2 * np.pi * 100 * TIMES) + np.sin(2 * np.pi * 125 * TIMES))
    assert update.window > 4 * Tracker(RATE).window
    for frequency in (100, 125):
        assert np.median(np.nanmin(abs(update.peaks_hz - frequency), axis=1)) < 1


@pytest.mark.parametrize(
    "options", [{}, {"window": 4096}, {"hop": 1000}, {"forget": 0.9999}, {"max_order": 100}]
)
def test_decimated_frames_are_the_same_for_any_split(options):
    samples = NOISE + np.sin(2 * np.pi * 100 * TIMES)
    samples[300_000:300_100] = np.nan
    tracker = Tracker(RATE, band="5-500", detect=False, **options)
    updates = [tracker.push(block) for block in np.array_split(samples, 333)]
    expected = track_band(samples, **options)
    assert {name: getattr(tracker, name, options[name]) for name in options} == options
    np.testing.assert_array_equal(np.concatenate([u.glr for u in updates]), expected.glr)


def test_the_first_frame_ends_one_window_after_the_start():
    update = track_band(NOISE, window="1s")
    assert update.t[0] == 1
