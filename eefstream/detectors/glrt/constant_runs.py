"""Tells a signal that sticks from one whose background is constant.

A constant run at the start is padding, and a later one is a flatline. But if the signal between
two runs is much shorter than the first, it was a burst, and constant values are the background.
"""

import math

from eefstream.detectors.findings import Family, KindCode, clear_scores, set_score
from eefstream.detectors.glrt.scale_pyramid import MIN_SPREAD_COUNT, restart_references
from eefstream.detectors.glrt.scale_tests import discard_event
from eefstream.detectors.glrt.signal_quality import BlockSummary, get_repeat_limit
from eefstream.detectors.glrt.state import WARM_UP_STEPS, Context, Mode
from eefstream.detectors.glrt.vectors import fill_vector
from eefstream.detectors.glrt.window_learning import clear_block, update_whitener
from eefstream.detectors.trigger import Phase, Transition, close_event
from eefstream.kernels.jit import register_driver, register_helper

_MIN_BURST_QUANTA = 8.0
_MAX_FLATLINE_SCORE = 100.0


@register_driver
def _adopt_constant_background(context: Context) -> None:
    state, config = context.state, context.config
    state.quality.usual_repeats, state.trigger.is_armed = math.inf, True
    state.window.gain = 1.0 / max(state.quality.burst_range, state.quality.quantum)
    state.window.background_count = state.window.step_count = WARM_UP_STEPS
    fill_vector(context.spectra.background, config.window // 2, 0.0)
    clear_block(context, 0)
    clear_block(context, 1)
    update_whitener(context)
    state.impulse.variance, state.impulse.step_count = 0.0, 0
    state.tone.frame_count = state.model.ages[0] = 0
    for feature in range(config.feature_count):
        restart_references(state.bands.pyramids[feature], False)
    restart_references(state.activity.pyramid, False)
    restart_references(state.mean.pyramid, False)
    scale = state.mean.pyramid.scales[0]
    scale.reference = context.samples[state.trigger.index - 1]
    scale.reference_count = scale.variance_count = MIN_SPREAD_COUNT


@register_helper
def _report_burst(context: Context, burst_length: int) -> None:
    quality, trigger = context.state.quality, context.state.trigger
    if trigger.phase != Phase.IDLE.value:
        close_event(trigger, Transition.ENDED.value, context.log, context.log_counter)
    finding, value = trigger.findings[Family.BURST.value], context.samples[trigger.index - 1]
    set_score(finding, min(quality.burst_range / quality.quantum, 1e6), _MIN_BURST_QUANTA)
    finding.onset, finding.length = quality.burst_start, max(burst_length, 1)
    finding.value_before, finding.value_after = quality.stuck_value, value
    finding.kind, finding.frequency = KindCode.LEVEL_UP.value, math.nan
    if abs(value - quality.stuck_value) > 0.5 * quality.burst_range:
        is_rise = value > quality.stuck_value
        finding.kind = KindCode.MEAN_UP.value if is_rise else KindCode.MEAN_DOWN.value


@register_driver
def check_constant_run(context: Context, block: BlockSummary) -> bool:
    """Update the findings about constant runs. Return whether `block` may be tested."""
    config, quality, trigger = context.config, context.state.quality, context.state.trigger
    flatline = trigger.findings[Family.FLATLINE.value]
    flatline.score = trigger.findings[Family.BURST.value].score = 0.0
    limit = get_repeat_limit(quality)
    if quality.repeat_count < limit:
        if quality.stuck_length:
            distance = abs(block.mean - quality.stuck_value) + math.sqrt(max(block.variance, 0.0))
            quality.burst_range = max(quality.burst_range, distance)
        return True
    limit = max(limit, config.min_repeats)
    if quality.repeat_count < limit:
        return False

    run_start = trigger.index - quality.repeat_count - 1
    burst_length = run_start - quality.burst_start
    is_after_burst = quality.stuck_length > max(2 * burst_length, 2 * config.trigger.fade_length)
    clear_scores(trigger.findings)
    quality.blind_until = trigger.index + config.window + config.block_length
    if not quality.is_stuck and is_after_burst and config.mode != Mode.HOLD.value:
        _report_burst(context, burst_length)
        _adopt_constant_background(context)
        quality.blind_until = run_start + config.window
        return False
    if not quality.is_stuck:  # the run's first samples were tested as values
        discard_event(context.state.mean.pyramid, config.mean, config.window // 4)
        discard_event(context.state.activity.pyramid, config.activity, config.window // 4)
    quality.is_stuck = True
    set_score(flatline, min(quality.repeat_count + 1, _MAX_FLATLINE_SCORE * limit), limit)
    flatline.kind, flatline.is_held = KindCode.FLATLINE.value, True
    flatline.onset, flatline.length = run_start, config.block_length
    flatline.value_before = context.state.mean.pyramid.scales[0].reference
    flatline.value_after = context.samples[trigger.index - 1]
    return False
