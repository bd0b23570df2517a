"""Scores the scales of a pyramid against their thresholds, and reports the best."""

import math

import numpy as np

from eefstream.arrays import Array
from eefstream.detectors.findings import RELEASE_SCORE, Family, Struct, set_score
from eefstream.detectors.glrt.adaptive_threshold import THRESHOLD_CONFIG, add_score, get_threshold
from eefstream.detectors.glrt.scale_pyramid import (
    FACTOR,
    MIN_SPREAD_COUNT,
    SCALE_COUNT,
    compute_glr,
    discard_entries,
    estimate_onset,
    limit_outlier,
    push_value,
    restart_references,
)
from eefstream.detectors.trigger import Phase, is_change_of_value, is_event_open
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.theory.criteria import compute_eef

CALIBRATED_SCALES = 6  # longer scales have too few blocks for an adaptive threshold

_MAX_LEARNED_RATIO = 1.5  # of a GLR to its threshold, so that outliers which recur stay events
_MIN_EVENT_BLOCKS = 8
_EXTREME_MARGIN = 1.25  # over the second largest deviation so far
_EXTREME_MEMORY = 1e5  # samples

SCALE_TEST_CONFIG = np.dtype(
    [
        ("thresholds", THRESHOLD_CONFIG, SCALE_COUNT),  # of the GLR
        ("value_length", "i8"),  # samples per value
        ("window", "i8"),  # scales up to this length are never suspended
        ("block_length", "i8"),  # samples per block of the stream
        ("min_mean_variance", "f8"),  # of a tested mean, in variances of single samples
        ("first_scale", "i8"),  # shorter ones are not tested
        ("tests_falls", "?"),
        ("limits_outliers", "?"),
        ("uses_extremes", "?"),  # a deviation must also exceed the usual extremes
        ("learns_events", "?"),  # they enter those extremes, and no tail is fitted
    ],
    align=True,
)


@register_inline
def get_scale_length(config: Struct, level: int) -> int:
    """Return the number of samples that scale `level` averages."""
    return config.value_length << 2 * level


@register_helper
def _compare_with_extremes(scale: Struct, config: Struct, level: int, is_learned: bool) -> float:
    """Return the squared ratio of the deviation to the usual extremes of its sign, and learn it.

    Telemetry has too few samples for a tail fit, and is seldom Gaussian. What it has done twice
    before is background.
    """
    side, magnitude = int(scale.deviation < 0.0), abs(scale.deviation)
    ratio = magnitude / (_EXTREME_MARGIN * scale.extremes[side, 1] + 1e-300)
    if is_learned:
        scale.block_extremes[side] = max(scale.block_extremes[side], magnitude)
    entry_count = 32 if level < 2 else 16
    if not scale.head % entry_count:
        decay = math.exp(
            -entry_count * get_scale_length(config, max(level - 1, 0)) / _EXTREME_MEMORY
        )
        for side in range(2):
            peak, largest = scale.block_extremes[side], scale.extremes[side, 0] * decay
            scale.extremes[side, 1] = max(scale.extremes[side, 1] * decay, min(peak, largest))
            scale.extremes[side, 0], scale.block_extremes[side] = max(peak, largest), 0.0
    return min(ratio, 1e6) ** 2


