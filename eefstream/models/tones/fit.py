"""Maximum-likelihood fits of neighbouring tones to the untapered DFT around them.

The tone Re[(a + jb) exp(2 pi j f (n / N - 1/2))] has the DFT a P + b s + j b Q at bin k, where
s = sin(pi f), and P and Q are s / 2 times cot(pi (f - k) / N) plus and minus cot(pi (f + k) / N).
Leakage from distant noise or from a trend is locally smooth, and is fitted as a baseline. So no
taper is needed, which would raise the frequency error by half.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.linalg import compute_dot_product, factorise_cholesky, solve_cholesky
from eefstream.kernels.simd import LANES, Pointer, allocate_lanes, get_pointer
from eefstream.models.noise_floor import Spectrum

TONE = np.dtype(
    [
        ("frequency", "f8"),  # f, in bins
        ("cosine", "f8"),  # a
        ("sine", "f8"),  # b
        ("glr", "f8"),  # given the other tones
    ],
    align=True,
)

MAX_GROUP_SIZE = 5  # tones in one joint fit

_BIN_COUNT = 40  # in one fit
_ROW_COUNT = 2 * _BIN_COUNT  # real parts, then imaginary parts
_BASELINE_TERMS = 5  # a complex offset, a complex slope, and the DFT of a linear trend
_TONE_PARAMETERS = 3  # f, a and b
_MAX_COLUMNS = _BASELINE_TERMS + _TONE_PARAMETERS * MAX_GROUP_SIZE
DEGREES_OF_FREEDOM = _ROW_COUNT - _BASELINE_TERMS

_MAX_ITERATIONS = 40
_MAX_STEP_BINS = 0.35
_MIN_FREQUENCY_BINS = 1.0  # the margin below the Nyquist frequency is half of this
_MIN_DAMPING, _MAX_DAMPING = 1e-10, 1e3
_CONVERGED_DECREASE = 0.02  # of chi-squared in one iteration


class _Problem(NamedTuple):
    """A weighted least-squares problem. Columns are the baseline terms, then f, a, b by tone."""

    first_bin: int
    weights: Pointer  # (_BIN_COUNT,): 1 / standard deviation of the noise
    observed: Pointer  # (_ROW_COUNT,)
    residual: Pointer  # (_ROW_COUNT,)
    jacobian: Pointer  # (columns, _ROW_COUNT)
    gram: Pointer  # (columns, columns)
    baseline: Pointer  # (_BASELINE_TERMS,): coefficients
    step: Pointer  # (columns,): the last parameter update


@lru_cache(maxsize=4)
def build_tangent_table(size: int) -> Floats:
    """Return tan(pi m / `size`) for m from 0 to 2 `size`, exactly 0 at multiples of `size`."""
    return np.tile(np.tan(np.pi * np.fft.fftfreq(size)), 3)[: 2 * size + 1]


@register_inline
def _split_frequency(frequency: float, size: int) -> tuple[int, float, float, float]:
    """Return the nearest bin, the tangent of the offset from it, and sin and cos of pi f."""
    nearest = int(frequency + 0.5)
    offset = math.pi * (frequency - nearest)
    offset, sign = offset if abs(offset) > 1e-8 else 1e-8, 1.0 - 2.0 * (nearest & 1)
    return nearest, math.tan(offset / size), sign * math.sin(offset), sign * math.cos(offset)


@register_inline
def _compute_cotangent(first: float, second: float) -> float:
    """Return the cotangent of the sum of two angles, from their tangents."""
    return (1.0 - first * second) / (first + second)


@register_inline
def _get_first_column(tone_index: int) -> int:
    return _BASELINE_TERMS + _TONE_PARAMETERS * tone_index


@register_helper
def add_tone(spectrum: Spectrum, tone: np.void, sign: float, tangents: Pointer) -> None:
    """Add `sign` times the DFT of `tone`, a `TONE` record, to every bin of `spectrum` but 0.

    `tangents` is `build_tangent_table(spectrum.size)`.
    """
    size, re, im = spectrum.size, spectrum.re, spectrum.im
    nearest, tangent, sine, _ = _split_frequency(tone["frequency"], size)
    a, b = 0.5 * sign * sine * tone["cosine"], 0.5 * sign * sine * tone["sine"]
    below, above = get_pointer(tangents, size - nearest), get_pointer(tangents, nearest)
    for k in range(1, size // 2 + 1):
        direct = _compute_cotangent(tangent, -below[k])
        image = _compute_cotangent(tangent, above[k])
        re[k] += a * (direct + image) + 2.0 * b
        im[k] += b * (direct - image)


@register_inline
def _initialise_problem(
    problem: _Problem, column_count: int, spectrum: Spectrum, tangents: Pointer
) -> None:
    """Fill in the weights, observations and baseline columns, and zero the rest."""
    jacobian = problem.jacobian
    for i in range(column_count * _ROW_COUNT):
        jacobian[i] = 0.0
    for real_row in range(_BIN_COUNT):
        imaginary_row = _BIN_COUNT + real_row
        k = min(problem.first_bin + real_row, spectrum.size // 2)
        weight = math.sqrt(2.0 / spectrum.floor[k]) if k == problem.first_bin + real_row else 0.0
        slope = weight * (real_row - _BIN_COUNT // 2)
        problem.weights[real_row] = weight
        problem.observed[real_row] = weight * spectrum.re[k]
        problem.observed[imaginary_row] = weight * spectrum.im[k]
        jacobian[real_row] = jacobian[_ROW_COUNT + imaginary_row] = weight
        jacobian[2 * _ROW_COUNT + real_row] = jacobian[3 * _ROW_COUNT + imaginary_row] = slope
        jacobian[4 * _ROW_COUNT + imaginary_row] = weight / tangents[k]
    for j in range(column_count):
        problem.step[j] = 0.0
    for j in range(_BASELINE_TERMS):
        problem.baseline[j] = 0.0


@register_helper
def _update_jacobian(problem: _Problem, tones: Array, tangents: Pointer, size: int) -> None:
    """Fill in each tone's derivatives with respect to f, a and b."""
    for j in range(len(tones)):
        nearest, tangent, sine, cosine = _split_frequency(tones[j]["frequency"], size)
        by_f = get_pointer(problem.jacobian, _get_first_column(j) * _ROW_COUNT)
        by_a, by_b = get_pointer(by_f, _ROW_COUNT), get_pointer(by_f, 2 * _ROW_COUNT)
        below = get_pointer(tangents, size - nearest + problem.first_bin)
        above = get_pointer(tangents, nearest + problem.first_bin)
        a, b = tones[j]["cosine"], tones[j]["sine"]
        sine_slope, cotangent_scale = math.pi * cosine, math.pi * sine / size
        for i in range(min(_BIN_COUNT, size // 2 + 1 - problem.first_bin)):
            direct = _compute_cotangent(tangent, -below[i])
            image = _compute_cotangent(tangent, above[i])
            half_weight = 0.5 * problem.weights[i]
            by_a[i] = half_weight * sine * (direct + image)
            by_b[i] = 2.0 * half_weight * sine
            by_b[_BIN_COUNT + i] = half_weight * sine * (direct - image)
            direct = sine_slope * direct - cotangent_scale * (1.0 + direct * direct)
            image = sine_slope * image - cotangent_scale * (1.0 + image * image)
            by_f[i] = half_weight * (a * (direct + image) + 2.0 * b * sine_slope)
            by_f[_BIN_COUNT + i] = half_weight * b * (direct - image)


@register_inline
def _subtract_column(problem: _Problem, column: int, coefficient: float) -> None:
    for i in range(_ROW_COUNT):
        problem.residual[i] -= coefficient * problem.jacobian[column * _ROW_COUNT + i]


@register_helper
def _update_residual(problem: _Problem, tones: Array) -> float:
    """Compute `problem.residual`, and return its sum of squares."""
    for i in range(_ROW_COUNT):
        problem.residual[i] = problem.observed[i]
    for j in range(_BASELINE_TERMS):
        _subtract_column(problem, j, problem.baseline[j])
    for j in range(len(tones)):
        _subtract_column(problem, _get_first_column(j) + 1, tones[j]["cosine"])
        _subtract_column(problem, _get_first_column(j) + 2, tones[j]["sine"])
    return compute_dot_product(problem.residual, problem.residual, _ROW_COUNT)


@register_inline
def _build_normal_equations(problem: _Problem, column_count: int) -> None:
    """Fill in the lower triangle of `problem.gram`, and the right-hand side as `problem.step`."""
    for i in range(column_count):
        column = get_pointer(problem.jacobian, i * _ROW_COUNT)
        problem.step[i] = compute_dot_product(column, problem.residual, _ROW_COUNT)
        for j in range(i + 1):
            other = get_pointer(problem.jacobian, j * _ROW_COUNT)
            problem.gram[i * column_count + j] = compute_dot_product(column, other, _ROW_COUNT)


@register_inline
def _limit_frequency_steps(problem: _Problem, tones: Array, size: int) -> None:
    max_frequency = size / 2 - 0.5 * _MIN_FREQUENCY_BINS
    for j in range(len(tones)):
        frequency, column = tones[j]["frequency"], _get_first_column(j)
        target = frequency + min(max(problem.step[column], -_MAX_STEP_BINS), _MAX_STEP_BINS)
        problem.step[column] = min(max(target, _MIN_FREQUENCY_BINS), max_frequency) - frequency


@register_inline
def _apply_step(problem: _Problem, tones: Array, sign: float) -> None:
    for j in range(_BASELINE_TERMS):
        problem.baseline[j] += sign * problem.step[j]
    for j in range(len(tones)):
        tone, step = tones[j], get_pointer(problem.step, _get_first_column(j))
        tone["frequency"] += sign * step[0]
        tone["cosine"] += sign * step[1]
        tone["sine"] += sign * step[2]


@register_helper
def fit_tones(tones: Array, centre: float, spectrum: Spectrum, tangents: Pointer) -> float:
    """Refine `tones` in place by Levenberg-Marquardt, on the bins around `centre`.

    `tones` has at most MAX_GROUP_SIZE `TONE` records, and `tangents` is
    `build_tangent_table(spectrum.size)`. Return the weighted sum of squared residuals, which is
    chi-squared in noise.
    """
    size, column_count = spectrum.size, _get_first_column(len(tones))
    # Stack memory is allocated here because it is valid only until its function returns.
    problem = _Problem(
        first_bin=max(min(int(centre) - _BIN_COUNT // 2 + 1, size // 2 + 1 - _BIN_COUNT), 1),
        weights=get_pointer(allocate_lanes(_BIN_COUNT // LANES + 1), 0),
        observed=get_pointer(allocate_lanes(_ROW_COUNT // LANES + 1), 0),
        residual=get_pointer(allocate_lanes(_ROW_COUNT // LANES + 1), 0),
        jacobian=get_pointer(allocate_lanes(_MAX_COLUMNS * _ROW_COUNT // LANES + 1), 0),
        gram=get_pointer(allocate_lanes(_MAX_COLUMNS * _MAX_COLUMNS // LANES + 1), 0),
        baseline=get_pointer(allocate_lanes(_BASELINE_TERMS // LANES + 1), 0),
        step=get_pointer(allocate_lanes(_MAX_COLUMNS // LANES + 1), 0),
    )
    _initialise_problem(problem, column_count, spectrum, tangents)

    best, damping = math.inf, _MIN_DAMPING
    for iteration in range(_MAX_ITERATIONS):
        _update_jacobian(problem, tones, tangents, size)
        chi_squared = _update_residual(problem, tones)
        if chi_squared > best + 1e-3:  # undo the step, and retry with more damping
            _apply_step(problem, tones, -1.0)
            if damping > _MAX_DAMPING:
                break
            damping = max(10 * damping, 1e-3)
            for j in range(column_count):
                problem.step[j] = 0.0
            continue
        has_stepped = problem.step[0] != 0.0
        has_converged = iteration > 1 and has_stepped and best - chi_squared < _CONVERGED_DECREASE
        is_solved = iteration > 0 and len(tones) == 0  # the baseline alone is linear
        best = chi_squared
        if has_converged or is_solved or iteration == _MAX_ITERATIONS - 1:
            break
        if has_stepped:
            damping = max(0.2 * damping, _MIN_DAMPING)
        _build_normal_equations(problem, column_count)
        if iteration == 0:  # hold the frequencies until the amplitudes have estimates
            for j in range(len(tones)):
                problem.gram[_get_first_column(j) * (column_count + 1)] *= 1e12
        factorise_cholesky(problem.gram, column_count, damping)
        solve_cholesky(problem.gram, problem.step, column_count)
        _limit_frequency_steps(problem, tones, size)
        _apply_step(problem, tones, 1.0)
    return best
