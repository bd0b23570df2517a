"""Tests of the values themselves: their mean, their activity, and their daily or weekly pattern."""

import math

from eefstream.detectors.findings import RELEASE_SCORE, Family, KindCode, Struct
from eefstream.detectors.glrt.scale_tests import (
    limit_warm_up_value,
    report_best_scale,
    restart_pyramid,
    update_scale_tests,
)
from eefstream.detectors.glrt.state import SEASON_DAYS, Context
from eefstream.detectors.trigger import is_event_open
from eefstream.kernels.jit import register_driver, register_helper, register_inline

_LOUD_BLOCK_RATIO = 3.0  # of variances: the mean of such a block is left to the spectral tests
_MIN_VARIANCE_BLOCK = 16  # samples that a block needs for a usable variance
_RECENT_BLOCKS = 4
_WEEKLY_ADVANTAGE, _PATTERN_ADVANTAGE = 0.8, 0.9  # ratios of errors at which a pattern is used


@register_helper
def _run_value_test(
    state: Struct, test: Struct, config: Struct, finding: Struct, value: float
) -> None:
    """Add `value` to the pyramid of `test`, and update `finding`. `state` is the channel's."""
    pyramid, quality = test.pyramid, state.quality
    # Without noise to dither it, a move to the next code is not an event at any time scale.
    squared_quantum, variance = quality.quantum**2, pyramid.scales[0].total_variance
    pyramid.first_variance_floor = squared_quantum / (4 * config.block_length)
    # A shift that is tiny beside the samples' own spread is of no interest, however significant.
    sample_variance = max(variance, state.block_variance)
    pyramid.variance_floor = config.min_mean_variance * sample_variance
    pyramid.first_variance_floor += pyramid.variance_floor
    if sample_variance < squared_quantum:
        floor = squared_quantum / 4 - 1.5 * sample_variance
        pyramid.first_variance_floor = squared_quantum / 4
        pyramid.variance_floor = max(floor, squared_quantum / 64)
    if not state.trigger.is_armed:
        value = limit_warm_up_value(pyramid, test.thresholds, value)
    finding.score = 0.0
    score = update_scale_tests(pyramid, test.thresholds, config, state.trigger, value)
    if score > RELEASE_SCORE:
        report_best_scale(finding, pyramid, config)
        is_rise = finding.value_after > finding.value_before
        finding.kind = KindCode.MEAN_UP.value if is_rise else KindCode.MEAN_DOWN.value


@register_inline
def _predict_slot(context: Context, slot: int, period: int) -> float:
    """Return the median of the slots 1, 2 and 3 times `period` before `slot`; NaN if none."""
    size = SEASON_DAYS * context.config.slots_per_day
    count, total, low, high = 0, 0.0, math.inf, -math.inf
    for earlier in range(slot - period, max(slot - 3 * period, 0) - 1, -period):
        value = context.slot_means[earlier % size]
        if not math.isnan(value):
            count, total, low, high = count + 1, total + value, min(low, value), max(high, value)
    if not count:
        return math.nan
    return total - low - high if count == 3 else total / count


@register_driver
def _test_slot(context: Context, value: float) -> None:
    """Test `value`, the mean of the current slot, against the better of the two patterns."""
    state, day = context.state.season, context.config.slots_per_day
    daily, weekly = (
        _predict_slot(context, state.slot, day),
        _predict_slot(context, state.slot, 7 * day),
    )
    state.daily_mean += (value - state.daily_mean) / min(state.slot + 1, 0.5 * day)
    if math.isnan(daily):
        return
    expected = daily
    if not math.isnan(weekly):
        state.daily_error += (abs(value - daily) - state.daily_error) / (7 * day)
        state.weekly_error += (abs(value - weekly) - state.weekly_error) / (7 * day)
        if state.slot > 8 * day and state.weekly_error < _WEEKLY_ADVANTAGE * state.daily_error:
            expected = weekly
            if not state.has_used_week:  # weekends were extreme deviations from the daily pattern
                state.has_used_week = True
                restart_pyramid(state.test.pyramid)
    state.pattern_error += (abs(value - expected) - state.pattern_error) / (3 * day)
    state.plain_error += (abs(value - state.daily_mean) - state.plain_error) / (3 * day)

    _run_value_test(
        context.state,
        state.test,
        context.config.season,
        context.state.trigger.findings[Family.SEASON.value],
        value - expected,
    )
    finding = context.state.trigger.findings[Family.SEASON.value]
    if state.slot < 2 * day or state.pattern_error > _PATTERN_ADVANTAGE * state.plain_error:
        finding.score = 0.0
    finding.value_before, finding.value_after = expected, value


@register_driver
def _run_seasonal_test(context: Context, mean: float) -> None:
    """Add a block's `mean` to its slot of the day, and test that slot when it is complete."""
    config, state = context.config, context.state.season
    size, end = SEASON_DAYS * config.slots_per_day, context.state.trigger.index
    slot = int((end - 0.5 * config.block_length) * config.slots_per_sample)
    if slot != state.slot:  # after a gap
        for missing in range(max(state.slot, slot - size), slot):
            context.slot_means[missing % size] = math.nan
        state.slot, state.value_sum, state.value_count = slot, 0.0, 0
    state.value_sum += mean
    state.value_count += 1
    if int((end + 0.5 * config.block_length) * config.slots_per_sample) > slot:
        value = state.value_sum / state.value_count
        _test_slot(context, value)
        context.slot_means[slot % size] = value
        state.slot, state.value_sum, state.value_count = slot + 1, 0.0, 0


@register_driver
def run_value_tests(context: Context, mean: float, variance: float) -> None:
    """Test the latest block, whose samples have `mean` and `variance`."""
    config, state, trigger = context.config, context.state, context.state.trigger
    _run_value_test(state, state.mean, config.mean, trigger.findings[Family.MEAN.value], mean)
    deviation = state.mean.pyramid.scales[0].deviation
    is_loud = variance > max(_LOUD_BLOCK_RATIO * state.block_variance, deviation**2)
    if is_loud and config.block_length >= _MIN_VARIANCE_BLOCK:
        trigger.findings[Family.MEAN.value].score = 0.0
    if not is_event_open(trigger):
        limited = min(variance, 16.0 * state.block_variance or variance)
        state.block_variance += (limited - state.block_variance) / 64
    trigger.recent_deviation += (deviation - trigger.recent_deviation) / _RECENT_BLOCKS
    if trigger.last_clock + config.block_length >= trigger.clock:
        trigger.deviation_count += 1.0
        trigger.deviation_sum += deviation
        trigger.deviation_squares += deviation**2 + variance

    if config.tests_activity and trigger.index - state.quality.segment_start > 1:
        step = abs(mean - context.samples[trigger.index - 2])
        _run_value_test(
            state, state.activity, config.activity, trigger.findings[Family.ACTIVITY.value], step
        )
        trigger.findings[Family.ACTIVITY.value].kind = KindCode.LEVEL_UP.value
    if config.slots_per_day:
        _run_seasonal_test(context, mean)
