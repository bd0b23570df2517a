import numpy as np
import pytest

from eefstream import Tracker
from tests.detectors.glrt.oracles import generate_noise
from tests.detectors.glrt.snapshots import get_latest_values, push_samples

WINDOWS = [128, 256, 512, 2048]  # blocks are shorter and longer than a SIMD vector


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("window", WINDOWS)
def test_block_means_and_variances_match_numpy_at_any_offset(window, offset):
    x = offset + generate_noise(100 * window)
    snapshot = push_samples(Tracker(8000, window, learn=True), x)
    blocks = (x - offset).reshape(-1, snapshot.config["block_length"])
    means = get_latest_values(snapshot.state["mean"]["pyramid"], 8) - offset
    np.testing.assert_allclose(means, blocks[-8:].mean(axis=1), rtol=0, atol=1e-6)
    weights = (63 / 64) ** np.arange(len(blocks))[::-1] / 64
    assert snapshot.state["block_variance"] == pytest.approx(weights @ blocks.var(axis=1), rel=1e-4)


@pytest.mark.parametrize("position", [0, 1, -1])
@pytest.mark.parametrize("window", WINDOWS)
def test_the_quantum_is_the_smallest_nonzero_difference_at_any_position_in_a_block(
    window, position
):
    x = np.round(20 * generate_noise(4 * window))
    x[window + position] = x[window + position - 1] + 0.25
    differences = np.abs(np.diff(x))
    quantum = push_samples(Tracker(8000, window), x).state["quality"]["quantum"]
    assert quantum == differences[differences > 0].min() == 0.25
