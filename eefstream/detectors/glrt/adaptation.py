"""What each test does when an event ends, or when its state becomes the background."""

import math

from eefstream.detectors.findings import RELEASE_SCORE, Family, Struct, clear_scores
from eefstream.detectors.glrt.band_test import clear_band_block
from eefstream.detectors.glrt.model_test import drop_split_points, restart_model_test
from eefstream.detectors.glrt.scale_pyramid import restart_references
from eefstream.detectors.glrt.scale_tests import discard_event, rescale_spreads
from eefstream.detectors.glrt.state import Context, Mode
from eefstream.detectors.glrt.tone_test import clear_tone_deviations, restart_tone_test
from eefstream.detectors.glrt.window_learning import adopt_candidate, clear_recent_steps
from eefstream.detectors.trigger import is_change_of_value
from eefstream.kernels.jit import register_driver, register_helper, register_inline

_RECURRENCE_MARGIN = 1.5  # over the score of the second strongest event so far
_MIN_RECORDED_SCORE = 1.5  # Gaussian noise stays below it, and so keeps its false-alarm rate


@register_helper
def limit_recurring_scores(state: Struct) -> None:
    """Raise the thresholds of telemetry's spectral tests above what has happened twice before."""
    for family in range(Family.MEAN.value):
        finding, peaks = state.trigger.findings[family], state.event_peaks[family]
        if finding.score:
            finding.score = finding.statistic / finding.threshold
            finding.score /= max(_RECURRENCE_MARGIN * peaks[1], 1.0)


@register_helper
def discard_event_samples(context: Context) -> None:
    """Keep the samples of the event that has just ended from being learned or found again."""
    config, state, trigger = context.config, context.state, context.state.trigger
    duration = trigger.clock - trigger.open_clock
    for feature in range(config.feature_count):
        discard_event(state.bands.pyramids[feature], config.shape, duration)
    discard_event(state.mean.pyramid, config.mean, duration)
    discard_event(state.activity.pyramid, config.activity, duration)
    discard_event(state.season.test.pyramid, config.season, duration)
    clear_tone_deviations(context)
    drop_split_points(state.model)
    clear_scores(trigger.findings)


@register_inline
def _restart_adaptive(pyramid: Struct, keeps_spreads: bool) -> None:
    if not pyramid.is_held:
        restart_references(pyramid, keeps_spreads)


@register_inline
def _is_pure_step(context: Context) -> bool:
    """Return whether the open event has moved the samples' mean, and not their spread."""
    trigger, pyramid = context.state.trigger, context.state.mean.pyramid
    count = max(trigger.deviation_count, 1.0)
    variance = trigger.deviation_squares / count - (trigger.deviation_sum / count) ** 2
    usual_variance = pyramid.scales[0].total_variance + pyramid.first_variance_floor
    has_sample_values = context.config.block_length == 1
    return has_sample_values and is_change_of_value(trigger) and variance < 2.0 * usual_variance


@register_driver
def adopt_current_state(context: Context) -> None:
    """Make the state of the open event the background of every test that is not held."""
    config, state, findings = context.config, context.state, context.state.trigger.findings
    has_new_spectrum = findings[Family.WINDOW.value].score > RELEASE_SCORE
    has_new_level = (
        has_new_spectrum
        or findings[Family.IMPULSE.value].score > RELEASE_SCORE
        or findings[Family.BANDS.value].score > RELEASE_SCORE
        or findings[Family.ACTIVITY.value].score > RELEASE_SCORE
    )
    if config.mode != Mode.HOLD.value and _is_pure_step(context):
        # Its edge is still in the spectral tests' averages and in the long transform.
        has_new_spectrum = has_new_level = False
        clear_recent_steps(context)
        clear_band_block(context)
        state.quality.blind_until = state.trigger.index
    if config.mode != Mode.HOLD.value:
        if has_new_spectrum and state.window.candidate_count:
            adopt_candidate(context)
            clear_band_block(context)
        if has_new_level:
            state.impulse.step_count, state.impulse.variance = 0, 0.0
    if has_new_level and state.quality.usual_repeats == math.inf:
        state.quality.usual_repeats = 0.0
    for feature in range(config.feature_count):
        _restart_adaptive(state.bands.pyramids[feature], True)
    _restart_adaptive(state.mean.pyramid, True)
    if has_new_level and not state.mean.pyramid.is_held:
        # A spread from the few samples of a new reference would be far too small.
        rise_db = 0.0
        for family in (Family.WINDOW.value, Family.BANDS.value):
            if findings[family].score > RELEASE_SCORE:
                rise_db = max(rise_db, findings[family].snr_db)
        rescale_spreads(state.mean.pyramid, 2.0 * 10.0 ** (rise_db / 10))
    _restart_adaptive(state.activity.pyramid, not has_new_level)
    _restart_adaptive(state.season.test.pyramid, True)
    if not state.tone.is_held:
        restart_tone_test(context, not has_new_spectrum)
    restart_model_test(context, findings[Family.MODEL.value].score > RELEASE_SCORE)
    clear_scores(findings)


@register_helper
def record_event_peaks(state: Struct) -> None:
    """Add the peaks of telemetry's open event to each family's two highest."""
    for family in range(Family.MEAN.value):
        peak, peaks = state.trigger.peaks[family], state.event_peaks[family]
        score = peak.statistic / peak.threshold if peak.score else 0.0
        if score > _MIN_RECORDED_SCORE:
            peaks[0], peaks[1] = max(peaks[0], score), max(peaks[1], min(peaks[0], score))
