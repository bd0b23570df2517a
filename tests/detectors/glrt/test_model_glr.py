import numpy as np
import pytest

from eefstream import Tracker
from eefstream.detectors.findings import Family
from eefstream.detectors.glrt.state import MODEL_COLUMNS, MODEL_ORDER
from tests.detectors.glrt.oracles import compute_eef, generate_noise
from tests.detectors.glrt.snapshots import get_mutable_state, push_samples


def build_rows(x, start, stop, config):
    """Return (1, x[n - P], ... x[n]) for each n in the last window of each model block."""
    indices, block_length = np.arange(start, stop), config["model_block_length"]
    indices = indices[indices % block_length >= block_length - max(config["window"], 64)]
    lagged = x[indices[:, None] + np.arange(-MODEL_ORDER, 1)]
    return np.column_stack([np.ones(len(indices)), lagged])


def compute_cost(rows):
    """Return n ln(unbiased residual variance) of the last column, regressed on the others."""
    [squared_error] = np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=None)[1]
    return len(rows) * np.log(squared_error / (len(rows) - rows.shape[1] + 1))


def capture_coloured_noise(window, offset):
    x = offset + np.convolve(generate_noise(80 * window + 2), [1, 0.8, 0.3], "valid")
    snapshot = push_samples(Tracker(1, window, false_alarms_per_hour=1e-6), x)
    slots = np.flatnonzero(snapshot.state["model"]["ages"])
    assert len(slots) > 8
    return x - snapshot.state["model"]["origin"], snapshot, slots


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("window", [32, 128, 512])
def test_covariances_from_lag_sums_equal_sums_of_outer_products(window, offset):
    x, snapshot, slots = capture_coloured_noise(window, offset)
    model = snapshot.state["model"]
    for slot in slots:
        rows = build_rows(x, model["start_indices"][slot], len(x), snapshot.config)
        expected = (rows.T @ rows)[np.tril_indices(MODEL_COLUMNS)]
        np.testing.assert_allclose(model["covariances"][:, slot], expected, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("window", [32, 128, 512])
def test_total_and_prefix_costs_equal_those_of_least_squares(window, offset):
    x, snapshot, slots = capture_coloured_noise(window, offset)
    model = snapshot.state["model"]
    costs = [model["total_cost"], *model["prefix_costs"][slots[1:]]]
    expected = [
        compute_cost(build_rows(x, model["start_indices"][0], stop, snapshot.config))
        for stop in [len(x), *model["start_indices"][slots[1:]]]
    ]
    np.testing.assert_allclose(costs, expected, rtol=0, atol=0.05)


def test_the_statistic_is_the_eef_of_the_best_two_sample_glr():
    block_length, change_index = 128, 128 * 200
    x = generate_noise(2 * change_index)
    x[change_index:] += 0.2 * x[change_index - 5 : -5]
    tracker = Tracker(1, block_length, false_alarms_per_hour=1e-6)
    tracker.push(x[:change_index])
    for end in range(change_index + block_length, len(x), block_length):
        # A mature estimate of 0 keeps every dispersion at its lower limit of 1.
        model = get_mutable_state(tracker)["model"]
        model["dispersions"], model["dispersion_counts"] = 0, 1e6
        snapshot = push_samples(tracker, x[end - block_length : end])
        if (finding := snapshot.get_finding(Family.MODEL))["score"]:
            break
    model = snapshot.state["model"]
    start, *splits = model["start_indices"][model["ages"] > 0]
    rows = build_rows(x, start, end, snapshot.config)
    glrs = [
        compute_cost(rows) - sum(map(compute_cost, np.split(rows, [split - start])))
        for split in splits
    ]
    # Unbiased variances subtract the number of parameters from the GLR.
    expected = compute_eef(max(glrs) + MODEL_COLUMNS, MODEL_COLUMNS)
    assert finding["score"] > 0
    assert finding["statistic"] == pytest.approx(expected, abs=0.05)
    assert finding["onset"] == splits[np.argmax(glrs)]
