"""Fills short runs of missing samples, so that they neither stop tracking nor cause an event.

A run is drawn from its conditional distribution under an AR model of the preceding samples,
given the samples on both sides (Godsill and Rayner, Digital Audio Restoration, 1998, ch. 5 and
12). The conditional mean alone would lower the level whenever samples are lost.
"""

import math
from typing import Any

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.kernels.jit import compile_kernel, register_helper, register_inline
from eefstream.kernels.linalg import factorise_cholesky, solve_cholesky
from eefstream.kernels.simd import Pointer, get_pointer

FIT_LENGTH = 512  # samples before a run that the model is fitted to

_MIN_ORDER, _MAX_ORDER = 16, 48  # a steep anti-alias filter needs the higher one
_MAX_RUN_LENGTH = 16
_MAX_SPAN = _MAX_RUN_LENGTH + _MAX_ORDER  # a run and the samples after it
_SPREAD_LENGTH = 33  # residuals that give the local noise level
_LOOKAHEAD_SECONDS = 0.2
_MEDIAN_TO_SIGMA = 1.4826

_WORKSPACE = np.dtype(
    [
        ("forward", "f8", FIT_LENGTH),  # Burg's prediction errors
        ("backward", "f8", FIT_LENGTH),
        ("whitener", "f8", _MAX_ORDER + 1),  # the prediction error filter
        ("offsets", "i8", _MAX_SPAN),  # of the missing samples, from the start of the run
        ("values", "f8", _MAX_SPAN),
        ("gram", "f8", _MAX_SPAN * _MAX_SPAN),
    ],
    align=True,
)


