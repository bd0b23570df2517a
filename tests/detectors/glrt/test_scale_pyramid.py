import numpy as np
import pytest

from eefstream.detectors.glrt.scale_pyramid import MIN_SPREAD_COUNT, PYRAMID, push_value
from tests.detectors.glrt.oracles import generate_noise
from tests.detectors.glrt.snapshots import create_record

DEPTH = 4
VALUES = 5 + generate_noise(1000)
VALUES[900] += 40


@pytest.fixture(scope="module")
def histories():
    """The state of each scale after each of its entries."""
    pyramid, states = create_record(PYRAMID), [[] for _ in range(DEPTH)]
    for index, value in enumerate(VALUES):
        for level in range(push_value(pyramid, value, index + 1, DEPTH, False)):
            states[level].append(pyramid["scales"][level : level + 1].copy())
    return [np.concatenate(history) for history in states]


def get_entries(level):
    length = 4 ** max(level - 1, 0)
    return VALUES[: len(VALUES) // length * length].reshape(-1, length).mean(axis=1)


def count_learned_entries(level):
    """Return the number of entries in the reference when each entry is tested."""
    indices = np.arange(len(get_entries(level)))
    return np.maximum(indices + 1 - np.clip(indices // 3, 4, 12), 0)


def compute_references(level):
    """Return the lagged mean for each entry: cumulative up to 64 entries, then exponential."""
    means = [0.0]
    for count, entry in enumerate(get_entries(level), 1):
        means.append(means[-1] + (entry - means[-1]) / min(count, 64))
    return np.array(means)[count_learned_entries(level)]


def compute_deviations(level):
    """Return the sliding mean minus the reference; NaN until the reference has as many entries."""
    entries, length = get_entries(level), 4 if level else 1
    means = np.convolve(entries, np.ones(length) / length)[: len(entries)]
    is_defined = count_learned_entries(level) >= length
    return np.where(is_defined, means - compute_references(level), np.nan)


@pytest.mark.parametrize("level", range(DEPTH))
def test_the_reference_is_a_lagged_mean_of_block_means(histories, level):
    np.testing.assert_allclose(histories[level]["reference"], compute_references(level))


@pytest.mark.parametrize("level", range(DEPTH))
def test_the_deviation_is_the_sliding_mean_minus_the_reference(histories, level):
    expected = np.nan_to_num(compute_deviations(level))
    np.testing.assert_allclose(histories[level]["deviation"], expected, atol=1e-12)


@pytest.mark.parametrize("level", range(DEPTH))
def test_the_spread_is_the_mean_of_clipped_squared_deviations(histories, level):
    history, counts = histories[level], count_learned_entries(level)
    squares = compute_deviations(level)[: counts[-1]] ** 2
    # The limit of an entry comes from the last state before it is learned.
    previous = history[np.searchsorted(counts, np.arange(counts[-1]), "right") - 1]
    is_limited = previous["variance_count"] >= MIN_SPREAD_COUNT
    limits = np.where(is_limited, 6 * previous["total_variance"], np.inf)
    assert history["variance"][-1] == pytest.approx(np.nanmean(np.minimum(squares, limits)))


@pytest.mark.parametrize("level", range(DEPTH))
def test_the_total_variance_of_white_noise_falls_by_four_per_scale(histories, level):
    assert histories[level]["total_variance"][-1] == pytest.approx(4.0**-level, rel=0.35)


@pytest.mark.parametrize("level", range(DEPTH))
def test_the_glr_is_that_of_students_t(histories, level):
    is_tested = histories[level]["variance_count"] >= MIN_SPREAD_COUNT
    history = histories[level][is_tested]
    squared_t = compute_deviations(level)[is_tested] ** 2 / history["total_variance"]
    count = history["degrees_of_freedom"] + 16
    # Small ratios use the first-order term, which is within 1%.
    np.testing.assert_allclose(history["glr"], count * np.log1p(squared_t / count), rtol=0.0101)
    assert history["glr"].max() > 10
    assert not histories[level]["glr"][~is_tested].any()
