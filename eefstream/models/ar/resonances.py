"""The resonances of AR models: the peaks of their spectra."""

import math
from functools import cache

import numpy as np

from eefstream.arrays import Floats
from eefstream.kernels.jit import compile_kernel, register_helper, register_inline
from eefstream.kernels.simd import (
    LANES,
    Lanes,
    Pointer,
    allocate_lanes,
    broadcast_scalar,
    get_pointer,
    load_lanes,
    store_lanes,
)

MAX_PEAKS = 8
_PROMINENCE = 1.25  # minimum power ratio (1 dB) of a peak to the valleys on both sides
_GRID_SIZE = 512


@cache
def _build_cosine_grid() -> Floats:
    # Squaring the first points resolves mains hum and rumble at audio rates.
    steps = np.linspace(0.0, 1.0, _GRID_SIZE)
    return np.cos(np.pi * steps**2 * 1.125 / (steps + 0.125))


@register_inline
def _compute_filter_power(a: Pointer, order: int, cosine: Lanes) -> Lanes:
    """Return |A|^2 at the frequencies with these cosines, by Goertzel's recursion."""
    newer = older = cosine * 0.0
    for k in range(order + 1):
        newer, older = (a[k] - older) + (cosine + cosine) * newer, newer
    real = newer - cosine * older
    return real * real + (1.0 - cosine * cosine) * older * older


@register_helper
def _refine_minimum(
    a: Pointer, order: int, low: float, middle: float, high: float
) -> tuple[float, float]:
    """Return the cosine and depth of a bracketed minimum. Near a pole |A|^2 is a parabola."""
    depth = _compute_filter_power(a, order, middle)
    for _ in range(2):
        left = (_compute_filter_power(a, order, low) - depth) / (low - middle)
        right = (_compute_filter_power(a, order, high) - depth) / (high - middle)
        vertex = 0.5 * (low + middle) - 0.5 * left * (high - low) / (right - left)
        if not low < vertex < high:
            break
        half_width = 0.05 * (high - low)
        low, middle, high = vertex - half_width, vertex, vertex + half_width
        depth = _compute_filter_power(a, order, middle)
    return middle, depth


@register_inline
def _is_prominent(power: Pointer, peak: int, direction: int) -> bool:
    i = peak
    while 0 <= i < _GRID_SIZE and power[peak] <= power[i] <= _PROMINENCE * power[peak]:
        i += direction
    return 0 <= i < _GRID_SIZE and power[i] > power[peak]


@compile_kernel
def _find_peaks(models: Floats, cosines: Floats, peaks: Floats) -> None:
    power = get_pointer(allocate_lanes(_GRID_SIZE // LANES), 0)
    depths = get_pointer(allocate_lanes(MAX_PEAKS), 0)
    for model in range(len(models)):
        a, order = get_pointer(models, model * models.shape[1]), models.shape[1] - 1
        while order and a[order] == 0.0:
            order -= 1
        for i in range(0, _GRID_SIZE, LANES):
            store_lanes(
                power,
                i,
                _compute_filter_power(a, order, load_lanes(cosines, i)) + broadcast_scalar(1e-300),
            )
        for slot in range(MAX_PEAKS):
            depths[slot], peaks[model, slot] = math.inf, math.nan
        for i in range(1, _GRID_SIZE - 1):
            is_minimum = power[i] < power[i - 1] and power[i] <= power[i + 1]
            if is_minimum and _is_prominent(power, i, -1) and _is_prominent(power, i, 1):
                cosine, depth = _refine_minimum(
                    a, order, cosines[i + 1], cosines[i], cosines[i - 1]
                )
                weakest = 0
                for slot in range(MAX_PEAKS):
                    weakest = slot if depths[slot] > depths[weakest] else weakest
                if depth < depths[weakest]:
                    depths[weakest] = depth
                    peaks[model, weakest] = math.acos(min(max(cosine, -1.0), 1.0)) / math.tau


def find_resonances(filters: Floats, rate: float) -> Floats:
    """Return the strongest peaks of `filters`, whose last axis is [1, a1 ... aP], at `rate` Hz.

    The last axis of the result has MAX_PEAKS frequencies in Hz, ascending and padded with NaN.
    """
    models = np.ascontiguousarray(filters).reshape(-1, filters.shape[-1])
    peaks = np.empty((len(models), MAX_PEAKS))
    _find_peaks(models, _build_cosine_grid(), peaks)
    peaks.sort()
    return rate * peaks.reshape(*filters.shape[:-1], MAX_PEAKS)
