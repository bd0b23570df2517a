"""Tests of one feature's mean at time scales that grow by factors of 4.

Scale 0 takes single values. Every other scale takes the block means of the scale below, and
tests the mean of the last 4. Each compares that with its own reference, a moving average that
lags so that a ramp is not learned as it happens. The spread is the RMS of the scale's own past
deviations, so a drift or a cycle that has always been there is background.
"""

import math

import numpy as np

from eefstream.arrays import Array
from eefstream.detectors.findings import Struct
from eefstream.kernels.jit import register_helper, register_inline

SCALE_COUNT = 14
FACTOR = 4
MIN_SPREAD_COUNT = 8  # deviations that a scale must have learned before it is tested

_RING_SIZE = 16
_MAX_LAG = 12  # entries that are not learned yet
_REFERENCE_MEMORY, _SPREAD_MEMORY = 64.0, 1024.0  # entries
_MAX_SQUARED_DEVIATION = 6.0  # in variances: a larger one is learned as this
_OUTLIER_SIGMAS = 5.0
_MIN_HELD_COUNT = 64
_MIN_DEGREES_OF_FREEDOM = 16.0

SCALE = np.dtype(
    [
        ("values", "f8", _RING_SIZE),  # the latest entries
        ("deviations", "f8", _RING_SIZE),  # of the tested mean from the reference; NaN if none
        ("indices", "i8", _RING_SIZE),  # the sample index after each entry
        ("head", "i8"),  # entries so far
        ("tail", "i8"),  # entries that were learned or discarded
        ("fresh_count", "i8"),  # entries since the last discard
        ("reference", "f8"),
        ("reference_count", "f8"),
        ("variance", "f8"),  # of the deviations
        ("semivariance", "f8"),  # half the mean squared difference of deviations a block apart
        ("variance_count", "f8"),
        ("total_variance", "f8"),  # at least what independent entries would give
        ("degrees_of_freedom", "f8"),  # of `total_variance`
        ("deviation", "f8"),  # the latest
        ("glr", "f8"),  # of `deviation`
        ("score", "f8"),  # this and the next three belong to `scale_tests`
        ("threshold", "f8"),
        ("block_extremes", "f8", 2),
        ("extremes", "f8", (2, 2)),
    ],
    align=True,
)

PYRAMID = np.dtype(
    [
        ("scales", SCALE, SCALE_COUNT),
        ("depth", "i8"),  # scales that have an entry
        ("variance_floor", "f8"),  # added at scales 1 and up
        ("first_variance_floor", "f8"),  # added at scale 0
        ("has_infinite_memory", "?"),
        ("outlier_index", "i8"),  # after the latest value that scale 0 scored highly
        ("limits_outliers", "?"),  # in what scale 0 learns and passes up
        ("holds_spreads", "?"),  # only the references learn, where a spread is known
        ("is_held", "?"),  # the references and spreads are fixed
    ],
    align=True,
)


@register_inline
def _learn_entry(scale: Struct, block_length: int, pyramid: Struct) -> None:
    """Move the oldest pending entry into the reference and the spread."""
    slot, has_infinite_memory = scale.tail % _RING_SIZE, pyramid.has_infinite_memory
    scale.reference_count += 1.0
    count = scale.reference_count
    count = count if has_infinite_memory else min(count, _REFERENCE_MEMORY)
    scale.reference += (scale.values[slot] - scale.reference) / count
    deviation = scale.deviations[slot]
    if math.isnan(deviation) or (pyramid.holds_spreads and scale.variance_count >= _MIN_HELD_COUNT):
        return
    earlier = scale.deviations[(slot - block_length) % _RING_SIZE]
    earlier = 0.0 if math.isnan(earlier) else earlier
    if scale.variance_count >= MIN_SPREAD_COUNT and scale.total_variance > 0.0:
        squared_limit = _MAX_SQUARED_DEVIATION * scale.total_variance
        if max(deviation * deviation, earlier * earlier) > squared_limit:
            limit = math.sqrt(squared_limit)
            deviation, earlier = (
                min(max(deviation, -limit), limit),
                min(max(earlier, -limit), limit),
            )
    count = scale.variance_count + 1.0
    scale.variance_count = count = count if has_infinite_memory else min(count, _SPREAD_MEMORY)
    rate = 1.0 / count
    scale.variance += rate * (deviation * deviation - scale.variance)
    scale.semivariance += rate * (0.5 * (deviation - earlier) ** 2 - scale.semivariance)


@register_helper
def update_spread(pyramid: Struct, level: int) -> None:
    """Derive the total variance of scale `level`, and its Welch-Satterthwaite degrees of freedom.

    The part that independent entries would give is known from the scale below. Only the excess
    rests on this scale's few, correlated deviations.
    """
    scale = pyramid.scales[level]
    independent = error = 0.0
    if level:
        below = pyramid.scales[level - 1]
        independent = below.total_variance / FACTOR
    scale.total_variance = total = max(scale.variance, independent)
    if not total > 0.0:
        scale.degrees_of_freedom = 1.0
        return
    if level:
        error = (independent / total) ** 2 / max(pyramid.scales[level - 1].degrees_of_freedom, 1.0)
    correlation = max(1.0 - scale.semivariance / (scale.variance + 1e-300), 0.0)
    count = scale.variance_count / (2.7 if level else 1.0)  # sliding means overlap
    count *= (1.0 - correlation**2) / (1.0 + correlation**2)
    error += (1.0 - independent / total) ** 2 / max(count, 0.5)
    scale.degrees_of_freedom = 1.0 / (error + 1e-9)


