"""Demodulation against a shaft's angle, so that its orders stay sharp while the speed changes.

Each window is tapered and transformed once. A truncated inverse transform then decimates it to
the band that the orders occupy, so the cost of a fit does not grow with the sample rate.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_helper
from eefstream.kernels.linalg import compute_dot_product, factorise_cholesky, solve_cholesky
from eefstream.kernels.simd import Pointer, get_pointer

MOVING_AVERAGE_BINS = 33
_MAX_KNOT_COUNT = 513
_MIN_DECIMATED_LENGTH = 128
_MAX_COUPLED_BINS = 64  # beyond this distance, Hann sidelobes are below -118 dB
_MIN_RELATIVE_POWER = 1e-10  # of the strongest order; anything weaker is rounding error
# By simulation.
_NOTCH_BINS = 1.75  # of noise, that the fit of one order removes
_NOISE_DEGREES_OF_FREEDOM = 22.0  # of the noise estimate


class OrderFit(NamedTuple):
    """Each order's term, amplitude cos(2 pi (order angle + phase)). Shapes: (channels, orders)."""

    amplitudes: Floats
    phases: Floats  # cycles
    glr: Floats  # against the noise around the order


@register_helper
def compute_moving_average(values: Pointer, count: int, centre: int) -> float:
    """Return the mean of `values` around the index `centre`, reflected at 0 and `count` - 1.

    A noise floor that excludes peaks would have no bins left under a dense harmonic comb.
    """
    total = 0.0
    for k in range(centre - MOVING_AVERAGE_BINS // 2, centre + MOVING_AVERAGE_BINS // 2 + 1):
        total += values[count - 1 - abs(count - 1 - abs(k))]
    return total / MOVING_AVERAGE_BINS


@register_helper
def _compute_phasors(angles: Floats, order: float, cosines: Pointer, sines: Pointer) -> None:
    """Fill in cos and sin of `order` times `angles`, which are in revolutions.

    A Taylor series for an eighth of the angle, doubled three times, vectorises.
    """
    for n in range(len(angles)):
        x = (angles[n] * order - np.floor(angles[n] * order + 0.5)) * (math.pi / 4)
        q = x * x
        s = x * (1 - q / 6 * (1 - q * (1 / 20) * (1 - q * (1 / 42) * (1 - q * (1 / 72)))))
        c = math.sqrt(1 - s * s)
        for _ in range(3):
            c, s = c * c - s * s, 2 * c * s
        cosines[n], sines[n] = c, s


@compile_kernel
def _build_basis(angles: Floats, orders: Floats, basis: Floats) -> None:
    """Set rows 2k and 2k + 1 of `basis` to cos and sin of orders[k] `angles`, and the last to 1."""
    for k in range(len(orders)):
        if k and orders[k] == orders[k - 1] + orders[0]:  # the angle-sum identity is faster
            for n in range(len(angles)):
                c, s = basis[2 * k - 2, n], basis[2 * k - 1, n]
                basis[2 * k, n] = c * basis[0, n] - s * basis[1, n]
            for n in range(len(angles)):
                c, s = basis[2 * k - 2, n], basis[2 * k - 1, n]
                basis[2 * k + 1, n] = s * basis[0, n] + c * basis[1, n]
        else:
            cosines = get_pointer(basis, 2 * k * len(angles))
            sines = get_pointer(basis, (2 * k + 1) * len(angles))
            _compute_phasors(angles, orders[k], cosines, sines)
    for n in range(len(angles)):
        basis[2 * len(orders), n] = 1.0


@compile_kernel
def _sum_segments(signals: Floats, basis: Floats, sums: Array) -> None:
    """Set sums[order, channel, segment] to that segment's sum of the signal times the phasor."""
    length = signals.shape[1]
    count = length // sums.shape[2]
    for k in range(len(sums)):
        for channel in range(len(signals)):
            for segment in range(sums.shape[2]):
                start = segment * count
                x = get_pointer(signals, channel * length + start)
                sums[k, channel, segment] = complex(
                    compute_dot_product(x, get_pointer(basis, 2 * k * length + start), count),
                    compute_dot_product(x, get_pointer(basis, (2 * k + 1) * length + start), count),
                )


@compile_kernel
def _factorise_gram_matrix(basis: Floats, taper: Floats, bins: Floats, factor: Floats) -> None:
    """Set the zeroed `factor` to the Cholesky factor of the Gram matrix of `basis` under `taper`.

    `bins` has each order's lowest frequency. The last row of `basis` is scratch memory.
    """
    size, length = len(factor), len(taper)
    tapered = get_pointer(basis, size * length)
    for i in range(size):
        for n in range(length):
            tapered[n] = basis[i, n] * taper[n]
        row_bin = bins[i // 2] if i < size - 1 else 0.0
        for j in range(i + 1):
            if i == j or abs(row_bin - bins[j // 2]) < _MAX_COUPLED_BINS:
                factor[i, j] = compute_dot_product(tapered, get_pointer(basis, j * length), length)
    factorise_cholesky(get_pointer(factor, 0), size, 1e-10)


@compile_kernel
def _subtract_fit(
    signals: Floats, basis: Floats, taper: Floats, factor: Floats, coefficients: Floats
) -> None:
    """Solve for `coefficients` (channels, rows), and subtract the tapered fit from `signals`."""
    size, length = len(factor), len(taper)
    for channel in range(len(signals)):
        x = get_pointer(signals, channel * length)
        solution = get_pointer(coefficients, channel * size)
        for i in range(size):
            solution[i] = compute_dot_product(x, get_pointer(basis, i * length), length)
        solve_cholesky(get_pointer(factor, 0), solution, size)
        for i in range(size):
            coefficient = solution[i]
            for n in range(length):
                x[n] -= coefficient * taper[n] * basis[i, n]


@compile_kernel
def _test_orders(
    coefficients: Floats, magnitudes: Floats, bins: Floats, spacing: float, results: Floats
) -> None:
    """Fill `results`, the fields of `OrderFit`, from the fit's `coefficients`.

    `magnitudes` (channels, bins) is the residual spectrum, in units of amplitude. The orders lie at
    `bins`, a mean of `spacing` bins apart.
    """
    remaining_fraction = max(1 - _NOTCH_BINS / min(spacing, MOVING_AVERAGE_BINS), 0.05)
    bin_count = magnitudes.shape[1]
    for channel in range(len(coefficients)):
        max_amplitude, row = 0.0, get_pointer(magnitudes, channel * bin_count)
        for k in range(len(bins)):
            cosine, sine = coefficients[channel, 2 * k], coefficients[channel, 2 * k + 1]
            results[0, channel, k] = math.hypot(cosine, sine)
            results[1, channel, k] = math.atan2(-sine, cosine) / (2 * math.pi)
            max_amplitude = max(max_amplitude, results[0, channel, k])
        for k in range(len(bins)):
            mean = compute_moving_average(row, bin_count, int(bins[k] + 0.5)) / remaining_fraction
            # For a Rayleigh variable, the mean square is 4 / pi times the squared mean.
            noise = mean * mean * (4 / math.pi) + _MIN_RELATIVE_POWER * max_amplitude**2 + 1e-300
            ratio = 2 * results[0, channel, k] ** 2 / noise / _NOISE_DEGREES_OF_FREEDOM
            results[2, channel, k] = _NOISE_DEGREES_OF_FREEDOM * math.log1p(ratio)


class Demodulator:
    """Fits orders of a shaft's angle to `window` samples under a Hann taper.

    Every `angles` argument has the shaft's angle, in revolutions, at the sample indices `knots`.
    """

    def __init__(self, window: int) -> None:
        self._window = window
        self.knots = np.linspace(0, window - 1, min(window, _MAX_KNOT_COUNT)).round()
        self._knot_rates = window / np.diff(self.knots)
        self._taper = self._compute_taper(np.arange(window, dtype=np.float64))
        self._grids: dict[int, tuple[Floats, Floats]] = {}  # sample indices and taper, by length
        self._spectra = np.empty((0, window // 2 + 1), np.complex128)

    def load_window(self, signals: Floats) -> None:
        """Take `signals` (channels, window) as the input of the other methods, and overwrite it."""
        signals *= self._taper
        self._spectra = fft.rfft(signals)

    def compute_power(self, bin_count: int) -> Floats:
        """Return the tapered power of `bin_count` bins, and a margin for the moving average."""
        return np.abs(self._spectra[:, : bin_count + MOVING_AVERAGE_BINS]) ** 2 + 1e-300

    def compute_speed_range(self, angles: Floats) -> tuple[float, float]:
        """Return the lowest and highest speed of `angles`, in revolutions per window."""
        speeds = (angles[1:] - angles[:-1]) * self._knot_rates
        return float(speeds.min()), float(speeds.max())

    def sum_segments(self, angles: Floats, orders: Floats, segment_count: int) -> Array:
        """Return the tapered sums of x exp(2 pi j order angle) over equal segments of the window.

        The shape is (`orders`, channels, `segment_count`).
        """
        signals, basis = self._decimate_window(angles, orders, self.compute_speed_range(angles)[1])
        sums = np.empty((len(orders), len(signals), segment_count), np.complex128)
        _sum_segments(signals, basis, sums)
        return sums

    def fit_orders(self, angles: Floats, orders: Floats, speed: float) -> OrderFit:
        """Fit the mean and the ascending `orders` jointly.

        `speed` is the mean of `angles`' slope, in revolutions per window.
        """
        min_speed, max_speed = self.compute_speed_range(angles)
        signals, basis = self._decimate_window(angles, orders, max_speed)
        channel_count, length = signals.shape
        taper, size = self._grids[length][1], 2 * len(orders) + 1
        factor, coefficients = np.zeros((size, size)), np.empty((channel_count, size))
        _factorise_gram_matrix(basis, taper, orders * min_speed, factor)
        _subtract_fit(signals, basis, taper, factor, coefficients)
        coefficients *= length / self._window  # undoes the gain of the truncated inverse transform
        magnitudes = np.abs(fft.rfft(signals)[:, : self._window // 2 + 1]) * (4 / self._window)
        bins, results = orders * speed, np.empty((3, channel_count, len(orders)))
        _test_orders(coefficients, magnitudes, bins, bins[-1] / len(bins), results)
        return OrderFit(*results)

    def _compute_taper(self, indices: Floats) -> Floats:
        return np.sin(np.pi * (indices + 0.5) / self._window) ** 2

    def _decimate_window(
        self, angles: Floats, orders: Floats, max_speed: float
    ) -> tuple[Floats, Floats]:
        """Return the decimated tapered signals, and the basis of `orders` at their samples."""
        min_length = min(2 * (orders[-1] * max_speed + MOVING_AVERAGE_BINS), self._window)
        length = max(2 ** math.ceil(math.log2(min_length)), _MIN_DECIMATED_LENGTH)
        if length not in self._grids:
            indices = np.arange(length) * (self._window / length)
            self._grids[length] = indices, self._compute_taper(indices)
        basis = np.empty((2 * len(orders) + 2, length))
        _build_basis(np.interp(self._grids[length][0], self.knots, angles), orders, basis)
        return fft.irfft(self._spectra[:, : length // 2 + 1], length), basis
