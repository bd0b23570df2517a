"""Tests for faint lasting lines, in a transform of up to 8 windows.

Each bin's ln(power) is compared with its own long-term mean and with the neighbouring bins, and
the difference is averaged over TONE_FRAMES transforms.
"""

import math

from eefstream.detectors.findings import RELEASE_SCORE, Family, KindCode, set_score
from eefstream.detectors.glrt.adaptive_threshold import add_peak
from eefstream.detectors.glrt.band_bank import ZONE_COUNT, get_zone_start
from eefstream.detectors.glrt.state import TONE_FRAMES, TONE_GROUP, Context, Mode
from eefstream.detectors.glrt.vectors import fill_vector, mask_range
from eefstream.detectors.glrt.window_description import DB_PER_NEPER, interpolate_peak
from eefstream.detectors.trigger import is_event_open
from eefstream.kernels.fft import compute_differences, compute_periodogram
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.logarithms import approximate_log
from eefstream.kernels.simd import (
    LANES32,
    Pointer,
    allocate_lanes32,
    broadcast_scalar32,
    find_lane_maximum,
    get_pointer,
    load_lanes32,
    select_lanes,
    store_lanes,
    sum_lanes,
    take_maximum,
    take_minimum,
)
from eefstream.theory.criteria import compute_eef

MIN_TONE_FRAMES = 16  # before the test starts
GAUSSIAN_VARIANCE = 1.1 / (2 * TONE_FRAMES - 1)  # of the average of the limited log ratios

_REFERENCE_MEMORY, _VARIANCE_MEMORY = 128, 256  # transforms
_SUSPECT_DEVIATION = 0.6  # above it, a bin learns slowly, so that a tone does not mask itself
# Nulls of the noise carry no evidence, and a loud line that is brief or wanders is not lasting.
_MIN_LOG_RATIO, _MAX_LOG_RATIO = -1.8, 3.5
_REFERENCE_BIAS = 0.4  # by which the reference of noise is below the log of its mean power
_MAX_THRESHOLD = 140.0  # GLR: a line that stays 10 dB over its bin is always an event
_PEAK_INTERVAL = 4  # transforms between the peaks that the thresholds learn
_SETTLING_FRAMES = 4  # before which the reference is too rough to measure deviations from


@register_inline
def _update_group(context: Context, logs: Pointer, first: int, start: int, stop: int) -> float:
    """Update the TONE_GROUP bins from `first`. Return the best GLR from `start` to `stop`.

    `logs` holds ln(power) on entry, and each bin's GLR on return.
    """
    tones, state = context.tones, context.state.tone
    count = state.frame_count + 1
    is_frozen = state.is_held or is_event_open(context.state.trigger)
    memory = count if context.config.mode == Mode.LEARN.value else min(count, _REFERENCE_MEMORY)
    reference_rate = 0.0 if is_frozen else 1.0 / memory
    variance_rate = 0.0 if is_frozen or count < MIN_TONE_FRAMES else 1.0 / _VARIANCE_MEMORY
    sums = best = broadcast_scalar32(0.0)
    for k in range(first, first + TONE_GROUP, LANES32):
        sums += load_lanes32(logs, k) - load_lanes32(tones.reference, k)
    common = sum_lanes(sums) / TONE_GROUP + 0.5772 - _REFERENCE_BIAS
    weight = 1.0 / (
        1.0 + 1.5 * TONE_FRAMES / min(count, 2 * _REFERENCE_MEMORY)
    )  # the reference's error
    for k in range(first, first + TONE_GROUP, LANES32):
        reference, deviation = load_lanes32(tones.reference, k), load_lanes32(tones.deviation, k)
        error = take_maximum(load_lanes32(logs, k) - reference - common, _MIN_LOG_RATIO)
        if count > _SETTLING_FRAMES:
            deviation += (take_minimum(error, _MAX_LOG_RATIO) - deviation) * (1 / TONE_FRAMES)
        is_suspect = deviation > (_SUSPECT_DEVIATION if count > MIN_TONE_FRAMES else math.inf)
        rate = select_lanes(is_suspect, broadcast_scalar32(0.25), 1.0)
        store_lanes(tones.reference, k, reference + reference_rate * (rate * error + common))
        store_lanes(tones.deviation, k, deviation)
        variance, square = load_lanes32(tones.variance, k), deviation * deviation
        limited = take_minimum(square, 4.0 * take_maximum(variance, GAUSSIAN_VARIANCE))
        store_lanes(tones.variance, k, variance + variance_rate * (limited - variance))
        glr = square * weight / take_maximum(variance * (1 / 1.5), GAUSSIAN_VARIANCE)
        glr = select_lanes(deviation > 0.0, glr, 0.0)
        if k < start or k + LANES32 > stop:
            glr = mask_range(glr, k, start, stop, 0.0)
        store_lanes(logs, k, glr)
        best = take_maximum(glr, best)
    return find_lane_maximum(best)


