"""What the window test learns: the mean spectrum, each alternative's weight, and the thresholds.

Steps are summed into training blocks of two windows, and a block is learned only when the next
is complete. So the start of an event cannot mask the rest of it, and a clear event can still
discard the steps that led up to it.
"""

import math

from eefstream.detectors.findings import Struct
from eefstream.detectors.glrt.adaptive_threshold import add_peak
from eefstream.detectors.glrt.band_bank import ALTERNATIVE_COUNT, LONG_STEPS, MAX_BANDS
from eefstream.detectors.glrt.state import (
    TRAINING_STEPS,
    WHITENING_ORDER,
    WINDOW_SCORE_COUNT,
    Context,
)
from eefstream.detectors.glrt.vectors import blend_vectors, fill_vector, sum_range
from eefstream.detectors.glrt.window_statistics import TRAIL_MOMENT
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.logarithms import approximate_log
from eefstream.kernels.simd import (
    LANES,
    LANES32,
    Lanes,
    Pointer,
    broadcast_scalar,
    compute_sqrt,
    get_pointer,
    load_lanes,
    load_lanes32,
    store_lanes,
    take_maximum,
    take_minimum,
)

_WHITE_FLOOR = 1e-6  # of the mean spectrum, so that whitening does not amplify empty bands
_MIN_FLOOR = 1e-12
_YOUNG_STEPS = 300.0  # after which the threshold's floor has fallen to twice that of theory
_MAX_MOMENT_GROWTH = 15.0  # a block counts as at most this multiple of the moment so far


