"""One step of the spectral tests: transform the latest window, test it, and learn from it."""

import math

from eefstream.detectors.findings import CLEAR_SCORE, RELEASE_SCORE, Family, set_score
from eefstream.detectors.glrt.band_bank import ALTERNATIVE_COUNT, MAX_BANDS
from eefstream.detectors.glrt.band_test import run_band_test
from eefstream.detectors.glrt.impulse_test import run_impulse_test
from eefstream.detectors.glrt.state import (
    FIRST_TONE_SCORE,
    LEVEL_SCORE,
    WARM_UP_STEPS,
    WINDOW_SCORE_COUNT,
    Context,
    Mode,
)
from eefstream.detectors.glrt.vectors import blend_vectors, copy_vector
from eefstream.detectors.glrt.window_description import describe_change
from eefstream.detectors.glrt.window_learning import (
    accumulate_scores,
    accumulate_spectrum,
    clear_block,
    commit_training_block,
    get_window_threshold,
    learn_spectrum,
)
from eefstream.detectors.glrt.window_statistics import compare_bands, compare_bins, score_power_fall
from eefstream.detectors.trigger import is_event_open
from eefstream.kernels.fft import compute_differences, compute_periodogram
from eefstream.kernels.jit import register_driver, register_helper
from eefstream.kernels.simd import (
    LANES,
    LANES32,
    Pointer,
    allocate_lanes,
    allocate_lanes32,
    get_pointer,
)

_ROUGH_STEPS = 14  # before which the background is too rough to measure dispersions against
_MAX_LEARNED_RATIO = 4.0  # a louder step is scaled down to this, so that a spike is not learned
_RESTART_RATIO = 1 / 16  # a step this quiet shows that the rough background holds a spike


@register_helper
def _update_differences(context: Context) -> Pointer:
    """Return the scaled first differences of the latest window. Most are those of the last step."""
    window, state, end = context.config.window, context.state.window, context.state.trigger.index
    history, step = context.spectra.differences, window // 4
    new_count = step
    if (
        end != state.differences_end + step
        or step < LANES32
        or state.gain != state.differences_gain
    ):
        state.differences_offset, new_count = 0, window
    elif state.differences_offset == window:
        copy_vector(history, get_pointer(history, window + step), window - step)
        state.differences_offset = 0
    else:
        state.differences_offset += step
    state.differences_end, state.differences_gain = end, state.gain
    differences = get_pointer(history, state.differences_offset)
    x = get_pointer(context.samples, end - new_count)
    compute_differences(get_pointer(differences, window - new_count), x, new_count, state.gain)
    differences[0] = 0.0  # the sample before may be missing, and the taper is almost 0 here
    return differences


@register_helper
def _choose_gain(context: Context) -> float:
    """Return the inverse RMS difference of the latest window, or 0 if that is constant."""
    window, squares = context.config.window, 0.0
    x = get_pointer(context.samples, context.state.trigger.index - window)
    for n in range(1, window):
        squares += (x[n] - x[n - 1]) ** 2
    return math.sqrt(window / squares) if squares > 1e-280 else 0.0


@register_driver
def _learn_step(context: Context, power: Pointer, mean_ratio: float) -> None:
    """Add the periodogram `power` to the background, or during an event to its candidate."""
    state, trigger = context.state.window, context.state.trigger
    scale = min(_MAX_LEARNED_RATIO / mean_ratio, 1.0)
    is_open = is_event_open(trigger)
    if state.step_count < WARM_UP_STEPS:
        learn_spectrum(context, power, scale, 1.0)
    elif not is_open:
        accumulate_spectrum(context, power, scale)
    if not is_open:
        commit_training_block(context)
    if is_open and 2 * (trigger.clock - trigger.open_clock) > trigger.lasting_length:
        state.candidate_count += 1
        rate = 1.0 / state.candidate_count
        blend_vectors(
            context.spectra.candidate, power, 1.0 - rate, rate, context.config.window // 2
        )
    else:
        state.candidate_count = 0.0


@register_helper
def run_window_step(context: Context) -> None:
    """Run the window, impulse and band tests on the window that ends at the latest sample."""
    config, state, trigger = context.config, context.state.window, context.state.trigger
    spectra, finding = context.spectra, trigger.findings[Family.WINDOW.value]
    if not state.background_count:
        state.gain = _choose_gain(context)
        if not state.gain:
            return
    vector_count = config.window // 2 // LANES32 + 1
    power = get_pointer(allocate_lanes32(vector_count), 0)
    ratios = get_pointer(allocate_lanes32(vector_count), 0)
    band_logs = get_pointer(allocate_lanes(ALTERNATIVE_COUNT * MAX_BANDS // LANES), 0)
    scores = get_pointer(allocate_lanes(WINDOW_SCORE_COUNT), 0)
    differences = _update_differences(context)
    compute_periodogram(power, differences, config.window, context.fft_table)
    if not state.background_count:
        learn_spectrum(context, power, 1.0, 1.0)

    typical, total_power = compare_bins(scores, ratios, power, spectra, config)
    mean_ratio = compare_bands(scores, band_logs, ratios, state, config.bank)
    power_ratio = total_power / state.background_power
    fall_score = score_power_fall(power_ratio, state.power_variance)
    is_power_fall = fall_score > scores[LEVEL_SCORE]
    scores[LEVEL_SCORE] = max(scores[LEVEL_SCORE], fall_score)

    best, is_tonal = LEVEL_SCORE, False
    best_threshold = get_window_threshold(state, config, best)
    for score in range(WINDOW_SCORE_COUNT):
        threshold = get_window_threshold(state, config, score)
        if scores[score] * best_threshold > scores[best] * threshold:
            best, best_threshold = score, threshold
        is_tonal |= score >= FIRST_TONE_SCORE and scores[score] > RELEASE_SCORE * threshold
    set_score(finding, scores[best] if state.step_count >= WARM_UP_STEPS else 0.0, best_threshold)
    finding.length, finding.is_held = config.window, config.mode == Mode.HOLD.value
    if finding.score > max(trigger.peaks[Family.WINDOW.value].score, RELEASE_SCORE):
        power_fall = power_ratio if is_power_fall and best == LEVEL_SCORE else 0.0
        describe_change(finding, context, ratios, power, typical, is_tonal, power_fall)

    if config.tests_impulses:
        run_impulse_test(context, differences)
    run_band_test(context, total_power)
    if config.mode != Mode.HOLD.value:
        is_open = is_event_open(trigger)
        if is_open and max(finding.score, trigger.peaks[Family.WINDOW.value].score) >= CLEAR_SCORE:
            clear_block(context, 0)
            clear_block(context, 1)
        elif state.background_count >= _ROUGH_STEPS and (
            not is_open or trigger.clock - trigger.open_clock < 2 * config.window
        ):
            # A marginal event may be the tail of the noise, so the thresholds learn its start.
            accumulate_scores(context, scores, band_logs, power_ratio)
        _learn_step(context, power, mean_ratio)
        if state.step_count < _ROUGH_STEPS and mean_ratio < _RESTART_RATIO:
            state.background_count = 0.0
    state.step_count += 1