@register_inline
def compute_glr(scale: Struct, deviation: float, variance_floor: float) -> float:
    """Return the GLR of `deviation` at `scale`, for a variance that is itself an estimate."""
    ratio = deviation**2 / (scale.total_variance + variance_floor + 1e-300)
    if scale.reference_count < _REFERENCE_MEMORY < scale.variance_count:
        ratio /= 1.0 + FACTOR / scale.reference_count  # the reference is new, the spread is not
    count = scale.degrees_of_freedom + _MIN_DEGREES_OF_FREEDOM
    return ratio if ratio < 0.02 * count else count * math.log1p(min(ratio / count, 1e100))


@register_inline
def _limit_value(pyramid: Struct, value: float) -> float:
    scale = pyramid.scales[0]
    limit = _OUTLIER_SIGMAS * math.sqrt(scale.total_variance + pyramid.first_variance_floor)
    return min(max(value, scale.reference - limit), scale.reference + limit)


@register_inline
def push_value(pyramid: Struct, value: float, index: int, depth: int, is_frozen: bool) -> int:
    """Add `value`, which ends at sample `index`, and return the number of scales that took it.

    At most `depth` scales do. If `is_frozen`, they are tested but learn nothing.
    """
    for level in range(depth):
        scale = pyramid.scales[level]
        block_length = FACTOR if level else 1
        lag = min(max(scale.fresh_count // 3, FACTOR), _MAX_LAG)
        while scale.head - scale.tail >= lag:
            if not (is_frozen or pyramid.is_held):
                _learn_entry(scale, block_length, pyramid)
                if scale.variance_count < _REFERENCE_MEMORY or not scale.tail % 8:
                    update_spread(pyramid, level)
            scale.tail += 1
        slot = scale.head % _RING_SIZE
        scale.values[slot], scale.indices[slot] = value, index
        if level:
            for age in range(1, FACTOR):
                value += scale.values[(slot - age) % _RING_SIZE]
            value *= 1 / FACTOR
        scale.head += 1
        scale.fresh_count += 1
        pyramid.depth = max(pyramid.depth, level + 1)

        scale.deviation, scale.deviations[slot], scale.glr = 0.0, math.nan, 0.0
        if min(scale.reference_count, scale.fresh_count) >= block_length:
            scale.deviation = scale.deviations[slot] = value - scale.reference
            if scale.variance_count >= MIN_SPREAD_COUNT:
                floor = pyramid.variance_floor if level else pyramid.first_variance_floor
                scale.glr = compute_glr(scale, scale.deviation, floor)
                if not level and pyramid.limits_outliers and scale.glr > _OUTLIER_SIGMAS:
                    value = scale.values[slot] = _limit_value(pyramid, value)
        if level and scale.fresh_count % FACTOR:
            return level + 1
    return depth


@register_helper
def discard_entries(scale: Struct) -> None:
    """Drop the entries of `scale` that are not learned yet."""
    scale.tail, scale.fresh_count = scale.head, 0
    scale.deviation = scale.glr = scale.score = 0.0
    for slot in range(_RING_SIZE):
        scale.deviations[slot] = math.nan


@register_helper
def restart_references(pyramid: Struct, keeps_spreads: bool) -> None:
    """Let every scale of `pyramid` learn a new reference, and a new spread unless it is kept."""
    for level in range(pyramid.depth):
        scale = pyramid.scales[level]
        discard_entries(scale)
        scale.reference_count = 0.0
        if not keeps_spreads:
            scale.variance = scale.total_variance = scale.variance_count = 0.0


@register_helper
def limit_outlier(pyramid: Struct, value: float) -> float:
    """Return `value` limited to 5 spreads from the reference, for use while no alarm is raised.

    If the latest values are far steadier than the spread, it came from a spike among the first
    few, and `pyramid` restarts.
    """
    scale = pyramid.scales[0]
    variance = scale.total_variance + pyramid.first_variance_floor
    if scale.fresh_count >= _RING_SIZE and not scale.fresh_count % _RING_SIZE:
        extent = _compute_range(scale.values)
        if 10.0 * (extent**2 + pyramid.first_variance_floor) < variance:
            restart_references(pyramid, False)
    return value if scale.variance_count < MIN_SPREAD_COUNT else _limit_value(pyramid, value)


@register_inline
def _compute_range(values: Array) -> float:
    low = high = values[0]
    for slot in range(_RING_SIZE):
        low, high = min(low, values[slot]), max(high, values[slot])
    return high - low


@register_helper
def estimate_onset(scale: Struct) -> int:
    """Return the sample index from which `scale` has deviated as it does now."""
    limit = max(math.sqrt(scale.total_variance), 0.1 * abs(scale.deviation))
    age = 1
    while age < min(scale.fresh_count, _RING_SIZE) - 1:
        deviation = scale.deviations[(scale.head - 1 - age) % _RING_SIZE]
        if not deviation * math.copysign(1.0, scale.deviation) > limit:
            break
        age += 1
    return scale.indices[(scale.head - 1 - min(age, scale.head - 1)) % _RING_SIZE]
