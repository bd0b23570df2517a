import numpy as np
import pytest

from eefstream import Tracker
from eefstream.detectors.glrt.band_bank import LONG_GAIN, LONG_STEPS, ZONE_COUNT, Alternative
from eefstream.detectors.glrt.state import FIRST_SHAPE_SCORE, FIRST_TONE_SCORE, LEVEL_SCORE
from eefstream.detectors.glrt.window_statistics import FALL_WEIGHT, TRAIL_BIN_COUNT, TRAIL_SHIFT
from tests.detectors.glrt.oracles import (
    compute_eef,
    compute_floored_power,
    compute_periodogram,
    compute_variance_glr,
    generate_noise,
)
from tests.detectors.glrt.snapshots import get_mutable_state, push_samples

CHANGES = {
    "rise": lambda x: 2 * x,
    "fall": lambda x: 0.3 * x,
    "shape": lambda x: x + 1.5 * np.roll(x, 1),
    "tone": lambda x: x + 2 * np.sin(0.9 * np.arange(len(x))),
}


def list_bands(bank):
    """Return the bins of each band as a slice."""
    cell_lists = [np.arange(*span) for span in bank["spans"][: bank["band_count"]]]
    return [slice(bank["edges"][cells[0]], bank["edges"][cells[-1] + 1]) for cells in cell_lists]


def compute_bin_ratios(x, snapshot):
    background = snapshot.vectors["background"] + snapshot.vectors["floor"]
    return compute_floored_power(x, snapshot) / background


def compute_band_ratios(x, snapshot):
    ratios = compute_bin_ratios(x, snapshot)
    return np.array([ratios[band].mean() for band in list_bands(snapshot.config["bank"])])


def compute_band_glrs(x, before):
    """Return the GLR of each alternative (rows) in each band, for the last window of `x`."""
    bank, state = before.config["bank"], before.state["window"]
    ratios, band_count = compute_band_ratios(x, before), bank["band_count"]
    history = state["recent_ratios"][:, :band_count].copy()
    history[state["step_count"] % LONG_STEPS] = ratios
    long_ratios = np.minimum(history.mean(axis=0), 1 + 5 * (ratios - 1))
    periodogram_count = state["background_count"] / 2
    glrs = np.zeros((len(Alternative), band_count))
    for alternative, ratio, averaged_count, weight in [
        (Alternative.RISE, np.maximum(ratios, 1), 1, 1),
        (Alternative.FALL, np.minimum(ratios, 1), 1, FALL_WEIGHT),
        (Alternative.LONG_RISE, np.maximum(long_ratios, 1), LONG_GAIN, 1),
    ]:
        glr = compute_variance_glr(
            ratio ** state["band_weights"][alternative, :band_count],
            2 * bank["bin_counts"][alternative, :band_count],
        )
        glrs[alternative] = weight * glr / (1 + averaged_count / periodogram_count)
    return glrs


def compute_level_score(x, before):
    bins = slice(before.config["start_bin"], before.config["stop_bin"])
    background = before.vectors["background"] + before.vectors["floor"]
    ratio = compute_floored_power(x, before)[bins].sum() / background[bins].sum()
    variance = before.state["window"]["power_variance"] + 0.015
    fall_glr = compute_variance_glr(min(ratio, 1), 1 / variance)
    return compute_eef(max(compute_band_glrs(x, before)[:, 0].max(), fall_glr))


def compute_shape_scores(x, before):
    bank, glrs = before.config["bank"], compute_band_glrs(x, before)
    zones, is_pair = bank["zones"][: glrs.shape[1]], bank["is_pair"][: glrs.shape[1]] > 0
    scores = compute_eef([glrs[:, zones == zone].max(initial=0) for zone in range(ZONE_COUNT)])
    pair_glr = glrs[[Alternative.RISE, Alternative.FALL]][:, is_pair].sum()
    first_zone = int(zones[1])
    scores[first_zone] = max(scores[first_zone], compute_eef(pair_glr / 2, is_pair.sum() / 2))
    return scores