@register_helper
def update_scale_tests(
    pyramid: Struct, thresholds: Array, config: Struct, trigger: Struct, value: float
) -> float:
    """Add `value` to `pyramid`, score the scales that it completes, and return the best score.

    `thresholds` are the adaptive thresholds of the first CALIBRATED_SCALES scales.
    """
    is_frozen, depth = is_event_open(trigger), SCALE_COUNT
    # While a change may still be going on, it must not be learned as spread.
    pyramid.holds_spreads = trigger.phase != Phase.IDLE.value
    if not config.first_scale and trigger.deviation_count > _MIN_EVENT_BLOCKS:
        # A value that wanders would leave a frozen reference, and prolong an unrelated event.
        is_frozen &= trigger.peaks[Family.MEAN.value].score > 1.0 and is_change_of_value(trigger)
    pyramid.limits_outliers = config.limits_outliers
    if trigger.clear_length:
        # Longer scales would report the same event again after it has ended.
        depth, limit = 0, max(trigger.clear_length, config.window)
        while depth < SCALE_COUNT and get_scale_length(config, depth) <= limit:
            depth += 1
    for level in range(
        config.first_scale, push_value(pyramid, value, trigger.index, depth, is_frozen)
    ):
        scale, threshold_config = pyramid.scales[level], config.thresholds[level]
        threshold, max_score = threshold_config.floor, math.inf
        is_calibrated = level < CALIBRATED_SCALES and not config.learns_events
        if is_calibrated and scale.variance_count >= MIN_SPREAD_COUNT:
            threshold = get_threshold(thresholds[level], threshold_config)
            is_outlier = scale.glr > _MAX_LEARNED_RATIO * threshold and trigger.is_armed
            if not (is_outlier or pyramid.is_held or pyramid.holds_spreads):
                add_score(thresholds[level], threshold_config, scale.glr)
        if config.uses_extremes:
            is_idle = trigger.phase == Phase.IDLE.value
            is_noise = is_idle and (scale.glr < threshold or not trigger.is_armed)
            is_learned = (is_noise or config.learns_events) and not pyramid.is_held
            max_score = _compare_with_extremes(scale, config, level, is_learned)
        scale.score = 0.0
        if scale.glr > 0.5 * threshold and (config.tests_falls or scale.deviation > 0.0):
            scale.threshold = compute_eef(threshold, 1.0)
            scale.score = min(compute_eef(scale.glr, 1.0) / scale.threshold, max_score)
    if pyramid.scales[0].score > RELEASE_SCORE:
        pyramid.outlier_index = trigger.index
    best_score = 0.0
    for level in range(pyramid.depth):
        if level >= depth:
            pyramid.scales[level].score = 0.0
        best_score = max(best_score, pyramid.scales[level].score)
    return best_score


@register_helper
def limit_warm_up_value(pyramid: Struct, thresholds: Array, value: float) -> float:
    """Return `value` limited so that it cannot spoil `pyramid`. The threshold learns it whole."""
    limited, scale = limit_outlier(pyramid, value), pyramid.scales[0]
    if limited != value:
        glr = compute_glr(scale, value - scale.reference, pyramid.first_variance_floor)
        thresholds[0].peak = max(thresholds[0].peak, glr)
    return limited


@register_helper
def report_best_scale(finding: Struct, pyramid: Struct, config: Struct) -> None:
    """Fill the score, length, onset and values of `finding` from the best scale of `pyramid`."""
    best = 0
    for level in range(pyramid.depth):
        if pyramid.scales[level].score > pyramid.scales[best].score:
            best = level
    scale = pyramid.scales[best]
    set_score(finding, scale.score * scale.threshold, scale.threshold)
    finding.length, finding.onset = get_scale_length(config, best), estimate_onset(scale)
    finding.value_before, finding.value_after = scale.reference, scale.reference + scale.deviation
    finding.is_held = pyramid.is_held


@register_helper
def restart_pyramid(pyramid: Struct) -> None:
    """Let every scale of `pyramid` learn its reference, spread and extremes again."""
    restart_references(pyramid, False)
    for level in range(pyramid.depth):
        scale = pyramid.scales[level]
        for side in range(2):
            scale.block_extremes[side] = scale.extremes[side, 0] = scale.extremes[side, 1] = 0.0


@register_helper
def rescale_spreads(pyramid: Struct, factor: float) -> None:
    """Multiply every variance of `pyramid` by `factor`, and let it adapt quickly."""
    for level in range(pyramid.depth):
        scale = pyramid.scales[level]
        scale.variance *= factor
        scale.semivariance *= factor
        scale.total_variance *= factor
        scale.variance_count = min(scale.variance_count, 2.0 * MIN_SPREAD_COUNT)


@register_helper
def discard_event(pyramid: Struct, config: Struct, duration: int) -> None:
    """Drop the pending entries of the scales that an event of `duration` samples has affected."""
    for level in range(pyramid.depth):
        scale = pyramid.scales[level]
        if get_scale_length(config, level) <= FACTOR * duration or scale.score > RELEASE_SCORE:
            discard_entries(scale)
