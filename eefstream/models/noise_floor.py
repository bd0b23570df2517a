"""The spectrum that the sinusoid kernels work on, and its noise floor."""

import math
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Floats
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.logarithms import compute_log
from eefstream.kernels.simd import LANES, Pointer, get_pointer, load_lanes, store_lanes

_MIN_RELATIVE_POWER = 1e-14  # of the strongest bin; anything weaker is rounding error
_HANN_NOISE_GAIN = 0.375  # of power
_HALF_WIDTH_BINS = 40  # of the moving average
FLOOR_REACH_BINS = 4 * _HALF_WIDTH_BINS  # exceeds the span of the three passes of that average
_GUARD_BINS = 3  # distance to the nearest bin outside a line's main lobe
_CLIP_RATIO = 4.0  # of power to floor
_CLIPPED_MEAN = 1 - math.exp(-_CLIP_RATIO)  # of a unit exponential variable
_EULER_GAMMA = 0.5772156649  # minus the mean logarithm of a unit exponential variable
_GREATEST_OF_BIAS = 1.08  # of the greater one-sided mean, in white noise


class Spectrum(NamedTuple):
    """One window's spectrum, inside a kernel. Each vector has bins 0 to `size` / 2, and padding."""

    size: int  # samples in the window
    re: Pointer  # real part of the untapered DFT
    im: Pointer  # imaginary part
    power: Pointer  # under a Hann taper
    floor: Pointer  # expected `power` of the noise alone
    clipped_ratios: Pointer  # scratch of `estimate_noise_floor`
    prefix_sums: Pointer  # scratch of `estimate_noise_floor`


def allocate_spectrum(size: int) -> Floats:
    """Return the memory of a `Spectrum` of `size` samples, one row per vector."""
    return np.ones((len(Spectrum._fields) - 1, size // 2 + 2 + 2 * LANES))


@register_inline
def map_spectrum(memory: Floats, size: int) -> Spectrum:
    """Return the `Spectrum` of `size` samples that is stored in `memory`."""
    width = memory.shape[1]
    return Spectrum(
        size=size,
        re=get_pointer(memory, 0),
        im=get_pointer(memory, width),
        power=get_pointer(memory, 2 * width),
        floor=get_pointer(memory, 3 * width),
        clipped_ratios=get_pointer(memory, 4 * width),
        prefix_sums=get_pointer(memory, 5 * width),
    )


@register_helper
def load_spectrum(spectrum: Spectrum, dft: Pointer) -> float:
    """Copy `dft`, interleaved real and imaginary parts, into `spectrum` with bin 0 set to 0.

    Return the lower bound on the noise floor that rounding error implies.
    """
    re, im, max_power = spectrum.re, spectrum.im, 0.0
    for k in range(1, spectrum.size // 2 + 1):
        re[k], im[k] = dft[2 * k], dft[2 * k + 1]
        max_power = max(max_power, re[k] * re[k] + im[k] * im[k])
    re[0] = im[0] = 0.0
    return max(_MIN_RELATIVE_POWER * max_power, 1e-30 * dft[0] * dft[0]) + 1e-300


@register_inline
def compute_hann_power(spectrum: Spectrum, k: int) -> float:
    """Return the power of bin `k` under a Hann taper, scaled to preserve white noise's level."""
    re, im = spectrum.re, spectrum.im
    x, y = re[k] - 0.5 * (re[k - 1] + re[k + 1]), im[k] - 0.5 * (im[k - 1] + im[k + 1])
    return (x * x + y * y) * (0.25 / _HANN_NOISE_GAIN)


@register_helper
def update_power(spectrum: Spectrum) -> None:
    """Compute `spectrum.power` from the DFT, for bins 1 to size / 2 - 1."""
    power = spectrum.power
    for k in range(1, spectrum.size // 2):
        power[k] = compute_hann_power(spectrum, k)


@register_helper
def _apply_greatest_of_mean(values: Pointer, sums: Pointer, count: int) -> None:
    """Replace each of `count` values by the greater of its left and right neighbours' means.

    A two-sided mean would underestimate the floor at a band edge, and give a false line there.
    """
    sums[0] = sums[1] = 0.0
    for k in range(1, count):
        sums[k + 1] = sums[k] + values[k]
    interior_start = min(_HALF_WIDTH_BINS + 1, count)
    interior_stop = max(count - _HALF_WIDTH_BINS - 1, interior_start)
    for k in range(interior_start, interior_stop):
        left = sums[k - _GUARD_BINS + 1] - sums[k - _HALF_WIDTH_BINS]
        right = sums[k + _HALF_WIDTH_BINS + 1] - sums[k + _GUARD_BINS]
        values[k] = max(left, right) * (1 / (_HALF_WIDTH_BINS - _GUARD_BINS + 1))
    for start, stop in ((0, interior_start), (interior_stop, count)):
        for k in range(start, stop):
            low, high = max(k - _HALF_WIDTH_BINS, 1), max(k - _GUARD_BINS + 1, 2)
            values[k] = (sums[high] - sums[low]) / (high - low)
            low, high = k + _GUARD_BINS, min(k + _HALF_WIDTH_BINS + 1, count)
            if high - low >= 4:
                values[k] = max(values[k], (sums[high] - sums[low]) / (high - low))


@register_helper
def estimate_noise_floor(spectrum: Spectrum, min_floor: float) -> None:
    """Compute `spectrum.floor` from `spectrum.power`, with the lower bound `min_floor`."""
    power, floor = spectrum.power, spectrum.floor
    ratios, sums = spectrum.clipped_ratios, spectrum.prefix_sums
    count = spectrum.size // 2
    for k in range(0, count, LANES):
        store_lanes(floor, k, compute_log(load_lanes(power, k) + min_floor))
    _apply_greatest_of_mean(floor, sums, count)
    for k in range(count):
        floor[k] = math.exp(floor[k] + _EULER_GAMMA)
    # The geometric mean is robust to lines. Clipped means then reduce its variance and slope bias.
    for _ in range(2):
        for k in range(count):
            ratios[k] = min((power[k] + min_floor) / floor[k], _CLIP_RATIO)
        _apply_greatest_of_mean(ratios, sums, count)
        for k in range(count):
            corrected = floor[k] * ratios[k] * (1 / _CLIPPED_MEAN / _GREATEST_OF_BIAS)
            floor[k] = max(corrected, min_floor)
    floor[count] = floor[count - 1]


@register_inline
def adjust_glr_for_floor(glr: float, size: int) -> float:
    """Return `glr` with the noise level as a nuisance parameter (Kay 2005, eq. 33).

    `size` is the number of samples in the window.
    """
    degrees_of_freedom = 1.7 * min(_HALF_WIDTH_BINS, size / 5)  # of the floor, by simulation
    return degrees_of_freedom * math.log1p(max(glr, 0.0) / degrees_of_freedom)


@register_inline
def is_peak(power: Pointer, k: int, size: int) -> bool:
    """Return whether bin `k` is a local maximum of the `power` of `size` samples."""
    return power[k] > power[k - 1] and (k == size // 2 - 1 or power[k] >= power[k + 1])


@register_inline
def interpolate_peak(power: Pointer, k: int) -> float:
    """Return the frequency, in bins, of an isolated tone at bin `k` of Hann-tapered `power`."""
    left, middle, right = math.sqrt(power[k - 1]), math.sqrt(power[k]), math.sqrt(power[k + 1])
    return k + min(max(2 * (right - left) / (left + 2 * middle + right + 1e-300), -0.5), 0.5)