@register_helper
def _fit_whitener(work: Any, length: int, order: int) -> None:
    """Fit AR(`order`) to `work.forward[:length]` by Burg's method, leaving the residuals there."""
    forward, backward, a = work.forward, work.backward, work.whitener
    for n in range(length):
        backward[n] = forward[n]
    for k in range(_MAX_ORDER + 1):
        a[k] = 0.0 if k else 1.0
    for m in range(1, order + 1):
        product = energy = 0.0
        for n in range(m, length):
            product += forward[n] * backward[n - 1]
            energy += forward[n] ** 2 + backward[n - 1] ** 2
        reflection = -2.0 * product / energy if energy > 0.0 else 0.0
        for n in range(length - 1, m - 1, -1):
            error = forward[n]
            forward[n] = error + reflection * backward[n - 1]
            backward[n] = backward[n - 1] + reflection * error
        for k in range(m // 2 + 1):
            low, high = a[k], a[m - k]
            a[k], a[m - k] = low + reflection * high, high + reflection * low


@register_helper
def _find_median_magnitude(x: Pointer, count: int) -> float:
    median = math.inf
    for i in range(count):
        rank = 0
        for j in range(count):
            rank += abs(x[j]) <= abs(x[i])
        if 2 * rank >= count:
            median = min(median, abs(x[i]))
    return median


@register_inline
def _draw_noise(index: int) -> float:
    """Return a nearly Gaussian value of variance 1 that depends on `index` alone (SplitMix64)."""
    bits = np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    total = 0.0
    for shift in range(0, 64, 16):
        total += float((bits >> np.uint64(shift)) & np.uint64(0xFFFF)) / 0xFFFF - 0.5
    return total * math.sqrt(3.0)


@register_helper
def _find_quantum(x: Pointer, length: int) -> float:
    """Return the smallest step in x[-length:0] if values repeat there, or else 0."""
    quantum, has_repeats = math.inf, False
    for n in range(1 - length, 0):
        step = abs(x[n] - x[n - 1])
        has_repeats |= step == 0.0
        if step > 0.0:
            quantum = min(quantum, step)
    return quantum if has_repeats and quantum < math.inf else 0.0


@register_helper
def _fill_run(x: Pointer, index: int, run_length: int, span: int, work: Any) -> None:
    """Fill x[0:run_length], whose first sample has `index`, given x[:span] and finite x[-1]."""
    length, mean = 0, 0.0
    while length < FIT_LENGTH and math.isfinite(x[-length - 1]):
        length += 1
        mean += (x[-length] - mean) / length
    if x[-3] == x[-2] == x[-1] == x[run_length]:  # a stuck signal stays constant
        for n in range(run_length):
            x[n] = x[-1]
        return
    for n in range(length):
        work.forward[n] = x[n - length] - mean
    order, a = min(max(span - run_length, _MIN_ORDER), length // 8), work.whitener
    _fit_whitener(work, length, order)
    residual_count = min(_SPREAD_LENGTH, length - order)
    residuals = get_pointer(work.forward, length - residual_count)
    sigma = _MEDIAN_TO_SIGMA * _find_median_magnitude(residuals, residual_count)

    # Least squares for all missing samples of the span, with a random target for each residual.
    count = 0
    for n in range(span):
        if not math.isfinite(x[n]):
            work.offsets[count], work.values[count] = n, 0.0
            count += 1
    for i in range(count * count):
        work.gram[i] = 0.0
    for n in range(span):
        error = sigma * _draw_noise(index * _MAX_SPAN + n)
        for k in range(order + 1):
            if math.isfinite(x[n - k]):
                error -= a[k] * (x[n - k] - mean)
        for i in range(count):
            if 0 <= n - work.offsets[i] <= order:
                work.values[i] += a[n - work.offsets[i]] * error
                for j in range(i + 1):
                    if n - work.offsets[j] <= order:
                        work.gram[i * count + j] += a[n - work.offsets[i]] * a[n - work.offsets[j]]
    factorise_cholesky(get_pointer(work.gram, 0), count, 1e-12)
    solve_cholesky(get_pointer(work.gram, 0), get_pointer(work.values, 0), count)

    # A value between two codes would hide the quantisation from the detector.
    quantum = _find_quantum(x, length)
    for n in range(run_length):
        value = mean + work.values[n]
        x[n] = x[-1] + quantum * np.rint((value - x[-1]) / quantum) if quantum else value


@compile_kernel
def _fill_runs(
    samples: Floats,
    indices: tuple[int, int, int],
    limits: tuple[int, int],
    is_final: bool,
    workspaces: Array,
    filled_counter: Array,
) -> int:
    """Fill the short runs in `samples` (channels, columns). Return the first undecided index.

    `indices` are the column of sample 0, the first sample to examine, and the one after the last.
    `limits` are the longest run that is filled, and the number of samples that must follow it.
    """
    column_offset, start_index, end_index = indices
    max_run_length, lookahead = limits
    undecided_index = end_index
    for channel in range(len(samples)):
        x = get_pointer(samples, channel * samples.shape[1] + column_offset)
        for start in range(start_index, end_index):
            if math.isfinite(x[start]) or not math.isfinite(x[start - 1]):
                continue
            end = start + 1
            while end < end_index and end - start <= max_run_length and not math.isfinite(x[end]):
                end += 1
            if end - start > max_run_length:
                continue
            if end + lookahead > end_index and not is_final:
                undecided_index = min(undecided_index, start)
                break
            if end < end_index:
                span = min(end + lookahead, end_index) - start
                _fill_run(get_pointer(x, start), start, end - start, span, workspaces[0])
                filled_counter[0] += end - start
    return undecided_index


class GapFiller:
    """Fills runs of up to an eighth of `window`, and at most 16 samples, at `rate` Hz."""

    state_names = ("_filled_counter",)

    def __init__(self, rate: float, window: int) -> None:
        # A slow sensor's alarm must not wait for more than its next sample.
        lookahead = min(max(int(_LOOKAHEAD_SECONDS * rate), 1), _MAX_ORDER)
        self._limits = min(window // 8, _MAX_RUN_LENGTH), lookahead
        self._filled_counter = np.zeros(1, np.int64)

    @property
    def filled_count(self) -> int:
        """The number of filled values, summed over the channels."""
        return int(self._filled_counter[0])

    def fill_gaps(self, buffer: FrameBuffer, is_final: bool = False) -> None:
        """Fill the latest block of `buffer`, and withhold the samples that depend on later ones.

        If `is_final`, no samples follow, and none is withheld.
        """
        indices = buffer.column_offset, buffer.append_index, buffer.end_index
        workspaces = np.empty(1, _WORKSPACE)
        undecided_index = _fill_runs(
            buffer.samples, indices, self._limits, is_final, workspaces, self._filled_counter
        )
        buffer.withhold_samples(buffer.end_index - undecided_index)
