import numpy as np
import pytest

from eefstream import Tracker
from eefstream.detectors.glrt.state import TRAINING_STEPS
from tests.detectors.glrt.oracles import compute_floored_power, generate_noise
from tests.detectors.glrt.snapshots import get_latest_values, push_samples


def compute_band_levels(x, snapshot):
    """Return each feature's level in dB, over the block of steps that ends with `x`."""
    config, step = snapshot.config, snapshot.config["window"] // 4
    ends = len(x) - step * np.arange(TRAINING_STEPS)
    powers = np.array([compute_floored_power(x[:end], snapshot) for end in ends])
    powers /= snapshot.state["window"]["gain"] ** 2
    edges = config["bank"]["edges"][: config["bank"]["cell_count"] + 1]
    cell_levels = [cell.mean() for cell in np.split(10 * np.log10(powers), edges, axis=1)[1:-1]]
    weights = np.sqrt(np.diff(edges))
    levels = [
        np.average(cell_levels[start:stop], weights=weights[start:stop])
        for start, stop in config["feature_cells"][: config["feature_count"]]
    ]
    levels[1] = np.mean(10 * np.log10(powers[:, edges[0] : edges[-1]].sum(axis=1)))
    return levels


@pytest.mark.parametrize("amplitude", [1e-9, 1e9])
@pytest.mark.parametrize(
    ("window", "band"), [(32, None), (256, None), (2048, None), (512, (700, 1900))]
)
def test_band_levels_are_weighted_means_of_log_power(window, band, amplitude):
    x = amplitude * generate_noise(window + (40 * TRAINING_STEPS - 1) * window // 4)
    snapshot = push_samples(Tracker(8000, window, band=band, learn=True), x)
    pyramids = snapshot.state["bands"]["pyramids"][: snapshot.config["feature_count"]]
    levels = [get_latest_values(pyramid, 1)[0] for pyramid in pyramids]
    np.testing.assert_allclose(levels, compute_band_levels(x, snapshot), rtol=0, atol=0.005)
