"""The float32 periodogram, inside kernels.

NumPy's FFT cannot be called from a kernel, and alone takes longer than the rest of a frame.
A real transform of 2n points is a complex one of n, taken as rows of LANES32: transform the
columns, multiply by twiddle factors, then transform across the lanes (Bailey's four-step FFT).
"""

from enum import IntEnum
from functools import cache

import numpy as np

from eefstream.arrays import Array, allocate_aligned_zeros
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.simd import (
    LANES,
    LANES32,
    LOG2_LANES32,
    Lanes,
    Pointer,
    allocate_lanes32,
    broadcast_scalar32,
    get_pointer,
    load_lanes,
    load_lanes32,
    narrow_lanes,
    reverse_lanes,
    store_lanes,
    take_even_lanes,
    take_maximum,
    take_minimum,
    take_odd_lanes,
    transpose_rows,
)

MIN_FFT_SIZE = 2 * LANES32 * LANES32  # shorter windows are padded to this
MAX_FFT_SIZE = 2**13  # the workspace is on the stack
MAX_DIFFERENCE = 1e12  # keeps the power of MAX_FFT_SIZE samples finite in float32


class _TableRow(IntEnum):
    """Rows of the FFT table. A complex row holds its real parts, then its imaginary parts."""

    TAPER = 0  # Hann window, times the factor 1/2 of the split step
    TWIDDLES = 1  # complex: applied between the column and lane transforms
    SPLIT_TWIDDLES = 2  # complex: convert the half-size complex transform to the real one
    ROOTS = 3  # complex: roots of unity of the column transform
    BIT_REVERSAL = 4  # the bit-reversed index of each row


def _build_bit_reversal(count: int) -> tuple[int, ...]:
    """Return the bit-reversal permutation of `count` indices, a power of 2."""
    bit_count = count.bit_length() - 1
    return tuple(int(f"{index:0{bit_count}b}"[::-1], 2) for index in range(count))


