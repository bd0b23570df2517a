"""A threshold that follows the distribution of its own score.

The peaks of short blocks go into a histogram of u = ln(1 + score / 10). The top of it is fitted
with an exponential tail in u (Hill's estimator), which is extrapolated to the requested
probability.
"""

import math

import numpy as np

from eefstream.detectors.findings import Struct
from eefstream.kernels.jit import register_helper, register_inline

BIN_COUNT = 256
SCORE_OFFSET = 10.0

_BINS_PER_LOG = 96.0  # bins widen with u, so that they also cover Cauchy noise
_TAIL_PEAKS = 30.0  # the number of peaks that the tail is fitted to
_PRIOR_SLOPE = 0.42  # typical of real noise; Gaussian noise has 0.06
_MAX_SLOPE = 0.48  # so that events do not inflate the threshold, unless the bulk is as wide

THRESHOLD_CONFIG = np.dtype(
    [
        ("floor", "f8"),  # the threshold for Gaussian noise
        ("probability", "f8"),  # with which a block's peak may exceed the threshold
        ("block_length", "i8"),  # scores per block
        ("prior_peaks", "f8"),  # the weight of _PRIOR_SLOPE at the start
        ("min_blocks", "f8"),  # before which only the floor applies
        ("max_extrapolation", "f8"),  # the highest return period, in multiples of the history
    ],
    align=True,
)

THRESHOLD = np.dtype(
    [
        ("fitted", "f8"),
        ("block_count", "f8"),  # the sum of the histogram
        ("next_fit_count", "f8"),
        ("score_count", "i8"),  # in the current block
        ("peak", "f8"),  # of the current block
        ("pending_peak", "f8"),  # of the previous block
        ("has_pending", "?"),
        ("histogram", "f4", BIN_COUNT),
    ],
    align=True,
)


@register_inline
def _convert_to_log_score(position: float) -> float:
    return 2.0 * math.expm1(position / _BINS_PER_LOG)


@register_helper
def add_to_histogram(histogram: Struct, score: float, weight: float) -> None:
    """Add `weight` peaks of `score` to `histogram`, shared between the two nearest bins."""
    position = _BINS_PER_LOG * math.log1p(0.5 * math.log1p(score / SCORE_OFFSET))
    position = min(position, BIN_COUNT - 1.001)
    histogram[int(position)] += weight * (1.0 - position % 1.0)
    histogram[int(position) + 1] += weight * (position % 1.0)


@register_helper
def _find_level(histogram: Struct, peak_count: float) -> float:
    """Return the u that `peak_count` peaks exceed."""
    for i in range(BIN_COUNT - 1, -1, -1):
        if histogram[i] >= peak_count:
            return _convert_to_log_score(i + 0.5 - peak_count / histogram[i])
        peak_count -= histogram[i]
    return 0.0


@register_helper
def fit_threshold(state: Struct, config: Struct) -> None:
    """Set `state.fitted` to the score that a block exceeds with the probability of `config`."""
    histogram, block_count = state.histogram, state.block_count
    state.next_fit_count = block_count + min(max(block_count // 12, 1.0), 128.0)
    if block_count < max(config.min_blocks, 0.5):
        state.fitted = 0.0
        return
    probability = max(config.probability, 1.0 / (config.max_extrapolation * block_count))
    tail_count = min(max(_TAIL_PEAKS, 3 * block_count * probability), 0.4 * block_count)
    level = _find_level(histogram, tail_count)
    # One spike must not set the slope, so an excess is limited to a multiple of the median one.
    max_excess = max(7.0 * (_find_level(histogram, 0.5 * tail_count) - level), 1.0)
    excess_sum = 0.0
    for i in range(BIN_COUNT - 1, -1, -1):
        if histogram[i] > 0.0:
            excess = _convert_to_log_score(i) - level
            if excess <= 0.0:
                break
            excess_sum += histogram[i] * min(excess, max_excess)
    prior = config.prior_peaks / (1.0 + block_count / 50.0)
    slope = (excess_sum + prior * _PRIOR_SLOPE) / (tail_count + prior)
    if slope > _MAX_SLOPE:
        upper = _find_level(histogram, 0.2 * block_count)
        bulk_slope = (upper - _find_level(histogram, 0.6 * block_count)) / math.log(3.0)
        slope = min(slope, max(1.2 * bulk_slope, _MAX_SLOPE))
    extrapolation = slope * math.log(tail_count / (block_count * probability))
    state.fitted = SCORE_OFFSET * math.expm1(min(level + extrapolation, 60.0))


@register_helper
def add_peak(state: Struct, config: Struct, peak: float) -> None:
    """Learn the `peak` of one block, and refit the threshold if that is due."""
    add_to_histogram(state.histogram, peak, 1.0)
    state.block_count += 1.0
    if state.block_count > min(max(3.0 / config.probability, 300.0), 1e6):
        for i in range(BIN_COUNT):  # forget a third, so that the threshold can follow the noise
            state.histogram[i] *= 2 / 3
        state.block_count *= 2 / 3
        state.next_fit_count = 0.0
    if state.block_count >= state.next_fit_count:
        fit_threshold(state, config)


@register_inline
def add_score(state: Struct, config: Struct, score: float) -> None:
    """Add `score` to the current block. A block is learned when the next one is complete."""
    state.peak = max(state.peak, score)
    state.score_count += 1
    if state.score_count >= config.block_length:
        if state.has_pending:
            add_peak(state, config, state.pending_peak)
        state.pending_peak, state.has_pending = state.peak, True
        state.peak, state.score_count = 0.0, 0


@register_inline
def get_threshold(state: Struct, config: Struct) -> float:
    """Return the fitted threshold of `state`, or the floor of `config` if that is higher."""
    return max(state.fitted, config.floor)
