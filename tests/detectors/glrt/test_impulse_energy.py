import numpy as np
import pytest

from eefstream import Tracker
from eefstream.detectors.findings import Family
from tests.detectors.glrt.oracles import compute_eef, compute_variance_glr, generate_noise
from tests.detectors.glrt.snapshots import capture_last_step, push_samples


def compute_energy_scores(squares, window):
    """Return the best score by length, of the sums that end in the last window's central step."""
    scores = {}
    for length in (1, 8, 64) if window >= 256 else (1, 8):
        means = np.convolve(squares, np.ones(length) / length)[: len(squares)]
        ratio = means[-5 * window // 8 : -3 * window // 8].max()
        scores[length] = compute_eef(compute_variance_glr(max(ratio, 1), length))
    return scores


@pytest.mark.parametrize(
    ("window", "length", "amplitude"),
    [(64, 1, 30), (64, 8, 8), (256, 1, 30), (256, 8, 8), (256, 64, 4), (2048, 64, 4)],
)
def test_the_statistic_is_the_best_energy_score_of_the_residual(window, length, amplitude):
    # The differences of a random walk are white, so a burst keeps its length in the residual.
    increments = generate_noise(100 * window)
    start = len(increments) - window // 2 - length // 2
    increments[start : start + length] = amplitude * np.sign(increments[start : start + length])
    x = np.cumsum(increments)
    before, after = capture_last_step(Tracker(8000, window, learn=True), x)
    differences = after.state["window"]["gain"] * np.diff(x)
    residual = np.convolve(differences, after.state["impulse"]["filter"], "valid")
    scores = compute_energy_scores(residual**2 / before.state["impulse"]["variance"], window)
    assert max(scores, key=scores.get) == length
    assert after.get_finding(Family.IMPULSE)["statistic"] == pytest.approx(scores[length], rel=1e-3)


def test_the_filter_and_the_variance_are_those_of_the_ar_model_of_the_differences():
    coefficients, deviation = np.array([1, -0.9, 0.5]), 2.0
    noise = deviation * generate_noise(2**18)
    differences = np.fft.irfft(np.fft.rfft(noise) / np.fft.rfft(coefficients, len(noise)))
    state = push_samples(Tracker(8000, 512, learn=True), np.cumsum(differences)).state
    actual = state["impulse"]["filter"]
    np.testing.assert_allclose(actual, np.pad(coefficients, (0, len(actual) - 3)), atol=0.02)
    variance = state["impulse"]["variance"] / state["window"]["gain"] ** 2
    assert variance == pytest.approx(deviation**2, rel=0.03)