@register_helper
def update_whitener(context: Context) -> None:
    """Derive the floor, the whitener and its logarithm from the background."""
    window, spectra, state = context.config.window, context.spectra, context.state
    white_floor = _WHITE_FLOOR * sum_range(spectra.background, 0, window // 2) / (window // 2)
    # Twice the quantisation noise, and one step between two codes, are never an event.
    squared_quantum = min(state.quality.quantum * state.window.gain, 1e6) ** 2
    flat_floor = white_floor + 2.0 * squared_quantum + _MIN_FLOOR
    difference_gains = get_pointer(context.bin_tables, (WHITENING_ORDER + 1) * window // 2)
    for k in range(0, window // 2, LANES32):
        floor = load_lanes32(difference_gains, k) * (squared_quantum * window / 16) + flat_floor
        floored = load_lanes32(spectra.background, k) + floor
        store_lanes(spectra.floor, k, floor)
        store_lanes(spectra.whitener, k, 1.0 / floored)
        store_lanes(spectra.log_background, k, approximate_log(floored))
    start, stop = context.config.start_bin, context.config.stop_bin
    power = sum_range(spectra.background, start, stop) + sum_range(spectra.floor, start, stop)
    state.window.background_power = power


@register_helper
def learn_spectrum(context: Context, power: Pointer, scale: float, step_count: float) -> None:
    """Move the background towards `scale` * `power`, which represents `step_count` steps."""
    config, state = context.config, context.state.window
    state.background_count = min(state.background_count + step_count, config.background_memory)
    rate = min(step_count / state.background_count, 1.0)
    blend_vectors(context.spectra.background, power, 1.0 - rate, scale * rate, config.window // 2)
    update_whitener(context)


@register_inline
def get_window_threshold(state: Struct, config: Struct, score: int) -> float:
    """Return the threshold of `score`: the fitted one, or theory with a margin that shrinks."""
    margin = 1.0 + _YOUNG_STEPS / (state.calibration_count + TRAINING_STEPS)
    return max(state.thresholds[score].fitted, config.window_thresholds[score].floor * margin)


@register_inline
def _add_fourth_power(total: Lanes, value: Lanes) -> Lanes:
    positive = take_maximum(value, 0.0)
    return total + (positive * positive) * (positive * positive)


@register_helper
def accumulate_scores(
    context: Context, scores: Pointer, band_logs: Pointer, power_ratio: float
) -> None:
    """Add one step's `scores`, `band_logs`, trail and `power_ratio` to the current block."""
    config, state = context.config, context.state.window
    block = state.blocks[state.current_block]
    block.tested_count += 1
    block.power_deviation += min((power_ratio - 1.0) ** 2, 9.0)
    for score in range(WINDOW_SCORE_COUNT):
        block.peaks[score] = max(block.peaks[score], scores[score])
    sums = get_pointer(context.spectra.trail_sums, state.current_block * config.window // 2)
    for k in range(config.start_bin & -LANES32, config.stop_bin, LANES32):
        trail = load_lanes32(context.spectra.trail, k)
        store_lanes(sums, k, _add_fourth_power(load_lanes32(sums, k), trail))
    for alternative in range(ALTERNATIVE_COUNT):
        for k in range(
            alternative * MAX_BANDS, alternative * MAX_BANDS + config.bank.padded_count, LANES
        ):
            total = _add_fourth_power(load_lanes(block.band_moments, k), load_lanes(band_logs, k))
            store_lanes(block.band_moments, k, total)


@register_helper
def accumulate_spectrum(context: Context, power: Pointer, scale: float) -> None:
    """Add `scale` times one step's periodogram `power` to the current block."""
    state, width = context.state.window, context.config.window // 2
    state.blocks[state.current_block].spectrum_count += 1
    sums = get_pointer(context.spectra.power_sums, state.current_block * width)
    blend_vectors(sums, power, 1.0, scale, width)


@register_helper
def clear_block(context: Context, number: int) -> None:
    """Empty training block `number`, 0 or 1."""
    block, width = context.state.window.blocks[number], context.config.window // 2
    if not (block.tested_count or block.spectrum_count):
        return
    block.tested_count = block.spectrum_count = block.power_deviation = 0.0
    for score in range(WINDOW_SCORE_COUNT):
        block.peaks[score] = 0.0
    for k in range(0, ALTERNATIVE_COUNT * MAX_BANDS, LANES):
        store_lanes(block.band_moments, k, broadcast_scalar(0.0))
    fill_vector(get_pointer(context.spectra.power_sums, number * width), width, 0.0)
    fill_vector(get_pointer(context.spectra.trail_sums, number * width), width, 0.0)


@register_inline
def _update_moment(moment: Lanes, observed: Lanes, rate: float) -> Lanes:
    limit = _MAX_MOMENT_GROWTH * take_maximum(moment, 1.0)
    return moment + rate * (take_minimum(observed, limit) - moment)


@register_inline
def _compute_weight(moment: Lanes, step_count: float) -> Lanes:
    """Return the inverse dispersion, from a fourth `moment` that is 1 for Gaussian noise."""
    tolerance = 1.0 + 8.0 / math.sqrt(step_count)  # about one standard error of the moment
    return 1.0 / compute_sqrt(compute_sqrt(take_maximum(moment * (1.0 / tolerance), 1.0)))


@register_helper
def _learn_dispersions(context: Context, number: int) -> None:
    config, state, spectra = context.config, context.state.window, context.spectra
    block, width = state.blocks[number], config.window // 2
    count = min(state.calibration_count + block.tested_count, config.calibration_memory)
    state.calibration_count, rate = count, block.tested_count / count
    sums = get_pointer(spectra.trail_sums, number * width)
    for k in range(0, width, LANES32):
        observed = load_lanes32(sums, k) * (1 / (block.tested_count * TRAIL_MOMENT))
        moment = _update_moment(load_lanes32(spectra.bin_moments, k), observed, rate)
        store_lanes(spectra.bin_moments, k, moment)
        store_lanes(spectra.bin_weights, k, _compute_weight(moment, count))
    for alternative in range(ALTERNATIVE_COUNT):
        for k in range(
            alternative * MAX_BANDS, alternative * MAX_BANDS + config.bank.padded_count, LANES
        ):
            expected = block.tested_count * load_lanes(config.bank.gaussian_moments, k)
            band_observed = load_lanes(block.band_moments, k) / expected
            band_moment = _update_moment(load_lanes(state.band_moments, k), band_observed, rate)
            store_lanes(state.band_moments, k, band_moment)
            store_lanes(state.band_weights, k, _compute_weight(band_moment, count))
    variance = block.power_deviation / block.tested_count
    state.power_variance += rate * (variance - state.power_variance)
    for score in range(WINDOW_SCORE_COUNT):
        add_peak(state.thresholds[score], config.window_thresholds[score], block.peaks[score])


@register_helper
def commit_training_block(context: Context) -> None:
    """If the current block is complete, learn the one before it and start another."""
    state = context.state.window
    if state.blocks[state.current_block].tested_count < TRAINING_STEPS:
        return
    number = 1 - state.current_block
    step_count = state.blocks[number].spectrum_count
    if step_count:
        sums = get_pointer(context.spectra.power_sums, number * context.config.window // 2)
        learn_spectrum(context, sums, 1.0 / step_count, step_count)
    if state.blocks[number].tested_count:
        _learn_dispersions(context, number)
    clear_block(context, number)
    state.current_block = number


@register_helper
def adopt_candidate(context: Context) -> None:
    """Make the candidate spectrum the background, and start with wide thresholds again."""
    state, spectra, width = context.state.window, context.spectra, context.config.window // 2
    mean_power = sum_range(spectra.candidate, 0, width) / (width * width)
    scale = 1.0 if 1e-6 < mean_power < 1e6 or mean_power <= 0.0 else 1.0 / mean_power
    state.gain *= math.sqrt(scale)
    state.background_count, state.step_count = 0.0, int(state.candidate_count)
    learn_spectrum(context, spectra.candidate, min(scale, 1e30), state.candidate_count)
    state.calibration_count = min(state.calibration_count, 4.0 * TRAINING_STEPS)
    clear_recent_steps(context)


@register_helper
def clear_recent_steps(context: Context) -> None:
    """Keep the latest windows out of the tests that average windows, and out of the background."""
    for k in range(0, LONG_STEPS * MAX_BANDS, LANES):
        store_lanes(context.state.window.recent_ratios, k, broadcast_scalar(1.0))
    fill_vector(context.spectra.trail, context.config.window // 2, 0.0)
    clear_block(context, 0)
    clear_block(context, 1)