@cache
def build_fft_table(window: int) -> Array:
    """Return the constants that `compute_periodogram` needs for `window` samples, a power of 2."""
    size = max(window, MIN_FFT_SIZE)
    row_count = size // 2 // LANES32
    table = allocate_aligned_zeros(len(_TableRow), size, dtype=np.float32)
    table[_TableRow.TAPER, :window] = np.sin(np.pi * (np.arange(window) + 0.5) / window) ** 2 / 2
    phases_in_cycles = {
        _TableRow.TWIDDLES: np.outer(np.arange(row_count), np.arange(LANES32)).ravel() * 2 / size,
        _TableRow.SPLIT_TWIDDLES: np.arange(1, size // 2 + 1) / size,
        _TableRow.ROOTS: np.arange(size // 2) / row_count,
    }
    for row, cycles in phases_in_cycles.items():
        table[row] = np.concatenate([np.cos(2 * np.pi * cycles), -np.sin(2 * np.pi * cycles)])
    table[_TableRow.BIT_REVERSAL, :row_count] = _build_bit_reversal(row_count)
    return table


@register_inline
def _apply_butterfly(re: Pointer, im: Pointer, i: int, j: int, cos: float, sin: float) -> None:
    x, y = re[j] * cos - im[j] * sin, re[j] * sin + im[j] * cos
    re[i], im[i], re[j], im[j] = re[i] + x, im[i] + y, re[i] - x, im[i] - y


@register_inline
def _load_rows(re: Pointer, im: Pointer, samples: Pointer, window: int, table: Pointer) -> None:
    """Taper `samples` into bit-reversed rows, and apply the two stages that need no twiddles."""
    size = max(window, MIN_FFT_SIZE)
    x, y = allocate_lanes32(4), allocate_lanes32(4)
    for row in range(size // (8 * LANES32)):
        for i in range(4):
            n = 2 * LANES32 * row + i * (size // 4)
            first = second = broadcast_scalar32(0.0)
            if n < window:
                first = load_lanes32(samples, n) * load_lanes32(table, n)
                second = load_lanes32(samples, n + LANES32) * load_lanes32(table, n + LANES32)
            x[i], y[i] = take_even_lanes(first, second), take_odd_lanes(first, second)
        j = int(table[_TableRow.BIT_REVERSAL.value * size + row])
        re[j], re[j + 2] = (x[0] + x[2]) + (x[1] + x[3]), (x[0] + x[2]) - (x[1] + x[3])
        im[j], im[j + 2] = (y[0] + y[2]) + (y[1] + y[3]), (y[0] + y[2]) - (y[1] + y[3])
        re[j + 1], re[j + 3] = (x[0] - x[2]) + (y[1] - y[3]), (x[0] - x[2]) - (y[1] - y[3])
        im[j + 1], im[j + 3] = (y[0] - y[2]) - (x[1] - x[3]), (y[0] - y[2]) + (x[1] - x[3])


@register_helper
def _transform_columns(
    re: Pointer, im: Pointer, row_count: int, cos: Pointer, sin: Pointer
) -> None:
    """Complete the transform that `_load_rows` began, two stages in each pass over memory."""
    x, y = allocate_lanes32(4), allocate_lanes32(4)
    span = 4
    while 4 * span <= row_count:
        group_count = row_count // (4 * span)
        for k in range(span):
            c1, s1 = cos[2 * k * group_count], sin[2 * k * group_count]
            c2, s2 = cos[k * group_count], sin[k * group_count]
            for group in range(group_count):
                first = 4 * span * group + k
                for i in range(4):
                    x[i], y[i] = re[first + i * span], im[first + i * span]
                _apply_butterfly(x, y, 0, 1, c1, s1)
                _apply_butterfly(x, y, 2, 3, c1, s1)
                _apply_butterfly(x, y, 0, 2, c2, s2)
                _apply_butterfly(x, y, 1, 3, s2, -c2)
                for i in range(4):
                    re[first + i * span], im[first + i * span] = x[i], y[i]
        span *= 4
    if span < row_count:  # an odd number of stages
        for k in range(span):
            _apply_butterfly(re, im, k, k + span, cos[k], sin[k])


_BIT_REVERSED_LANES = _build_bit_reversal(LANES32)


@register_inline
def _transform_lanes(re: Pointer, im: Pointer, cos: Pointer, sin: Pointer, stride: int) -> None:
    """Transform LANES32 rows in natural order. Bin k ends in row _BIT_REVERSED_LANES[k]."""
    for stage in range(LOG2_LANES32):
        span = LANES32 >> (stage + 1)
        for pair in range(LANES32 // 2):
            group = pair // span
            i, root = 2 * span * group + pair % span, _BIT_REVERSED_LANES[2 * group] * stride
            j = i + span
            if group == 0:  # the root is 1
                re[i], im[i], re[j], im[j] = (
                    re[i] + re[j],
                    im[i] + im[j],
                    re[i] - re[j],
                    im[i] - im[j],
                )
            elif group == 1:  # the root is -i
                re[i], im[i], re[j], im[j] = (
                    re[i] + im[j],
                    im[i] - re[j],
                    re[i] - im[j],
                    im[i] + re[j],
                )
            else:
                _apply_butterfly(re, im, i, j, cos[root], sin[root])


@register_inline
def _compute_power(re: Lanes, im: Lanes) -> Lanes:
    return re * re + im * im


@register_inline
def _scale_difference(x: Pointer, n: int, gain: float) -> Lanes:
    return (load_lanes(x, n) - load_lanes(x, n - 1)) * gain


@register_helper
def compute_differences(target32: Pointer, x64: Pointer, count: int, gain: float) -> None:
    """Set target32[n] to (x64[n] - x64[n - 1]) * gain, clamped to +-MAX_DIFFERENCE. NaN is kept.

    The difference removes offset and drift before rounding to float32, and keeps strong low
    frequencies from leaking. `x64` is a float64 pointer, read from index -1 to `count` - 1.
    `count` is a multiple of LANES32.
    """
    for row in range(count // LANES32):
        n = row * LANES32
        scaled = narrow_lanes(
            _scale_difference(x64, n, gain), _scale_difference(x64, n + LANES, gain)
        )
        clamped = take_minimum(MAX_DIFFERENCE, take_maximum(-MAX_DIFFERENCE, scaled))
        store_lanes(target32, n, clamped)


@register_inline
def _split_spectrum(power: Pointer, re: Pointer, im: Pointer, size: int, twiddles: Pointer) -> None:
    """Fill power[0 : size / 2] from the complex transform (`re`, `im`) of `size` / 2 points."""
    half_size = size // 2
    power[0] = 4 * (re[0] + im[0]) ** 2
    for row in range(half_size // 2 // LANES32):  # a bin and its mirror share all but two signs
        n = row * LANES32
        mirror = half_size - n - LANES32
        p, q = load_lanes32(re, n + 1), load_lanes32(im, n + 1)
        u, v = reverse_lanes(load_lanes32(re, mirror)), reverse_lanes(load_lanes32(im, mirror))
        cos, sin = load_lanes32(twiddles, n), load_lanes32(twiddles, half_size + n)
        odd_re, odd_im = cos * (q + v) + sin * (p - u), sin * (q + v) - cos * (p - u)
        store_lanes(power, n + 1, _compute_power(p + u + odd_re, q - v + odd_im))
        store_lanes(power, mirror, reverse_lanes(_compute_power(p + u - odd_re, q - v - odd_im)))


@register_helper
def compute_periodogram(power: Pointer, differences: Pointer, window: int, table: Pointer) -> None:
    """Fill power[0 : window / 2] with the squared DFT magnitude of Hann-tapered `differences`.

    All pointers are to float32. `differences` holds `window` samples, a power of 2 from 32 to
    MAX_FFT_SIZE, and `table` is `build_fft_table(window)`.
    """
    size = max(window, MIN_FFT_SIZE)
    half_size, row_count = size // 2, size // 2 // LANES32
    # Padding rows keep `re` and `im` from mapping to the same CPU cache sets.
    re, im = allocate_lanes32(row_count + 5), allocate_lanes32(row_count + 5)
    _load_rows(re, im, differences, window, table)
    roots = get_pointer(table, _TableRow.ROOTS.value * size)
    _transform_columns(re, im, row_count, roots, get_pointer(roots, half_size))

    twiddles = get_pointer(table, _TableRow.TWIDDLES.value * size)
    z_re = get_pointer(allocate_lanes32(row_count + 3), 0)
    z_im = get_pointer(allocate_lanes32(row_count + 3), 0)
    a, b = allocate_lanes32(LANES32), allocate_lanes32(LANES32)
    for block in range(row_count // LANES32):
        for i in range(LANES32):
            row = block * LANES32 + i
            cos = load_lanes32(twiddles, row * LANES32)
            sin = load_lanes32(twiddles, half_size + row * LANES32)
            a[i], b[i] = re[row] * cos - im[row] * sin, re[row] * sin + im[row] * cos
        transpose_rows(a)
        transpose_rows(b)
        _transform_lanes(a, b, roots, get_pointer(roots, half_size), row_count // LANES32)
        for i in range(LANES32):
            store_lanes(z_re, _BIT_REVERSED_LANES[i] * row_count + block * LANES32, a[i])
            store_lanes(z_im, _BIT_REVERSED_LANES[i] * row_count + block * LANES32, b[i])

    padded_power = get_pointer(re, 0) if window < size else power
    split_twiddles = get_pointer(table, _TableRow.SPLIT_TWIDDLES.value * size)
    _split_spectrum(padded_power, z_re, z_im, size, split_twiddles)
    if window < size:
        bin_stride = size // window
        for k in range(window // 2):
            power[k] = padded_power[k * bin_stride]
