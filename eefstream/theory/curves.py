"""Two predefined linear models: polynomials, and sinusoids of known frequency."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Legendre, legendre
from numpy.typing import ArrayLike

from eefstream.arrays import Floats, to_finite_floats, to_records
from eefstream.errors import check_input
from eefstream.theory.evidence import Prior
from eefstream.theory.linear import DesignMatrix, LinearSelection, factorise_design_matrix

MAX_DEGREE = 30


def _resolve_times(t: ArrayLike | None, sample_count: int, rate: float = 1.0) -> Floats:
    if t is None:
        return np.arange(sample_count) / rate
    if getattr(getattr(t, "dtype", None), "kind", "") == "M":
        t = (np.asarray(t, "M8[ns]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    times = to_finite_floats(t, "t")
    check_input(
        times.shape == (sample_count,),
        f"x has {sample_count} samples, and t has shape {times.shape}",
    )
    return times


class PolynomialSelection(LinearSelection):
    """The order counts coefficients, which are those of 1, t, t^2 and so on."""

    domain: tuple[float, float]
    legendre_r: Floats

    @property
    def degree(self) -> Any:
        """The order minus 1. It is -1 for order 0, which has no constant term."""
        return self.order - 1

    @property
    def polynomial(self) -> Legendre:
        """The fit of one record as a function of t. Unlike powers of t, it loses no precision."""
        check_input(np.ndim(self.order) == 0, "polynomial requires x to be a single record")
        return Legendre(
            self._solve_coefficients(self.legendre_r) if self.order else [0.0], self.domain
        )


def select_polynomial(
    x: ArrayLike,
    t: ArrayLike | None = None,
    max_degree: int | None = None,
    noise_variance: float | None = None,
    rule: str = "eef",
    pfa: float = 0.01,
    *,
    prior: Prior | None = None,
) -> PolynomialSelection:
    """Select the degree of x = c0 + c1 t + c2 t^2 + ... + w (Kay 2005, section VIII A).

    Args:
        x: Shape (samples,) or (records, samples).
        t: Sample times in any unit, of shape (samples,); 0, 1, 2, ... by default. Raw timestamps
            are accepted, and dates are converted to Unix seconds.
        max_degree: From 0 to 30. The default is 9, or samples // 3 - 1 if that is lower.
        noise_variance: The variance of w, in units of x squared, or None to estimate it.
        rule: The selection rule, as in `select_linear`.
        pfa: The probability of an order above 0 for noise alone, as in `select_linear`.
        prior: The prior on c0, c1, ... for the rule "laplace", as in `select_linear`.

    >>> t = 1.7e9 + np.arange(200.0)
    >>> x = (t - t[80]) ** 3 / 1e5 + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> fit = select_polynomial(x, t, max_degree=15)
    >>> fit.degree, round(float(fit.polynomial(t[180])), 1)
    (3, 10.0)
    """
    records = to_records(x)
    times = _resolve_times(t, records.shape[-1])
    degree = min(9, max(len(times) // 3 - 1, 0)) if max_degree is None else max_degree
    check_input(
        degree in range(MAX_DEGREE + 1), f"max degree must be 0 to {MAX_DEGREE}, got {degree}"
    )
    degree, distinct_count = int(degree), len(np.unique(times))
    check_input(
        distinct_count > max(degree, 1),
        f"t has {distinct_count} distinct values: degree {degree} needs {max(degree, 1) + 1}",
    )
    low, high = float(times.min()), float(times.max())
    centre, half_range = low + (high - low) / 2, (high - low) / 2
    check_input(
        max(-low, high) < 1e280 ** (1 / max(degree, 1)),
        f"t reaches {max(-low, high):g}, which overflows at degree {degree}: use a larger unit",
    )
    column_names = [f"the term of degree {power}" for power in range(degree + 1)]
    q, r = factorise_design_matrix(
        legendre.legvander((times - centre) / half_range, degree), column_names
    )
    powers, series = np.zeros_like(r), np.ones(1)  # each power of t as a Legendre series
    for power in range(degree + 1):
        powers[: len(series), power] = series
        series = centre * np.append(series, 0) + half_range * legendre.legmulx(series)
    selection = PolynomialSelection(
        records, DesignMatrix(q, r @ powers), noise_variance, rule, pfa, prior
    )
    selection.domain, selection.legendre_r = (low, high), r
    return selection


class SinusoidSelection(LinearSelection):
    """The order counts sinusoids. Coefficients are the mean, if any, then cosine and sine pairs."""

    @property
    def _phasors(self) -> Any:
        pairs = self.coefficients[..., self._design.fixed_column_count :]
        return pairs[..., ::2] - 1j * pairs[..., 1::2]

    @property
    def amplitudes(self) -> Floats:
        """Each A in A cos(2 pi f t + phase), in units of x. Shape (..., sinusoids)."""
        return np.abs(self._phasors)

    @property
    def phases(self) -> Floats:
        """Each phase at t = 0, in radians. Shape (..., sinusoids)."""
        return np.angle(self._phasors)


def select_sinusoids(
    x: ArrayLike,
    frequencies: ArrayLike,
    rate: float = 1.0,
    noise_variance: float | None = None,
    rule: str = "eef",
    pfa: float = 0.01,
    *,
    t: ArrayLike | None = None,
    demean: bool = True,
    prior: Prior | None = None,
) -> SinusoidSelection:
    """Select how many of the first `frequencies` are in x (Kay 2005, section VIII B).

    Each has an unknown amplitude and phase, so that i of them have the dimension 2i.

    Args:
        x: Shape (samples,) or (records, samples).
        frequencies: In Hz, of shape (sinusoids,). Without `t`, each must be below `rate` / 2.
        rate: The sample rate in Hz. With the default, frequencies are in cycles per sample.
        noise_variance: The noise variance, in units of x squared, or None to estimate it.
        rule: The selection rule, as in `select_linear`.
        pfa: The probability of an order above 0 for noise alone, as in `select_linear`.
        t: Times in seconds, of shape (samples,), for non-uniform sampling. It overrides `rate`.
        demean: Whether every order, including 0, has a constant term.
        prior: The prior on the coefficients for the rule "laplace", as in `select_linear`.

    >>> t = np.arange(400) / 1000
    >>> x = np.cos(2 * np.pi * 50 * t) + 0.5 * np.sin(2 * np.pi * 100 * t)
    >>> fit = select_sinusoids(x, [50, 100, 150, 200], rate=1000)
    >>> fit.order, fit.amplitudes.round(3)
    (2, array([1. , 0.5]))
    """
    records, frequency_array = (
        to_records(x),
        np.atleast_1d(to_finite_floats(frequencies, "frequencies")),
    )
    check_input(0 < rate < math.inf, f"rate must be above 0, got {rate}")
    check_input(
        frequency_array.ndim == 1 and len(frequency_array) and frequency_array.min() > 0,
        f"frequencies must be a list of values above 0, got {frequency_array.tolist()}",
    )
    check_input(
        t is not None or frequency_array.max() < rate / 2,
        f"frequency {frequency_array.max():g} is not under half the rate, {rate / 2:g}",
    )
    times = _resolve_times(t, records.shape[-1], rate)
    check_input(
        len(times) > 2 * len(frequency_array),
        f"{len(times)} samples are too few for {len(frequency_array)} sinusoids",
    )
    columns = np.exp(2j * np.pi * np.outer(times, frequency_array)).view(np.float64)
    column_names = [f"frequency {frequency:g}" for frequency in np.repeat(frequency_array, 2)]
    if demean:
        columns, column_names = (
            np.column_stack([np.ones(len(times)), columns]),
            ["the mean", *column_names],
        )
    design = DesignMatrix(
        *factorise_design_matrix(columns, column_names),
        fixed_column_count=int(demean),
        columns_per_order=2,
    )
    return SinusoidSelection(records, design, noise_variance, rule, pfa, prior)
