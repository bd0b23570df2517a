"""The threshold on the largest EEF of nested models, for a stated false-alarm probability.

Under the null the GLR of k parameters is a running sum of k chi-squared terms, so the
probability that any model crosses the threshold is a first-passage probability.
"""

import math
from functools import lru_cache

import numpy as np

from eefstream.arrays import Floats
from eefstream.errors import check_input

MIN_PFA = 1e-15
_GRID_POINTS = 1200


def invert_eef(score: float | Floats, dimensions: Floats) -> Floats:
    """Invert eq. 32: return the GLR at which the EEF of each of `dimensions` is `score`."""
    excess = score / dimensions
    ratio = 1.0 + excess + np.sqrt(2.0 * excess) + 1e-9
    for _ in range(6):
        ratio -= (ratio - 1.0 - np.log(ratio) - excess) / (1.0 - 1.0 / ratio)
    return dimensions * ratio


@lru_cache(maxsize=8)
def _discretise_chi_squared(step: float, point_count: int) -> Floats:
    """Return the chi-squared(1) probability mass on a grid of `step`, with its mean preserved."""
    x = step * np.arange(point_count + 1)
    survival = np.array([math.erfc(math.sqrt(value / 2)) for value in x])
    excess = (1 - x) * survival + np.sqrt(2 * x / math.pi) * np.exp(-x / 2)  # E max(X - x, 0)
    return np.maximum(np.diff(np.concatenate([[1 + step], excess]), 2) / step, 0.0)


def compute_crossing_probability(
    score: float, dimensions: tuple[int, ...], inflation: tuple[float, ...] | None = None
) -> float:
    """Return the null probability that the largest EEF exceeds `score`.

    `dimensions` holds the increasing parameter counts of the nested models.
    `inflation` is the factor by which each GLR exceeds chi-squared in a short record.
    """
    limits = invert_eef(score, np.array(dimensions, float)) / (inflation or 1.0)
    step = 2.0 ** max(-5, math.ceil(math.log2(limits.max() / _GRID_POINTS)))
    term_pmf = _discretise_chi_squared(step, min(round(128 / step), 2 * _GRID_POINTS))
    surviving_mass, crossed_mass = np.ones(1), 0.0
    for term_count, limit in zip(np.diff(dimensions, prepend=0), limits / step + 0.5, strict=True):
        for _ in range(term_count):
            surviving_mass = np.convolve(surviving_mass, term_pmf)
        edge = min(int(limit), len(surviving_mass) - 1)
        edge_mass = surviving_mass[edge] * min(limit - edge, 1.0)
        crossed_mass += surviving_mass[edge:].sum() - edge_mass
        surviving_mass = surviving_mass[: edge + 1]
        surviving_mass[edge] = edge_mass
    return max(float(crossed_mass), 1e-300)


@lru_cache(maxsize=256)
def compute_eef_threshold(
    pfa: float, dimensions: tuple[int, ...], inflation: tuple[float, ...] | None = None
) -> float:
    """Return the score that the largest EEF exceeds with probability `pfa` under the null.

    `dimensions` and `inflation` are as in `compute_crossing_probability`.
    """
    check_input(MIN_PFA <= pfa <= 1, f"pfa must be between {MIN_PFA:g} and 1, got {pfa}")

    def compute_log_error(score: float) -> float:
        return math.log(compute_crossing_probability(score, dimensions, inflation) / pfa)

    if pfa == 1 or (pfa > 0.1 and compute_log_error(0.0) <= 0):
        return 0.0
    # The log-probability is nearly linear in the score, so secants converge in a few steps.
    score, slope = -1.7 * math.log(pfa), -0.5
    error = compute_log_error(score)
    for _ in range(30):
        if abs(error) < 2e-3:
            break
        next_score = max(score - error / slope, score / 8)
        next_error = compute_log_error(next_score)
        slope = min((next_error - error) / (next_score - score), -0.02)
        score, error = next_score, next_error
    return score


@lru_cache(maxsize=256)
def compute_white_noise_threshold(pfa: float, max_order: int, sample_count: int) -> float:
    """Return the threshold of the test of AR orders 1 to `max_order` against white noise.

    `pfa` is the false-alarm probability of one record of `sample_count` samples.
    """
    orders = np.arange(1, max_order + 1)
    # Bartlett's correction for a regression on N - k rows, of which simulation shows three
    # quarters to apply when the regressors are the signal's own past.
    inflation = 1 / (1 - 0.75 * (orders / 2 + 1) / (sample_count - orders))
    return compute_eef_threshold(pfa, tuple(orders.tolist()), tuple(inflation.round(3).tolist()))


@lru_cache(maxsize=256)
def compute_regression_threshold(
    pfa: float, dimensions: tuple[int, ...], sample_count: int, fixed_column_count: int
) -> float:
    """Return the threshold at `pfa` for nested linear models with an estimated noise variance.

    Order 0 has `fixed_column_count` columns of `sample_count` rows. `dimensions` holds the number
    of further columns in each model.
    """
    # Column j adds -N ln of a beta variable, which is nearly N / (N - j - 1/2) times chi-squared.
    parameter_counts = np.array(dimensions)
    factors = sample_count / (
        sample_count - fixed_column_count - np.arange(1, parameter_counts[-1] + 1) - 0.5
    )
    inflation = (factors**2).cumsum()[parameter_counts - 1] / factors.cumsum()[parameter_counts - 1]
    return compute_eef_threshold(pfa, dimensions, tuple(inflation.round(3).tolist()))


def compute_tail_probabilities(score: float | Floats, dimensions: Floats) -> Floats:
    """Return P(EEF > `score`) under the null, with a new last axis over `dimensions`."""
    from scipy.special import chdtrc

    return chdtrc(dimensions, invert_eef(np.asarray(score)[..., None], dimensions))


@lru_cache(maxsize=256)
def compute_union_threshold(pfa: float, dimensions: tuple[float, ...]) -> float:
    """Return the union-bound threshold at `pfa`, valid for any dependence between the models."""
    check_input(MIN_PFA <= pfa <= 1, f"pfa must be between {MIN_PFA:g} and 1, got {pfa}")
    low, high = 0.0, 2 * math.log(len(dimensions) / pfa)  # Chernoff's bound is exp(-EEF / 2)
    for _ in range(30):
        middle = (low + high) / 2
        is_low = compute_tail_probabilities(middle, np.array(dimensions)).sum() > pfa
        low, high = (middle, high) if is_low else (low, middle)
    return high


def compute_search_threshold(pfa: float, sample_count: int) -> float:
    """Return the level that the peak GLR over frequency exceeds with probability `pfa` in noise.

    By Rice's formula the periodogram of N = `sample_count` samples has about
    (N / 2) sqrt(pi z / 3) exp(-z) upcrossings of the level z.
    """
    check_input(MIN_PFA <= pfa < 1, f"pfa must be between {MIN_PFA:g} and 1, got {pfa}")
    z = 10.0
    for _ in range(6):
        z = max(math.log(sample_count / 2 * math.sqrt(math.pi * z / 3) / -math.log1p(-pfa)), 1.0)
    return 2 * z
