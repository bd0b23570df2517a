import math
from statistics import NormalDist

import numpy as np
import pytest

from eefstream.detectors.glrt.adaptive_threshold import (
    THRESHOLD,
    THRESHOLD_CONFIG,
    add_score,
    add_to_histogram,
    fit_threshold,
    get_threshold,
)
from tests.detectors.glrt.snapshots import create_record

# The score that is exceeded with probability p.
QUANTILES = {
    "chi_squared_1": lambda p: NormalDist().inv_cdf(p / 2) ** 2,
    "chi_squared_2": lambda p: -2 * math.log(p),
    "pareto_4": lambda p: 10 * (p ** (-1 / 4) - 1),
    "pareto_1": lambda p: 10 * (1 / p - 1),
}


def create_config(probability, **fields):
    config = create_record(THRESHOLD_CONFIG)
    defaults = {"probability": probability, "block_length": 1, "max_extrapolation": math.inf}
    for name, value in (defaults | fields).items():
        config[name] = value
    return config


def generate_peaks(distribution, count=1000):
    """Return a stratified sample, so that the error of a fit is its bias alone."""
    return [QUANTILES[distribution]((rank + 0.5) / count) for rank in range(count)]


def fit_peaks(peaks, probability, **fields):
    state = create_record(THRESHOLD)
    for peak in peaks:
        add_to_histogram(state.histogram, peak, 1.0)
    state.block_count = len(peaks)
    fit_threshold(state, create_config(probability, **fields))
    return state.fitted


@pytest.mark.parametrize("distribution", QUANTILES)
@pytest.mark.parametrize("probability", [0.03, 0.01])
def test_a_threshold_within_the_sample_is_its_quantile(distribution, probability):
    threshold = fit_peaks(generate_peaks(distribution), probability)
    assert threshold == pytest.approx(QUANTILES[distribution](probability), rel=0.05)


@pytest.mark.parametrize("distribution", ["pareto_4", "pareto_1"])
def test_a_pareto_tail_is_extrapolated_to_within_a_factor_of_two_in_probability(distribution):
    quantile = QUANTILES[distribution]
    assert quantile(2e-5) < fit_peaks(generate_peaks(distribution), 1e-5) < quantile(0.5e-5)


@pytest.mark.parametrize("distribution", ["chi_squared_1", "chi_squared_2"])
def test_a_chi_squared_tail_is_extrapolated_conservatively(distribution):
    expected = QUANTILES[distribution](1e-5)
    assert expected < fit_peaks(generate_peaks(distribution), 1e-5) < 1.5 * expected


@pytest.mark.parametrize("spike", [1e3, 1e12, 1e300])
def test_one_spike_of_any_size_raises_the_threshold_by_less_than_a_third(spike):
    peaks = generate_peaks("chi_squared_2")
    assert fit_peaks([*peaks, spike], 1e-4) < 4 / 3 * fit_peaks(peaks, 1e-4)


def test_max_extrapolation_limits_the_return_period():
    threshold = fit_peaks(generate_peaks("pareto_4"), 1e-9, max_extrapolation=10)
    assert threshold == pytest.approx(QUANTILES["pareto_4"](1e-4), rel=0.05)


def test_a_stream_of_scores_gives_the_quantile_of_its_block_maxima():
    state, config = create_record(THRESHOLD), create_config(0.01, block_length=8, floor=3)
    assert get_threshold(state, config) == 3
    for score in np.random.default_rng(0).chisquare(2, 8 * 600):
        add_score(state, config, score)
    expected = QUANTILES["chi_squared_2"](1 - 0.99 ** (1 / 8))
    assert get_threshold(state, config) == pytest.approx(expected, rel=0.15)
