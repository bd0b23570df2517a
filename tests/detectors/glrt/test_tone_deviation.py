import numpy as np
import pytest

from eefstream import Tracker
from eefstream.detectors.findings import Family
from eefstream.detectors.glrt.state import TONE_FRAMES, TONE_GROUP
from eefstream.detectors.glrt.tone_test import GAUSSIAN_VARIANCE
from tests.detectors.glrt.oracles import compute_eef, compute_periodogram, generate_noise
from tests.detectors.glrt.snapshots import capture_last_step, push_samples

FREQUENCY = 0.2003  # cycles per sample
REFERENCE_BIAS, LOG_RATIO_LIMITS = 0.4, (-1.8, 3.5)


def compute_deviations(x, before, after):
    """Return each bin's deviation after the long transform that ends with `x`."""
    size = after.config["tone_size"]
    factor = size // after.config["window"]
    floors = factor * after.vectors["floor"] / after.state["window"]["gain"] ** 2
    group_floors = np.repeat(floors, factor).reshape(-1, TONE_GROUP)[:, -1:]
    logs = np.log(compute_periodogram(x, size).reshape(-1, TONE_GROUP) + group_floors)
    errors = logs - before.vectors["reference"].reshape(-1, TONE_GROUP)
    errors -= errors.mean(axis=1, keepdims=True) + np.euler_gamma - REFERENCE_BIAS
    previous = before.vectors["deviation"]
    return previous + (np.clip(errors.ravel(), *LOG_RATIO_LIMITS) - previous) / TONE_FRAMES


def capture_faint_tone(window):
    """Return noise that ends with a faint tone, and the snapshots around its last transform."""
    size = push_samples(Tracker(8000, window), generate_noise(window)).config["tone_size"]
    x, tone_length = generate_noise(100 * size), TONE_FRAMES * size
    x[-tone_length:] += 12 / np.sqrt(size) * np.sin(2 * np.pi * FREQUENCY * np.arange(tone_length))
    return x, *capture_last_step(Tracker(8000, window, learn=True), x)


@pytest.mark.parametrize("window", [32, 256, 1024])
def test_the_deviation_is_a_moving_average_of_clipped_log_ratios(window):
    x, before, after = capture_faint_tone(window)
    expected = compute_deviations(x, before, after)
    np.testing.assert_allclose(after.vectors["deviation"], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("window", [32, 256, 1024])
def test_the_statistic_is_the_eef_of_the_largest_standardised_deviation(window):
    x, before, after = capture_faint_tone(window)
    deviations = np.maximum(compute_deviations(x, before, after), 0)
    variances = np.maximum(after.vectors["variance"] / 1.5, GAUSSIAN_VARIANCE)
    variances *= 1 + 1.5 * TONE_FRAMES / after.state["tone"]["frame_count"]
    finding = after.get_finding(Family.TONE)
    expected = compute_eef(np.max(deviations**2 / variances))
    assert finding["statistic"] == pytest.approx(expected, rel=1e-3)
    assert finding["frequency"] == pytest.approx(FREQUENCY, abs=1 / after.config["tone_size"])


def test_the_deviations_of_white_noise_have_the_moments_of_clipped_log_exponentials():
    snapshot = push_samples(Tracker(8000, 512, learn=True), generate_noise(2**20))
    deviations = snapshot.vectors["deviation"]
    logs = np.log(np.random.default_rng(1).exponential(size=10**6))
    errors = np.clip(logs + REFERENCE_BIAS, *LOG_RATIO_LIMITS)
    assert deviations.mean() == pytest.approx(errors.mean(), abs=0.02)
    assert deviations.var() == pytest.approx(GAUSSIAN_VARIANCE, rel=0.2)
