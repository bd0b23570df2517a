"""Generalised likelihood ratio tests (Lanterman 2002; Kay 2005, section VII).

Each takes one record or an array of records, and decides at the false-alarm probability `pfa`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from eefstream.arrays import Floats, to_finite_floats, to_records
from eefstream.errors import check_input
from eefstream.theory.criteria import compute_eef
from eefstream.theory.linear import validate_noise_variance
from eefstream.theory.selection import compute_selection_threshold, validate_alternatives
from eefstream.theory.thresholds import compute_crossing_probability, compute_tail_probabilities

_P_VALUE_GRID_POINTS = 48


@dataclass(frozen=True)
class Decision:
    """A test result: scalars for one record, and arrays of shape (records,) otherwise.

    `detected` is true where the null hypothesis is rejected. `threshold` is common to all records.
    """

    statistic: Any
    threshold: Any
    p_value: Any
    detected: Any


def _build_decision(*fields: Any) -> Decision:
    return Decision(*(np.asarray(v).item() if np.ndim(v) == 0 else v for v in fields))


def _validate_pfa(pfa: float) -> float:
    check_input(0 < pfa < 1, f"pfa must be between 0 and 1, got {pfa}")
    return pfa


def _compute_sample_variance(x: ArrayLike, name: str) -> tuple[Floats, Any]:
    records = to_records(x, name, min_length=2)
    variance = records.var(axis=-1, ddof=1)
    check_input((np.ptp(records, axis=-1) > 0).all(), f"{name} is constant: it has no variance")
    return records, variance


def mean_test(
    x: ArrayLike, noise_variance: float, mean: float = 0.0, pfa: float = 0.01
) -> Decision:
    """Test a Gaussian mean, two-sided, with the variance s2 known: l = N (average - mean)^2 / s2.

    Args:
        x: Shape (samples,) or (records, samples).
        noise_variance: s2, in units of x squared.
        mean: The mean under the null hypothesis, in units of x.
        pfa: The false-alarm probability, between 0 and 1.

    >>> result = mean_test([1.2, 0.8, 1.9, 2.1], noise_variance=1)
    >>> round(result.statistic, 3), round(result.threshold, 3), result.detected
    (9.0, 6.635, True)
    """
    records = to_records(x)
    shift = records.mean(axis=-1) - to_finite_floats(mean, "mean")
    return _run_chi_squared_test(
        records.shape[-1] * shift**2 / validate_noise_variance(noise_variance), 1, pfa
    )


def mean_detection_probability(
    shift: ArrayLike, samples: int, noise_variance: float, pfa: float = 0.01
) -> Any:
    """Return the power of `mean_test`: Q(z - d) + Q(z + d), with d = shift sqrt(N / s2).

    Q is the Gaussian tail, and Q(z) = pfa / 2. The result has the shape of `shift`.

    Args:
        shift: The true mean minus the null mean, in the samples' unit. Any shape.
        samples: The sample count N.
        noise_variance: s2, in the samples' unit squared.
        pfa: The false-alarm probability, between 0 and 1.

    >>> mean_detection_probability([0, 1], samples=16, noise_variance=1).round(3)
    array([0.01 , 0.923])
    """
    check_input(samples >= 1, f"samples must be at least 1, got {samples}")
    d = to_finite_floats(shift, "shift") * np.sqrt(
        samples / validate_noise_variance(noise_variance)
    )
    z = special.ndtri(_validate_pfa(pfa) / 2)
    return special.ndtr(z + d) + special.ndtr(z - d)


def t_test(x: ArrayLike, mean: float = 0.0, pfa: float = 0.01) -> Decision:
    """Test a Gaussian mean, two-sided, with the variance unknown: t = (average - mean) sqrt(N) / s.

    The threshold applies to the absolute value of t.

    Args:
        x: Shape (samples,) or (records, samples).
        mean: The mean under the null hypothesis, in units of x.
        pfa: The false-alarm probability, between 0 and 1.

    >>> result = t_test([1.2, 0.8, 1.9, 2.1], pfa=0.05)
    >>> round(result.statistic, 3), round(result.p_value, 4), result.detected
    (4.954, 0.0158, True)
    """
    records, variance = _compute_sample_variance(x, "x")
    sample_count = records.shape[-1]
    t = (records.mean(axis=-1) - to_finite_floats(mean, "mean")) * np.sqrt(sample_count / variance)
    threshold = -special.stdtrit(sample_count - 1, _validate_pfa(pfa) / 2)
    return _build_decision(
        t, threshold, 2 * special.stdtr(sample_count - 1, -abs(t)), abs(t) > threshold
    )


def f_test(x: ArrayLike, y: ArrayLike, pfa: float = 0.01) -> Decision:
    """Test whether two Gaussian variances differ, with the means unknown: F = s2(x) / s2(y).

    The threshold is a pair (lower, upper), with a probability of `pfa` / 2 in each tail.

    Args:
        x: Shape (samples,) or (records, samples).
        y: The same number of records as `x`. Their length may differ.
        pfa: The false-alarm probability, between 0 and 1.

    >>> result = f_test([1, 9, -8, 12, -11], [0.1, -0.3, 0.2, 0.4])
    >>> round(result.statistic), result.detected
    (1180, True)
    """
    (x_records, x_variance), (y_records, y_variance) = (
        _compute_sample_variance(x, "x"),
        _compute_sample_variance(y, "y"),
    )
    check_input(
        x_records.shape[:-1] == y_records.shape[:-1],
        f"x and y differ in their number of records: {x_records.shape} and {y_records.shape}",
    )
    x_degrees, y_degrees, ratio = (
        x_records.shape[-1] - 1,
        y_records.shape[-1] - 1,
        x_variance / y_variance,
    )
    tail = _validate_pfa(pfa) / 2
    low, high = (
        float(special.fdtri(x_degrees, y_degrees, tail)),
        1 / float(special.fdtri(y_degrees, x_degrees, tail)),
    )
    p_value = 2 * np.minimum(
        special.fdtr(x_degrees, y_degrees, ratio), special.fdtrc(x_degrees, y_degrees, ratio)
    )
    return _build_decision(ratio, (low, high), p_value, (ratio < low) | (ratio > high))


def wilks_test(
    log_likelihood: ArrayLike, null_log_likelihood: ArrayLike, tested: int, pfa: float = 0.01
) -> Decision:
    """Test l = 2 (ln L1 - ln L0) against chi-squared with `tested` degrees, for large N (eq. 26).

    Args:
        log_likelihood: ln L1, maximised over the tested and the nuisance parameters. A scalar or
            shape (records,).
        null_log_likelihood: ln L0, maximised over the nuisance parameters. The same shape.
        tested: The number of tested parameters, excluding nuisance parameters.
        pfa: The false-alarm probability, between 0 and 1.

    >>> result = wilks_test(-120.0, -126.5, tested=2)
    >>> result.statistic, round(result.p_value, 4), result.detected
    (13.0, 0.0015, True)
    """
    full = to_finite_floats(log_likelihood, "log_likelihood")
    null = to_finite_floats(null_log_likelihood, "null_log_likelihood")
    check_input(
        full.shape == null.shape, f"the likelihoods have shapes {full.shape} and {null.shape}"
    )
    check_input(tested > 0, f"tested must be above 0, got {tested}")
    is_ordered = full - null >= -1e-6 * (1 + np.abs(null))
    check_input(
        is_ordered.all(),
        "null_log_likelihood exceeds log_likelihood: swap the arguments, or refit the models",
    )
    return _run_chi_squared_test(2 * np.maximum(full - null, 0.0), tested, pfa)


def _run_chi_squared_test(glr: Any, degrees: int, pfa: float) -> Decision:
    threshold = special.chdtri(degrees, _validate_pfa(pfa))
    return _build_decision(glr, threshold, special.chdtrc(degrees, glr), glr > threshold)


def multi_alternative_test(
    glr: ArrayLike, dimensions: ArrayLike, pfa: float = 0.01, *, nested: bool = False
) -> Decision:
    """Test a reference against many alternatives at once, by their largest EEF (eq. 32).

    Use `select_model` to identify the alternative.

    Args:
        glr: Twice each alternative's log-likelihood ratio. Shape (models,) or (records, models).
        dimensions: The number of parameters that each alternative adds. Shape (models,).
        pfa: Upper bound on the false-alarm probability, between 0 and 1.
        nested: Whether each alternative contains the previous one. If so, `pfa` is exact.

    >>> result = multi_alternative_test([3.0, 16.0, 17.0], [1, 2, 3], nested=True)
    >>> round(result.statistic, 2), result.detected
    (9.84, True)
    """
    statistics, parameter_counts = validate_alternatives(glr, dimensions, nested)
    score = compute_eef(statistics, parameter_counts).max(axis=-1)
    threshold, tails = (
        compute_selection_threshold(_validate_pfa(pfa), parameter_counts, nested),
        compute_tail_probabilities(score, parameter_counts),
    )
    p_value = np.minimum(tails.sum(axis=-1), 1.0)
    if nested:
        # The ratio of the exact p-value to the union bound varies slowly, so it is interpolated.
        grid = np.unique(np.minimum(score, 60.0))
        grid = (
            grid
            if len(grid) <= _P_VALUE_GRID_POINTS
            else np.linspace(0, 60**0.5, _P_VALUE_GRID_POINTS) ** 2
        )
        exact = [
            compute_crossing_probability(point, tuple(parameter_counts.astype(int).tolist()))
            for point in grid
        ]
        ratios = exact / compute_tail_probabilities(grid, parameter_counts).sum(axis=-1)
        p_value = tails.sum(axis=-1) * np.interp(np.sqrt(score), np.sqrt(grid), ratios)
    return _build_decision(score, threshold, np.where(score > 0, p_value, 1.0), score > threshold)