@register_helper
def _describe_tone(context: Context, glrs: Pointer, first: int) -> None:
    size, tones = context.config.tone_size, context.tones
    trigger, peak = context.state.trigger, first
    for k in range(first, first + TONE_GROUP):
        peak = k if glrs[k] > glrs[peak] else peak
    deviation, offset = tones.deviation[peak], 0.0
    if peak < size // 2 - 1:
        offset = interpolate_peak(tones.deviation[peak - 1], deviation, tones.deviation[peak + 1])
    finding = trigger.findings[Family.TONE.value]
    finding.kind, finding.is_held = KindCode.TONE.value, context.state.tone.is_held
    finding.length = TONE_FRAMES // 2 * size
    finding.onset = trigger.index - TONE_FRAMES * size
    finding.frequency = (peak + offset) / size
    finding.low, finding.high = (peak - 1) / size, (peak + 1) / size
    finding.snr_db = DB_PER_NEPER * (deviation - _REFERENCE_BIAS)
    difference_gain = 4 * math.sin(math.pi * peak / size) ** 2
    log_power = tones.reference[peak] + deviation + math.log(8 / (size * size * difference_gain))
    finding.level_db = DB_PER_NEPER * log_power


@register_helper
def run_tone_test(context: Context) -> None:
    """Transform the latest `tone_size` samples, and test each bin."""
    config, state, trigger = context.config, context.state.tone, context.state.trigger
    size, finding = config.tone_size, trigger.findings[Family.TONE.value]
    finding.score = 0.0
    if 0 < trigger.clear_length < TONE_FRAMES // 2 * size:
        return
    differences = get_pointer(allocate_lanes32(size // LANES32), 0)
    logs = get_pointer(allocate_lanes32(size // 2 // LANES32 + 1), 0)
    x = get_pointer(context.samples, trigger.index - size)
    compute_differences(differences, x, size, context.state.window.gain)
    differences[0] = 0.0  # the sample before may be missing
    compute_periodogram(logs, differences, size, context.tone_fft_table)
    factor, log_gain = size // config.window, 2 * math.log(context.state.window.gain)
    start, stop = max(config.start_bin * factor, 2), (config.stop_bin - 1) * factor + 1
    best_ratio = RELEASE_SCORE
    for first in range(start & -TONE_GROUP, stop, TONE_GROUP):
        floor = factor * context.spectra.floor[(first + TONE_GROUP - 1) // factor]
        for k in range(first, first + TONE_GROUP, LANES32):
            store_lanes(logs, k, approximate_log(load_lanes32(logs, k) + floor) - log_gain)
        glr = _update_group(context, logs, first, start, stop)
        if state.frame_count < MIN_TONE_FRAMES:
            continue
        zone = 0
        while zone + 1 < ZONE_COUNT and get_zone_start(zone + 1, size) <= first:
            zone += 1
        fitted = min(state.thresholds[zone].fitted, _MAX_THRESHOLD)
        threshold = max(fitted, config.tone_threshold.floor)
        if glr > best_ratio * threshold:
            best_ratio = glr / threshold
            set_score(finding, compute_eef(glr, 1.0), compute_eef(threshold, 1.0))
            _describe_tone(context, logs, first)
        # Each group is a block, so that one new line is a small part of what is learned.
        if not (state.frame_count % _PEAK_INTERVAL or state.is_held or is_event_open(trigger)):
            add_peak(state.thresholds[zone], config.tone_threshold, glr)
    state.frame_count += 1


@register_helper
def clear_tone_deviations(context: Context) -> None:
    """Forget the evidence of an event that has ended."""
    fill_vector(context.tones.deviation, context.config.tone_size // 2, 0.0)


@register_helper
def restart_tone_test(context: Context, keeps_reference: bool) -> None:
    """Make the present lines the background: by adding them, or by learning everything again."""
    width, state = context.config.tone_size // 2, context.state.tone
    if keeps_reference:
        for k in range(width):
            if context.tones.deviation[k] > _SUSPECT_DEVIATION:
                context.tones.reference[k] += context.tones.deviation[k]
    else:
        state.frame_count = 0
    clear_tone_deviations(context)