def compute_tone_scores(x, before):
    bins = np.arange(before.config["start_bin"], before.config["stop_bin"])
    logs = np.log(compute_bin_ratios(x, before)[bins])
    logs += TRAIL_SHIFT - max(logs.mean() + np.euler_gamma - 2 / np.sqrt(len(bins)), 0)
    trail = np.minimum(0.75 * before.vectors["trail"][bins] + logs / 4, np.maximum(logs, 0) + 2.8)
    ratios = np.exp(np.maximum(trail * before.vectors["bin_weights"][bins], 0))
    glrs = compute_variance_glr(ratios, 2 * TRAIL_BIN_COUNT)
    zone_starts = 8 * np.ceil(before.config["window"] // 2 // np.array([32, 8, 2]) / 8)
    zones = np.digitize(bins, zone_starts)
    return compute_eef([glrs[zones == zone].max(initial=0) for zone in range(ZONE_COUNT)])


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("window", "band"), [(32, None), (256, None), (2048, None), (512, (700, 1900))]
)
def test_level_shape_and_tone_scores_match_the_oracle(window, band, change):
    x, start, step = generate_noise(103 * window), 100 * window, window // 4
    x[start:] = CHANGES[change](x[start:])
    tracker = Tracker(8000, window, band=band, learn=True)
    before, max_score = push_samples(tracker, x[:start]), 0
    for end in range(start + step, len(x) + 1, step):
        # With its peaks reset, the training block holds the scores of one step.
        get_mutable_state(tracker)["window"]["blocks"]["peaks"] = 0
        after = push_samples(tracker, x[end - step : end])
        scores = after.state["window"]["blocks"]["peaks"][before.state["window"]["current_block"]]
        expected = np.zeros(len(scores))
        expected[LEVEL_SCORE] = compute_level_score(x[:end], before)
        expected[FIRST_SHAPE_SCORE:FIRST_TONE_SCORE] = compute_shape_scores(x[:end], before)
        expected[FIRST_TONE_SCORE:] = compute_tone_scores(x[:end], before)
        np.testing.assert_allclose(scores, expected, rtol=1e-3, atol=0.02)
        before, max_score = after, max(max_score, scores.max())
    assert max_score > 5


def test_the_background_of_white_noise_is_the_power_gain_of_a_first_difference():
    window, deviation = 128, 3.0
    x = deviation * generate_noise(4000 * window)
    snapshot = push_samples(Tracker(8000, window, learn=True), x)
    background = snapshot.vectors["background"] / snapshot.state["window"]["gain"] ** 2
    taper = np.sin(np.pi * (np.arange(window) + 0.5) / window) ** 2
    cosines = np.cos(2 * np.pi * np.arange(window // 2) / window)
    expected = 2 * deviation**2 * (taper @ taper - cosines * (taper[1:] @ taper[:-1]))
    np.testing.assert_allclose(background, expected, rtol=0.06)


def test_bin_counts_are_the_inverse_variances_of_the_band_ratios_of_a_flat_spectrum():
    window = 256
    bank = push_samples(Tracker(8000, window), generate_noise(window)).config["bank"]
    x = np.cumsum(generate_noise(3000 * window))  # the periodogram is that of the differences
    ends = range(window, len(x), window // 4)
    ratios = np.array([compute_periodogram(x[:end], window) for end in ends])
    ratios /= ratios.mean(axis=0)
    means = np.column_stack([ratios[:, band].mean(axis=1) for band in list_bands(bank)])
    long_means = np.lib.stride_tricks.sliding_window_view(means, LONG_STEPS, axis=0).mean(axis=2)
    counts = bank["bin_counts"][:, : bank["band_count"]]
    np.testing.assert_allclose(counts[Alternative.RISE], 1 / means.var(axis=0), rtol=0.15)
    np.testing.assert_allclose(counts[Alternative.LONG_RISE], 1 / long_means.var(axis=0), rtol=0.15)
